"""The linker and the Siamese tracker of a new model: fitted, or taken from its parent."""

import logging
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from ctc_tool.config.settings import Settings, TrackingSettings
from ctc_tool.core.detections import Detections
from ctc_tool.io.ctc.labelled_sequence import LabelledSequence
from ctc_tool.io.ctc.sequence_parts import select_frame_range
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.models.manifest import SIAMESE_FILE
from ctc_tool.models.mlp import Classifier
from ctc_tool.models.model import Model
from ctc_tool.tracking.linker import link_globally
from ctc_tool.training.hypothesis_labels import create_hypothesis_movie
from ctc_tool.training.labeled_detections import LabeledDetections, measure_movie
from ctc_tool.training.linker import create_hypothesis_examples, create_mask_examples, fit_linker
from ctc_tool.training.sources import TrainingSequence
from ctc_tool.training.tracked_movie import (
    UNKNOWN_IDENTITY,
    TrackedMovie,
    get_parents,
    load_tracked_movie,
    simulate_tracked_colony,
    simulate_tracked_movie,
)
from ctc_tool.training.validation import FrameEvaluation
from ctc_tool.utils.intervals import group_into_intervals

logger = logging.getLogger(__name__)

# The shortest run of consecutive frames that trains the linker.
MIN_RUN_LENGTH = 3


def load_tracked_movies(sequences: Sequence[LabelledSequence]) -> list[TrackedMovie]:
    """Return the runs of frames of 2D sequences that have a lineage, and masks for most cells."""
    movies = [
        load_tracked_movie(select_frame_range(sequence, first, last + 1))
        for sequence in sequences
        if sequence.tracks and len(sequence.movie.shape) == 2
        for first, last in _find_runs(list(sequence.markers))
    ]
    return [movie for movie in movies if movie]


def create_hypothesis_movies(
    sources: Sequence[TrainingSequence], evaluations: Sequence[Sequence[FrameEvaluation]]
) -> list[LabeledDetections]:
    """Return the hypotheses of each run of evaluated frames that has markers and a lineage."""
    movies = []
    for source, source_evaluations in zip(sources, evaluations, strict=True):
        sequence = source.sequence
        frames = {
            evaluation.t: (evaluation.hypotheses.masks, evaluation.hypotheses.features)
            for evaluation in source_evaluations
            if sequence.tracks and evaluation.t in sequence.markers
        }
        for first, last in _find_runs(list(frames)):
            run = [frames[t] for t in range(first, last + 1)]
            detections = Detections.from_frames(run, sequence.movie.shape)
            parents = get_parents(sequence.tracks or ())
            movie = create_hypothesis_movie(sequence.dataset, detections, parents)
            if (movie.identity > 0).any():
                movies.append(movie)
    return movies


def write_siamese_network(
    movies: Sequence[TrackedMovie],
    settings: Settings,
    parent: Model | None,
    directory: Path,
    checkpoint_directory: Path,
    seed: int,
) -> None:
    """Write the Siamese network into `directory`: the parent's if `movies` is empty."""
    if parent and not movies:
        shutil.copyfile(parent.get_file_path(SIAMESE_FILE), directory / SIAMESE_FILE)
        return
    # These import Keras, which the rest of this module does not need.
    from ctc_tool.training.export import save_litert
    from ctc_tool.training.siamese import fit_siamese

    logger.info("Fitting the Siamese tracker.")
    training, checkpoint_path = settings.training, checkpoint_directory / "siamese.npz"
    movies = [*movies, *map(_simulate_movie, range(training.simulated_movies))]
    network = fit_siamese(movies, training.siamese_steps, checkpoint_path, seed)
    save_litert(network, directory / SIAMESE_FILE)


def select_linker(
    movies: Sequence[TrackedMovie],
    hypothesis_movies: Sequence[LabeledDetections],
    hypothesis_classifier: Classifier,
    settings: Settings,
    parent: Model | None,
    must_improve: bool,
    seed: int,
) -> LinkerModel:
    """Return a fitted linker or, without true tracks, the parent's.

    Args:
        movies: True masks with their tracks.
        hypothesis_movies: The network's hypotheses on held-out frames, with their tracks.
        must_improve: Whether to keep the parent's linker, which has seen more real tracks, unless
            the fitted one makes fewer errors on these.
    """
    if parent is None:
        return _fit_linker(movies, hypothesis_movies, hypothesis_classifier, settings, seed)
    parent_linker = parent.load_linker() | {"hypothesis": hypothesis_classifier}
    if not (movies or hypothesis_movies):
        logger.info(f"Keeping the linker of {parent.name}: the data has no usable lineage.")
        return parent_linker
    if not must_improve:
        return _fit_linker(movies, hypothesis_movies, hypothesis_classifier, settings, seed)
    examples = [*hypothesis_movies, *(measure_movie(movie, with_images=True) for movie in movies)]
    if parent_error_count := count_link_errors(examples, parent_linker):
        linker = _fit_linker(movies, hypothesis_movies, hypothesis_classifier, settings, seed)
        error_count = count_link_errors(examples, linker)
        logger.info(
            f"Errors on the training lineage: {parent_error_count} before, {error_count} after."
        )
        if error_count < parent_error_count:
            return linker
    logger.info(f"Keeping the linker of {parent.name}: a new one would not make fewer errors.")
    return parent_linker


def count_link_errors(movies: Sequence[LabeledDetections], linker: LinkerModel) -> int:
    """Return the number of missing and wrong links between detections whose identity is known."""
    error_count = 0
    for movie in movies:
        linking = link_globally(movie.detections, linker, TrackingSettings())
        index_by_mask = {id(mask): index for index, mask in enumerate(movie.detections.masks)}
        indices = [index_by_mask[id(mask)] for mask in linking.masks]
        links = {(indices[source], indices[target]) for source, target, _ in linking.links}
        true_links = {
            (source, target) for target, source in enumerate(movie.predecessor) if source >= 0
        }
        is_known = movie.identity != UNKNOWN_IDENTITY
        error_count += sum(bool(is_known[list(link)].all()) for link in links ^ true_links)
    return error_count


def _fit_linker(
    movies: Sequence[TrackedMovie],
    hypothesis_movies: Sequence[LabeledDetections],
    hypothesis_classifier: Classifier,
    settings: Settings,
    seed: int,
) -> LinkerModel:
    logger.info("Fitting the linker.")
    indices, rng = range(settings.training.simulated_movies), np.random.default_rng(seed)
    movies = [*movies, *map(_simulate_movie, indices), *map(simulate_tracked_colony, indices)]
    examples = create_mask_examples(movies, rng)
    examples += create_hypothesis_examples(hypothesis_movies, rng)
    return fit_linker(examples, rng, hypothesis_classifier)


# The Siamese tracker and the linker train on the same movies.
_simulate_movie = cache(simulate_tracked_movie)


def _find_runs(frames: list[int]) -> list[tuple[int, int]]:
    """Return the first and last index of each run of at least `MIN_RUN_LENGTH` frames."""
    intervals = group_into_intervals(frames)
    return [(first, last) for first, last in intervals if last - first + 1 >= MIN_RUN_LENGTH]
