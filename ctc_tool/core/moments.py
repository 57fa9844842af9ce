"""Means and second moments over the pixels of many masks at once."""

import numpy as np

from ctc_tool.core.mask import Mask
from ctc_tool.core.pixels import compute_pixel_indices

# The variance of a unit square along each axis. Add it to the variance of the pixel centres.
PIXEL_VARIANCE = 1 / 12


class MaskPixels:
    """The pixels of one or more masks, concatenated. Masks may overlap.

    Attributes:
        indices: (pixels,) flat indices into the frame, grouped by mask.
        areas: (masks,) the number of pixels of each mask.
    """

    def __init__(self, masks: list[Mask], frame_shape: tuple[int, ...]) -> None:
        self.indices = compute_pixel_indices(masks, frame_shape)
        self.areas = np.array([mask.area for mask in masks])
        self._starts, self._frame_shape = self.areas.cumsum() - self.areas, frame_shape

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Return the (masks,) means of (pixels,) values."""
        return np.add.reduceat(values, self._starts, dtype=float) / self.areas

    def subtract_means(self, values: np.ndarray) -> np.ndarray:
        """Return (pixels,) values minus the mean of their mask."""
        return values - np.repeat(self.compute_means(values), self.areas)

    def compute_covariances(self) -> np.ndarray:
        """Return the (masks, axes, axes) covariances of the pixel centres, in squared pixels."""
        offsets: list[np.ndarray] = []
        remainder = self.indices
        for size in reversed(self._frame_shape[1:]):  # Several times faster than unravel_index.
            quotient = remainder // size
            offsets.insert(0, self.subtract_means(remainder - quotient * size))
            remainder = quotient
        offsets.insert(0, self.subtract_means(remainder))
        mask_indices = np.repeat(np.arange(len(self.areas)), self.areas)
        sums = np.empty((len(self.areas), len(offsets), len(offsets)))
        for row, column in zip(*np.triu_indices(len(offsets)), strict=True):
            products = offsets[row] * offsets[column]
            sums[:, row, column] = sums[:, column, row] = np.bincount(mask_indices, products)
        return sums / self.areas[:, None, None]
