"""Geometric and intensity augmentation of training crops."""

import cv2
import numpy as np

from ctc_tool.config.settings import TrainingSettings

PANTELI_NOISE_LEVELS = (0.1, 0.325, 0.55, 0.775, 1.0)
# The standard deviation of the stretch and shear in elastic augmentation.
STRAIN_SIGMA = 0.1


def create_sampling_grid(
    center: np.ndarray, settings: TrainingSettings, rng: np.random.Generator, zoom: float = 1
) -> np.ndarray:
    """Return the source coordinates of a randomly scaled, rotated and deformed crop.

    Args:
        center: The (y, x) centre of the crop in the source image.
        zoom: The upsampling factor from the source image to the crop, before augmentation.

    Returns:
        (`settings.crop`, `settings.crop`, 2) float32 coordinates, (x, y) as `cv2.remap` expects.
    """
    size = settings.crop
    matrix = np.eye(2) * np.exp(-rng.uniform(*np.log(settings.scale))) / zoom
    if settings.elastic:
        stretch, shear = rng.normal(0, STRAIN_SIGMA, 2)
        matrix = matrix @ [[1 + stretch, shear], [shear, 1 - stretch]]
    if settings.rigid:
        angle = rng.uniform(0, 2 * np.pi)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = matrix @ rotation * [1, rng.choice([-1, 1])]
    offsets = np.arange(size) - size // 2
    planes = [np.add.outer(offsets * matrix[1, axis], offsets * matrix[0, axis]) for axis in (0, 1)]
    grid = np.dstack(
        [plane + round(origin) for plane, origin in zip(planes, center[::-1], strict=True)]
    )
    if settings.elastic:
        grid += create_smooth_field(size, size / 4, 2, rng) * (rng.random() * size / 40 / zoom)
    return grid.astype(np.float32)


def perturb_grid(grid: np.ndarray, diameter: float, rng: np.random.Generator) -> np.ndarray:
    """Add a smooth displacement that simulates one frame of motion; `diameter` is in grid units."""
    return grid + create_smooth_field(len(grid), len(grid) / 3, 2, rng) * (
        rng.uniform(0, 0.3) * diameter
    )


def warp_image(image: np.ndarray, grid: np.ndarray, use_cubic: bool = False) -> np.ndarray:
    """Sample `image` at the coordinates of `grid`, with reflection at the border.

    Args:
        use_cubic: Interpolate bicubically. Bilinear interpolation would blur the noise and fine
            texture that the network receives at inference.
    """
    interpolation = cv2.INTER_CUBIC if use_cubic else cv2.INTER_LINEAR
    return cv2.remap(image, grid, None, interpolation, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]


def augment_intensity(
    frames: np.ndarray, mode: str, rng: np.random.Generator, is_reversible: bool = True
) -> np.ndarray:
    """Augment a normalized (y, x, frames) crop.

    Args:
        mode: A value of `training.intensity`.
        is_reversible: Whether the targets are still valid if time is reversed.
    """
    if mode == "none":
        return frames
    if mode == "panteli":
        return _apply_panteli_augmentation(frames, rng)
    if mode == "faint":  # Small offsets only: faint cells are detected relative to the background.
        frames = _augment_context(frames, 0.05, is_reversible, rng)
        return frames * rng.lognormal(0, 0.1) + rng.normal(0, 0.02)
    strength = 2.0 if mode == "strong" else 1.0
    frames = _augment_context(frames, 0.08 * strength, is_reversible, rng)
    if mode == "strong":
        frames = _augment_optics(frames, rng)
    if rng.random() < 0.5:
        knee = np.exp(rng.uniform(0, 2))
        frames = np.arcsinh(frames / knee) * knee
    frames = frames * np.exp(rng.normal(0, 0.25 * strength)) + rng.normal(0, 0.1 * strength)
    if rng.random() < 0.3:
        frames += rng.uniform(0, 0.2 * strength) * rng.standard_normal(frames.shape, np.float32)
    return frames


def _augment_context(
    frames: np.ndarray, drop_rate: float, is_reversible: bool, rng: np.random.Generator
) -> np.ndarray:
    """Randomly reverse time and replace context frames as `build_context_window` does."""
    frame_count = frames.shape[-1]
    order = np.arange(frame_count)[:: rng.choice([-1, 1]) if is_reversible else 1]
    order[(rng.random(frame_count) < drop_rate) | (rng.random() < drop_rate)] = frame_count // 2
    return frames[..., order]


def _augment_optics(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomly apply defocus, uneven illumination, stage jitter and contrast inversion."""
    if rng.random() < 0.2:
        frames = np.atleast_3d(cv2.GaussianBlur(frames, (0, 0), rng.uniform(0.4, 1.2)))
    if rng.random() < 0.3:
        frames = frames + 0.2 * create_smooth_field(len(frames), len(frames) / 2, 1, rng)
    if rng.random() < 0.3:
        shifts = rng.integers(-8, 9, (frames.shape[-1], 2))
        shifts[frames.shape[-1] // 2] = 0
        frames = np.dstack(
            [np.roll(frames[..., index], shift, (0, 1)) for index, shift in enumerate(shifts)]
        )
    return -frames if rng.random() < 0.25 else frames


def _apply_panteli_augmentation(frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply one of Gaussian noise, an intensity offset, and clipping from above or below."""
    operation = rng.integers(3)
    if operation == 0:
        return frames + rng.normal(0, rng.choice(PANTELI_NOISE_LEVELS), frames.shape)
    if operation == 1:
        return frames + rng.uniform(-1, 1)
    if rng.random() < 0.5:
        return np.minimum(frames, frames.max() * rng.random())
    return np.maximum(frames, frames.min() * rng.random())


def create_smooth_field(
    size: int, knot_spacing: float, channel_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (size, size, channels) unit Gaussian noise at `knot_spacing` pixels, interpolated."""
    knot_count = int(size / knot_spacing) + 2
    knots = rng.standard_normal((knot_count, knot_count, channel_count), np.float32)
    return np.atleast_3d(cv2.resize(knots, (size, size), interpolation=cv2.INTER_CUBIC))
