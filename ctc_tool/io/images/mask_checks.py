"""Detection of masks that are no label images: a nonzero background, or raw intensities."""

import logging

import numpy as np

from ctc_tool.errors import InputError

logger = logging.getLogger(__name__)

# A connected region is background if it touches all four edges and covers this part of them.
MIN_BACKGROUND_BORDER_FRACTION = 0.5
# Among adjacent foreground pixels, cells of 3 pixels in diameter have about a third that differ.
MAX_DIFFERING_NEIGHBOUR_FRACTION = 0.5
MIN_NEIGHBOUR_COUNT = 100
# Values are classes or intensities if they average more regions than this, and if most foreground
# pixels lie outside the largest region of their value.
MAX_REGIONS_PER_LABEL = 3
MIN_REGION_COUNT = 10


def find_background_value(frames: list[np.ndarray], name: str) -> int:
    """Validate sample frames of masks, and return the value of their background.

    Args:
        frames: (y, x) or (z, y, x) integer images.
        name: The source, for messages.

    Raises:
        InputError: The frames hold intensities or classes, or their background is ambiguous.
    """
    planes = [_select_plane(frame) for frame in frames if frame.min() < frame.max()]
    regions = list(map(_label_regions, planes))
    values = list(map(_find_surrounding_value, planes, regions))
    foregrounds = [
        (plane != 0) & (plane != value) for plane, value in zip(planes, values, strict=True)
    ]
    if planes and all(map(_is_fragmented, planes, regions, foregrounds)):
        raise InputError(
            f"{name} holds intensities or classes, not labels: each value is scattered over many "
            "regions. Give masks with 0 for the background and one value per cell, and check "
            "that images and masks are not swapped."
        )
    if not planes or not all(values):
        return 0
    if len(set(values)) > 1 or not all(plane.all() for plane in planes):
        raise InputError(
            f"The background of {name} appears to be {values[0]}, not 0: that value surrounds the "
            "other regions. Save the masks with 0 for the background; invert a binary mask."
        )
    logger.warning(f"{name} has no pixel of value 0. Reading {values[0]} as the background.")
    return values[0]


def _select_plane(frame: np.ndarray) -> np.ndarray:
    """Return a 2D frame, or the slice of a 3D frame with the most label boundaries."""
    if frame.ndim == 2:
        return frame
    return max(frame, key=lambda plane: np.count_nonzero(plane[:, 1:] != plane[:, :-1]))


def _label_regions(plane: np.ndarray) -> np.ndarray:
    """Number the 8-connected regions of equal nonzero value from 1."""
    from skimage.measure import label

    return label(plane, connectivity=2)


def _find_surrounding_value(plane: np.ndarray, regions: np.ndarray) -> int:
    """Return the value of the region that surrounds the others, or 0 if there is none."""
    edges = [regions[0], regions[-1], regions[:, 0], regions[:, -1]]
    counts = np.bincount(np.concatenate(edges))
    region = counts.argmax()
    if counts[region] < MIN_BACKGROUND_BORDER_FRACTION * counts.sum() or not all(
        region in edge for edge in edges
    ):
        return 0
    return int(plane.flat[np.argmax(regions == region)])


def _is_fragmented(plane: np.ndarray, regions: np.ndarray, foreground: np.ndarray) -> bool:
    """Return whether the values of the `foreground` pixels form no compact objects."""
    is_pair = foreground[:, 1:] & foreground[:, :-1]
    differs = plane[:, 1:][is_pair] != plane[:, :-1][is_pair]
    if len(differs) >= MIN_NEIGHBOUR_COUNT and differs.mean() > MAX_DIFFERING_NEIGHBOUR_FRACTION:
        return True
    region_indices = regions[foreground]
    areas = np.bincount(region_indices)
    region_values = np.zeros(len(areas), plane.dtype)
    region_values[region_indices] = plane[foreground]
    values, value_indices = np.unique(region_values[areas > 0], return_inverse=True)
    largest_areas = np.zeros(len(values), int)
    np.maximum.at(largest_areas, value_indices, areas[areas > 0])
    return (
        len(values) > 1
        and len(value_indices) > max(MAX_REGIONS_PER_LABEL * len(values), MIN_REGION_COUNT)
        and largest_areas.sum() < areas.sum() / 2
    )
