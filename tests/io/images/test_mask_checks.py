"""Masks with a nonzero background, and images that are passed as masks."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from ctc_tool.errors import InputError
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import open_movie

# 3 frames of 36 separate squares.
CELLS = np.stack(
    [np.pad(np.tile(np.pad(np.ones((6, 6), bool), 2), (6, 6)), (t, 3 - t)) for t in range(3)]
)
LABELS = np.array([ndimage.label(frame)[0] for frame in CELLS])
RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "masks",
    [np.where(CELLS, 1, 2), np.where(CELLS, 2, 1), np.where(CELLS, LABELS, 65535)],
    ids=["background 2", "background 1", "labels"],
)
def test_surrounding_value_is_background_if_no_pixel_is_zero(masks, caplog):
    np.testing.assert_array_equal(list(open_masks(masks)), LABELS)
    assert f"Reading {masks[0, 0, 0]} as the background" in caplog.text


def test_3d_masks_with_nonzero_background_are_converted():
    volumes = np.pad(CELLS[:, None], ((0, 0), (2, 2), (0, 0), (0, 0)))
    np.testing.assert_array_equal(np.array(list(open_masks(volumes + 1)))[:, 2], LABELS)


@pytest.mark.parametrize(
    ("masks", "value"),
    [(np.where(CELLS, 0, 255), 255), (np.where(CELLS, LABELS, [[[50]], [[60]], [[70]]]), 50)],
    ids=["inverted binary", "changing value"],
)
def test_ambiguous_background_is_rejected(masks, value):
    with pytest.raises(InputError, match=f"background of the array appears to be {value}"):
        open_masks(masks)


@pytest.mark.parametrize(
    "images",
    [
        RNG.poisson(20 + 100 * CELLS),
        RNG.poisson(0.3 + 100 * CELLS),
        RNG.integers(0, 65536, CELLS.shape),
        ndimage.gaussian_filter(200.0 * CELLS, (0, 1, 1)).round(),
        np.where(CELLS, 1 + LABELS % 2, 0),
    ],
    ids=["noisy", "dark", "16 bit", "smooth", "classes"],
)
def test_intensities_and_classes_are_rejected(images):
    with pytest.raises(InputError, match=r"holds intensities or classes.*swapped"):
        open_masks(images, open_movie(LABELS))


def add_single_pixel_labels(labels):
    labels = labels.copy()
    labels[:, ::2, 0] = 100 + np.arange(32)
    return labels


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(1, 3 * 15 * 15 + 1).reshape(3, 15, 15).repeat(4, 1).repeat(4, 2),
        np.where(CELLS, (LABELS + 1) // 2, 0),
        add_single_pixel_labels(LABELS),
        add_single_pixel_labels(0 * LABELS),
    ],
    ids=["confluent", "two parts per cell", "specks", "points"],
)
def test_unusual_label_images_are_unchanged(labels, caplog):
    np.testing.assert_array_equal(list(open_masks(labels)), labels)
    assert caplog.text == ""


def test_axes_of_mask_stack_follow_images(tmp_path):
    labels = np.concatenate([LABELS] * 2).astype(np.uint8)
    tifffile.imwrite(tmp_path / "slices.tif", labels, imagej=True, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(list(open_masks(tmp_path, open_movie(labels))), labels)
    np.testing.assert_array_equal(list(open_masks(tmp_path)), [labels])
    np.testing.assert_array_equal(list(open_masks(labels, open_movie(labels[None]))), [labels])
