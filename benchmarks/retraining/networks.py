"""Fine-tuning of a dataset's segmentation network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from benchmarks.sources import DIAMETERS, FIELD_OF_INTEREST, open_sequence
from ctc_tool.config.settings import Settings
from ctc_tool.core.mask import extract_masks
from ctc_tool.models.backend import keras
from ctc_tool.training.batches import sample_batch
from ctc_tool.training.examples import Example, load_examples
from ctc_tool.training.fit import fit_network
from ctc_tool.training.loss import compute_map_loss
from ctc_tool.training.sources import TrainingSequence


def open_source(name: str) -> TrainingSequence:
    """Return the sequence `name` of `open_sequence`, with its dataset's settings."""
    sequence = open_sequence(name)
    dataset = sequence.dataset
    return TrainingSequence(sequence, DIAMETERS[dataset], FIELD_OF_INTEREST[dataset], False)


def fine_tune_network(
    network: keras.Model, settings: Settings, sequence_names: Sequence[str], checkpoint_path: Path
) -> None:
    """Train `network` in place. The fraction `mistake_share` of the crops shows a division."""
    sources = list(map(open_source, sequence_names))
    sequences = [
        [_mark_divisions(example, source) for example in examples]
        for source, examples in zip(sources, load_examples(sources, settings), strict=True)
    ]
    outputs, overlap_weight = settings.network.outputs, settings.training.overlap_loss
    fit_network(
        network,
        partial(sample_batch, sequences, settings),
        settings.training,
        checkpoint_path,
        loss=partial(compute_map_loss, outputs=outputs, overlap_weight=overlap_weight),
    )


def _mark_divisions(example: Example, source: TrainingSequence) -> Example:
    """Return `example` with the cells within two frames of a division as its hard examples."""
    divisions = (source.division_labels.get(example.t + step, ()) for step in range(-2, 3))
    markers = source.sequence.read_markers(example.t)
    is_dividing = np.isin(markers, [*chain(*chain(*divisions))])
    centroids = [mask.position for mask in extract_masks(markers * is_dividing)]
    scale = len(example.targets) / len(markers)
    return replace(example, hard_example_points=np.reshape(centroids, (-1, 2)) * scale)
