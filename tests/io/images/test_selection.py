"""The `frames`, `crop` and `z` options, for images and masks."""

import numpy as np
import pytest
import tifffile

from ctc_tool.config.options import InputOptions
from ctc_tool.core.selection import Selection
from ctc_tool.errors import InputError
from ctc_tool.io.images.inputs import open_inputs

VOLUMES = np.random.default_rng(0).integers(0, 256, (8, 5, 20, 30), np.uint8)
# The label identifies the frame and the slice.
LABELS = np.zeros(VOLUMES.shape, np.uint8)
LABELS[..., 6:10, 12:20] = np.arange(1, 41).reshape(8, 5, 1, 1)
REGION = {"frames": "2:6", "crop": "4:12,10:"}


@pytest.mark.parametrize(
    ("frames", "crop"),
    [
        ("2:6", " 0:12, 10: "),
        (slice(2, 6), np.s_[:12, 10:]),
        (range(2, 6), ((0, 12), (10, None))),
        ([np.int64(2), 6], [":12", slice(10, None)]),
    ],
)
def test_strings_slices_and_tuples_give_equal_options(frames, crop):
    expected = InputOptions(1, "3", (2, 6), ((0, 12), (10, None)), 0)
    assert {InputOptions("1", 3, frames, crop, "0")} == {expected}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("frames", value) for value in ("3", "5:5", "-3:", "0:9:2", "a:b", 3, range(0, 9, 2))],
        *[("frames", value) for value in (slice(0, 9, 2), (0.5, 3))],
        *[("crop", value) for value in ("0:5", "0:5,9:3", "1,2", (0, 5, 0, 5))],
        *[("z", value) for value in ("mean", -1, 1.5)],
    ],
)
def test_invalid_value_is_rejected(name, value):
    with pytest.raises(InputError, match=f"`{name}` is .*Expected"):
        InputOptions(**{name: value})


@pytest.mark.parametrize(
    ("z", "expected"), [(None, VOLUMES), (3, VOLUMES[:, 3]), ("max", VOLUMES.max(1))]
)
def test_selection_restricts_frames_and_channels(z, expected):
    movie, _ = open_inputs(VOLUMES, None, InputOptions(**REGION, z=z))
    expected = expected[2:6, ..., 4:12, 10:]
    np.testing.assert_array_equal(list(movie), expected)
    np.testing.assert_array_equal(movie.read_channels(1), expected[1:2])
    assert movie.shape == expected.shape[1:]
    assert movie.selection == Selection((2, 6), ((4, 12), (10, 30)), z)
    assert movie.format_frame_name(0) == "Frame 2 of the array"


def test_range_that_covers_movie_is_no_selection():
    assert not open_inputs(VOLUMES, None, InputOptions(frames=":99", crop=":,0:99"))[0].selection


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": "8:"}, "has 8 frames"),
        ({"crop": "0:5,30:40"}, "has 30 columns"),
        ({"z": 5}, "has 5 slices"),
    ],
)
def test_selection_outside_movie_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        open_inputs(VOLUMES, None, InputOptions(**options))


def test_z_is_rejected_for_2d_frames(frames, write_frames):
    with pytest.raises(InputError, match="has no z axis"):
        open_inputs(write_frames(frames), None, InputOptions(z="max"))


@pytest.mark.parametrize(
    "masks",
    [LABELS, LABELS[:, 3], LABELS[2:6], LABELS[..., 4:12, 10:], LABELS[2:6, 3, 4:12, 10:]],
    ids=["source", "slice", "frames", "crop", "selection"],
)
def test_masks_have_size_of_source_or_of_selection(masks):
    _, selected = open_inputs(VOLUMES, masks, InputOptions(**REGION, z=3))
    np.testing.assert_array_equal(list(selected), LABELS[2:6, 3, 4:12, 10:])


def test_mask_files_of_selected_frames_are_paired_by_number(write_frames):
    images, options = write_frames(VOLUMES[:, 0], start=1), InputOptions(frames="2:6")
    masks = write_frames(LABELS[1:6, 0], start=2, directory="masks")
    np.testing.assert_array_equal(list(open_inputs(images, masks, options)[1]), LABELS[2:6, 0])
    with pytest.raises(InputError, match="no mask for frame 5-6"):
        open_inputs(images, write_frames(LABELS[2:6, 0], start=1, directory="shifted"), options)
    with pytest.raises(InputError, match="no mask for frame 8"):
        open_inputs(images, LABELS[:7, 0], options)


def test_3d_masks_are_not_projected():
    with pytest.raises(InputError, match="labels cannot be projected"):
        open_inputs(VOLUMES, LABELS, InputOptions(z="max"))


def test_short_unnamed_axis_of_file_is_channels_unless_masks_or_z_show_depth(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, VOLUMES[:, :2])
    with pytest.raises(InputError, match=r"several channels.*`channel`: 0, 1"):
        open_inputs(path, None, InputOptions())
    for options in (InputOptions(channel=1), InputOptions(z=1)):
        np.testing.assert_array_equal(list(open_inputs(path, None, options)[0]), VOLUMES[:, 1])
    assert open_inputs(path, LABELS[:, :2], InputOptions())[0].shape == (2, 20, 30)
    tifffile.imwrite(path, VOLUMES)
    assert open_inputs(path, None, InputOptions())[0].shape == (5, 20, 30)
