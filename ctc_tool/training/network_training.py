"""The first stage of training: the segmentation network."""

import hashlib
import logging
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctc_tool.models.backend import describe_device, keras
from ctc_tool.models.manifest import NETWORK_WEIGHTS_FILE
from ctc_tool.models.model import Model
from ctc_tool.models.networks import build_network
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.training.examples import Example, load_examples
from ctc_tool.training.fit import TrainingHistory, fit_network
from ctc_tool.training.loss import compute_map_loss
from ctc_tool.training.model_directory import CHECKPOINT_DIRECTORY
from ctc_tool.training.parent_network import load_parent_network
from ctc_tool.training.sampler import TrainingSampler
from ctc_tool.training.training_data import TrainingData

logger = logging.getLogger(__name__)


class TrainedNetwork(NamedTuple):
    """The result of `train_network`.

    Attributes:
        held_out_predictor: The last state of `network` that has not seen the held-out frames.
        checkpoint_directory: The directory of this run's checkpoints.
    """

    network: keras.Model
    history: TrainingHistory
    held_out_predictor: Predictor
    checkpoint_directory: Path


def train_network(
    data: TrainingData,
    parent: Model | None,
    output_directory: Path,
    minutes: float | None,
    seed: int,
) -> TrainedNetwork:
    """Train or fine-tune the network, resuming from a checkpoint of an identical run."""
    settings = data.settings
    names = ", ".join(dict.fromkeys(sequence.name for sequence in data.sequences))
    examples = load_examples(data.sources, settings)
    logger.info(
        f"Training on {names} ({sum(map(len, examples))} labelled images), "
        f"from {parent.name if parent else 'scratch'}, device {describe_device()}."
    )
    checkpoint_key = _compute_checkpoint_key(data, examples, parent, seed)
    directory = output_directory / CHECKPOINT_DIRECTORY / checkpoint_key
    keras.utils.set_random_seed(seed)
    if parent is None:
        network = build_network(settings.network)
    else:
        arrays = parent.load_arrays(NETWORK_WEIGHTS_FILE)
        weights = [arrays[f"arr_{index}"] for index in range(len(arrays))]
        network = load_parent_network(weights, parent.settings.network, settings.network)
    sampler = TrainingSampler(
        data.sources, examples, settings, network, directory, should_merge=not data.is_user_data
    )
    del examples  # The sampler replaces them as it adds pseudo-labels.
    is_mostly_pseudo_labelled = parent is not None and sampler.pseudo_label_with_parent()
    parent_weights = network.get_weights() if is_mostly_pseudo_labelled else None
    history = fit_network(
        network,
        sampler.sample_batch,
        settings.training,
        directory / "network.npz",
        minutes,
        seed,
        partial(
            compute_map_loss,
            outputs=settings.network.outputs,
            overlap_weight=settings.training.overlap_loss,
        ),
        sampler.sample_validation_batches,
        sampler.update_data,
    )
    if parent_weights:
        # Fine-tuning on few masks overfits. The mean of both weight sets outperforms either.
        weight_pairs = zip(parent_weights, network.get_weights(), strict=True)
        network.set_weights([(initial + final) / 2 for initial, final in weight_pairs])
    return TrainedNetwork(network, history, sampler.load_held_out_predictor(), directory)


def _compute_checkpoint_key(
    data: TrainingData, examples: list[list[Example]], parent: Model | None, seed: int
) -> str:
    """Return a hash of all training inputs, so that only an identical run resumes a checkpoint."""
    settings = data.settings
    recipe = settings.network, settings.training, settings.segmentation.target, data.is_user_data
    splits = [(source.held_out_frames, source.sequence.tracks) for source in data.sources]
    digest = hashlib.sha256(repr((recipe, splits, parent and parent.checksum, seed)).encode())
    for example in chain(*examples):
        for array in (example.frames[len(example.frames) // 2], example.targets):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]
