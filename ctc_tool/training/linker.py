"""Fitting of the linker's classifiers, in the order in which they build on each other."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ctc_tool.config.settings import TrackingSettings
from ctc_tool.core.table import Table, concatenate_tables, select_rows
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.models.mlp import Classifier
from ctc_tool.segmentation.hypotheses import HYPOTHESIS_FEATURES
from ctc_tool.tracking.candidates import Candidates
from ctc_tool.tracking.confidence import compute_confidence_features
from ctc_tool.tracking.cycle_prior import apply_cycle_prior
from ctc_tool.tracking.formulation import solve_graph
from ctc_tool.tracking.scoring import (
    assign_pairs,
    find_candidates,
    find_pairs,
    score_candidates,
    score_hypotheses,
)
from ctc_tool.training.classifier import fit_classifier
from ctc_tool.training.labeled_detections import (
    LabeledDetections,
    label_events,
    measure_movie,
    simulate_acquisition_errors,
)
from ctc_tool.training.segmentation_errors import simulate_segmentation_errors
from ctc_tool.training.structured import fit_scores, split_into_blocks
from ctc_tool.training.tracked_movie import UNKNOWN_IDENTITY, TrackedMovie
from ctc_tool.utils.progress import track_progress

# A small group's movies get errors several times, until it has about this many detections.
DETECTIONS_PER_GROUP = 15_000
MAX_COPIES = 4
# A new cell type breaks some features, so no classifier may depend on a single one.
SWAP_FRACTION = 0.2
# A group's weight is its number of examples to this power.
GROUP_SIZE_EXPONENT = 0.4
# The weight of a network's own hypotheses, relative to true masks with simulated errors.
HYPOTHESIS_WEIGHT = 2.0

# A movie, candidates' features, their labels, and whether each label is known.
Examples = tuple[LabeledDetections, Table, np.ndarray, np.ndarray]


def create_mask_examples(
    movies: Sequence[TrackedMovie], rng: np.random.Generator
) -> list[LabeledDetections]:
    """Return each movie as it is, with simulated errors, and with simulated hypotheses."""
    sizes: Counter[str] = Counter()
    for movie in movies:
        sizes[movie.group] += sum(map(len, movie.frames))
    examples = []
    for movie in track_progress(movies, "Preparing tracks", len(movies)):
        copy_count = np.clip(DETECTIONS_PER_GROUP // sizes[movie.group], 1, MAX_COPIES)
        # Masks are also linked without their images.
        examples.append(measure_movie(movie, with_images=rng.random() < 0.7))
        for index in range(copy_count + 1):
            variant = simulate_segmentation_errors(movie, rng)
            if any(variant.frames):
                has_hypotheses = index % 2 == 0 and movie.group.startswith("simulated")
                measured = measure_movie(
                    variant, rng.random() < 0.7, rng if has_hypotheses else None
                )
                examples.append(
                    simulate_acquisition_errors(measured, int(rng.integers(1, 3)), rng)
                    if index
                    else measured
                )
    return examples


def create_hypothesis_examples(
    movies: Sequence[LabeledDetections], rng: np.random.Generator
) -> list[LabeledDetections]:
    """Return a network's hypotheses as they are, and with stage motion and dropped frames."""
    movies = [
        replace(movie, group=f"{movie.group} hypotheses", weight=HYPOTHESIS_WEIGHT * movie.weight)
        for movie in movies
    ]
    return [*movies, *(simulate_acquisition_errors(movie, 1, rng) for movie in movies)]


def fit_hypothesis_classifier(
    movies: Sequence[LabeledDetections], rng: np.random.Generator
) -> Classifier:
    """Return the classifier of whether a hypothesis is a cell's best mask, from its own frame."""

    def label_hypotheses(movie: LabeledDetections) -> Examples:
        features = movie.detections.features
        table = {name: features[name] for name in HYPOTHESIS_FEATURES if name in features}
        return movie, table, movie.identity > 0, movie.identity != UNKNOWN_IDENTITY

    return _fit_groups(map(label_hypotheses, movies), rng, 0)


def fit_linker(
    movies: Sequence[LabeledDetections],
    rng: np.random.Generator,
    hypothesis_classifier: Classifier | None = None,
) -> LinkerModel:
    """Return the linker. `hypothesis_classifier` is needed for movies of a network's hypotheses."""
    model: LinkerModel = {"hypothesis": hypothesis_classifier} if hypothesis_classifier else {}
    settings = TrackingSettings()
    movies = [replace(m, detections=score_hypotheses(m.detections, model)) for m in movies]
    movies = [movie for movie in movies if len(movie.detections)]
    searches = [find_pairs(movie.detections, settings) for movie in movies]
    model["pair"] = _fit_groups(map(_label_pairs, movies, (p for _, p in searches)), rng)

    assigned = [assign_pairs(*search, model) for search in searches]
    del searches
    movies = [replace(m, detections=a[0].detections) for m, a in zip(movies, assigned, strict=True)]
    candidates = [find_candidates(*stage, model, settings) for stage in assigned]
    blocks = [
        split_into_blocks(movie, kinds, np.array([a.predecessors[1], a.successors[1]]))
        for movie, kinds, (_, _, a) in zip(movies, candidates, assigned, strict=True)
    ]
    del assigned
    names = {kind: tuple(value.features) for kind, value in candidates[0].items()}
    weights = _compute_weights(movies, list(map(len, blocks)))
    model |= fit_scores(list(chain(*blocks)), weights, names, rng)
    del blocks

    def label_solution(movie: LabeledDetections, kinds: dict[str, Candidates]) -> Examples:
        graph, pins = score_candidates(movie.detections, kinds, model, settings)
        solved = apply_cycle_prior(graph, pins, solve_graph(graph, pins))
        events, features = compute_confidence_features(*solved)
        return movie, features, *label_events(movie, events)

    model["confidence"] = _fit_groups(map(label_solution, movies, candidates), rng, 0)
    return model


def _label_pairs(movie: LabeledDetections, pairs: Candidates) -> Examples:
    """A pair is true if it is a link or half of a division, given that both detections exist."""
    source, target = pairs.nodes.T
    identity = movie.identity[pairs.nodes]
    is_known = identity > 0 if movie.detections.has_hypotheses else identity != UNKNOWN_IDENTITY
    return movie, pairs.features, movie.predecessor[target] == source, is_known.all(1)


def _fit_groups(
    examples: Iterable[Examples], rng: np.random.Generator, swap_fraction: float = SWAP_FRACTION
) -> Classifier:
    """Fit one classifier to the examples whose labels are known."""
    movies, tables, labels = zip(
        *((m, select_rows(table, known), y[known]) for m, table, y, known in examples), strict=True
    )
    weights = _compute_weights(movies, list(map(len, labels)))
    return fit_classifier(
        concatenate_tables(tables), np.concatenate(labels), weights, rng, swap_fraction
    )


def _compute_weights(movies: Sequence[LabeledDetections], counts: list[int]) -> np.ndarray:
    """Return the weight of each example, given each movie's number of examples.

    A large group counts for more than a small one, but not in proportion.
    """
    _, group = np.unique([movie.group for movie in movies], return_inverse=True)
    group_sizes = np.bincount(group, counts)[group].clip(1)
    weights = np.array([movie.weight for movie in movies]) * group_sizes ** (
        GROUP_SIZE_EXPONENT - 1
    )
    return weights.repeat(counts)
