"""The foreground of a 2D or 3D frame by an intensity threshold, without a network."""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy import ndimage

from ctc_tool.config.settings import ThresholdSettings
from ctc_tool.segmentation.padding import remove_padding

# A 3 x 3 median filter removes hot pixels. It would also erase cells below this diameter in pixels.
MIN_MEDIAN_FILTER_DIAMETER = 6
# In diameters, for an automatic threshold. A given one applies to the raw intensities by default.
DEFAULT_BACKGROUND_WINDOW = 6
# The background is estimated at this resolution.
BACKGROUND_PIXELS_PER_DIAMETER = 4
MAX_NOISE_ITERATIONS = 8
# Granules widen the upper half of the background's distribution by up to this factor. A larger
# asymmetry comes from dim cells.
MAX_NOISE_ASYMMETRY = 1.6
# The lower limit of the background's standard deviation in an integer image, in grey levels.
QUANTIZATION_NOISE = 0.1
MAX_SAMPLE_COUNT = 2**17
HISTOGRAM_BIN_COUNT = 1024
# Objects are dark if the skewness of the intensities is below this.
MAX_DARK_SKEWNESS = -0.3


def find_foreground(
    frame: np.ndarray,
    settings: ThresholdSettings,
    is_dark: bool,
    diameter: float,
    anisotropy: float,
) -> tuple[np.ndarray, float]:
    """Return the boolean foreground of a (y, x) or (z, y, x) frame, and the threshold.

    The threshold is an intensity of `frame` where the background has its median level.

    Args:
        is_dark: Whether objects are darker than the background.
        diameter: The cell diameter in pixels along x.
        anisotropy: The distance between slices, in pixels along x.
    """
    sign = -1 if is_dark else 1
    top, bottom, left, right = 0, frame.shape[-2], 0, frame.shape[-1]
    if frame.ndim == 2:
        frame, (top, bottom, left, right) = remove_padding(frame)
    box = np.s_[..., top:bottom, left:right]
    despeckled = frame[box].astype(np.float32, order="C")
    despeckled *= sign
    if settings.smoothing and diameter >= MIN_MEDIAN_FILTER_DIAMETER:
        _filter_median(despeckled)
    image = _blur_image(despeckled, settings.smoothing * diameter, anisotropy)
    # A pixel must pass with and without the blur, which would otherwise enlarge bright objects.
    blur_excess = np.subtract(image, despeckled, out=despeckled).clip(0, out=despeckled)
    default_window = DEFAULT_BACKGROUND_WINDOW if settings.level is None else 0
    if window := default_window if settings.background is None else settings.background:
        _flatten_background(image, window, diameter)
    if settings.level is None:
        min_noise = QUANTIZATION_NOISE if frame.dtype.kind in "ui" else 0
        level = _compute_threshold(_sample_pixels(image), settings, min_noise)
    else:
        level = sign * settings.level
    image -= blur_excess
    foreground = np.zeros(frame.shape, bool)
    np.greater(image, level, out=foreground[box])
    return foreground, sign * level


def are_objects_dark(frames: Iterable[np.ndarray], level: float | None) -> bool:
    """Return whether most frames have a dark tail of intensities, or a median above `level`."""
    votes = []
    for frame in frames:
        image = (remove_padding(frame)[0] if frame.ndim == 2 else frame).astype(np.float32, "C")
        _filter_median(image)
        if level is not None:
            votes.append(np.median(_sample_pixels(image)) > level)
            continue
        # Without the shading, whose skewness can exceed that of a few objects.
        window = (max(image.shape[-2:]) // 2 | 1,) * 2
        for plane in _get_planes(image):
            plane -= cv2.blur(plane, window)
        values = _sample_pixels(image).astype(float)
        values -= values.mean()
        if values.any():
            votes.append(np.mean(values**3) < MAX_DARK_SKEWNESS * values.std() ** 3)
    return bool(2 * sum(votes) > len(votes))


def _get_planes(image: np.ndarray) -> np.ndarray:
    """Return a (z, y, x) view of a contiguous 2D or 3D image."""
    return image.reshape(-1, *image.shape[-2:])


def _sample_pixels(image: np.ndarray) -> np.ndarray:
    stride = int(np.sqrt(image.size / MAX_SAMPLE_COUNT)) + 1
    return image[..., ::stride, ::stride].ravel()


def _filter_median(image: np.ndarray) -> None:
    """Apply a 3 x 3 median filter in place, per slice."""
    for plane in _get_planes(image):
        plane[:] = cv2.medianBlur(plane, 3)


def _blur_image(image: np.ndarray, sigma: float, anisotropy: float) -> np.ndarray:
    """Return a copy that is blurred by a Gaussian of `sigma` pixels along x."""
    if not sigma:
        return image.copy()
    blurred, size = np.empty_like(image), (2 * round(3 * sigma) + 1,) * 2
    for plane, output in zip(_get_planes(image), _get_planes(blurred), strict=True):
        cv2.GaussianBlur(plane, size, sigma, dst=output)
    return blurred if image.ndim == 2 else ndimage.gaussian_filter1d(blurred, sigma / anisotropy, 0)


def _flatten_background(image: np.ndarray, window: float, diameter: float) -> None:
    """Subtract in place, per slice, the variation of an opening that is `window` diameters wide."""
    planes, step = _get_planes(image), max(1.0, diameter / BACKGROUND_PIXELS_PER_DIAMETER)
    size = planes.shape[:0:-1]
    reduced_size = [max(1, round(side / step)) for side in size]
    radius = max(1, min(round(window * diameter / step / 2), max(reduced_size)))
    backgrounds = []
    for plane in planes:
        reduced = cv2.resize(plane, reduced_size, interpolation=cv2.INTER_AREA)
        # An opening is biased near a border toward which the background rises, so it is repeated
        # without the overall gradient.
        background = _estimate_background(reduced, radius)
        slopes = [np.median(cv2.Sobel(background, -1, x, 1 - x, scale=1 / 8)) for x in (0, 1)]
        rows, columns = (np.arange(side, dtype=np.float32) for side in reduced.shape)
        ramp = slopes[0] * rows[:, None] + slopes[1] * columns
        backgrounds.append(_estimate_background(reduced - ramp, radius) + ramp)
    median = np.median(backgrounds)
    for plane, background in zip(planes, backgrounds, strict=True):
        plane -= cv2.resize(background - median, size)


def _estimate_background(image: np.ndarray, radius: int) -> np.ndarray:
    """Return the smoothed opening of a (y, x) image, which is extended without its border cells."""
    interior = np.s_[radius:-radius, radius:-radius]
    extended = np.pad(_open_image(image, BACKGROUND_PIXELS_PER_DIAMETER), radius, "edge")
    extended[interior] = image
    return cv2.blur(_open_image(extended, radius), (3, 3))[interior]


def _open_image(image: np.ndarray, radius: int) -> np.ndarray:
    return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((2 * radius + 1,) * 2, np.uint8))


def _compute_threshold(values: np.ndarray, settings: ThresholdSettings, min_noise: float) -> float:
    """Return the threshold of `settings.algorithm`, raised to `min_snr` above the background."""
    from skimage.filters import thresholding

    values = np.sort(values)
    low, high = float(values[len(values) // 100]), float(values[-1])
    # A smaller range is the rounding error of a constant image.
    if high - low <= 1e-5 * abs(high):
        return high + 1e-5 * abs(high)
    bin_width = (high - low) / HISTOGRAM_BIN_COUNT
    bins = np.rint((values - low).clip(0) / bin_width).astype(np.uint16)
    find_level = getattr(thresholding, f"threshold_{settings.algorithm}")
    level = low + bin_width * (find_level(bins) + 0.5)
    for _ in range(MAX_NOISE_ITERATIONS):
        count = np.searchsorted(values, np.float32(level))
        lower, median, upper = values[(count * np.array([0.16, 0.5, 0.84])).astype(int)].tolist()
        noise = min(upper - median, MAX_NOISE_ASYMMETRY * (median - lower))
        level = max(level, median + settings.min_snr * max(noise, min_noise))
    return float(level)
