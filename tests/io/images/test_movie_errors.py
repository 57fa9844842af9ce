"""An invalid movie raises one `InputError` that names the file, and logs nothing."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
import zarr

from ctc_tool.errors import InputError
from ctc_tool.io.images.labels import read_labels
from ctc_tool.io.images.movie import open_movie


@pytest.fixture(autouse=True)
def assert_no_log_records(caplog):
    yield
    assert not caplog.get_records("call")


def truncate_file(path, fraction):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])


def test_missing_frames_error_lists_intervals(frames, write_frames):
    directory = write_frames(frames)
    for t in (3, 4, 8):
        (directory / f"t{t:03}.tif").unlink()
    with pytest.raises(InputError, match=r"missing frame 3-4, 8 \(next to t002\.tif"):
        open_movie(directory)


def test_frame_missing_from_one_channel_is_rejected(frames, write_frames):
    write_frames(frames, "t{}_ch0.tif")
    with pytest.raises(InputError, match=r"missing frame 10 \(next to t9_ch1\.tif"):
        open_movie(write_frames(frames[:-1], "t{}_ch1.tif"), channel=0)


def test_duplicate_frame_number_is_rejected(frames, write_frames):
    write_frames(frames)
    with pytest.raises(InputError, match=r"t003\.png and .*t003\.tif have the same"):
        open_movie(write_frames(frames[:1], "t{:03}.png", start=3))


@pytest.mark.parametrize("mismatched_index", [0, 6])
def test_frame_with_mismatched_shape_is_rejected(frames, write_frames, tmp_path, mismatched_index):
    write_frames(frames)
    with pytest.raises(InputError, match=rf"t00{mismatched_index}\.tif is 30x47, but .* is 33x47"):
        open_movie(write_frames(frames[:1, :30], start=mismatched_index))


def test_tiff_page_with_mismatched_shape_is_rejected(frames, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for t, frame in enumerate(frames):
            tiff.write(frame[: 30 if t == 6 else None], metadata=None)
    with pytest.raises(InputError, match=r"Page 6 of .*a\.tif .* 30x47"):
        open_movie(tmp_path / "a.tif")


@pytest.mark.parametrize("fraction", [0, 0.004, 0.05, 0.6, 0.98])
@pytest.mark.parametrize(
    ("suffix", "options"), [("tif", {}), ("tif", {"compression": "lzw"}), ("png", {})]
)
def test_truncated_or_empty_frame_is_rejected(frames, write_frames, suffix, options, fraction):
    directory = write_frames(frames[:3], "t{}." + suffix, **options)
    truncate_file(directory / f"t1.{suffix}", fraction)
    with pytest.raises(InputError, match=f"t1.{suffix} is empty, truncated"):
        open_movie(directory)
    with pytest.raises(InputError, match=f"t1.{suffix} is empty, truncated"):
        read_labels(directory / f"t1.{suffix}")


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.8])
@pytest.mark.parametrize(
    "options",
    [{}, {"imagej": True}, {"ome": True}, {"compression": "lzw"}, {"metadata": None}],
    ids=str,
)
def test_truncated_stack_is_rejected(frames, tmp_path, options, fraction):
    tifffile.imwrite(tmp_path / "a.tif", frames, **options)
    truncate_file(tmp_path / "a.tif", fraction)
    with pytest.raises(InputError, match=r"a\.tif is empty, truncated"):
        open_movie(tmp_path / "a.tif")


def test_corrupt_pixel_data_raises_on_read(frames, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", frames, compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        offset = tiff.pages[4].dataoffsets[0]
        tiff.filehandle.seek(offset)
        tiff.filehandle.write(bytes(100))
    with pytest.raises(InputError, match=r"Frame 4 of .*a\.tif"):
        list(open_movie(tmp_path / "a.tif"))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_pixel_raises_on_read(frames, write_frames, value):
    frames = frames.astype(np.float32)
    frames[5, 3, 3] = value
    with pytest.raises(InputError, match=r"t005\.tif contains NaN"):
        list(open_movie(write_frames(frames)))
    with pytest.raises(InputError, match="Frame 5 of the array contains NaN"):
        list(open_movie(frames))


def test_colour_frame_in_greyscale_movie_raises_on_read(frames, write_frames):
    rgb_frames = np.stack([frames] * 3, -1)
    rgb_frames[2, ..., 1] = 0
    with pytest.raises(InputError, match=r"t002\.tif has a different channel count"):
        list(open_movie(write_frames(rgb_frames)))


def test_tiff_and_zarr_headers_above_size_limit_are_rejected(frames, write_frames, tmp_path):
    path = write_frames(frames[:1], compression="zlib", metadata=None) / "t000.tif"
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(1_000_000)
    zarr.create_array(tmp_path / "a.zarr", shape=(2, 10**6, 10**6), chunks=(1, 9, 9), dtype="u1")
    for reader, source in (
        (open_movie, path),
        (read_labels, path),
        (open_movie, tmp_path / "a.zarr"),
    ):
        with pytest.raises(InputError, match="1000000x1000000, beyond the limit"):
            reader(source)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("side", "is_rejected"), [(8192, False), (10_000, True), (100_000, True)])
def test_png_header_is_checked_against_size_limit(tmp_path, side, is_rejected):
    def encode_chunk(chunk_type, body):
        return (
            struct.pack(">I", len(body))
            + chunk_type
            + body
            + struct.pack(">I", zlib.crc32(chunk_type + body))
        )

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT", b"") + encode_chunk(b"IEND", b"")
    (tmp_path / "t0.png").write_bytes(png)
    if is_rejected:
        with pytest.raises(InputError, match="beyond the limit"):
            open_movie(tmp_path)
    else:
        assert open_movie(tmp_path).shape == (side, side)


def test_cellpose_pickle_error_includes_conversion_hint(tmp_path):
    (tmp_path / "a_seg.npy").write_bytes(b"anything")
    for source in (tmp_path, tmp_path / "a_seg.npy"):
        with pytest.raises(InputError, match=r"a_seg\.npy .*Convert.*save_tif"):
            open_movie(source)


def test_missing_path_and_directory_without_frames_are_rejected(frames, write_frames, tmp_path):
    with pytest.raises(InputError, match="missing does not exist"):
        open_movie(tmp_path / "missing")
    write_frames(frames, directory="01")
    with pytest.raises(InputError, match=r"no frames.*such as .*01"):
        open_movie(tmp_path)


def test_suggested_glob_pattern_selects_one_series(frames, write_frames):
    write_frames(frames)
    with pytest.raises(InputError, match="several series") as error:
        open_movie(write_frames(frames[:4], "t{:03}_denoised.tif"))
    assert len(open_movie(str(error.value).split("'")[1])) == 11


def test_directory_of_movies_is_rejected(frames, write_frames):
    with pytest.raises(InputError, match="whole movie"):
        open_movie(write_frames([frames] * 2, "run{}.tif", imagej=True, metadata={"axes": "TYX"}))


def test_position_is_rejected_for_source_without_positions(frames, write_frames):
    for source in (frames, write_frames(frames)):
        with pytest.raises(InputError, match="Omit `position`"):
            open_movie(source, position="2")


@pytest.mark.parametrize("shape", [(5,), (0, 8, 8), (2, 2, 2, 8, 8)])
def test_array_with_invalid_shape_is_rejected(shape):
    with pytest.raises(InputError, match="not a movie"):
        open_movie(np.zeros(shape))
