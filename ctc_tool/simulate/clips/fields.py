"""Random scalars and random images that the clip simulator shares. Lengths are in pixels."""

import cv2
import numpy as np

FRAME_SIZE = 224
# The cell diameter for which the simulator's lengths are stated.
REFERENCE_DIAMETER = 26


def draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a value between `low` and `high` that is uniform in its logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_optional(rng: np.random.Generator, probability: float, low: float, high: float) -> float:
    """Return a uniform value between `low` and `high` with `probability`, else 0."""
    return rng.uniform(low, high) * (rng.random() < probability)


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return the Gaussian blur of a (y, x) float32 image. A large `sigma` is downsampled."""
    if sigma < 6:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    reduced = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(reduced, (0, 0), sigma / 4), image.shape[::-1])


def draw_noise_field(rng: np.random.Generator, sigma: float) -> np.ndarray:
    """Return (y, x) float32 noise of unit variance, correlated over `sigma` pixels."""
    size = FRAME_SIZE if sigma < 3 else round(2 * FRAME_SIZE / sigma) + 2
    noise: np.ndarray = rng.standard_normal((size, size), np.float32)
    noise = blur_image(noise, sigma if sigma < 3 else 2)
    noise = cv2.resize(noise, (FRAME_SIZE, FRAME_SIZE), interpolation=cv2.INTER_CUBIC)
    return (noise - noise.mean()) / noise.std()


def create_rotation(angle: float) -> np.ndarray:
    """Return the (2, 2) matrix that maps (y, x) row vectors to the axes of a cell at `angle`."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], np.float32)
