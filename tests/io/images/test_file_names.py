"""Frame order, channels and slices from file names."""

from datetime import datetime, timedelta

import numpy as np
import pytest
import tifffile

from ctc_tool.errors import InputError
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import open_movie

START = datetime(2023, 12, 31, 23, 41, 7)


def write_named_frames(directory, frames, names):
    for frame, name in zip(frames, names, strict=True):
        tifffile.imwrite(directory / f"{name}.tif", frame)


@pytest.mark.parametrize(
    "format_name",
    [
        lambda time: f"img_{time:%Y%m%d_%H%M%S}",
        lambda time: f"{time:%Y%m%d%H%M%S}",
        lambda time: f"HeLa 20x {time:%Y-%m-%dT%H-%M-%S}.123",
        lambda time: f"VID7_A1_1_{time:%Yy%mm%dd_%Hh%Mm}",
        lambda time: (
            f"A1_00d{(time - START).seconds // 3600:02}h{(time - START).seconds // 60 % 60:02}m"
        ),
        lambda time: f"frame_{time.timestamp():.0f}",
        lambda time: f"t{time.timestamp() * 1000:.0f}",
        lambda time: f"cam_{time - timedelta(hours=12):%H%M%S}",
    ],
)
def test_frames_are_sorted_by_timestamp(frames, tmp_path, format_name, caplog):
    times = [START + timedelta(minutes=7 * t, seconds=t % 3) for t in range(11)]
    write_named_frames(tmp_path, frames, map(format_name, times))
    movie = open_movie(tmp_path)
    np.testing.assert_array_equal(list(movie), frames)
    assert (movie.frame_numbers, movie.digit_count, caplog.text) == (list(range(11)), 3, "")
    assert len(open_masks(np.zeros_like(frames), movie)) == 11
    (tmp_path / f"{format_name(times[5])}.tif").unlink()
    assert len(open_movie(tmp_path)) == 10
    assert f"{format_name(times[6])}.tif is longer" in caplog.text


def test_timestamps_are_ranked_per_position(frames, tmp_path):
    for well, delay, movie in (("A1", 0, frames), ("B2", 20, ~frames)):
        times = [START + timedelta(minutes=t, seconds=delay) for t in range(11)]
        write_named_frames(tmp_path, movie, [f"{well}_{time:%Y%m%d_%H%M%S}" for time in times])
    np.testing.assert_array_equal(list(open_movie(tmp_path, position="B2")), ~frames)


@pytest.mark.parametrize(
    "name", ["20240501_{:04}.tif", "t{:06}.tif", "t{0:03}_20240501_12{0:02}.tif"]
)
def test_gap_in_counter_beside_date_is_rejected(frames, write_frames, name):
    directory = write_frames(frames, name)
    (directory / name.format(4)).unlink()
    with pytest.raises(InputError, match="missing frame 4"):
        open_movie(directory)


@pytest.mark.parametrize("number", [0, 5, 10])
@pytest.mark.parametrize("name", ["t{:03}_fixed.tif", "t{:03} (1).tif"])
def test_renamed_frame_is_rejected(frames, write_frames, number, name):
    directory = write_frames(frames)
    (directory / f"t{number:03}.tif").rename(directory / name.format(number))
    with pytest.raises(InputError, match=f"appears to be frame {number}"):
        open_movie(directory)


def test_copy_of_existing_frame_is_ignored(frames, write_frames, caplog):
    write_frames(frames)
    assert len(open_movie(write_frames(frames[:1], "t{:03}_fixed.tif"))) == 11
    assert "Ignoring" in caplog.text


def test_pattern_in_directory_with_bracket_is_matched(frames, write_frames):
    directory = write_frames(frames, directory="well [1]")
    np.testing.assert_array_equal(list(open_movie(f"{directory}/t00[0-4].tif")), frames[:5])


@pytest.mark.parametrize(
    "names", [("t{}_GFP.tif", "t{}_Phase.tif"), ("x_w1GFP_s1_t{}.tif", "x_w2Phase_s1_t{}.tif")]
)
def test_channel_is_selected_by_name_in_file_names(frames, write_frames, names):
    write_frames(frames, names[0])
    movie = open_movie(write_frames(~frames, names[1]), "phase")
    np.testing.assert_array_equal(list(movie), ~frames)
    assert movie.channel_names == ["GFP", "Phase"]


def test_one_file_per_slice_forms_volumes(frames, write_frames):
    write_frames(frames, "t0_z{}.tif")
    directory = write_frames(~frames, "t1_z{}.tif")
    np.testing.assert_array_equal(list(open_movie(directory)), [frames, ~frames])
    (directory / "t1_z10.tif").unlink()
    with pytest.raises(InputError, match="10x33x47"):
        open_movie(directory)
    (directory / "t1_z4.tif").unlink()
    with pytest.raises(InputError, match="missing slice 4"):
        open_movie(directory)


def test_well_of_row_c_is_no_channel(frames, write_frames):
    assert open_movie(write_frames([frames], "C2.tif", directory="stack")).channel_numbers == [0]
    assert open_movie(write_frames(frames, "C03_t{}_ch1.tif")).channel_numbers == [1]
