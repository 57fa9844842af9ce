"""From the user's arguments to the settings and the 2D sources of a training run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from ctc_tool.config.options import UserParameters
from ctc_tool.config.settings import Settings
from ctc_tool.core.calibration import Calibration
from ctc_tool.core.mask import equivalent_diameter, extract_masks
from ctc_tool.io.ctc.labelled_sequence import LabelledSequence
from ctc_tool.models.manifest import TrainedSequence
from ctc_tool.models.model import Model
from ctc_tool.training.cell_maps import find_division_labels
from ctc_tool.training.held_out import hold_out_block, hold_out_user_data
from ctc_tool.training.model_settings import (
    is_paper_method,
    resolve_diameters,
    resolve_model_settings,
    update_section,
)
from ctc_tool.training.slices import slice_volumes
from ctc_tool.training.sources import TrainingSequence, sample_evenly
from ctc_tool.utils.hashing import fingerprint_frame

DIAMETER_FRAME_COUNT = 16
DIAMETER_VOLUME_COUNT = 4
MIN_DIAMETER = 3
# Stills have their own diameters if the 90th percentile of those is this many times the 10th.
MULTI_SCALE_RATIO = 2
# The default of `training.steps` for fine-tuning on users' images, which are usually few.
USER_DATA_STEPS = 1000


@dataclass(frozen=True)
class TrainingData:
    """The input of a training run.

    Attributes:
        sequences: The 2D and 3D sequences, as they were opened.
        sources: What the network trains on: 2D sequences, strips of them, or slices of volumes.
        is_user_data: Whether the held-out frames stay out of the network's training, and decide
            whether it replaces its parent.
        uses_paper_method: See `is_paper_method`.
        can_fit_offset: Whether the annotations are 2D and come from one dataset.
        held_out_fingerprints: The `fingerprint_frame` of each held-out frame of users' data.
    """

    sequences: list[LabelledSequence]
    sources: list[TrainingSequence]
    settings: Settings
    is_user_data: bool
    uses_paper_method: bool
    can_fit_offset: bool
    held_out_fingerprints: frozenset[str]

    def describe_sequences(self, includes_held_out: bool) -> list[TrainedSequence]:
        """Return the manifest's entries. Stills of one collection share an entry."""
        excluded = frozenset() if includes_held_out else self.held_out_fingerprints
        fingerprints: dict[tuple[str, str], list[str]] = {}
        for sequence in self.sequences:
            is_2d = len(sequence.movie.shape) == 2
            frames = sequence.labelled_frames if is_2d else sequence.segmented_frames
            values = (fingerprint_frame(sequence.movie[t]) for t in frames)
            fingerprints.setdefault((sequence.name, sequence.truth), []).extend(
                value for value in values if value not in excluded
            )
        return [
            TrainedSequence(name=name, truth=truth, fingerprints=" ".join(values))
            for (name, truth), values in fingerprints.items()
        ]


def prepare_training_data(
    datasets: Sequence[list[LabelledSequence]],
    is_user_data: bool,
    method: str,
    parameters: UserParameters,
    parent: Model | None,
) -> TrainingData:
    """Resolve the settings, measure the cells, and hold out frames.

    Args:
        datasets: The sequences of each dataset. Users' data is one dataset.
    """
    sequences = list(chain(*datasets))
    planar_sequences = [sequence for sequence in sequences if len(sequence.movie.shape) == 2]
    parent_settings = parent.settings if parent else None
    resolve_settings = partial(
        resolve_model_settings,
        method=method,
        parameters=parameters,
        parent=parent_settings,
        has_divisions=any(
            find_division_labels(sequence.tracks or ()).keys() & sequence.markers.keys()
            for sequence in planar_sequences
        ),
    )
    # The name selects a shipped parameter file.
    names = [None if is_user_data else dataset[0].dataset for dataset in datasets]
    settings = resolve_settings(names[0] if len(datasets) == 1 else None)
    sources = [
        source
        for name, dataset in zip(names, datasets, strict=True)
        for source in _create_sources(dataset, resolve_settings(name), is_user_data)
    ]
    settings = resolve_diameters(settings, [source.diameter for source in sources], parent_settings)
    if is_user_data:
        sources = hold_out_user_data(sources, parent.fingerprints if parent else ())
        if "steps" not in settings.training.model_fields_set:
            settings = update_section(settings, "training", steps=USER_DATA_STEPS)
    else:
        sources = list(map(hold_out_block, sources))
    return TrainingData(
        sequences,
        [part for source in sources for part in slice_volumes(source, settings.network)],
        settings,
        is_user_data,
        is_paper_method(method),
        len(datasets) == 1 and len(planar_sequences) == len(sequences),
        frozenset(
            fingerprint_frame(source.sequence.movie[t])
            for source in (sources if is_user_data else ())
            for t in source.held_out_frames
        ),
    )


def _create_sources(
    sequences: list[LabelledSequence], settings: Settings, allows_several_scales: bool
) -> list[TrainingSequence]:
    """Wrap the sequences of one dataset. The diameter defaults to the median of its masks."""
    dataset = settings.dataset
    if dataset.diameter:
        diameters = [dataset.diameter] * len(sequences)
    else:
        areas = list(map(_measure_areas, sequences))
        diameters = list(map(_compute_diameter, areas))
        low, high = np.percentile(diameters, [10, 90])
        if not allows_several_scales or high < MULTI_SCALE_RATIO * low:
            diameters = [_compute_diameter([*chain(*areas)])] * len(sequences)
    calibration = Calibration((dataset.z_spacing, dataset.pixel_size, dataset.pixel_size))
    sources = []
    for sequence, diameter in zip(sequences, diameters, strict=True):
        movie = sequence.movie
        movie = replace(movie, calibration=calibration.fill_missing(movie.calibration))
        sources.append(
            TrainingSequence(
                replace(sequence, movie=movie),
                diameter,
                dataset.field_of_interest,
                settings.training.complete,
            )
        )
    return sources


def _measure_areas(sequence: LabelledSequence) -> list[int]:
    """Return the areas of sample masks in pixels; for a 3D mask, of its largest xy section."""
    count = DIAMETER_FRAME_COUNT if len(sequence.movie.shape) == 2 else DIAMETER_VOLUME_COUNT
    readers: list[Callable[[], np.ndarray]] = sample_evenly(
        [reader for _, reader in sorted((sequence.gold | sequence.silver).items())], count
    ) or sample_evenly(list(sequence.gold_slices.values()), DIAMETER_FRAME_COUNT)
    return [
        int(mask.pixels.sum((-2, -1)).max())
        for read_masks in readers
        for mask in extract_masks(read_masks())
    ]


def _compute_diameter(areas: list[int]) -> float:
    return max(MIN_DIAMETER, round(float(equivalent_diameter(np.median(areas))), 1))
