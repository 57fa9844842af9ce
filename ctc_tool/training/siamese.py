"""Training the SiamFC embedding on cell tracks."""

from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.baselines.panteli.siamese import (
    EMBEDDING_STRIDE,
    SEARCH_RADIUS,
    SEARCH_SIZE,
    SIAMESE_DIAMETER,
    TEMPLATE_SIZE,
    preprocess_frame,
)
from ctc_tool.config.settings import TrainingSettings
from ctc_tool.models.backend import keras
from ctc_tool.models.networks import apply_convolution_block
from ctc_tool.models.outputs import EMBEDDING_CHANNEL_COUNT
from ctc_tool.training.augment import create_sampling_grid, warp_image
from ctc_tool.training.fit import fit_network
from ctc_tool.training.tracked_movie import TrackedMovie

BATCH_SIZE = 12
MAX_FRAME_PAIRS_PER_MOVIE = 40
# Embedding pixels discarded around each crop, because the convolutions' zero padding affects them.
CROP_MARGIN = 3
# The side in pixels of a sampling grid that contains the search area at any shift.
GRID_SIZE = 112
AUGMENTATION_SETTINGS = TrainingSettings(crop=GRID_SIZE, scale=(0.8, 1.25), elastic=False)
# The factor from cosine similarity to logit.
LOGIT_SCALE = 15

# Two consecutive preprocessed frames, and the (cells, frame, yx) positions of the cells in both.
FramePair = tuple[np.ndarray, np.ndarray, np.ndarray]


def build_embedding_network() -> keras.Model:
    """Build a network from (batch, y, x, 1) images to (batch, y / 2, x / 2, c) unit vectors."""
    image = keras.Input((None, None, 1))
    x = apply_convolution_block(
        image, EMBEDDING_CHANNEL_COUNT, kernel_size=5, stride=EMBEDDING_STRIDE
    )
    x = apply_convolution_block(x, EMBEDDING_CHANNEL_COUNT)
    x = keras.layers.Conv2D(EMBEDDING_CHANNEL_COUNT, 3, padding="same", name="head")(x)
    return keras.Model(image, keras.layers.UnitNormalization()(x))


def fit_siamese(
    movies: list[TrackedMovie], steps: int, checkpoint_path: Path, seed: int
) -> keras.Model:
    """Train the embedding network, sampling each group of `movies` with equal probability."""
    embedding_network = build_embedding_network()
    crop_sizes = map(_compute_crop_size, (TEMPLATE_SIZE, SEARCH_SIZE))
    inputs = [keras.Input((size, size, 1), BATCH_SIZE) for size in crop_sizes]
    embeddings = [
        embedding_network(crop)[:, CROP_MARGIN:-CROP_MARGIN, CROP_MARGIN:-CROP_MARGIN]
        for crop in inputs
    ]
    siamese_network = keras.Model(inputs, _correlate_templates(*embeddings))

    pairs_by_group: dict[str, list[FramePair]] = {}
    for movie in movies:
        pairs_by_group.setdefault(movie.group, []).extend(_load_frame_pairs(movie))
    groups = [pairs for pairs in pairs_by_group.values() if pairs]

    def sample_batch(_: float, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        examples = [
            _sample_example(groups[rng.integers(len(groups))], rng) for _ in range(BATCH_SIZE)
        ]
        templates, search_areas, targets = (
            np.array(column, np.float32) for column in zip(*examples, strict=True)
        )
        return [templates, search_areas], targets

    settings = TrainingSettings(steps=steps)
    fit_network(
        siamese_network, sample_batch, settings, checkpoint_path, seed=seed, loss=_compute_loss
    )
    return embedding_network


def _compute_crop_size(embedding_size: int) -> int:
    """Return the side in image pixels of the crop that gives `embedding_size` valid pixels."""
    return EMBEDDING_STRIDE * (embedding_size + 2 * CROP_MARGIN)


def _correlate_templates(templates: Any, search_areas: Any) -> Any:
    """Return (batch, shifts) logits, by a depthwise convolution with the batch in the channels."""
    ops = keras.ops
    kernel = ops.reshape(
        ops.transpose(templates, (1, 2, 0, 3)), (TEMPLATE_SIZE, TEMPLATE_SIZE, -1, 1)
    )
    stacked_areas = ops.reshape(
        ops.transpose(search_areas, (1, 2, 0, 3)), (1, SEARCH_SIZE, SEARCH_SIZE, -1)
    )
    products = ops.reshape(
        ops.depthwise_conv(stacked_areas, kernel), (-1, BATCH_SIZE, EMBEDDING_CHANNEL_COUNT)
    )
    return ops.transpose(ops.sum(products, -1)) * (LOGIT_SCALE / TEMPLATE_SIZE**2)


def _compute_loss(targets: Any, logits: Any) -> Any:
    return keras.ops.categorical_crossentropy(targets, logits, from_logits=True)


def _load_frame_pairs(movie: TrackedMovie) -> list[FramePair]:
    pairs, diameter = [], movie.diameter
    for t in range(1, len(movie.frames), len(movie.frames) // MAX_FRAME_PAIRS_PER_MOVIE + 1):
        previous_positions = {
            label: mask.position for label, mask in movie.frames[t - 1] if label > 0
        }
        position_pairs = [
            (previous_positions[label], mask.position)
            for label, mask in movie.frames[t]
            if label in previous_positions
        ]
        if position_pairs:
            first, second = (
                preprocess_frame(movie.read_image(index), diameter) for index in (t - 1, t)
            )
            pairs.append((first, second, np.array(position_pairs) * SIAMESE_DIAMETER / diameter))
    return pairs


def _sample_example(pairs: list[FramePair], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return a template, a shifted search area, and a Gaussian target over the shifts.

    The template comes from either frame of the pair, with equal probability.
    """
    *frames, position_pairs = pairs[rng.integers(len(pairs))]
    frame_order = rng.permutation(2)
    positions = rng.choice(position_pairs)
    centered_grid = create_sampling_grid(np.zeros(2), AUGMENTATION_SETTINGS, rng)
    shift = rng.integers(-SEARCH_RADIUS + 2, SEARCH_RADIUS - 1, 2)
    crops = []
    for index, embedding_size, offset in zip(
        frame_order, (TEMPLATE_SIZE, SEARCH_SIZE), (0 * shift, shift), strict=True
    ):
        size = _compute_crop_size(embedding_size)
        top, left = GRID_SIZE // 2 - size // 2 - EMBEDDING_STRIDE * offset
        grid = centered_grid[top : top + size, left : left + size] + positions[index, ::-1]
        crops.append(warp_image(frames[index], grid.astype(np.float32))[..., None])
    residuals = np.indices((2 * SEARCH_RADIUS + 1,) * 2).reshape(2, -1).T - SEARCH_RADIUS - shift
    target = np.exp(-np.square(residuals).sum(1))
    return *crops, target / target.sum()
