"""The source movie in `run.json`: its path, fingerprints and selection."""

import json
import os
import shutil

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.config.options import InputOptions
from ctc_tool.errors import InputError
from ctc_tool.io.images.inputs import open_inputs
from ctc_tool.io.images.result_movie import find_result_movie, open_result_movie

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 20, 30), np.uint8)
LABELS = np.zeros_like(IMAGES)
LABELS[:, 6:10, 12:20] = 1


def track_and_load(images, directory, masks=LABELS, **options):
    parameters = {"tracking": {"linker": "overlap"}}
    ctc_tool.save(ctc_tool.track(images, masks, parameters=parameters, **options), directory)
    return ctc_tool.load(directory).metadata


def test_recorded_path_and_selection_are_applied(tmp_path, monkeypatch):
    volumes = np.stack([np.stack([IMAGES, ~IMAGES], 1), np.stack([IMAGES // 2, IMAGES // 3], 1)], 1)
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeZ": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", volumes, metadata=metadata)
    monkeypatch.chdir(tmp_path)
    options = {"channel": "GFP", "frames": slice(2, 6), "crop": np.s_[4:12, 10:], "z": 1}
    metadata = track_and_load("a.ome.tif", tmp_path / "result", **options)
    monkeypatch.chdir("/")
    assert (metadata.frame_offset, metadata.coordinate_offset) == (2, (4, 10))
    assert (metadata.channel, metadata.spacing) == (1, None)
    movie = open_result_movie(metadata)
    np.testing.assert_array_equal(list(movie), volumes[2:6, 1, 1, 4:12, 10:])
    np.testing.assert_array_equal(movie.read_channels(0), volumes[2, 1, :, 4:12, 10:])


def test_z_spacing_option_overrides_file_for_3d_movie(tmp_path):
    metadata = {"axes": "TZYX", "PhysicalSizeX": 0.5, "PhysicalSizeZ": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([IMAGES] * 2, 1), metadata=metadata)
    for z_spacing, expected in ((None, 2), (3, 3)):
        arguments = tmp_path / "a.ome.tif", tmp_path / "result", np.stack([LABELS] * 2, 1)
        assert track_and_load(*arguments, z_spacing=z_spacing).spacing == (expected, 0.5, 0.5)


def test_run_file_is_independent_of_working_and_output_directory(
    write_frames, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    track_and_load(write_frames(IMAGES), tmp_path / "first")
    monkeypatch.chdir(tmp_path / "movie")
    metadata = track_and_load(".", tmp_path / "nested/second")
    text = (tmp_path / "first/run.json").read_text()
    assert text == (tmp_path / "nested/second/run.json").read_text()
    assert json.loads(text)["source"]["path"] == "~/movie"
    assert len(open_result_movie(metadata)) == 8


@pytest.mark.parametrize("source", ["raw/A1", "raw/A1/t*.tif"])
def test_movie_is_found_after_moving_result_or_both(write_frames, tmp_path, source):
    write_frames(IMAGES, directory="old/raw/A1")
    track_and_load(tmp_path / "old" / source, tmp_path / "old/results/A1")
    shutil.copytree(tmp_path / "old/results/A1", tmp_path / "copy")
    assert len(open_result_movie(ctc_tool.load(tmp_path / "copy").metadata)) == 8
    new_directory = (tmp_path / "old").rename(tmp_path / "new [2]")
    metadata = ctc_tool.load(new_directory / "results/A1").metadata
    np.testing.assert_array_equal(list(open_result_movie(metadata)), IMAGES)


def test_path_with_invalid_utf8_is_recorded(write_frames, tmp_path):
    directory = write_frames(IMAGES, directory=os.fsdecode(b"caf\xe9"))
    assert len(open_result_movie(track_and_load(directory, tmp_path / "result"))) == 8


def test_same_values_in_another_container_are_accepted(write_frames, tmp_path):
    write_frames(~IMAGES, "pos3_t{}_ch1.tif")
    directory = write_frames(IMAGES, "pos3_t{}_ch2.tif")
    metadata = track_and_load(directory, tmp_path / "result", channel=2, position="3")
    tifffile.imwrite(tmp_path / "a.tif", IMAGES.astype(">u2"), metadata={"axes": "ZYX"})
    channels = np.stack([~IMAGES, IMAGES], 1)
    png_directory = write_frames(IMAGES, "{}.png", directory="png")
    for images in (tmp_path / "a.tif", png_directory, IMAGES.astype(float), channels):
        np.testing.assert_array_equal(list(open_result_movie(metadata, images)), IMAGES)


def test_another_movie_of_same_size_is_rejected(tmp_path):
    metadata = track_and_load(IMAGES, tmp_path / "result")
    for open_images in (open_result_movie, find_result_movie):
        with pytest.raises(InputError, match="Frame 0 of the array has other pixel values"):
            open_images(metadata, IMAGES[::-1])
    edited = IMAGES.copy()
    edited[2, 5, 5] += 1
    movie = open_result_movie(metadata, edited)
    for read in (movie.read_frame, movie.read_channels):
        with pytest.raises(InputError, match="Frame 2 of the array has other pixel values"):
            read(2)


def test_missing_or_changed_movie_is_error_or_warning(write_frames, tmp_path, caplog):
    metadata = track_and_load(write_frames(IMAGES), tmp_path / "result")
    directory = write_frames(~IMAGES)
    assert find_result_movie(metadata) is None
    assert "other pixel values" in caplog.text
    shutil.rmtree(directory)
    with pytest.raises(InputError, match=r"movie, which does not exist\. Set `images`"):
        open_result_movie(metadata)


def test_result_without_source_accepts_any_movie_of_its_size(tmp_path, caplog):
    track_and_load(IMAGES, tmp_path / "result")
    path = tmp_path / "result/run.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "source": None}))
    metadata = ctc_tool.load(tmp_path / "result").metadata
    assert (find_result_movie(metadata), caplog.text) == (None, "")
    assert len(open_result_movie(metadata, ~IMAGES)) == 8
    with pytest.raises(InputError, match="has 7 frames of 20x30, but the result has 8"):
        open_result_movie(metadata, IMAGES[1:])


def test_masks_of_result_are_paired_with_frames_they_came_from(write_frames, tmp_path):
    images, result = write_frames(IMAGES, start=1), tmp_path / "result"
    labels = np.stack([np.roll(frame, t, 1) for t, frame in enumerate(LABELS)])
    track_and_load(images, result, labels, frames="2:6", crop="2:12,0:28")
    _, masks = open_inputs(images, result, InputOptions(frames="3:5", crop="2:12,0:28"))
    np.testing.assert_array_equal(list(masks), labels[3:5, 2:12, :28])
    with pytest.raises(InputError, match="no mask for frame 1-2"):
        open_inputs(images, result, InputOptions(frames="0:4", crop="2:12,0:28"))
    with pytest.raises(InputError, match="crop='2:12,0:28'"):
        open_inputs(images, result, InputOptions(frames="2:6", crop="0:10,0:28"))
