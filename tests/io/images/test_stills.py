"""Directories of unrelated images, and their pairing with masks."""

import numpy as np
import pytest
import tifffile

from ctc_tool.config.options import InputOptions
from ctc_tool.errors import InputError
from ctc_tool.io.images.stills import is_still_collection, open_labelled_stills, open_stills

RNG = np.random.default_rng(0)
IMAGES = {
    "0001": RNG.integers(0, 256, (20, 30), np.uint8),
    "0007": RNG.integers(0, 256, (25, 16), np.uint8),
    "day 2 control": RNG.integers(0, 256, (12, 12), np.uint8),
}


def create_labels(image):
    labels = np.zeros_like(image)
    labels[2:5, 2:5], labels[7:9, 7:9] = 3, 8
    return labels


@pytest.fixture
def directory(write_frames):
    for (name, image), suffix in zip(IMAGES.items(), ("tif", "png", "tiff"), strict=True):
        directory = write_frames([image], f"{name}.{suffix}", directory="images")
    return directory


def test_each_file_is_one_frame_and_masks_are_excluded(directory, write_frames):
    write_frames([create_labels(IMAGES["0001"])], "0001_masks.tif", directory="images")
    assert is_still_collection(directory)
    stills = open_stills(directory)
    assert [still.name for still in stills] == list(IMAGES)
    for still in stills:
        np.testing.assert_array_equal(list(still.movie), [IMAGES[still.name]])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["t0", "t1", "t2"], False),
        (["A1_t0", "A1_t1", "B1_t0", "B1_t1"], False),
        (["stack"], False),
        (["cat", "dog", "fish"], True),
        (["img3", "img8", "img20"], True),
    ],
)
def test_only_numbered_series_is_a_movie(frames, write_frames, names, expected):
    for name in names:
        directory = write_frames(frames[:1], f"{name}.tif")
    assert is_still_collection(directory) is expected


def test_pages_are_slices_and_declared_movie_is_rejected(frames, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", frames)
    assert open_stills(tmp_path)[0].movie.shape == frames.shape
    np.testing.assert_array_equal(
        open_stills(tmp_path, InputOptions(z="max"))[0].movie[0], frames.max(0)
    )
    tifffile.imwrite(tmp_path / "b.tif", frames, metadata={"axes": "TYX"})
    with pytest.raises(InputError, match=r"b\.tif is a movie of 11 frames"):
        open_stills(tmp_path)


def test_channel_applies_to_colour_images_only(frames, write_frames):
    write_frames([np.moveaxis(frames[:3], 0, -1)], "colour.png")
    directory = write_frames(frames[5:6], "grey.png")
    with pytest.raises(InputError, match=r"colour\.png has several channels"):
        open_stills(directory)
    stills = open_stills(directory, InputOptions(channel="green"))
    np.testing.assert_array_equal([still.movie[0] for still in stills], frames[[1, 5]])


def test_equal_file_names_get_distinct_names(frames, write_frames, tmp_path):
    for well in ("A1", "B1"):
        write_frames(frames[:1], "img.tif", directory=well)
    assert [still.name for still in open_stills(tmp_path / "*/img.tif")] == ["A1_img", "B1_img"]


@pytest.mark.parametrize(
    ("name", "mask_directory"),
    [
        ("{}_masks.tif", "images"),
        ("{}_cp_masks.png", "images"),
        ("{}.png", "labels"),
        ("mask_{}.tif", "labels"),
    ],
)
def test_masks_are_paired_by_name(directory, write_frames, name, mask_directory):
    for stem in ("0007", "day 2 control"):
        masks = write_frames(
            [create_labels(IMAGES[stem])], name.format(stem), directory=mask_directory
        )
    pairs = open_labelled_stills(directory, None if masks == directory else masks)
    assert [still.name for still, _ in pairs] == ["0007", "day 2 control"]
    for still, labels in pairs:
        np.testing.assert_array_equal(list(labels), [create_labels(still.movie[0])])


def test_unmatched_masks_are_rejected(directory, write_frames):
    with pytest.raises(InputError, match=r"No image of .* has a mask file"):
        open_labelled_stills(directory)
    labels = [create_labels(IMAGES["0001"])]
    with pytest.raises(InputError, match=r"other\.tif has no image of the same name"):
        open_labelled_stills(directory, write_frames(labels, "other.tif", directory="labels"))
    with pytest.raises(InputError, match=r"0007_masks\.tif is 20x30"):
        open_labelled_stills(write_frames(labels, "0007_masks.tif", directory="images"))
