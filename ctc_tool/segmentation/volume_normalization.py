"""Preprocessing of volumes. One intensity scale serves all slices, so empty slices stay empty."""

from typing import NamedTuple

import cv2
import numpy as np

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.segmentation.normalization import NORMALIZATIONS
from ctc_tool.segmentation.padding import Bounds, remove_padding
from ctc_tool.segmentation.volume_resizing import resize_axis, resize_volume

# The intensity scale comes from the slices with at least this fraction of the largest standard
# deviation. They resemble the network's training images, however many empty slices surround them.
MIN_SLICE_CONTRAST = 0.5
SAMPLE_SIZE = 2**18
LEVEL_COUNT = 2**16


class NormalizedVolume(NamedTuple):
    """Network input, and per slice of the raw volume the bounds of its recorded part.

    Attributes:
        voxels: (z, y, x) float16.
        bounds: Empty for a constant slice.
    """

    voxels: np.ndarray
    bounds: list[Bounds]


def normalize_volume(
    volume: np.ndarray, shape: tuple[int, ...], network: NetworkSettings
) -> NormalizedVolume:
    """Downsample a raw (z, y, x) volume to `shape`, and normalize it as a whole."""
    voxels, bounds = np.zeros((len(volume), *shape[1:]), np.float32), []
    for raw_slice, image in zip(volume, voxels, strict=True):
        if raw_slice.min() == raw_slice.max():
            bounds.append((0, 0, 0, 0))
            continue
        unpadded, slice_bounds = remove_padding(raw_slice)
        bounds.append(slice_bounds)
        despeckled = _replace_hot_pixels(unpadded.astype(np.float32))
        image[:] = resize_volume(despeckled[None], (1, *shape[1:]))[0]
        if network.illumination:
            sigma = network.illumination * shape[2] / volume.shape[2]
            image -= cv2.GaussianBlur(image, (0, 0), sigma)
    contrast = np.array([cv2.meanStdDev(image)[1].item() for image in voxels])
    if not contrast.any():
        return NormalizedVolume(np.zeros(shape, np.float16), bounds)
    voxels[contrast == 0] = np.median(
        voxels[np.flatnonzero(contrast)[contrast[contrast > 0].argmin()]]
    )
    sample = _sample_slices(voxels, np.flatnonzero(contrast >= MIN_SLICE_CONTRAST * contrast.max()))
    voxels = resize_axis(voxels, 0, shape[0])
    low, high = float(voxels.min()), float(voxels.max())
    normalized = np.zeros(shape, np.float16)
    if low < high and np.ptp(sample):
        table = _tabulate_normalization((sample - low) / (high - low), network)
        for image, target in zip(voxels, normalized, strict=True):
            levels = ((image - low) * ((LEVEL_COUNT - 1) / (high - low))).astype(np.uint16)
            table.take(levels, out=target, mode="clip")
    return NormalizedVolume(normalized, bounds)


def _replace_hot_pixels(image: np.ndarray) -> np.ndarray:
    filtered = cv2.medianBlur(image, 3)
    np.copyto(image, filtered, where=cv2.absdiff(image, filtered) > np.ptp(filtered))
    return image


def _sample_slices(voxels: np.ndarray, slice_indices: np.ndarray) -> np.ndarray:
    """Return a regular sample of about `SAMPLE_SIZE` pixels of these slices, as one 2D image."""
    step = max(1, int(np.sqrt(len(slice_indices) * voxels[0].size / SAMPLE_SIZE)))
    return np.vstack([voxels[z, ::step, ::step] for z in slice_indices])


def _tabulate_normalization(sample: np.ndarray, network: NetworkSettings) -> np.ndarray:
    """Return the (LEVEL_COUNT,) float16 network input for intensities from 0 to 1.

    It is the function that the network's normalization applies to the 2D `sample`, and constant
    outside the sample's range.
    """
    intensities, indices = np.unique(sample, return_index=True)
    outputs = NORMALIZATIONS[network.normalisation](sample).ravel()[indices]
    return np.interp(np.linspace(0, 1, LEVEL_COUNT), intensities, outputs).astype(np.float16)
