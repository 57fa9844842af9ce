import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers

from ctc_tool.core.mask import (
    Mask,
    extract_masks_by_label,
    merge_masks,
    render_label_image,
)
from ctc_tool.core.mask_editing import split_mask
from ctc_tool.core.pixels import compute_pixel_indices
from tests.support.discs import create_trajectory, render_discs

RANDOM_LABELS = np.random.default_rng(0).integers(6, size=(2, 9, 11))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=3, max_side=7), elements=integers(0, 4)))
def test_masks_round_trip_through_label_image(labels):
    masks = extract_masks_by_label(labels)
    assert np.array_equal(render_label_image(masks.items(), labels.shape), labels)
    for label, mask in masks.items():
        assert np.allclose(mask.position, np.argwhere(labels == label).mean(0))
    if masks:
        expected = np.concatenate([np.flatnonzero(labels == label) for label in masks])
        assert np.array_equal(compute_pixel_indices(list(masks.values()), labels.shape), expected)


def test_merged_mask_equals_mask_of_union():
    masks = extract_masks_by_label(RANDOM_LABELS[0])
    merged = merge_masks(masks[1], masks[2])
    expected = Mask.from_pixels(np.isin(RANDOM_LABELS[0], [1, 2]), (0, 0))
    assert merged.box == expected.box
    assert merged.packed_bits == expected.packed_bits
    assert merged.area == expected.area
    assert np.allclose(merged.position, expected.position)


def test_split_mask_partitions_pixels_at_constriction():
    (labels,) = render_discs([create_trajectory([0], (40, x)) for x in (40, 54)], 1)
    mask = Mask.from_pixels(labels > 0, (0, 0))
    left, right = split_mask(mask, np.array([(40, 36), (40, 52)]))
    assert left.area + right.area == mask.area
    assert merge_masks(left, right).packed_bits == mask.packed_bits
    assert abs(left.area - right.area) < 0.1 * mask.area


def test_split_mask_with_coinciding_seeds_returns_original_mask():
    mask = Mask.from_pixels(np.ones((4, 4), bool), (0, 0))
    assert split_mask(mask, np.array([(1, 1), (1.2, 0.9)])) == [mask]
