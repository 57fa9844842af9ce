"""Shape and intensity features of the masks of one frame."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.mask import Mask
from ctc_tool.core.moments import PIXEL_VARIANCE, MaskPixels
from ctc_tool.core.pixels import split_into_chunks
from ctc_tool.core.table import Table, create_empty_table

# The log aspect ratio, as a vector at twice the angle of the major axis.
ELONGATION_FEATURES = ("elongation_cos", "elongation_sin")
INTENSITY_FEATURES = ("brightness", "contrast")


def get_spread_features(axis_count: int) -> list[str]:
    """Return the names of the pixel coordinates' standard deviations, in pixels, per axis."""
    return [f"spread_{axis}" for axis in AXES[-axis_count:]]


def measure_masks(masks: list[Mask], frame: np.ndarray | None, shape: tuple[int, ...]) -> Table:
    """Return one row of features per mask: intensity, elongation, `compactness` and spread.

    Args:
        masks: The masks of one frame, which may overlap.
        frame: The image; if None, the intensity features are constant.
        shape: The frame's shape, (y, x) or (z, y, x).
    """
    names = (
        *INTENSITY_FEATURES,
        *ELONGATION_FEATURES,
        "compactness",
        *get_spread_features(len(shape)),
    )
    if not masks:
        return create_empty_table(names)
    chunks = split_into_chunks([mask.area for mask in masks])
    first_pixels = MaskPixels(masks[chunks[0]], shape)
    pixels = chain([first_pixels], (MaskPixels(masks[chunk], shape) for chunk in chunks[1:]))
    # One scale serves all chunks. With several chunks, it comes from an even sample of the masks.
    sample = MaskPixels(masks[:: len(chunks)], shape) if len(chunks) > 1 else first_pixels
    read_intensity = _create_intensity_reader(frame, sample.indices)
    columns = np.hstack([_measure_chunk(chunk, read_intensity, len(shape)) for chunk in pixels])
    return dict(zip(names, columns, strict=True))


def _measure_chunk(
    pixels: MaskPixels, read_intensity: Callable[[np.ndarray], np.ndarray], axis_count: int
) -> np.ndarray:
    covariances = pixels.compute_covariances()
    variances = covariances.diagonal(axis1=1, axis2=2).T + PIXEL_VARIANCE
    yy, xx, yx = variances[-2], variances[-1], covariances[:, -2, -1]
    anisotropy = np.array([yy - xx, 2 * yx]) / (yy + xx)
    magnitude = np.linalg.norm(anisotropy, axis=0) + 1e-9
    elongation = anisotropy / magnitude * np.arctanh(magnitude)
    ellipse_area = 4 * np.pi * np.sqrt(yy * xx - yx**2)
    compactness = 3 * np.log(pixels.areas / ellipse_area) * (axis_count == 2)
    intensity = read_intensity(pixels.indices)
    contrast = np.log(pixels.compute_means(pixels.subtract_means(intensity) ** 2) + 1e-3) / 2
    brightness = np.arcsinh(2 * pixels.compute_means(intensity))
    return np.array([brightness, contrast, *elongation, compactness, *np.sqrt(variances)])


def _create_intensity_reader(
    frame: np.ndarray | None, sample_indices: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from flat pixel indices to intensities over the frame's background.

    The intensities do not depend on bit depth, bleaching or hot pixels: they are clipped to the
    range of the pixels at `sample_indices`, and divided by those pixels' mean magnitude.
    """
    if frame is None:
        return lambda indices: np.zeros(len(indices))
    values = frame.ravel()
    sample = values[sample_indices[:: len(sample_indices) // 5000 + 1]].astype(float)
    low, high = np.percentile(sample, [0.5, 99.5])
    background = np.median(frame[..., ::8, ::8].astype(float))
    scale = np.abs(sample.clip(low, high) - background).mean() or 1
    return lambda indices: (values[indices].astype(float).clip(low, high) - background) / scale
