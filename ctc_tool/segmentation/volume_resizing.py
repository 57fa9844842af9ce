"""Resizing of (z, y, x) arrays, one axis at a time."""

from collections.abc import Sequence

import cv2
import numpy as np


def resize_axis(volume: np.ndarray, axis: int, size: int) -> np.ndarray:
    """Resize one axis: area averaging to downsample, linear interpolation to upsample."""
    if volume.shape[axis] == size:
        return volume
    interpolation = cv2.INTER_AREA if size < volume.shape[axis] else cv2.INTER_LINEAR
    shape = (*volume.shape[:axis], size, *volume.shape[axis + 1 :])
    resized = np.empty(shape, volume.dtype)
    # The planes contain `axis` and, where possible, the contiguous last axis.
    plane_axis = 1 if axis == 0 else 0
    sources, targets = (np.moveaxis(array, plane_axis, 0) for array in (volume, resized))
    for source, target in zip(sources, targets, strict=True):
        target[:] = cv2.resize(source, target.shape[::-1], interpolation=interpolation)
    return resized


def resize_volume(volume: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Resize a volume to `shape`, as `resize_axis` does."""
    for axis in np.argsort(np.divide(shape, volume.shape), kind="stable").tolist():
        volume = resize_axis(volume, axis, shape[axis])
    return volume
