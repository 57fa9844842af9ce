"""ND2, CZI, LIF and Micro-Manager files, with positions, channel names and calibration."""

import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from ctc_tool.config.options import InputOptions
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.images.inputs import open_inputs
from ctc_tool.io.images.movie import open_movie
from ctc_tool.io.images.sources import list_positions
from ctc_tool.utils.parallel import map_in_order
from tests.support.microscope_files import (
    append_czi_timestamps,
    write_czi,
    write_lif,
    write_micro_manager_file,
    write_nd2,
)

# (position, t, channel, z, y, x)
PIXELS = np.random.default_rng(0).integers(0, 4096, (2, 5, 2, 3, 12, 18), np.uint16)
POSITIONS, CHANNELS = ["A1", "B2"], ["Phase", "GFP"]
SUMMARY = {
    **{"Frames": 5, "ChNames": CHANNELS, "PixelSize_um": 0.5, "z-step_um": -2, "Interval_ms": 90e3},
    "StagePositions": [{"Label": name} for name in POSITIONS],
}


def list_planes(pixels, position):
    return {
        (c, z, t, position): pixels[position, t, c, z] for t, c, z in np.ndindex(pixels.shape[1:4])
    }


def write_source(directory, kind, pixels=PIXELS):
    path = directory / f"movie.{kind}"
    positions, channels = POSITIONS[: len(pixels)], CHANNELS[: pixels.shape[2]]
    if kind == "czi":
        write_czi(path, pixels, channels)
        append_czi_timestamps(path, 7 + 90 * np.arange(pixels.shape[1]))
    elif kind == "micro-manager":
        for index, name in enumerate(positions):
            file = directory / f"run_MMStack_{name}.ome.tif"
            write_micro_manager_file(file, list_planes(pixels, index), SUMMARY)
        return directory
    else:
        {"nd2": write_nd2, "lif": write_lif}[kind](path, pixels, positions, channels)
    return path


def read_all(movie):
    return np.array(list(map_in_order(movie.__getitem__, range(len(movie)), workers=4)))


KINDS = ["nd2", "czi", "lif", "micro-manager"]


@pytest.mark.parametrize("kind", KINDS)
def test_position_and_channel_are_selected_by_name_or_index(tmp_path, kind):
    source = write_source(tmp_path, kind)
    names = ["0", "1"] if kind == "czi" else POSITIONS
    assert list_positions(source) == names
    for channel, position in [("GFP", names[1]), ("gfp", names[1].lower()), (1, "1")]:
        movie = open_movie(source, channel, position)
        np.testing.assert_array_equal(read_all(movie), PIXELS[1, :, 1], strict=True)
        assert (movie.channel, movie.position, movie.channel_names) == (1, names[1], CHANNELS)
    np.testing.assert_array_equal(movie.read_channels(3), PIXELS[1, 3])
    assert movie.calibration.spacing == pytest.approx((2, 0.5, 0.5))
    assert movie.calibration.frame_interval == pytest.approx(1.5)
    selected, _ = open_inputs(source, None, InputOptions("Phase", 0, z=2))
    np.testing.assert_array_equal(read_all(selected), PIXELS[0, :, 0, 2])


@pytest.mark.parametrize("kind", KINDS)
def test_ambiguous_selection_lists_choices(tmp_path, kind):
    source = write_source(tmp_path, kind)
    with pytest.raises(InputError, match=r"several positions.*: (A1, B2|0, 1)"):
        open_movie(source)
    with pytest.raises(InputError, match=r"no channel DAPI.*0 \(Phase\), 1 \(GFP\)"):
        open_movie(source, "DAPI", "0")


@pytest.mark.parametrize("kind", KINDS)
def test_single_position_and_channel_need_no_options(tmp_path, kind):
    write_source(tmp_path, kind, PIXELS[:1, :, :1, :1])
    assert list_positions(tmp_path) == []
    movie = open_movie(tmp_path)
    assert (movie.position, movie.calibration.spacing[0]) == (None, None)
    frames = list(movie)
    del movie
    gc.collect()  # The frames must outlive the file.
    np.testing.assert_array_equal(frames, PIXELS[0, :, 0, 0])


@pytest.mark.parametrize("kind", KINDS)
def test_single_volume_is_not_a_time_series(tmp_path, kind):
    movie = open_movie(write_source(tmp_path, kind, PIXELS[:1, :1, :1]))
    np.testing.assert_array_equal(read_all(movie), PIXELS[0, :1, 0])


@pytest.mark.parametrize("fraction", [0, 0.1, 0.9])
@pytest.mark.parametrize("kind", KINDS)
def test_truncated_file_is_rejected(tmp_path, kind, fraction):
    source = write_source(tmp_path, kind, PIXELS[:1])
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    with pytest.raises(InputError, match=f"{path.name} is empty, truncated"):
        open_movie(source, 0)


def test_nd2_stopped_early_has_complete_frames_of_each_position(tmp_path, caplog):
    write_nd2(tmp_path / "a.nd2", PIXELS, POSITIONS, CHANNELS, image_count=3 * 6 + 4)
    np.testing.assert_array_equal(read_all(open_movie(tmp_path, 0, "A1")), PIXELS[0, :4, 0])
    np.testing.assert_array_equal(read_all(open_movie(tmp_path, 0, "B2")), PIXELS[1, :3, 0])
    assert "has 3 of 5 planned frames" in caplog.text


@pytest.mark.parametrize(("seconds", "expected_minutes"), [(90.4, 1.5), (120.0, 2)])
def test_nd2_interval_is_measured_if_acquisition_overran(tmp_path, seconds, expected_minutes):
    write_nd2(tmp_path / "a.nd2", PIXELS, POSITIONS, CHANNELS, seconds=seconds)
    assert open_movie(tmp_path, 0, "A1").calibration.frame_interval == expected_minutes


def test_numbered_position_names_take_precedence_over_indices(tmp_path):
    write_nd2(tmp_path / "a.nd2", PIXELS, ["XY01", "XY02"], CHANNELS)
    np.testing.assert_array_equal(read_all(open_movie(tmp_path, 0, "1")), PIXELS[0, :, 0])
    with pytest.raises(InputError, match=r"no position 0.*XY01, XY02\.$"):
        open_movie(tmp_path, 0, "0")


def test_czi_subset_starts_at_its_first_frame(tmp_path):
    write_czi(tmp_path / "a.czi", PIXELS[:1], CHANNELS, first_frame=10)
    np.testing.assert_array_equal(read_all(open_movie(tmp_path, 1)), PIXELS[0, :, 1])


def test_lif_tiles_are_positions(tmp_path):
    write_lif(tmp_path / "a.lif", PIXELS, ["Scan"], CHANNELS)
    assert list_positions(tmp_path) == ["Scan/0", "Scan/1"]
    np.testing.assert_array_equal(read_all(open_movie(tmp_path, 0, "Scan/1")), PIXELS[1, :, 0])


def test_preview_image_beside_microscope_file_is_ignored(tmp_path, write_frames, caplog):
    directory = write_frames(np.zeros((1, 8, 8), np.uint8), "preview.png")
    write_source(directory, "lif", PIXELS[:1])
    assert len(open_movie(directory, 0)) == 5
    assert "ignoring preview.png" in caplog.text


def test_micro_manager_file_is_its_own_position(tmp_path):
    directory = tmp_path / "plate [1]"
    directory.mkdir()
    path = write_source(directory, "micro-manager") / "run_MMStack_B2.ome.tif"
    assert list_positions(path) == []
    for _ in ("with the other position", "alone"):
        np.testing.assert_array_equal(read_all(open_movie(path, 0)), PIXELS[1, :, 0])
        np.testing.assert_array_equal(read_all(open_movie(path, 0, "1")), PIXELS[1, :, 0])
        (directory / "run_MMStack_A1.ome.tif").unlink(missing_ok=True)


def test_micro_manager_run_split_into_files_is_joined(tmp_path):
    planes = list(list_planes(PIXELS, 1).items())
    paths = [tmp_path / f"run_MMStack_B2{suffix}.ome.tif" for suffix in ("", "_1", "_2")]
    for path, part in zip(paths, (planes[:10], planes[10:20], planes[20:]), strict=True):
        write_micro_manager_file(path, dict(part), SUMMARY)
    for source in (tmp_path, paths[0], paths[2]):
        np.testing.assert_array_equal(read_all(open_movie(source, 1)), PIXELS[1, :, 1])
    paths[1].unlink()
    with pytest.raises(InputError, match=r"is missing planes of frame 2-3"):
        open_movie(tmp_path, 1)


def test_micro_manager_positions_in_one_file(tmp_path):
    planes = list_planes(PIXELS, 0) | list_planes(PIXELS, 1)
    write_micro_manager_file(tmp_path / "run_MMStack.ome.tif", planes, SUMMARY)
    np.testing.assert_array_equal(read_all(open_movie(tmp_path, 0, "B2")), PIXELS[1, :, 0])


@pytest.mark.parametrize("has_index_map", [True, False])
def test_micro_manager_stopped_early_has_complete_frames(tmp_path, caplog, has_index_map):
    planes = dict(list(list_planes(PIXELS, 0).items())[:22])
    write_micro_manager_file(tmp_path / "a_MMStack.ome.tif", planes, {"Frames": 9}, has_index_map)
    movie = open_movie(tmp_path, 0)
    np.testing.assert_array_equal(read_all(movie), PIXELS[0, :3, 0])
    assert "has 3 of 9 planned frames" in caplog.text
    assert (movie.calibration.pixel_size, movie.calibration.frame_interval) == (0.25, 0.5)


def test_micro_manager_channel_with_skipped_frames_does_not_block_others(tmp_path):
    planes = {key: plane for key, plane in list_planes(PIXELS, 0).items() if key[0] or key[2] != 1}
    write_micro_manager_file(tmp_path / "a_MMStack.ome.tif", planes, SUMMARY)
    movie = open_movie(tmp_path, "GFP")
    np.testing.assert_array_equal(movie.read_channels(1), PIXELS[0, 1, 1:])
    assert movie.channel_numbers == [1]
    with pytest.raises(InputError, match=r"Channel 0 .* missing planes of frame 1"):
        open_movie(tmp_path, 0)
    with pytest.raises(InputError, match="several channels"):
        open_movie(tmp_path)


@pytest.mark.parametrize(
    "name", ["img_channel{c:03}_position{p:03}_time{t:09}_z{z:03}.tif", "img_{t:09}_{n}_{z:03}.tif"]
)
def test_micro_manager_separate_files_have_position_directories(tmp_path, name):
    for p, t, c, z in np.ndindex(PIXELS.shape[:4]):
        path = tmp_path / f"Pos{p}" / name.format(p=p, t=t, c=c, z=z, n=CHANNELS[c])
        path.parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, PIXELS[p, t, c, z])
        path.with_name("metadata.txt").write_text(f'{{\n"Summary": {json.dumps(SUMMARY)},\n"Fr')
    assert list_positions(tmp_path) == ["Pos0", "Pos1"]
    movie = open_movie(tmp_path, "GFP", "1")
    np.testing.assert_array_equal(read_all(movie), PIXELS[1, :, 1])
    assert (movie.calibration.spacing, movie.calibration.frame_interval) == ((2, 0.5, 0.5), 1.5)


@pytest.mark.parametrize(
    ("suffix", "module"), [("nd2", "nd2"), ("czi", "pylibCZIrw.czi"), ("lif", "liffile")]
)
def test_missing_library_is_not_blamed_on_file(tmp_path, monkeypatch, suffix, module):
    (tmp_path / f"a.{suffix}").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CtcToolError, match=r"library .* missing.*\[formats\]") as error:
        open_movie(tmp_path)
    assert error.value.exit_code == 1


@pytest.mark.slow
def test_reading_tiff_imports_no_other_reader(frames, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", frames, compression="zlib")
    script = (
        "import sys; from ctc_tool.io.images.movie import open_movie; open_movie(sys.argv[1])[3];"
        "print(*{'nd2', 'liffile', 'pylibCZIrw', 'cv2', 'zarr', 'dask'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[3]).split() == []


@pytest.fixture
def sample_directory():
    directory = Path(os.environ.get("CTC_DATA", "")) / "files"
    if not (directory / "cluster.nd2").exists():
        pytest.skip("CTC_DATA has no sample files")
    return directory


@pytest.mark.slow
def test_real_files_equal_output_of_reader_libraries(sample_directory):
    import liffile
    import nd2

    movie = open_movie(sample_directory / "cluster.nd2", "FM")
    np.testing.assert_array_equal(read_all(movie), nd2.imread(movie.files[0])[:, :, 1])
    assert movie.calibration.spacing == pytest.approx((0.5, 0.1678, 0.1678), rel=1e-3)
    movie = open_movie(sample_directory / "wavelength_sweep.lif", "560nm", "2")
    np.testing.assert_array_equal(read_all(movie), liffile.imread(movie.files[0], image=2)[:, 2])
    movie = open_movie(sample_directory / "micro-manager", "DAPI", "1-Pos_000_001")
    pages = [tifffile.imread(movie.files[0], key=index) for index in (2, 3, 6, 7)]
    np.testing.assert_array_equal(read_all(movie).reshape(4, 64, 64), pages)
    assert (movie.calibration.spacing, movie.calibration.frame_interval) == ((5, 1, 1), 5 / 60)


@pytest.mark.slow
def test_real_czi_scenes_are_distinct_volumes(sample_directory):
    pytest.importorskip("pylibCZIrw.czi")
    first, second = (open_movie(sample_directory / "multiple_images.czi", 0, p) for p in "01")
    assert (len(first), first.shape, first.channel_names) == (1, (2, 251, 251), ["ChA"])
    assert first.calibration.spacing == pytest.approx((0.3, 0.1956, 0.1956), rel=1e-3)
    assert not np.array_equal(first[0], second[0])
