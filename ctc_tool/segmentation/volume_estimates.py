"""Estimation of a 3D movie's geometry from a few of its frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from ctc_tool.segmentation.normalization import resize_to_shape

SAMPLE_FRAME_COUNT = 3
SAMPLE_SLICE_COUNT = 3
# Anisotropy is measured on slices that are downsampled to this many pixels per diameter,
PIXELS_PER_DIAMETER = 8
# by the intensity differences over about this many of those pixels.
REFERENCE_LAG = 3
# Microscopes rarely sample z more finely than x. Stacked cells can suggest that they do.
MIN_ANISOTROPY = 1.0


def select_sample_slices(frames: Sequence[np.ndarray], y_spacing: float) -> list[np.ndarray]:
    """Return a few xy slices with cells in focus, resampled to square pixels.

    Args:
        frames: (z, y, x) volumes.
        y_spacing: The y spacing in x pixels.
    """
    frame_indices, slices = _select_frame_indices(len(frames)), []
    for t in frame_indices:
        volume = frames[t]
        # The median filter removes hot pixels and most of the noise.
        contrast = [cv2.medianBlur(image.astype(np.float32), 3).std() for image in volume]
        slice_count = -(-SAMPLE_SLICE_COUNT // len(frame_indices))
        shape = max(1, round(volume.shape[1] * y_spacing)), volume.shape[2]
        for z in np.argsort(contrast, kind="stable")[-slice_count:]:
            slices.append(resize_to_shape(volume[z].astype(np.float32), shape))
    return slices


def estimate_anisotropy(frames: Sequence[np.ndarray], diameter: float, y_spacing: float) -> float:
    """Return the z spacing in x pixels at which the image varies as fast along z as along x and y.

    This makes cells look round. The true spacing is larger if axial blur elongates them, and
    smaller if they are flat.

    Args:
        frames: (z, y, x) volumes.
        diameter: The cell diameter in x pixels.
        y_spacing: The y spacing in x pixels.
    """
    pixel_size = max(1, diameter / PIXELS_PER_DIAMETER)
    volumes = [
        _filter_cell_scale(frames[t], pixel_size, y_spacing)
        for t in _select_frame_indices(len(frames))
    ]

    def compute_variogram(axis: int, lag: int) -> float:
        rows = (np.moveaxis(volume, axis, 0) for volume in volumes)
        return sum(float(np.square(x[lag:] - x[:-lag]).mean()) for x in rows)

    slice_count, height, width = volumes[0].shape
    lags = range(1, min(PIXELS_PER_DIAMETER + 1, height, width))
    lateral = np.maximum.accumulate(
        [(compute_variogram(1, lag) + compute_variogram(2, lag)) / 2 for lag in lags]
    )
    if slice_count < 2 or not lateral.any():
        return 1.0
    for z_lag in range(1, min(slice_count, int(diameter / MIN_ANISOTROPY))):
        if (axial := compute_variogram(0, z_lag)) >= lateral[:REFERENCE_LAG][-1]:
            break
    anisotropy = np.interp(axial, lateral, lags) * pixel_size / z_lag
    return round(max(MIN_ANISOTROPY, float(anisotropy)), 2)


def _select_frame_indices(frame_count: int) -> list[int]:
    fractions = (np.arange(SAMPLE_FRAME_COUNT) + 0.5) / SAMPLE_FRAME_COUNT
    return np.unique((fractions * frame_count).astype(int)).tolist()


def _filter_cell_scale(volume: np.ndarray, pixel_size: float, y_spacing: float) -> np.ndarray:
    """Return the slices at `pixel_size`, without variations that are much wider than a cell."""
    extent = volume.shape[1] * y_spacing, volume.shape[2]
    shape = tuple(max(1, round(length / pixel_size)) for length in extent)
    images = (resize_to_shape(image.astype(np.float32), shape) for image in volume)
    return np.array([x - cv2.GaussianBlur(x, (0, 0), PIXELS_PER_DIAMETER) for x in images])
