"""Stage motion: the lateral translation of the static background between frames.

Cells are no evidence, because they may migrate together. Only pixels far from every cell are
compared, and a shift counts only if it is unique and holds in several parts of the frame.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

MAX_SIDE = 768  # Larger frames are binned. The lengths below are in binned pixels.
# The band-pass filter, which removes fixed-pattern noise and uneven illumination.
SMOOTHING_SIGMA, FILTER_RADIUS = 1.2, 7
# Halos and cytoplasm move with their cell. They are excluded up to this many cell diameters...
CELL_MARGIN = 0.75
MAX_CELL_MARGIN = 32  # ...but no further, or large cells would leave no background.
CLIP_DEVIATIONS = 4  # Limits the weight of an undetected cell, in robust standard deviations.
# No correlation outside PEAK_RADIUS may reach this fraction of the peak, as it does for stripes.
MAX_SECOND_PEAK, PEAK_RADIUS = 0.8, 8
GRID_SIZE = 8  # tiles per axis
MIN_TILE_SCORE = 3.5  # A tile's correlation, in standard errors of the correlation of noise.
# A shift needs many significant tiles (faint texture), or a few with a high correlation (debris).
MIN_SIGNIFICANT_TILES, MIN_STRONG_TILES, MIN_STRONG_CORRELATION = 16, 6, 0.45
PIXELS_PER_SAMPLE = 2 * math.pi * SMOOTHING_SIGMA**2  # The correlation area of filtered noise.
# A static background shows in most frames within this radius; undetected cells agree only at times.
WINDOW_RADIUS = 5
# Slowly moving debris biases the shifts. A direct comparison after this many frames removes a
# bias of up to MAX_BIAS pixels per frame; a larger one is a disagreement about the peak.
KEYFRAME_INTERVAL, MAX_BIAS = 25, 0.15
# A trajectory with a smaller extent, in pixels, is the estimator's noise on a stationary stage.
MIN_EXCURSION = 0.5


@dataclass(frozen=True)
class Background:
    """The texture of a frame outside its cells.

    Attributes:
        texture: (y, x) float32 band-passed intensity; 0 where `is_valid` is False.
        is_valid: (y, x) True where neither a cell nor the border affects `texture`.
        spectrum: The packed Fourier transform of the zero-padded `texture`.
        binning: Frame pixels per pixel of `texture`, along each axis.
    """

    texture: np.ndarray
    is_valid: np.ndarray
    spectrum: np.ndarray
    binning: int


def extract_background(
    image: np.ndarray, is_cell: np.ndarray, is_padding: np.ndarray, diameter: float
) -> Background | None:
    """Return the background of a frame, or None if it has none. A 3D frame is projected along z.

    Args:
        image: The frame.
        is_cell: The union of its masks, with the same shape.
        is_padding: (y, x) True where the frame holds no image data.
        diameter: The typical cell diameter, in pixels.
    """
    if image.ndim == 3:
        image, is_cell = image.mean(axis=0), is_cell.max(axis=0)
    binning = math.ceil(max(image.shape) / MAX_SIDE)
    if min(image.shape) // binning <= 4 * FILTER_RADIUS:
        return None
    margin = math.ceil(min(CELL_MARGIN * diameter / binning, MAX_CELL_MARGIN))
    is_excluded = _dilate(_bin_pixels(is_cell, binning) > 0, margin)
    is_valid = ~_dilate(is_excluded | (_bin_pixels(is_padding, binning) > 0), FILTER_RADIUS, 1)
    if not is_valid.any():
        return None
    binned = _bin_pixels(image, binning)
    window = (2 * FILTER_RADIUS + 1,) * 2
    texture = cv2.GaussianBlur(binned, (9, 9), SMOOTHING_SIGMA) - cv2.blur(binned, window)
    sample = texture[is_valid][::7]
    centre = np.median(sample)
    deviations = np.abs(sample - centre)
    # Most deviations are 0 if the noise is clipped or absent.
    limit = CLIP_DEVIATIONS * 1.48 * max(np.median(deviations), deviations.mean() / 2)
    if not limit > 1e-6 * np.abs(binned).max():
        return None
    texture = np.clip((texture - centre) / limit, -1, 1) * is_valid
    padded = np.zeros([cv2.getOptimalDFTSize(size) for size in texture.shape], np.float32)
    padded[: texture.shape[0], : texture.shape[1]] = texture
    return Background(texture, is_valid, cv2.dft(padded), binning)


def estimate_shift(reference: Background, current: Background) -> np.ndarray | None:
    """Return the (y, x) displacement of the background in frame pixels, or None if not evident."""
    shift = _find_correlation_peak(reference, current)
    if shift is None:
        return None
    # Every candidate near `shift` is compared on the same pixels, so the masks cause no bias.
    is_shared = reference.is_valid & np.roll(~_dilate(~current.is_valid, 1), -shift, (0, 1))

    first = reference.texture * is_shared
    second = np.roll(current.texture, -shift, (0, 1))
    if not _is_widely_correlated(first, second * is_shared, is_shared):
        return None
    refinement = _refine_peak(first, second, is_shared)
    return None if refinement is None else (shift + refinement.round(3)) * current.binning


class StageTracker:
    """Accumulates the shifts between the backgrounds of a movie, which are added in order.

    Attributes:
        shifts: By frame, the shift from the previous background; None if it is not evident.
        keyframe_shifts: (first frame, last frame, shift), measured directly over many frames.
    """

    def __init__(self) -> None:
        self.shifts: dict[int, np.ndarray | None] = {}
        self.keyframe_shifts: list[tuple[int, int, np.ndarray]] = []
        self._previous: Background | None = None
        self._keyframe: tuple[int, Background] | None = None

    def add_background(self, t: int, background: Background) -> None:
        """Register the background of frame `t`."""
        if self._previous is not None:
            self.shifts[t] = estimate_shift(self._previous, background)
        self._previous = background
        start, keyframe = self._keyframe = self._keyframe or (t, background)
        if t - start >= KEYFRAME_INTERVAL:
            if (shift := estimate_shift(keyframe, background)) is not None:
                self.keyframe_shifts.append((start, t, shift))
            self._keyframe = t, background

    def compute_offsets(self, frame_count: int) -> np.ndarray:
        """Return the (frames, 2) offsets in y and x from the first frame, in pixels."""
        steps = np.zeros((frame_count, 2))
        is_found = [shift is not None for shift in self.shifts.values()]
        for index, (t, shift) in enumerate(self.shifts.items()):
            window = is_found[max(index - WINDOW_RADIUS, 0) : index + WINDOW_RADIUS + 1]
            if shift is not None and 2 * sum(window) > len(window):
                steps[t] = shift
        for start, end, shift in self.keyframe_shifts:
            interval = steps[start + 1 : end + 1]
            bias = (interval.sum(axis=0) - shift) / len(interval)
            if interval.any() and np.abs(bias).max() <= MAX_BIAS:
                interval -= bias
        offsets = steps.cumsum(axis=0)
        return offsets if np.ptp(offsets, axis=0).max() >= MIN_EXCURSION else np.zeros_like(offsets)


def _bin_pixels(image: np.ndarray, binning: int) -> np.ndarray:
    """Return the float32 means of square blocks. Incomplete blocks are dropped."""
    height, width = (size // binning for size in image.shape)
    image = image[: height * binning, : width * binning].astype(np.float32)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def _dilate(pixels: np.ndarray, radius: int, border_value: int = 0) -> np.ndarray:
    """Dilate a boolean image with a square. Pixels outside the image have `border_value`."""
    square = np.ones((2 * radius + 1,) * 2, np.uint8)
    return cv2.dilate(pixels.view(np.uint8), square, borderValue=border_value).view(bool)


def _find_correlation_peak(reference: Background, current: Background) -> np.ndarray | None:
    """Return the integer (y, x) shift of maximum cross-correlation, or None if it is ambiguous."""
    product = cv2.mulSpectrums(current.spectrum, reference.spectrum, 0, conjB=True)
    correlation = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)
    sizes = np.array(correlation.shape)
    peak = np.array(np.unravel_index(correlation.argmax(), correlation.shape))
    peak_value = correlation[*peak]
    neighbourhood = (peak[:, None] + np.arange(-PEAK_RADIUS, PEAK_RADIUS + 1)) % sizes[:, None]
    correlation[np.ix_(*neighbourhood)] = 0
    if correlation.max() >= MAX_SECOND_PEAK * peak_value:
        return None
    return (peak + sizes // 2) % sizes - sizes // 2


def _is_widely_correlated(first: np.ndarray, second: np.ndarray, is_shared: np.ndarray) -> bool:
    """Return whether two aligned textures, 0 outside `is_shared`, agree in enough tiles."""
    rows, columns = (np.linspace(0, size, GRID_SIZE + 1).astype(int)[:-1] for size in first.shape)

    def sum_tiles(values: np.ndarray) -> np.ndarray:
        row_sums = np.add.reduceat(values, columns, axis=1, dtype=np.float32)
        return np.add.reduceat(row_sums, rows, dtype=float)

    counts = np.maximum(sum_tiles(is_shared), 1)
    first_sums, second_sums = sum_tiles(first), sum_tiles(second)
    covariances = sum_tiles(first * second) - first_sums * second_sums / counts
    variances = (sum_tiles(first**2) - first_sums**2 / counts) * (
        sum_tiles(second**2) - second_sums**2 / counts
    )
    correlations = covariances / np.sqrt(np.maximum(variances, 1e-6))
    significant = correlations[correlations * np.sqrt(counts / PIXELS_PER_SAMPLE) > MIN_TILE_SCORE]
    strong_count = np.count_nonzero(significant > MIN_STRONG_CORRELATION)
    return len(significant) >= MIN_SIGNIFICANT_TILES or bool(strong_count >= MIN_STRONG_TILES)


def _refine_peak(first: np.ndarray, second: np.ndarray, is_shared: np.ndarray) -> np.ndarray | None:
    """Return the subpixel (y, x) maximum of a Gaussian through the 3 × 3 correlations around 0."""
    width = first.shape[1]
    # The border is never shared, so a shift within the flat array does not wrap around.
    start, stop = width + 1, first.size - width - 1
    values, weights = (array.ravel()[start:stop].astype(np.float32) for array in (first, is_shared))
    shifted, squares = second.ravel(), second.ravel() ** 2
    correlations = np.empty((3, 3))
    for y, x in np.ndindex(3, 3):
        span = slice(y * width + x, y * width + x + len(values))
        energy = weights @ squares[span]
        correlations[y, x] = values @ shifted[span] / np.sqrt(energy)
    if not correlations.min() > 0:
        return None
    logs = np.log(correlations)
    gradient = np.array([logs[2, 1] - logs[0, 1], logs[1, 2] - logs[1, 0]]) / 2
    mixed = (logs[0, 0] + logs[2, 2] - logs[0, 2] - logs[2, 0]) / 4
    hessian = np.array([[logs[:, 1] @ [1, -2, 1], mixed], [mixed, logs[1] @ [1, -2, 1]]])
    if np.linalg.eigvalsh(hessian).max() >= 0:
        return None
    refinement = -np.linalg.solve(hessian, gradient)
    return refinement if np.abs(refinement).max() <= 2 else None
