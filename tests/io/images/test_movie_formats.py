"""All supported storage formats of a movie decode to the same frames."""

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import open_movie
from ctc_tool.utils.parallel import map_in_order


def assert_frames_equal(movie, frames):
    assert (len(movie), movie.shape) == (len(frames), frames.shape[1:])
    actual = np.array(list(map_in_order(movie.__getitem__, range(len(movie)), workers=4)))
    np.testing.assert_array_equal(actual, frames, strict=True)


TIFF_ENCODINGS = [
    {},
    {"compression": "lzw"},
    {"compression": "zlib"},
    {"compression": "packbits"},
    {"tile": (16, 16)},
    {"bigtiff": True},
    {"byteorder": ">"},
    {"imagej": True},
    {"ome": True},
    {"metadata": None},
]


@pytest.mark.parametrize("options", TIFF_ENCODINGS, ids=str)
def test_tiff_encodings_decode_as_frames_and_as_stack(frames, write_frames, tmp_path, options):
    frames = frames.astype(np.uint16) * 16
    assert_frames_equal(open_movie(write_frames(frames, **options)), frames)
    tifffile.imwrite(tmp_path / "stack1.tif", frames, **options)
    assert_frames_equal(open_movie(tmp_path / "stack1.tif"), frames)


@pytest.mark.parametrize(
    ("name", "start", "digit_count"),
    [
        ("t{:03}.tiff", 0, 3),
        ("T{:03}.TIF", 0, 3),
        ("t{:03}.png", 0, 3),
        ("t{}.tif", 1, 3),
        ("{}.tif", 0, 3),
        ("t{:04}.tif", 0, 4),
        ("t{:03}.tif", 995, 3),
        ("pos3_t{:04}_ch0.tif", 1, 4),
        ("2024-05-01 HeLa 20x_{:05}_w1GFP.tif", 1, 5),
        ("img_channel000_position000_time{:09}_z000.tif", 0, 9),
        ("t{0:03}_{0}00ms.tif", 0, 3),
    ],
)
def test_frames_are_sorted_by_frame_number(frames, write_frames, name, start, digit_count):
    movie = open_movie(write_frames(frames, name, start))
    assert_frames_equal(movie, frames)
    assert (movie.frame_numbers, movie.digit_count) == (list(range(start, start + 11)), digit_count)


def test_digit_count_is_4_above_1000_frames():
    assert open_movie(np.zeros((1000, 2, 2))).digit_count == 3
    assert open_movie(np.zeros((1001, 2, 2))).digit_count == 4


def test_hidden_mask_and_non_image_files_are_ignored(frames, write_frames):
    directory = write_frames(frames)
    for name in (".DS_Store", "._t000.tif", "Thumbs.db", "notes.txt", "t000_seg.npy"):
        (directory / name).write_bytes(b"other")
    for name in ("t{:03}_cp_masks.png", "t{:03}_cp_masks.tif", "t{:03}_flows.tif", "mask{:03}.tif"):
        write_frames(frames // 128, name)
    write_frames(frames[:1], "overview.png")
    assert_frames_equal(open_movie(directory), frames)


def test_unicode_relative_symlink_and_glob_paths_are_accepted(
    frames, write_frames, tmp_path, monkeypatch
):
    directory = write_frames(frames, directory="SIM+ é 细胞 [1]")
    (tmp_path / "link").symlink_to(directory)
    monkeypatch.chdir(directory)
    for source in (directory, ".", "../link", "t*.tif"):
        assert_frames_equal(open_movie(source), frames)


@pytest.mark.parametrize("frame_count", [1, 2, 3, 4])
def test_short_stack_is_read_as_time_not_colour(frames, tmp_path, frame_count):
    rgb_options = {"photometric": "rgb", "planarconfig": "separate"} if frame_count > 2 else {}
    tifffile.imwrite(tmp_path / "stack.tif", frames[:frame_count], **rgb_options)
    assert_frames_equal(open_movie(tmp_path), frames[:frame_count])


def test_appended_tiff_series_are_joined_along_time(frames, tmp_path):
    for frame in frames:
        tifffile.imwrite(tmp_path / "stack.tif", frame, append=True)
    assert_frames_equal(open_movie(tmp_path / "stack.tif"), frames)


@pytest.mark.parametrize("options", [{}, {"truncate": True}], ids=["pages", "over 4 GB"])
@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_imagej_hyperstack_provides_frames_and_calibration(frames, tmp_path, axes, options):
    metadata = {"axes": axes, "unit": "micron", "finterval": 300}
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, frames, imagej=True, resolution=(4, 4), metadata=metadata, **options)
    movie = open_movie(path)
    assert_frames_equal(movie, frames)
    assert (movie.calibration.pixel_size, movie.calibration.frame_interval) == (0.25, 5)


def test_ome_tiff_provides_frames_and_calibration(frames, tmp_path):
    calibration_metadata = {"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm", "TimeIncrement": 90}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", frames, metadata={"axes": "TYX", **calibration_metadata}
    )
    movie = open_movie(tmp_path / "a.ome.tif")
    assert_frames_equal(movie, frames)
    assert (movie.calibration.pixel_size, movie.calibration.frame_interval) == pytest.approx(
        (0.65, 1.5)
    )


def test_multi_file_ome_tiff_is_read_only_if_complete(frames, tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="a_{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(11)
    )
    for t, frame in enumerate(frames):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}"><Image ID="Image:0"><Pixels '
            'DimensionOrder="XYCZT" Type="uint8" SizeX="47" SizeY="33" SizeC="1" SizeZ="1" '
            f'SizeT="11">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"a_{t}.ome.tif", frame, description=xml, metadata=None)
    assert_frames_equal(open_movie(tmp_path), frames)
    (tmp_path / "a_4.ome.tif").unlink()
    with pytest.raises(InputError, match=r"a_4\.ome\.tif"):
        open_movie(tmp_path)


def test_dpi_resolution_tag_is_ignored(frames, write_frames):
    movie = open_movie(write_frames(frames, resolution=(72, 72), resolutionunit="inch"))
    assert (movie.calibration.pixel_size, movie.calibration.frame_interval) == (None, None)


def write_ome_zarr(group, frames):
    group.create_array("0", data=frames[:, None, None], chunks=(1, 1, 1, 20, 20))
    units = {"t": "second", "c": None, "z": "micrometer", "y": "micrometer", "x": "micrometer"}
    scale = {"type": "scale", "scale": [120, 1, 1, 0.5, 0.5]}
    multiscale = {
        "axes": [{"name": name, "unit": unit} for name, unit in units.items()],
        "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
    }
    attributes = {"multiscales": [multiscale]}
    group.attrs.update({"ome": attributes} if group.metadata.zarr_format == 3 else attributes)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_provides_frames_and_calibration(frames, tmp_path, zarr_format):
    write_ome_zarr(zarr.create_group(tmp_path / "a.zarr", zarr_format=zarr_format), frames)
    movie = open_movie(tmp_path / "a.zarr")
    assert_frames_equal(movie, frames)
    assert (movie.calibration.pixel_size, movie.calibration.frame_interval) == (0.5, 2)


def test_ome_zarr_plate_wells_are_positions(frames, tmp_path):
    plate = zarr.create_group(tmp_path / "plate.zarr")
    write_ome_zarr(plate.create_group("A/1/0"), frames[:2])
    write_ome_zarr(plate.create_group("B/2/0"), frames[2:4])
    with pytest.raises(InputError, match="`position`: A/1/0, B/2/0"):
        open_movie(tmp_path / "plate.zarr")
    assert_frames_equal(open_movie(tmp_path / "plate.zarr", position="B/2/0"), frames[2:4])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
def test_pixel_values_and_dtype_are_preserved(frames, write_frames, dtype):
    frames = (frames / 3).astype(dtype)
    assert_frames_equal(open_movie(write_frames(frames)), frames)


@pytest.mark.parametrize("name", ["t{}.png", "t{}.tif"])
@pytest.mark.parametrize("sample_count", [3, 4])
def test_greyscale_stored_as_rgb_is_one_channel(frames, write_frames, name, sample_count):
    rgb_frames = np.stack([frames] * 3 + [np.full_like(frames, 255)], -1)[..., :sample_count]
    assert_frames_equal(open_movie(write_frames(rgb_frames, name)), frames)
    assert_frames_equal(open_movie(rgb_frames), frames)


@pytest.mark.parametrize("mode", ["P", "LA"])
def test_greyscale_png_with_palette_or_alpha_is_one_channel(frames, tmp_path, mode):
    Image.fromarray(frames[0]).convert(mode).save(tmp_path / "t0.png")
    assert_frames_equal(open_movie(tmp_path), frames[:1])


@pytest.mark.parametrize("sample_count", [1, 3])
def test_png_preserves_16_bit_depth(frames, tmp_path, sample_count):
    from imagecodecs import png_encode

    uint16_frames = frames[:1].astype(np.uint16) + 32768
    (tmp_path / "t0.png").write_bytes(png_encode(np.stack([uint16_frames[0]] * sample_count, -1)))
    assert_frames_equal(open_movie(tmp_path), uint16_frames)


@pytest.mark.parametrize("layout", ["imagej", "ome", "rgb", "numbered", "named", "stacks"])
def test_multichannel_source_requires_channel(frames, write_frames, tmp_path, layout):
    channels, source = np.stack([frames, ~frames], 1), tmp_path / "movie"
    if layout == "rgb":
        channels = np.stack([frames, ~frames, frames // 2], 1)
        write_frames(np.moveaxis(channels, 1, -1))
    elif layout in ("imagej", "ome"):
        source = tmp_path / "stack.tif"
        tifffile.imwrite(source, channels, metadata={"axes": "TCYX"}, **{layout: True})
    elif layout == "stacks":
        write_frames(channels.swapaxes(0, 1), "C{}-cells.tif")
    else:
        for channel, name in enumerate(
            ["ch0", "ch1"] if layout == "numbered" else ["GFP", "Phase"]
        ):
            write_frames(channels[:, channel], f"C03_t{{}}_{name}.tif")
    with pytest.raises(InputError, match=r"several channels.*`channel`: 0.*, 1"):
        open_movie(source)
    with pytest.raises(InputError, match="no channel 7"):
        open_movie(source, channel=7)
    movie = open_movie(source, channel=1)
    assert_frames_equal(movie, ~frames)
    np.testing.assert_array_equal(movie.read_channels(3), channels[3])


def test_unnamed_axis_is_channel_axis_only_if_channel_is_requested(frames):
    channels = np.stack([frames, ~frames], 1)
    assert_frames_equal(open_movie(channels), channels)
    assert_frames_equal(open_movie(channels, channel=1), ~frames)


@pytest.mark.parametrize(
    ("names", "expected_positions", "requested_position"),
    [
        (["pos3_t{}_ch0.tif", "pos10_t{}_ch0.tif"], "3, 10", "pos10"),
        (["A01_{:03}.tif", "B02_{:03}.tif"], "A_01, B_02", "B2"),
        (["x_w1GFP_s1_t{}.TIF", "x_w1GFP_s2_t{}.TIF"], "1, 2", "2"),
    ],
)
def test_multiposition_directory_requires_position(
    frames, write_frames, names, expected_positions, requested_position
):
    write_frames(frames[:5], names[0])
    directory = write_frames(~frames, names[1])
    for position in (None, "77"):
        with pytest.raises(InputError, match=f"`position`: {expected_positions}"):
            open_movie(directory, position=position)
    assert_frames_equal(open_movie(directory, position=requested_position), ~frames)


def test_multiposition_ome_tiff_requires_position(frames, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(frames, metadata={"axes": "TYX"})
        tiff.write(~frames, metadata={"axes": "TYX", "PhysicalSizeX": 2})
    with pytest.raises(InputError, match="`position`: 0, 1"):
        open_movie(tmp_path / "a.ome.tif")
    movie = open_movie(tmp_path / "a.ome.tif", position="1")
    assert_frames_equal(movie, ~frames)
    assert movie.calibration.pixel_size == 2


def test_3d_movie_is_read_from_array_directory_and_hyperstack(frames, write_frames, tmp_path):
    volumes = frames[:10].reshape(2, 5, 33, 47)
    tifffile.imwrite(tmp_path / "stack.tif", volumes, imagej=True, metadata={"axes": "TZYX"})
    for source in (volumes, write_frames(volumes), tmp_path / "stack.tif"):
        assert_frames_equal(open_movie(source), volumes)
    assert_frames_equal(open_movie(write_frames(volumes[:1], directory="one")), volumes[:1])


def test_movie_supports_negative_indices_and_slices(frames):
    movie = open_movie(frames)
    np.testing.assert_array_equal(movie[-1], frames[-1])
    np.testing.assert_array_equal(movie[2:8:3], frames[2:8:3])
    with pytest.raises(IndexError):
        movie[11]


@pytest.mark.filterwarnings("error")
def test_8192x8192_frames_are_within_size_limit(tmp_path):
    """The file is sparse, so it uses almost no disk space."""
    tifffile.imwrite(tmp_path / "a.tif", shape=(20, 8192, 8192), dtype=np.uint8, bigtiff=True)
    assert open_movie(tmp_path / "a.tif")[15].shape == (8192, 8192)
    (tmp_path / "a.tif").unlink()
