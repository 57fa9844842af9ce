"""Training examples for the hypothesis classifier and the linker, through a disk cache."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.caching import cache_maps, get_network_key, load_cached
from benchmarks.pretraining.images import measure_diameter
from benchmarks.pretraining.loading import draw_clip
from benchmarks.sources import (
    DIAMETERS,
    EPIDERMIS,
    FIELD_OF_INTEREST,
    get_model_directory,
    open_sequence,
    read_stills,
)
from ctc_tool.core.detections import Detections
from ctc_tool.core.table import Table
from ctc_tool.models.model import Model, load_model
from ctc_tool.models.runtime.loading import load_segmentation_predictor
from ctc_tool.segmentation.hypotheses import propose_hypotheses
from ctc_tool.segmentation.segmenter import Segmenter
from ctc_tool.training.annotation import merge_annotations
from ctc_tool.training.hypothesis_labels import (
    create_hypothesis_movie,
    label_frame,
)
from ctc_tool.training.labeled_detections import LabeledDetections
from ctc_tool.training.linker import create_mask_examples
from ctc_tool.training.model_settings import update_section
from ctc_tool.training.sources import TrainingSequence
from ctc_tool.training.tracked_movie import (
    get_parents,
    load_tracked_movie,
    simulate_tracked_colony,
    simulate_tracked_crossings,
    simulate_tracked_movie,
)

SIMULATED_MOVIE_COUNT, SIMULATED_COLONY_COUNT = 8, 18
SIMULATED_CROSSING_COUNT = 12
# No network is trained on these.
HELD_OUT_CLIP_SEEDS = range(100_000, 100_300)
# The standard deviation of the log error with which a still's diameter is given to the network.
DIAMETER_ERROR = 0.15


def load_mask_examples(name: str, work_directory: Path) -> list[LabeledDetections]:
    """Return `create_mask_examples` of "simulated", of "crossings", or of a sequence."""

    def create_examples() -> list[LabeledDetections]:
        if name == "simulated":
            movies = [
                *map(simulate_tracked_movie, range(SIMULATED_MOVIE_COUNT)),
                *map(simulate_tracked_colony, range(SIMULATED_COLONY_COUNT)),
            ]
        elif name == "crossings":
            movies = list(map(simulate_tracked_crossings, range(SIMULATED_CROSSING_COUNT)))
        else:
            movies = [load_tracked_movie(open_sequence(name))]
        if name.startswith(EPIDERMIS):
            movies = [replace(movies[0], read_image=lambda t: None)]
        return create_mask_examples(movies, np.random.default_rng(0))

    return load_cached(work_directory, f"masks-{name}", create_examples)


def load_movie_hypotheses(model_name: str, name: str, work_directory: Path) -> LabeledDetections:
    """Return the hypotheses of a model's network in the sequence `name`, with their truth."""
    model = load_model(get_model_directory(model_name))
    settings = model.settings
    if settings.dataset.diameter is None:
        settings = update_section(settings, "segmentation", flips=1)

    def create_movie() -> LabeledDetections:
        sequence = open_sequence(name)
        dataset, movie = sequence.dataset, sequence.movie
        diameter = settings.dataset.diameter or DIAMETERS[dataset]
        source = TrainingSequence(sequence, DIAMETERS[dataset], FIELD_OF_INTEREST[dataset], False)
        segmenter = Segmenter(movie, load_segmentation_predictor(model, "cpu"), settings, diameter)
        with cache_maps(work_directory, model, name):
            frames = [
                label_frame(
                    propose_hypotheses(segmenter.predict_maps(t), settings.segmentation, diameter),
                    segmenter.read_frame(t),
                    source.build_annotation(t),
                )
                for t in range(len(movie))
            ]
        detections = Detections.from_frames(frames, movie.shape)
        return create_hypothesis_movie(dataset, detections, get_parents(sequence.tracks))

    key = f"hypotheses-{get_network_key(model)}-{settings.segmentation.flips}-{name}"
    return load_cached(work_directory, key, create_movie)


def load_still_hypotheses(
    model_name: str, source: str, selection: slice, work_directory: Path
) -> LabeledDetections:
    """Return the hypotheses in the selected stills of `source`, or in held-out "clips"."""
    model = load_model(get_model_directory(model_name))

    def create_movie() -> LabeledDetections:
        if source == "clips":
            clips = (draw_clip(seed)[0] for seed in HELD_OUT_CLIP_SEEDS[selection])
            pairs = [(clip.frames, clip.cells) for clip in clips]
        else:
            pairs = [([image], labels) for image, labels in read_stills(source)[selection]]
        frames = list(_label_stills(model, pairs))
        return LabeledDetections(source, Detections.from_frames(frames, (1, 1)), {})

    key = f"hypotheses-{get_network_key(model)}-{source}-{selection.start}"
    return load_cached(work_directory, key, create_movie)


def _label_stills(
    model: Model, pairs: list[tuple[list[np.ndarray], np.ndarray]]
) -> Iterator[tuple[list, Table]]:
    """Yield the masks and features of each pair of a context window and its central labels."""
    settings = update_section(model.settings, "segmentation", flips=1)
    create_segmenter = partial(
        Segmenter, predictor=load_segmentation_predictor(model, "cpu"), settings=settings
    )
    rng = np.random.default_rng(0)
    for frames, labels in pairs:
        true_diameter = measure_diameter(labels) or settings.network.diameter
        diameter = max(6, true_diameter * rng.lognormal(0, DIAMETER_ERROR))
        maps = create_segmenter(frames, diameter=diameter).predict_maps(len(frames) // 2)
        hypotheses = propose_hypotheses(maps, settings.segmentation, diameter)
        annotation = merge_annotations(labels, None, None, true_diameter, 0, is_complete=True)
        yield label_frame(hypotheses, frames[len(frames) // 2], annotation)
