"""The stages of training, from prepared data to a model directory."""

import logging
import shutil
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ctc_tool.config.settings import Settings
from ctc_tool.models.linker_model import serialize_linker
from ctc_tool.models.manifest import (
    LINKER_FILE,
    NETWORK_LITERT_FILE,
    NETWORK_WEIGHTS_FILE,
    write_manifest,
)
from ctc_tool.models.mlp import Classifier
from ctc_tool.models.model import Model
from ctc_tool.models.outputs import list_segmentation_outputs
from ctc_tool.models.runtime.litert import LiteRTPredictor
from ctc_tool.models.runtime.loading import load_segmentation_predictor
from ctc_tool.training.export import save_litert, save_weights
from ctc_tool.training.hypothesis_classifier import (
    adapt_parent_classifier,
    select_hypothesis_classifier,
)
from ctc_tool.training.model_card import plot_loss_curve, write_model_card
from ctc_tool.training.model_directory import atomic_write_model, remove_checkpoints
from ctc_tool.training.model_settings import inherit_network_settings
from ctc_tool.training.network_training import TrainedNetwork, train_network
from ctc_tool.training.slices import SliceSequence
from ctc_tool.training.trackers import (
    create_hypothesis_movies,
    load_tracked_movies,
    select_linker,
    write_siamese_network,
)
from ctc_tool.training.training_data import TrainingData
from ctc_tool.training.tune import align_samples, predict_samples, tune_thresholds
from ctc_tool.training.validation import (
    FrameEvaluation,
    LabelledHypotheses,
    SegmentationScore,
    ValidationReport,
    evaluate_frames,
    label_hypotheses,
)
from ctc_tool.utils.parallel import map_in_order

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Segmentation:
    """The network that the model gets, with its tuned settings.

    Attributes:
        evaluations: Per source, its results on the held-out frames.
        training_hypotheses: Its hypotheses on training frames.
    """

    settings: Settings
    evaluations: list[list[FrameEvaluation]]
    training_hypotheses: list[LabelledHypotheses]
    report: ValidationReport | None


def run_training_stages(
    data: TrainingData,
    parent: Model | None,
    output_directory: Path,
    minutes: float | None,
    seed: int,
) -> ValidationReport | None:
    """Train all parts of a model and write it. See `train_model`."""
    trained = train_network(data, parent, output_directory, minutes, seed)
    # The classifiers' matrices are so small that BLAS threads double the time of their fitting.
    with atomic_write_model(output_directory) as directory, threadpool_limits(1, "blas"):
        segmentation = _write_segmentation_network(data, trained, parent, directory)
        settings, report = segmentation.settings, segmentation.report
        classifier, is_classifier_fitted = _select_classifier(data, segmentation, parent, seed)
        movies = load_tracked_movies(data.sequences)
        # Only the papers' methods use the Siamese tracker, so other fine-tuning leaves it alone.
        siamese_movies = movies if parent is None or data.uses_paper_method else []
        write_siamese_network(
            siamese_movies, settings, parent, directory, trained.checkpoint_directory, seed
        )
        hypothesis_movies = create_hypothesis_movies(data.sources, segmentation.evaluations)
        linker_model = select_linker(
            movies, hypothesis_movies, classifier, settings, parent, data.is_user_data, seed
        )
        np.savez_compressed(
            directory / LINKER_FILE, allow_pickle=False, **serialize_linker(linker_model)
        )
        trained_on = data.describe_sequences(
            includes_held_out=is_classifier_fitted or bool(movies or hypothesis_movies)
        )
        if parent:
            trained_on += [entry for entry in parent.manifest.trained_on if entry not in trained_on]
        name, parent_name = output_directory.resolve().name, parent.name if parent else None
        write_model_card(
            directory, name, settings, trained_on, parent_name, trained.history, report
        )
        plot_loss_curve(directory, trained.history)
        write_manifest(directory, settings, trained_on)
    remove_checkpoints(trained.checkpoint_directory)
    return report


def _write_segmentation_network(
    data: TrainingData, trained: TrainedNetwork, parent: Model | None, directory: Path
) -> _Segmentation:
    """Tune and validate the trained network. Write it or, if it is worse, the parent's."""
    save_weights(trained.network, directory / NETWORK_WEIGHTS_FILE)
    save_litert(trained.network, directory / NETWORK_LITERT_FILE)
    outputs = list_segmentation_outputs(data.settings.network)
    predictor = LiteRTPredictor(directory / NETWORK_LITERT_FILE, outputs)
    logger.info("Tuning thresholds.")
    samples, settings = predict_samples(data.sources, predictor, data.settings), data.settings
    if data.can_fit_offset:
        samples, settings = align_samples(samples, settings)
    settings = settings.model_copy(update={"segmentation": tune_thresholds(samples, settings)})
    training_hypotheses = list(map_in_order(lambda x: label_hypotheses(x, settings), samples))
    del samples

    frames = [list(source.held_out_frames) for source in data.sources]
    if not (is_held_out := any(frames)) and data.is_user_data:
        frames = [source.sequence.segmented_frames for source in data.sources]
    evaluations = evaluate_frames(
        data.sources,
        frames,
        predictor if data.is_user_data else trained.held_out_predictor,
        settings,
        _load_parent_classifier(parent, settings),
    )
    after, before, kept_parent = SegmentationScore.from_frames(evaluations), None, None
    if parent and data.is_user_data:
        parent_settings = inherit_network_settings(data.settings, parent.settings)
        parent_predictor = load_segmentation_predictor(parent, "cpu")
        classifier = _load_parent_classifier(parent, parent_settings)
        parent_evaluations = evaluate_frames(
            data.sources, frames, parent_predictor, parent_settings, classifier
        )
        before = SegmentationScore.from_frames(parent_evaluations)
        if after.is_worse_than(before):
            settings, evaluations, kept_parent = parent_settings, parent_evaluations, parent.name
            for name in (NETWORK_WEIGHTS_FILE, NETWORK_LITERT_FILE):
                shutil.copyfile(parent.get_file_path(name), directory / name)
    report = ValidationReport(
        _describe_held_out_data(data, evaluations), before, after, kept_parent
    )
    return _Segmentation(
        settings,
        evaluations if is_held_out else [[] for _ in data.sources],
        training_hypotheses,
        report if after.cell_count else None,
    )


def _describe_held_out_data(data: TrainingData, evaluations: list[list[FrameEvaluation]]) -> str:
    held_out_sources = [source for source in data.sources if source.held_out_frames]
    if not held_out_sources:
        return "the training data, which has too few cells to hold any out"
    count = sum(bool(len(evaluation.jaccard)) for evaluation in chain(*evaluations))
    source = held_out_sources[0]
    if isinstance(source, SliceSequence):
        unit = "slice"
    elif source.sequence.movie.shape not in {sequence.movie.shape for sequence in data.sequences}:
        unit = "image strip"
    else:
        unit = "frame" if len(source.sequence.movie) > 1 else "image"
    suffix = "" if data.is_user_data else ", before the last part of the training"
    return f"{count} held-out {unit}{'s' * (count != 1)}{suffix}"


def _select_classifier(
    data: TrainingData, segmentation: _Segmentation, parent: Model | None, seed: int
) -> tuple[Classifier, bool]:
    """Return the hypothesis classifier, and whether it was fitted."""
    parent_classifier = _load_parent_classifier(parent, segmentation.settings)
    # The classifier scores 3D hypotheses in a run, so slices cannot show that it improved.
    held_out = [
        evaluation.hypotheses
        for source, evaluations in zip(data.sources, segmentation.evaluations, strict=True)
        if not (parent_classifier and isinstance(source, SliceSequence))
        for evaluation in evaluations
    ]
    classifier = select_hypothesis_classifier(
        held_out, segmentation.training_hypotheses, parent_classifier, np.random.default_rng(seed)
    )
    return classifier, classifier is not parent_classifier


def _load_parent_classifier(parent: Model | None, settings: Settings) -> Classifier | None:
    """Return the parent's hypothesis classifier, if it can read a network with `settings`."""
    if parent is None:
        return None
    classifier, outputs = parent.load_linker()["hypothesis"], parent.settings.network.outputs
    return adapt_parent_classifier(classifier, outputs, settings.network.outputs)
