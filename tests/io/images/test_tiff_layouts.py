"""The axes, datasets and calibration that TIFF and OME-Zarr files declare."""

import os
import sys

import numpy as np
import pytest
import tifffile
import zarr

from ctc_tool.config.options import InputOptions
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.images.inputs import open_inputs
from ctc_tool.io.images.movie import open_movie
from ctc_tool.io.images.sources import list_positions
from tests.support.microscope_files import write_ome_dataset


def assert_frames_equal(movie, frames):
    np.testing.assert_array_equal(np.array(list(movie)), frames, strict=True)


def replace_in_description(path, old, new):
    description = tifffile.tiffcomment(path)
    assert old in description
    tifffile.tiffcomment(path, description.replace(old, new).encode())


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"imagej": True}], ids=str)
def test_declared_zyx_is_one_volume(frames, tmp_path, options, caplog):
    tifffile.imwrite(tmp_path / "a.tif", frames, metadata={"axes": "ZYX"}, **options)
    assert_frames_equal(open_inputs(tmp_path, None, InputOptions())[0], frames[None])
    assert "single volume of 11 z slices" in caplog.text


@pytest.mark.parametrize(("spacing_line", "is_volume"), [("", False), ("spacing=2.5\n", True)])
def test_plain_imagej_stack_is_volume_only_with_z_spacing(
    frames, tmp_path, spacing_line, is_volume
):
    description = f"ImageJ=1.54f\nimages=11\nslices=11\nunit=micron\n{spacing_line}loop=false\n"
    tifffile.imwrite(tmp_path / "a.tif", frames, description=description, metadata=None)
    assert_frames_equal(open_movie(tmp_path), frames[None] if is_volume else frames)
    assert_frames_equal(open_inputs(tmp_path, None, InputOptions(z=4))[0], frames[4:5])


@pytest.mark.parametrize("sample_count", [3, 4])
def test_rgb_still_is_one_image(frames, tmp_path, sample_count):
    still = np.stack([frames[0]] * sample_count, -1)
    tifffile.imwrite(tmp_path / "a.tif", still, photometric="minisblack")
    for source in (still, tmp_path):
        assert_frames_equal(open_movie(source), frames[:1])
    colour = np.moveaxis(frames[:3], 0, -1)
    with pytest.raises(InputError, match=r"0 \(red\), 1 \(green\), 2 \(blue\)"):
        open_movie(colour)
    assert_frames_equal(open_movie(colour, "green"), frames[1:2])


def test_zarr_array_with_dimension_names_keeps_its_axes(frames, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=frames, dimension_names=["z", "y", "x"])
    assert_frames_equal(open_movie(tmp_path / "a.zarr"), frames[None])


@pytest.mark.parametrize(
    ("names", "requested"),
    [(("s1", "s2"), "2"), (("exp_A1", "exp_B1"), "B1"), (("ctrl", "drug_2"), "drug_2")],
)
def test_ome_datasets_in_one_directory_are_positions(frames, tmp_path, names, requested):
    write_ome_dataset(tmp_path, {names[0]: frames})
    write_ome_dataset(tmp_path, {names[1]: ~frames[:4]})
    assert list_positions(tmp_path) == list(names)
    with pytest.raises(InputError, match="several positions"):
        open_movie(tmp_path)
    assert_frames_equal(open_movie(tmp_path, position=names[0]), frames)
    assert_frames_equal(open_movie(tmp_path, position=requested), ~frames[:4])


def test_file_of_multiposition_ome_dataset_is_its_own_position(frames, tmp_path):
    write_ome_dataset(tmp_path, {"left": frames, "right": ~frames})
    assert_frames_equal(open_movie(tmp_path, position="right"), ~frames)
    assert_frames_equal(open_movie(tmp_path / "right_t3.ome.tif"), ~frames)
    assert list_positions(tmp_path / "right_t3.ome.tif") == []
    for path in tmp_path.glob("left*"):
        path.unlink()
    assert_frames_equal(open_movie(tmp_path, position="right"), ~frames)


def test_companion_file_provides_axes_and_calibration(frames, tmp_path):
    attributes = 'PhysicalSizeX="0.5" TimeIncrement="60"'
    write_ome_dataset(tmp_path, {"a": frames}, "a.companion.ome", attributes)
    for source in (tmp_path, tmp_path / "a.companion.ome", tmp_path / "a_t5.ome.tif"):
        movie = open_movie(source)
        assert_frames_equal(movie, frames)
        assert (movie.calibration.pixel_size, movie.calibration.frame_interval) == (0.5, 1)


def test_frames_without_their_companion_file_are_read_by_name(frames, tmp_path):
    write_ome_dataset(tmp_path, {"a": frames}, "a.companion.ome")
    (tmp_path / "a.companion.ome").unlink()
    assert_frames_equal(open_movie(tmp_path), frames)


def test_symlinks_to_ome_frames_are_one_movie(frames, write_frames, tmp_path):
    (tmp_path / "links").mkdir()
    for t, path in enumerate(sorted(write_frames(frames, ome=True).iterdir())):
        (tmp_path / "links" / f"frame{t}.tif").symlink_to(path)
    assert_frames_equal(open_movie(tmp_path / "links"), frames)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_ome_tiff_stopped_early_has_existing_frames(frames, tmp_path, caplog, compression):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, frames, metadata={"axes": "TYX"}, compression=compression)
    replace_in_description(path, 'SizeT="11"', 'SizeT="30"')
    assert_frames_equal(open_movie(path), frames)
    replace_in_description(path, 'PlaneCount="11"', 'PlaneCount="30"')
    assert_frames_equal(open_movie(path), frames)
    assert caplog.text.count("has 11 of 30 planned frames") == 2


def test_ome_dataset_without_last_files_has_existing_frames(frames, tmp_path, caplog):
    write_ome_dataset(tmp_path, {"a": frames})
    (tmp_path / "a_t10.ome.tif").unlink()
    assert_frames_equal(open_movie(tmp_path), frames[:10])
    assert "a_t10.ome.tif does not exist" in caplog.text


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("options", "text"),
    [({"ome": True}, 'SizeT="{}"'), ({"imagej": True}, "frames={}"), ({}, "[{},")],
)
def test_header_with_200_million_frames_is_rejected(frames, tmp_path, options, text, compression):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, frames, metadata={"axes": "TYX"}, compression=compression, **options)
    replace_in_description(path, text.format(11), text.format(200_000_000))
    with pytest.raises(InputError, match=r"a\.tif (declares over 1,000,000|is empty, truncated)"):
        open_movie(path)


@pytest.mark.parametrize(
    ("metadata", "expected_spacing", "expected_minutes"),
    [
        ({"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3}, (3, 0.25, 0.5), None),
        ({"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5000001}, (None, 0.5, 0.5), None),
        ({"PhysicalSizeX": 1e-4, "PhysicalSizeXUnit": "cm"}, (None, 1, 1), None),
        ({"PhysicalSizeX": 1, "PhysicalSizeXUnit": "pixel"}, (None, None, None), None),
        ({"TimeIncrement": 0.5, "TimeIncrementUnit": "d"}, (None, None, None), 720),
        ({"Plane": {"DeltaT": [0, 1, 120, 121, 240, 241, 900, 901]}}, (None, None, None), 2),
    ],
)
def test_ome_calibration(frames, tmp_path, metadata, expected_spacing, expected_minutes):
    volumes = frames[:8].reshape(4, 2, 33, 47)
    tifffile.imwrite(tmp_path / "a.ome.tif", volumes, metadata={"axes": "TZYX", **metadata})
    calibration = open_movie(tmp_path).calibration
    assert (calibration.spacing, calibration.frame_interval) == (expected_spacing, expected_minutes)


@pytest.mark.parametrize(
    ("metadata", "options", "expected_spacing"),
    [
        ({"unit": "um", "spacing": 3}, {"resolution": (2, 4)}, (3, 0.25, 0.5)),
        ({"unit": "um"}, {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}, (1, 0.5, 0.5)),
        ({"unit": "cm", "spacing": 2, "zunit": "um"}, {"resolution": (2e4, 2e4)}, (2, 0.5, 0.5)),
        ({"unit": "inch"}, {"resolution": (72, 72)}, (None, None, None)),
    ],
)
def test_imagej_calibration(frames, tmp_path, metadata, options, expected_spacing):
    metadata = {"axes": "TZYX", "finterval": 2, "tunit": "days", **metadata}
    volumes = frames[:8].reshape(4, 2, 33, 47)
    tifffile.imwrite(tmp_path / "a.tif", volumes, imagej=True, metadata=metadata, **options)
    calibration = open_movie(tmp_path).calibration
    assert (calibration.spacing, calibration.frame_interval) == (expected_spacing, 2880)


def test_ome_channels_are_selected_by_name(frames, tmp_path):
    metadata = {"axes": "TCYX", "Channel": {"Name": ["Alexa 488", "Alexa 647"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([frames, ~frames], 1), metadata=metadata)
    for channel in ("alexa 647", 647):
        movie = open_movie(tmp_path, channel)
        assert_frames_equal(movie, ~frames)
        assert movie.channel == 1
    with pytest.raises(InputError, match="no channel Alexa"):
        open_movie(tmp_path, "Alexa")


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_ome_zarr_versions_provide_calibration_and_channel_names(frames, tmp_path, version):
    pixels = frames[:8].reshape(2, 2, 2, 33, 47)
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2 if version == "0.4" else 3)
    group.create_array("s0", data=pixels)
    axes = [
        *[{"name": "t", "type": "time", "unit": "hour"}, {"name": "c", "type": "channel"}],
        *[{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"],
    ]
    transformation = {"type": "scale", "scale": [2, 1, 3000, 250, 500]}
    multiscale = {"axes": axes}
    if version == "0.6":
        transformation = {"type": "sequence", "transformations": [transformation], "output": "um"}
        systems = [{"name": "other", "axes": axes[2:]}, {"name": "um", "axes": axes}]
        multiscale = {"coordinateSystems": systems}
    multiscale["datasets"] = [{"path": "s0", "coordinateTransformations": [transformation]}]
    channels = [{"label": "DAPI"}, {"label": "GFP"}]
    attributes = {"multiscales": [multiscale], "omero": {"channels": channels}}
    group.attrs.update(attributes if version == "0.4" else {"ome": attributes})
    movie = open_movie(tmp_path / "a.zarr", "GFP")
    assert_frames_equal(movie, pixels[:, 1])
    assert (movie.calibration.spacing, movie.calibration.frame_interval) == ((3, 0.25, 0.5), 120)


@pytest.mark.parametrize("options", [{}, {"metadata": None}], ids=str)
def test_appended_pages_are_read_without_quadratic_series_search(
    frames, tmp_path, monkeypatch, options
):
    for t, frame in enumerate(frames):
        compression = "zlib" if t % 2 else None
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True, compression=compression, **options)
    monkeypatch.delattr(tifffile.TiffFile, "series")
    assert_frames_equal(open_movie(tmp_path), frames)


def test_appended_volumes_are_joined_along_time(frames, tmp_path):
    volumes = frames[:10].reshape(2, 5, 33, 47)
    for volume in volumes:
        tifffile.imwrite(tmp_path / "a.tif", volume, append=True)
    assert_frames_equal(open_movie(tmp_path), volumes)
    tifffile.imwrite(tmp_path / "a.tif", frames[:10], append=True)
    with pytest.raises(InputError, match=r"Page 10 .* 10x33x47, after one of 5x33x47"):
        open_movie(tmp_path)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw"}, {"imagej": True}, {"ome": True}], ids=str
)
def test_each_file_is_parsed_once_without_zarr(
    frames, write_frames, tmp_path, monkeypatch, options
):
    tifffile.imwrite(tmp_path / "a.tif", frames, **options)
    directory = write_frames(frames, **options)
    parsed_paths, parse = [], tifffile.TiffFile.__init__
    monkeypatch.setattr(
        tifffile.TiffFile,
        "__init__",
        lambda self, path, **kwargs: parsed_paths.append(path) or parse(self, path, **kwargs),
    )
    for module in ("zarr", "tifffile.zarr"):
        monkeypatch.setitem(sys.modules, module, None)
    for source in (tmp_path / "a.tif", directory):
        assert_frames_equal(open_movie(source), frames)
    assert parsed_paths == [tmp_path / "a.tif", *sorted(directory.iterdir())]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_open_movie_holds_no_file_descriptors(frames, write_frames, tmp_path):
    sources = write_frames(frames), write_ome_dataset(tmp_path / "ome", {"a": frames})
    movies = list(map(open_movie, sources))
    for movie in movies:
        assert_frames_equal(movie, frames)
    with os.scandir("/proc/self/fd") as entries:
        assert [entry for entry in entries if str(tmp_path) in os.path.realpath(entry)] == []


@pytest.mark.parametrize(
    "error",
    [
        ImportError("cannot import name 'RegularChunkGrid'"),
        ValueError("<COMPRESSION.LZW: 5> requires the 'imagecodecs' package"),
        TypeError("asarray() got an unexpected keyword argument 'maxworkers'"),
    ],
)
def test_library_incompatibility_is_not_blamed_on_file(frames, write_frames, monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    movie = open_movie(write_frames(frames, compression="lzw"))
    monkeypatch.setattr(tifffile.TiffPage, "asarray", raise_error)
    with pytest.raises(CtcToolError, match="missing or incompatible") as raised:
        movie[0]
    assert not isinstance(raised.value, InputError)


def test_trailing_thumbnail_is_ignored(frames, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(frames)
        tiff.write(frames[0, ::4, ::4], subfiletype=1)
    assert_frames_equal(open_movie(tmp_path), frames)


def test_appended_parts_of_time_series_are_concatenated(frames, tmp_path):
    for part in (frames[:5], frames[5:10]):
        tifffile.imwrite(tmp_path / "a.tif", part, append=True, metadata={"axes": "TYX"})
    assert_frames_equal(open_movie(tmp_path), frames[:10])
