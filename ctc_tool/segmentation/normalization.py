"""Preprocessing for the network: hot-pixel removal, resizing and intensity normalization."""

from collections.abc import Callable

import cv2
import numpy as np

from ctc_tool.config.settings import NetworkSettings

# The intensity, in noise standard deviations, at which `noise` normalization becomes logarithmic.
NOISE_KNEE = 2
# The log-scaled input is linear below 1 / LOG_INPUT_GAIN standard deviations of the frame.
LOG_INPUT_GAIN = 10


def normalize_frame(frame: np.ndarray, scale: float, network: NetworkSettings) -> np.ndarray:
    """Return a (y, x) frame as float32 network input, resized by `scale`; zeros if constant."""
    image = resize_to_shape(remove_hot_pixels(frame), compute_scaled_shape(frame.shape, scale))
    if image.min() == image.max():
        return np.zeros_like(image)
    if network.illumination:
        image = image - cv2.GaussianBlur(image, (0, 0), network.illumination * scale)
    return NORMALIZATIONS[network.normalisation](image).astype(np.float32, copy=False)


def compute_scale(diameter: float, network: NetworkSettings) -> float:
    """Return the resize factor from cells of `diameter` pixels to the network's cell diameter."""
    return network.diameter / diameter if network.rescale else 1.0


def compute_scaled_shape(shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    """Return the (y, x) `shape` multiplied by `scale`, rounded, and at least 1."""
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def resize_to_shape(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize to the (y, x) `shape`. Each axis is area-averaged or bilinearly upsampled."""
    height, width = map(min, shape, image.shape)
    if (height, width) != image.shape[:2]:
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        if (height, width) == shape:
            return image
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_LINEAR)


def remove_hot_pixels(frame: np.ndarray) -> np.ndarray:
    """Replace outliers by their 3 x 3 median, and rescale to float32 in about [0, 1]."""
    image = frame.astype(np.float32)
    filtered = cv2.medianBlur(image, 3)
    minimum, maximum = filtered.min(), filtered.max()
    np.copyto(image, filtered, where=cv2.absdiff(image, filtered) > maximum - minimum)
    image -= minimum
    image /= maximum - minimum or 1
    return image


def _standardize_intensity(image: np.ndarray) -> np.ndarray:
    return (image - np.median(image[::2, ::2])) / image.std()


def normalize_by_noise(image: np.ndarray) -> np.ndarray:
    """Return the arcsinh of the signal above a dark background, in `NOISE_KNEE` noise deviations.

    The background level and its noise are estimated by sigma clipping.
    """
    sample = image[::2, ::2].ravel()
    background, min_noise = np.median(sample), image.std() / 100
    for _ in range(3):
        residuals = sample[sample <= background] - background
        noise = max(min_noise, np.sqrt(np.mean(np.square(residuals))))
        background = np.median(sample[sample < background + 3 * noise])
    return np.arcsinh((image - background) / (NOISE_KNEE * noise))


def _normalize_by_percentiles(image: np.ndarray) -> np.ndarray:
    lower, upper = np.percentile(image, [1, 99.8])
    return 4 * (image - lower) / (upper - lower or 1) - 1


def _normalize_by_median(image: np.ndarray) -> np.ndarray:
    median = np.median(image)
    return np.clip(0.5 * (image - median) / (image.max() - median or 1), -0.5, 0.5)


def _equalize_histogram(image: np.ndarray) -> np.ndarray:
    return cv2.equalizeHist(_convert_to_uint8(image)) / 255 - 0.5


def _apply_clahe(image: np.ndarray) -> np.ndarray:
    clahe = cv2.createCLAHE(clipLimit=2.0, tileGridSize=(8, 8))
    return clahe.apply(_convert_to_uint8(image)) / 255 - 0.5


def _equalize_log_histogram(image: np.ndarray) -> np.ndarray:
    equalized = _equalize_histogram(np.log1p(255 * (image - image.min())))
    return (equalized - equalized.mean()) / equalized.std()


def _convert_to_uint8(image: np.ndarray) -> np.ndarray:
    return np.rint(255 * (image - image.min()) / np.ptp(image)).astype(np.uint8)


NORMALIZATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "standard": _standardize_intensity,
    "noise": normalize_by_noise,
    "percentile": _normalize_by_percentiles,
    "median": _normalize_by_median,
    "equalise": _equalize_histogram,
    "clahe": _apply_clahe,
    "log-equalise": _equalize_log_histogram,
}


def build_context_window(
    get_frame: Callable[[int], np.ndarray], t: int, frame_count: int, context: int
) -> list[np.ndarray]:
    """Return the frames from `t - context` to `t + context`.

    Frame `t` replaces neighbours that are out of range or all zero, and all of them if it is
    itself all zero.
    """
    central_frame = get_frame(t)
    window = [
        get_frame(index) if 0 <= index < frame_count else central_frame
        for index in range(t - context, t + context + 1)
    ]
    return [frame if frame.any() and central_frame.any() else central_frame for frame in window]


def build_input_channels(
    window: list[np.ndarray], network: NetworkSettings, target: str
) -> list[np.ndarray]:
    """Return the `network.input_channel_count` (y, x) channels for normalized context frames."""
    channels, center = list(window), window[len(window) // 2]
    if network.log_input:
        channels.append(np.copysign(cv2.log(1 + LOG_INPUT_GAIN * np.abs(center)) / 2, center))
    if network.target_input:
        channels.append(np.full_like(center, target == "nuclei"))
    return channels


def build_network_input(
    window: list[np.ndarray], network: NetworkSettings, target: str
) -> np.ndarray:
    """Return `build_input_channels` as one (y, x, channels) array."""
    return np.atleast_3d(cv2.merge(build_input_channels(window, network, target)))
