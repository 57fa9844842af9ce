"""Sampling of augmented training batches."""

from functools import partial

import cv2
import numpy as np

from ctc_tool.config.settings import Settings, TrainingSettings
from ctc_tool.segmentation.normalization import build_network_input
from ctc_tool.training.augment import (
    augment_intensity,
    create_sampling_grid,
    perturb_grid,
    warp_image,
)
from ctc_tool.training.examples import Example
from ctc_tool.training.fluorescence import Crop, mix_fluorescence_crops
from ctc_tool.training.targets import has_division_outputs

CELL_CENTERED_PROBABILITY = 0.8
GAIN_PROBABILITY = 0.6
# The probability of simulated motion in the context frames of a single image.
SIMULATED_MOTION_PROBABILITY = 0.55


def sample_batch(
    sequences: list[list[Example]], settings: Settings, progress: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample augmented crops. A sequence's weight is the square root of its number of examples.

    Args:
        progress: The completed fraction of training. The probability of sampling gold masks
            rises with it, so that the network converges to gold rather than silver boundaries.

    Returns:
        Network inputs and targets in [0, 1], both (batch, crop, crop, channels) float32.
    """
    training, network = settings.training, settings.network
    is_reversible = not has_division_outputs(network.outputs)
    gold_probability = training.gold_share * max(0.1, progress**3)
    weights = np.sqrt([len(examples) for examples in sequences])

    def sample_augmented_crop() -> Crop:
        examples = sequences[rng.choice(len(sequences), p=weights / weights.sum())]
        prefer_gold = rng.random() < gold_probability
        sample_crop = partial(_sample_crop, examples, settings, prefer_gold, rng)
        if training.intensity == "faint":
            frames, targets = mix_fluorescence_crops(sample_crop, network.diameter, rng)
        else:
            frames, targets = sample_crop()
            if rng.random() < GAIN_PROBABILITY:
                frames = frames * np.exp(rng.uniform(*np.log(training.gain)))
        frames = augment_intensity(frames, training.intensity, rng, is_reversible)
        window = list(np.moveaxis(frames, -1, 0).astype(np.float32, order="C"))
        return build_network_input(window, network, settings.segmentation.target), targets

    frames, targets = zip(*(sample_augmented_crop() for _ in range(training.batch)), strict=True)
    return np.array(frames, np.float32), np.array(targets, np.float32) / 255


def _sample_crop(
    examples: list[Example], settings: Settings, prefer_gold: bool, rng: np.random.Generator
) -> Crop:
    training = settings.training
    example, center = _sample_crop_center(examples, training, prefer_gold, rng)
    grid = create_sampling_grid(center, training, rng, example.zoom)
    central_index, diameter = len(example.frames) // 2, settings.network.diameter / example.zoom
    # Simulate motion in the context frames of a single image, to avoid a bias toward static cells.
    is_single_image = all(frame is example.frames[central_index] for frame in example.frames)
    has_motion = is_single_image and rng.random() < SIMULATED_MOTION_PROBABILITY
    frames = [
        warp_image(
            frame,
            perturb_grid(grid, diameter, rng) if has_motion and index != central_index else grid,
            use_cubic=True,
        )
        for index, frame in enumerate(example.frames)
    ]
    return np.atleast_3d(cv2.merge(frames)), warp_image(example.targets, grid)


def _sample_crop_center(
    examples: list[Example], training: TrainingSettings, prefer_gold: bool, rng: np.random.Generator
) -> tuple[Example, np.ndarray]:
    """Return a random example and the (y, x) centre of a crop in its stored frames."""

    def sample_near_points(example: Example, points: np.ndarray) -> tuple[Example, np.ndarray]:
        jitter = rng.uniform(-0.25, 0.25, 2) * training.crop / example.zoom
        return example, rng.choice(points) + jitter

    if not prefer_gold and training.mistake_share and rng.random() < training.mistake_share:
        point_counts = np.array([len(example.hard_example_points) for example in examples])
        if point_counts.any():
            example = examples[rng.choice(len(examples), p=point_counts / point_counts.sum())]
            return sample_near_points(example, example.hard_example_points)
    gold_examples = [example for example in examples if prefer_gold and len(example.gold_points)]
    candidates = gold_examples or examples
    weights = np.sqrt([1 + example.cell_count for example in candidates])
    example = candidates[rng.choice(len(candidates), p=weights / weights.sum())]
    points = example.gold_points if gold_examples else example.points
    if len(points) and rng.random() < CELL_CENTERED_PROBABILITY:
        return sample_near_points(example, points)
    return example, rng.uniform(0, example.targets.shape[:2])
