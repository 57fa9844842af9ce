"""Detection of the out-of-focus light above and below bright cells.

A 2D network takes a defocused cell for a faint one, which extends every mask along z.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ctc_tool.segmentation.superpixels import filter_maximum

# Relative to the nearby peak: a voxel is out of focus below this intensity,
MIN_RELATIVE_INTENSITY = 0.25
# unless its own slice reaches this level nearby, as beside a bright body with a faint protrusion.
IN_FOCUS_INTENSITY = 0.7
# Along z, another cell begins where the intensity exceeds the preceding minimum by these fractions
# of that minimum and of the preceding peak.
MIN_RISE_OVER_MINIMUM, MIN_RISE_OVER_PEAK = 0.25, 0.03
# In diameters: the lateral smoothing of intensities, and the lateral search range for their peak.
SMOOTHING_SIGMA = 1 / 12
PEAK_DISTANCE = 1 / 6
# Cells count as filled with signal if their cores reach this fraction of their rims' intensity.
MIN_CORE_TO_RIM_RATIO = 0.75
SAMPLE_SIZE = 2**18


def find_defocused_voxels(
    voxels: np.ndarray, foreground: np.ndarray, marker: np.ndarray, diameters: Sequence[float]
) -> np.ndarray | None:
    """Return the voxels that are much dimmer than the peak from which they descend along z.

    Args:
        voxels: The normalized (z, y, x) volume.
        foreground: Its uint8 foreground map.
        marker: Its uint8 marker map.
        diameters: The cell diameter in voxels along each axis.

    Returns:
        A boolean volume, which also covers dim background. None unless the cells are filled with
        signal, unlike those of a membrane stain or in transmitted light.
    """
    is_foreground = foreground > 127
    if (intensity_range := _measure_intensity_range(voxels, is_foreground, marker)) is None:
        return None
    background, peak = intensity_range
    intensity = np.empty(voxels.shape, np.uint8)
    sigma_y, sigma_x = (SMOOTHING_SIGMA * size for size in diameters[1:])
    for image, target in zip(voxels, intensity, strict=True):
        smoothed = cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma_x, sigmaY=sigma_y)
        target[:] = ((smoothed - background) * (255 / (peak - background))).clip(0, 255)
    sizes = [2 * max(1, round(PEAK_DISTANCE * size)) + 1 for size in diameters[1:]]
    slice_peaks = filter_maximum(intensity, [1, *sizes])
    peaks = np.zeros_like(slice_peaks)
    _propagate_peaks(intensity, slice_peaks, peaks)
    _propagate_peaks(intensity[::-1], slice_peaks[::-1], peaks[::-1])
    is_defocused = np.empty(voxels.shape, bool)
    for z, peak_image in enumerate(peaks):
        is_dim = intensity[z] < cv2.convertScaleAbs(peak_image, alpha=MIN_RELATIVE_INTENSITY)
        is_dim &= slice_peaks[z] < cv2.convertScaleAbs(peak_image, alpha=IN_FOCUS_INTENSITY)
        is_defocused[z] = is_dim & ~_fill_holes(is_foreground[z] & ~is_dim)
    return is_defocused


def _propagate_peaks(intensity: np.ndarray, slice_peaks: np.ndarray, peaks: np.ndarray) -> None:
    """Raise `peaks` to the maximum of `slice_peaks` since the last cell began along axis 0."""
    peak, minimum = slice_peaks[0], intensity[0]
    for image, slice_peak, target in zip(intensity, slice_peaks, peaks, strict=True):
        limit = cv2.addWeighted(minimum, 1 + MIN_RISE_OVER_MINIMUM, peak, MIN_RISE_OVER_PEAK, 0)
        is_new_peak = (image > limit) | (slice_peak > peak)
        peak = np.where(is_new_peak, slice_peak, peak)
        minimum = np.where(is_new_peak, image, np.minimum(minimum, image))
        np.maximum(target, peak, out=target)


def _fill_holes(region: np.ndarray) -> np.ndarray:
    """Return a (y, x) boolean image with its holes filled, such as dark nuclei in a cytoplasm."""
    padded = np.pad(region, 1).view(np.uint8)
    cv2.floodFill(padded, None, (0, 0), [2])
    return padded[1:-1, 1:-1] != 2


def _measure_intensity_range(
    voxels: np.ndarray, is_foreground: np.ndarray, marker: np.ndarray
) -> tuple[float, float] | None:
    """Return the background and the brightest cores; None if the cells are dark or hollow."""
    step = max(1, int(np.sqrt(voxels.size / SAMPLE_SIZE)))
    values, is_inside, depth = (x[:, ::step, ::step] for x in (voxels, is_foreground, marker))
    outside, rims, cores = (
        values[is_selected].astype(np.float32)
        for is_selected in (~is_inside, is_inside & (depth < 64), is_inside & (depth > 127))
    )
    if not (len(outside) and len(rims) and len(cores)):
        return None
    background = np.median(outside)
    noise = np.median(np.abs(outside - background))
    min_contrast = max(noise, MIN_CORE_TO_RIM_RATIO * (np.median(rims) - background))
    if np.median(cores) - background <= min_contrast:
        return None
    return float(background), float(cores.max())
