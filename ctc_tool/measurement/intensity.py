"""The intensity of each cell, of the ring around it, and of the frame's background."""

from itertools import pairwise

import cv2
import numpy as np

from ctc_tool.core.mask import Mask
from ctc_tool.core.moments import MaskPixels
from ctc_tool.core.table import Table


def format_intensity_column(statistic: str, channel_number: int) -> str:
    """Return the column name of a statistic, such as "mean" or "ring", in one channel."""
    return f"{statistic}_intensity_c{channel_number}"


def measure_intensity(pixels: MaskPixels, image: np.ndarray, extended: bool) -> Table:
    """Return each mask's `mean` in `image`; if `extended`, also `median`, `sum`, `std`, `max`."""
    values = image.ravel()[pixels.indices]
    means = pixels.compute_means(values)
    if not extended:
        return {"mean": means}
    bounds, areas = np.r_[0, pixels.areas.cumsum()], pixels.areas
    values = values.astype(float)
    for start, stop in pairwise(bounds.tolist()):
        values[start:stop].sort()
    starts = bounds[:-1]
    medians = (values[starts + (areas - 1) // 2] + values[starts + areas // 2]) / 2
    return {
        "mean": means,
        "median": np.where(np.isnan(means), np.nan, medians),
        "sum": np.add.reduceat(values, starts),
        "std": np.sqrt(pixels.compute_means((values - np.repeat(means, areas)) ** 2)),
        "max": values[starts + areas - 1],
    }


def find_rings(
    masks: list[Mask], is_background: np.ndarray, width: float, spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Assign each background pixel within `width` of a mask to the nearest mask.

    Args:
        masks: All masks of a frame. Of equally near ones, the first gets the pixel.
        is_background: The frame's pixels that may belong to a ring.
        width: The maximum distance between pixel centres, in pixels along x.
        spacing: The size of a pixel along each axis, relative to x.

    Returns:
        The flat frame indices of all ring pixels, and the index of each one's mask.
    """
    margins = (width / spacing + 1e-6).astype(int)
    # Distances are squared. Only a strictly smaller one claims a pixel, so none does where it is 0.
    min_distances = is_background * np.float32(width**2 * (1 + 1e-6))
    owners = np.full(is_background.shape, -1, np.int32)
    is_square_2d = spacing.tolist() == [1, 1]
    origins = np.array([mask.origin for mask in masks])
    starts, stops = np.maximum(origins - margins, 0), origins + [mask.shape for mask in masks]
    bounds = np.stack([starts, stops + margins, origins - starts, stops - starts], axis=1).tolist()
    for index, (mask, (start, stop, inner_start, inner_stop)) in enumerate(
        zip(masks, bounds, strict=True)
    ):
        box = tuple(map(slice, start, stop))
        box_distances = min_distances[box]
        is_outside = np.empty(box_distances.shape, np.uint8)
        is_outside.fill(1)
        is_outside[tuple(map(slice, inner_start, inner_stop))] = ~mask.pixels
        if is_square_2d:
            distances = cv2.distanceTransform(is_outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            # The last bit varies between calls, and would decide ties. The squares are integers.
            distances = np.rint(distances * distances)
        else:
            from scipy.ndimage import distance_transform_edt

            distances = (distance_transform_edt(is_outside, spacing) ** 2).astype(np.float32)
        owners[box][distances < box_distances] = index
        np.minimum(box_distances, distances, out=box_distances)
    indices = np.flatnonzero(owners >= 0)
    return indices, owners.ravel()[indices]


def measure_surroundings(
    image: np.ndarray,
    is_background: np.ndarray,
    rings: tuple[np.ndarray, np.ndarray],
    mask_count: int,
) -> Table:
    """Return the mean of each `ring` of `find_rings`, and the median `background`; NaN if empty."""
    indices, owners = rings
    with np.errstate(invalid="ignore"):
        ring_means = np.bincount(owners, image.ravel()[indices], mask_count) / np.bincount(
            owners, minlength=mask_count
        )
    return {
        "ring": ring_means,
        "background": np.full(mask_count, _compute_median(image[is_background])),
    }


def _compute_median(values: np.ndarray) -> float:
    if not len(values):
        return np.nan
    if values.dtype not in (np.uint8, np.uint16):
        return float(np.median(values))
    # A histogram is several times faster than selection.
    ranks = [(len(values) - 1) // 2, len(values) // 2]
    return float(np.searchsorted(np.bincount(values).cumsum(), ranks, side="right").mean())
