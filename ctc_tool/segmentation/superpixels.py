"""Oversegmentation of probability maps: one superpixel per peak of the marker map."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.volume_maps import get_relative_spacing
from ctc_tool.segmentation.watershed import label_components, seeded_watershed

# On the maps' scale of 0 to 255.
MIN_PEAK = 25
# Above this fraction of the nearby marker peak, a pixel is in the cell whatever its foreground.
CORE_FRACTION = 0.3
PIXELS_PER_CHUNK = 2**22


class Boundaries(NamedTuple):
    """The boundaries between touching superpixels, by falling saddle height.

    Attributes:
        labels: (n, 2) superpixel labels.
        saddle_height: (n,) the highest level at which the two are connected, 0 to 255.
        contact: (n,) the mean of the contact map along the boundary, 0 to 255.
        length: (n,) the number of touching pixel pairs; in 3D, their area in squared x pixels.
    """

    labels: np.ndarray
    saddle_height: np.ndarray
    contact: np.ndarray
    length: np.ndarray


class Superpixels(NamedTuple):
    """A label image, each label's peak height from 0 to 255, and the boundaries."""

    labels: np.ndarray
    peak_heights: np.ndarray
    boundaries: Boundaries


def compute_superpixels(maps: ProbabilityMaps, t_c: int, diameter: float) -> Superpixels:
    """Flood the foreground above `t_c` from every marker peak. `diameter` is in x pixels."""
    spacing = get_relative_spacing(maps)
    diameters = [diameter / step for step in spacing]
    region = _find_cores(maps.marker, diameters) | (maps.foreground > t_c)
    heights = maps.marker * region
    if maps.contact is not None:
        rows = _view_rows(heights)
        cv2.multiply(rows, 255 - _view_rows(maps.contact), rows, scale=1 / 255)
    is_peak = heights == filter_maximum(heights, [int(size / 5) | 3 for size in diameters])
    is_peak &= heights >= MIN_PEAK
    seeds, peak_indices = label_components(is_peak), np.flatnonzero(is_peak)
    del is_peak
    seed_labels = seeds.ravel()[peak_indices]
    peak_heights = np.zeros(seed_labels.max(initial=0) + 1, int)
    peak_heights[seed_labels] = heights.ravel()[peak_indices]
    labels = seeded_watershed(heights, seeds, region, diameters)
    boundaries = _find_boundaries(labels, heights, maps.contact, spacing)
    return Superpixels(labels, peak_heights, boundaries)


def iterate_labelled_pixels(labels: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the flat indices of the nonzero labels, in chunks of bounded size."""
    for start in range(0, labels.size, PIXELS_PER_CHUNK):
        yield np.flatnonzero(labels.ravel()[start : start + PIXELS_PER_CHUNK] > 0) + start


def filter_maximum(image: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Return the maximum of a 2D or 3D image in a box with these odd sides."""
    kernel = np.ones(sizes[-2:], np.uint8)
    if image.ndim == 2:
        return cv2.dilate(image, kernel)
    columns = cv2.dilate(image.reshape(len(image), -1), np.ones((sizes[0], 1), np.uint8))
    maximum = columns.reshape(image.shape)
    for plane in maximum:
        plane[:] = cv2.dilate(plane, kernel)
    return maximum


def _view_rows(image: np.ndarray) -> np.ndarray:
    """Return a 2D view, for OpenCV's pointwise functions."""
    return image.reshape(-1, image.shape[-1])


def _find_cores(marker: np.ndarray, diameters: Sequence[float]) -> np.ndarray:
    """An uncertain cell has little foreground, but its marker still has the cell's shape."""
    nearby_peak = filter_maximum(marker, [int(0.7 * size) | 1 for size in diameters])
    threshold = cv2.convertScaleAbs(_view_rows(nearby_peak), alpha=CORE_FRACTION)
    return (marker > threshold.reshape(marker.shape)) & (nearby_peak >= MIN_PEAK)


def _find_boundaries(
    labels: np.ndarray, heights: np.ndarray, contact: np.ndarray | None, spacing: Sequence[float]
) -> Boundaries:
    flat, blocks = labels.ravel(), []
    for inside in iterate_labelled_pixels(labels):
        inside_labels, stride = flat[inside], 1
        for size, step in zip(labels.shape[::-1], spacing[::-1], strict=True):
            neighbors = flat.take(inside + stride, mode="clip")
            near = inside[(neighbors != inside_labels) & (neighbors > 0)]
            pixels = near[near // stride % size < size - 1] + np.array([[0], [stride]])
            first, second = flat[pixels].astype(np.int64)
            keys = np.minimum(first, second) << 32 | np.maximum(first, second)
            length = np.full(len(keys), math.prod(spacing) / step)
            values = 0 if contact is None else contact.ravel()[pixels].mean(0)
            saddle_height = heights.ravel()[pixels].min(0)
            blocks.append(_merge_rows(keys, saddle_height, values * length, length))
            stride *= size
    keys, saddle_height, contact_sum, length = _merge_rows(
        *map(np.concatenate, zip(*blocks, strict=True))
    )
    order = np.argsort(-saddle_height.astype(int), kind="stable")
    return Boundaries(
        np.column_stack(np.divmod(keys, 1 << 32))[order],
        saddle_height[order],
        (contact_sum / length)[order],
        length[order],
    )


def _merge_rows(keys: np.ndarray, heights: np.ndarray, *weights: np.ndarray) -> list[np.ndarray]:
    """Return the distinct keys, with the maximum height and the sum of each weight per key."""
    keys, group = np.unique(keys, return_inverse=True)
    max_heights = np.zeros(len(keys), np.uint8)
    np.maximum.at(max_heights, group, heights)
    return [keys, max_heights, *(np.bincount(group, values, len(keys)) for values in weights)]
