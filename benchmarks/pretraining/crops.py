"""Augmented crops at a random scale, for a network with the inputs and outputs of `general`."""

from collections.abc import Sequence

import cv2
import numpy as np

from benchmarks.pretraining.images import MAX_WEIGHT, Level, TrainingImage
from ctc_tool.config.settings import NetworkSettings, TrainingSettings
from ctc_tool.segmentation.normalization import build_network_input
from ctc_tool.training.augment import create_sampling_grid, create_smooth_field, warp_image

CROP_SIDE = 96
# The fraction of crops that are too far from the network's scale to segment. They train only the
# size outputs.
OFF_SCALE_FRACTION = 0.2
# The bounds of the zoom from a pyramid level to a crop. Below 0.7, the crop would be aliased.
MIN_ZOOM, MAX_ZOOM = 0.7, 5.5
# A zoom above `MAX_SHARP_ZOOM` blurs the texture, and is accepted with this probability.
MAX_SHARP_ZOOM, BLURRED_ZOOM_PROBABILITY = 1.5, 0.25
# The probability that nuclei get a granular background.
GRANULE_PROBABILITY = 0.3
GEOMETRY = TrainingSettings(crop=CROP_SIDE, scale=(1, 1))


class CropSampler:
    """Samples batches from (weight, images) pairs. Thread-safe.

    The channels of a target are those of `Level.targets`, then the log2 ratio of the cells'
    diameter in the crop to `network.diameter`.
    """

    def __init__(
        self,
        sources: Sequence[tuple[float, list[TrainingImage]]],
        network: NetworkSettings,
        batch_size: int,
    ) -> None:
        self._network, self._batch_size = network, batch_size
        self._images = [image for _, images in sources for image in images]
        weights = []
        for weight, images in sources:
            image_weights = np.array([len(image.centroids) + 2 for image in images]) ** 0.35
            weights.append(weight * image_weights / image_weights.sum())
        self._cumulative_weights = np.cumsum(np.concatenate(weights))

    def sample_batch(
        self, progress: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (batch, y, x, channels) inputs and targets. `progress` has no effect."""
        crops = [self._sample_crop(rng) for _ in range(self._batch_size)]
        inputs, targets = (np.stack(part, dtype=np.float32) for part in zip(*crops, strict=True))
        return inputs, targets

    def _sample_crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        position = rng.random() * self._cumulative_weights[-1]
        image = self._images[np.searchsorted(self._cumulative_weights, position)]
        level, zoom, log_ratio = self._draw_scale(image, rng)
        shape = np.array(level.frames[0].shape)
        center = level.scale * image.centroids[rng.integers(len(image.centroids))]
        center = center + rng.uniform(-0.3, 0.3, 2) * CROP_SIDE / zoom
        if rng.random() < 0.15:
            center = rng.random(2) * shape
        margin = np.minimum(0.25 * CROP_SIDE / zoom, shape / 2)
        grid = create_sampling_grid(center.clip(margin, shape - margin), GEOMETRY, rng, zoom)
        targets = warp_image(level.targets, grid) * (np.float32([1, 1, 1, MAX_WEIGHT]) / 255)
        frames = _warp_window(level, grid, zoom, image.diameter * level.scale, rng)
        if image.target == "either" and rng.random() < GRANULE_PROBABILITY:
            frames = _add_granules(frames, targets[..., 0], 2**log_ratio, rng)
        frames = _augment_intensity(frames, targets[..., 0], rng)
        window = [np.ascontiguousarray(frames[..., index], np.float32) for index in range(3)]
        if rng.random() < (0.55 if len(level.frames) == 1 else 0.25):
            window = [window[1]] * 3
        elif rng.random() < 0.08:
            window[2 * rng.integers(2)] = window[1]
        target = image.target
        if target == "either":
            target = "nuclei" if rng.random() < 0.4 else "cells"
        return (
            build_network_input(window, self._network, target),
            np.dstack([targets, np.full(targets.shape[:2], log_ratio, np.float32)]),
        )

    def _draw_scale(
        self, image: TrainingImage, rng: np.random.Generator
    ) -> tuple[Level, float, float]:
        """Return a level, the zoom from it, and the log2 ratio of the zoomed cells' diameter."""
        for _ in range(8):
            if rng.random() < OFF_SCALE_FRACTION:
                log_ratio = rng.uniform(0.6, 2.3) * rng.choice([-1, 1])
            else:
                log_ratio = rng.triangular(-0.8, 0, 0.85)
            scale = self._network.diameter * 2**log_ratio / image.diameter
            levels = [level for level in image.levels if scale / level.scale >= MIN_ZOOM]
            level = levels[0] if levels else image.levels[-1]
            zoom = float(np.clip(scale / level.scale, MIN_ZOOM, MAX_ZOOM))
            is_required = (
                image.diameter * MAX_SHARP_ZOOM < self._network.diameter and abs(log_ratio) < 0.6
            )
            if zoom <= MAX_SHARP_ZOOM or is_required or rng.random() < BLURRED_ZOOM_PROBABILITY:
                break
        return level, zoom, np.log2(zoom * level.scale * image.diameter / self._network.diameter)


def _warp_window(
    level: Level, grid: np.ndarray, zoom: float, diameter: float, rng: np.random.Generator
) -> np.ndarray:
    """Return (y, x, 3) frames, with stage jitter and, for a still, simulated cell motion."""
    is_still = len(level.frames) == 1
    frames = level.frames * 3 if is_still else level.frames[:: rng.choice([-1, 1])]
    jitter = diameter * (0.4 * rng.random() ** 2 * (rng.random() < 0.25) + (rng.random() < 0.03))
    motion = 0.2 * diameter * rng.random() ** 2
    crops = []
    for index, frame in enumerate(frames):
        frame_grid = grid
        if index != 1:
            frame_grid = grid + np.float32(rng.normal(0, jitter, 2))
            if is_still:
                frame_grid += motion * create_smooth_field(CROP_SIDE, CROP_SIDE / 4, 2, rng)
        crops.append(warp_image(frame, frame_grid, use_cubic=zoom < MAX_SHARP_ZOOM))
    return cv2.merge(crops)


def _add_granules(
    frames: np.ndarray, foreground: np.ndarray, scale: float, rng: np.random.Generator
) -> np.ndarray:
    """Add dense granules, far dimmer and smaller than nuclei of `scale` times the usual size."""
    amplitude = rng.uniform(0.15, 0.9)
    if foreground.sum() > 20:
        contrast = float((foreground * frames[..., 1]).sum() / foreground.sum())
        if contrast < 0.3:
            return frames
        frames = frames * min(8, amplitude * rng.uniform(4.5, 12) / contrast)
    noise = rng.standard_normal((*foreground.shape, 4), np.float32)
    noise = noise[..., :3] + rng.uniform(0, 2) * noise[..., 3:]
    field = cv2.GaussianBlur(noise, (0, 0), max(0.4, scale * rng.uniform(0.7, 2.2)))
    patches = create_smooth_field(CROP_SIDE, CROP_SIDE / 4, 1, rng) * rng.uniform(0, 0.8)
    granules = np.exp(rng.uniform(0.3, 0.6) * (field / field.std() + patches))
    return frames + (granules - np.median(granules)) * (amplitude / granules.std())


def _augment_intensity(
    frames: np.ndarray, foreground: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Vary the focus, tone curve, shading, noise, gain and polarity of (y, x, 3) `frames`."""
    strength = 0.4 if rng.random() < 0.3 else 1.0

    def is_drawn(probability: float) -> bool:
        return rng.random() < probability * strength

    def draw_field(knot_count: int) -> np.ndarray:
        return create_smooth_field(CROP_SIDE, CROP_SIDE / knot_count, 1, rng)

    if is_drawn(0.2):
        frames = cv2.GaussianBlur(frames, (0, 0), rng.uniform(0.4, 1.5))
    if is_drawn(0.07):  # The axial blur of an xz slice.
        frames = cv2.GaussianBlur(frames, (1, 0), 0.1, sigmaY=rng.uniform(1, 2.8))
    if is_drawn(0.3):
        knee = float(np.exp(rng.uniform(-0.7, 2)))
        frames = np.arcsinh(frames / knee) * knee
    if is_drawn(0.2):
        frames = frames * (1 + frames.clip(0, 6) * rng.uniform(0, 0.5))
    if is_drawn(0.08):
        frames = np.minimum(frames, max(1, float(frames.max()) * rng.uniform(0.3, 0.9)))
    if is_drawn(0.35):
        frames = frames * np.exp(draw_field(3) * rng.uniform(0, 0.5))
    if is_drawn(0.3):
        frames = frames + draw_field(1) * rng.uniform(0, 0.7)
    power = (foreground * frames[..., 1] ** 2).sum() / (foreground.sum() + 1)
    contrast = float(np.sqrt(power + 0.05).clip(0.3, 5))
    if is_drawn(0.2):
        frames = frames + draw_field(rng.choice([18, 42])) * (0.15 * rng.random() ** 2 * contrast)
    if is_drawn(0.4):
        noise = rng.standard_normal(frames.shape, np.float32) * (0.5 * rng.random() ** 2 * contrast)
        frames = frames + noise * (0.7 * np.sqrt(1 + np.abs(frames) / contrast)) ** rng.integers(2)
    if is_drawn(0.15):
        frames = frames * np.float32(rng.lognormal(0, 0.15, 3))
    offset = rng.normal(0, 0.23 if is_drawn(0.4) else 0.03)
    gain = float(np.exp(np.clip(rng.normal(), -2.4, 3) * (0.1 + 0.5 * strength) + 0.15 * strength))
    return ((frames + offset) * (-gain if is_drawn(0.14) else gain)).clip(-100, 100)
