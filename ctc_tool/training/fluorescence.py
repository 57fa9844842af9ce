"""Synthesis of faint and crowded fluorescence crops by attenuating and adding annotated ones.

The result is realistic because fluorescence is additive and the noise is white.
"""

from collections.abc import Callable

import numpy as np

from ctc_tool.segmentation.normalization import NOISE_KNEE
from ctc_tool.training.augment import create_smooth_field

# (y, x, frames) normalized inputs, and (y, x, channels) uint8 targets.
Crop = tuple[np.ndarray, np.ndarray]

ATTENUATION_PROBABILITY = 0.4
MIXING_PROBABILITY = 0.7
# The maximum foreground overlap of two mixed crops, in squared cell diameters.
MAX_OVERLAP_AREA = 0.06


def mix_fluorescence_crops(
    sample_crop: Callable[[], Crop], diameter: float, rng: np.random.Generator
) -> Crop:
    """Sample one crop or the sum of two, with random local attenuation and unchanged noise level.

    Args:
        sample_crop: Returns a square crop with the `noise` normalization.
        diameter: The cell diameter in crop pixels.
    """
    first_frames, targets = sample_crop()
    components = [first_frames]
    if rng.random() < MIXING_PROBABILITY:
        second_crop = sample_crop()
        for orientation in range(8):
            second_frames, second_targets = (
                np.rot90(image[:: 1 if orientation < 4 else -1], orientation)
                for image in second_crop
            )
            overlap_area = np.sum((targets[..., 0] > 127) & (second_targets[..., 0] > 127))
            if overlap_area < MAX_OVERLAP_AREA * diameter**2:
                components.append(second_frames)
                # A pixel with zero loss weight in either crop keeps zero weight.
                has_weight = np.minimum(targets, second_targets)[..., 2:3] > 0
                targets = np.maximum(targets, second_targets) * has_weight
                break
    gains = [_sample_gain(len(targets), diameter, rng) / len(components) ** 0.5 for _ in components]
    signal = sum(
        gain * _compute_sinh(frames) for gain, frames in zip(gains, components, strict=True)
    )
    # Add the noise variance that the gains removed.
    noise_sigma = np.sqrt(np.maximum(0, 1 - sum(gain**2 for gain in gains))) / NOISE_KNEE
    if noise_sigma.max() > 0.01:
        signal += noise_sigma * rng.standard_normal(first_frames.shape, np.float32)
    # Equal to `np.arcsinh`, which is ten times slower without AVX-512.
    return np.log(signal + np.sqrt(signal * signal + 1)), targets


def _compute_sinh(values: np.ndarray) -> np.ndarray:
    """Equal to `np.sinh`, which is ten times slower without AVX-512."""
    exponential = np.exp(values)
    return (exponential - 1 / exponential) / 2


def _sample_gain(size: int, diameter: float, rng: np.random.Generator) -> np.ndarray:
    """Return a gain of 1, or a (size, size, 1) field in (0, 1] that varies within a cell."""
    if rng.random() >= ATTENUATION_PROBABILITY:
        return np.ones(1, np.float32)
    field = create_smooth_field(size, diameter / 3 * rng.uniform(0.7, 1.5), 1, rng)
    return np.exp(rng.uniform(0.3, 1.2) * (field - 1)).clip(max=1) * rng.uniform(0.3, 1)
