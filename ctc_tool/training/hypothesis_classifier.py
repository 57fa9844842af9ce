"""The `hypothesis` classifier of a new model: fitted and calibrated, or taken from its parent."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from ctc_tool.core.detections import Detections
from ctc_tool.core.table import Table, concatenate_tables, select_rows
from ctc_tool.models.mlp import Classifier
from ctc_tool.tracking.features.common import EVIDENCE_DEFAULTS
from ctc_tool.training.labeled_detections import IDENTITY_FEATURE, LabeledDetections
from ctc_tool.training.linker import fit_hypothesis_classifier
from ctc_tool.training.tracked_movie import UNKNOWN_IDENTITY
from ctc_tool.training.validation import LabelledHypotheses

# With fewer true or false held-out hypotheses, they do not suffice to fit a classifier.
MIN_EXAMPLES_PER_CLASS = 100
# With fewer errors of the parent's classifier, the frames are too easy to improve on it.
MIN_PARENT_ERRORS = 30
# Calibration only ever reduces the confidence.
CALIBRATION_BOUNDS = ((0.05, 1), (-3, 3))


def adapt_parent_classifier(
    classifier: Classifier, parent_outputs: Collection[str], outputs: Collection[str]
) -> Classifier | None:
    """Return the parent's classifier for a network with `outputs`; None if it cannot read that.

    The features of dropped division outputs are fixed at their values for an ordinary cell.
    """
    dropped = set(parent_outputs) - set(outputs)
    if "contact" in dropped:
        return None
    names = classifier.feature_names
    is_fixed = np.isin(names, [f"{output}_output" for output in dropped])
    values = np.clip([EVIDENCE_DEFAULTS.get(name, 0) for name in names], *classifier.feature_range)
    kernel, bias = classifier.hidden_weights[:-1], classifier.hidden_weights[-1]
    return Classifier(
        tuple(name for name, flag in zip(names, is_fixed, strict=True) if not flag),
        classifier.feature_range[:, ~is_fixed],
        np.vstack([kernel[~is_fixed], bias + values[is_fixed] @ kernel[is_fixed]]),
        classifier.output_weights,
    )


def select_hypothesis_classifier(
    held_out: Sequence[LabelledHypotheses],
    training: Sequence[LabelledHypotheses],
    parent: Classifier | None,
    rng: np.random.Generator,
) -> Classifier:
    """Return `parent`, unless a new classifier beats it in two-fold cross-validation.

    Args:
        held_out: Frames that the network has not seen, so its errors on them are typical.
        training: Frames that it has seen. Used only without `parent`, if `held_out` has too few
            examples.
    """
    frames = list(held_out)
    if not _has_enough_examples(frames):
        if parent:
            return parent
        frames += training
    features, labels = _get_examples(frames)
    if parent and np.sum((parent.predict_logits(features) > 0) != labels) < MIN_PARENT_ERRORS:
        return parent
    # Contiguous halves: adjacent frames are near-duplicates.
    is_first_half = np.arange(len(labels)) < len(labels) // 2
    logits = np.zeros(len(labels))
    for is_test in (is_first_half, ~is_first_half):
        classifier = _fit_classifier(select_rows(features, ~is_test), rng)
        logits[is_test] = classifier.predict_logits(select_rows(features, is_test))
    scale, bias = _fit_calibration(logits, labels)
    if parent and _compute_log_loss(parent.predict_logits(features), labels) <= _compute_log_loss(
        scale * logits + bias, labels
    ):
        return parent
    classifier = _fit_classifier(features, rng)
    output_weights = scale * classifier.output_weights
    output_weights[-1] += bias
    return replace(classifier, output_weights=output_weights)


def _get_examples(frames: Sequence[LabelledHypotheses]) -> tuple[Table, np.ndarray]:
    """Return the features of the hypotheses whose truth is known, and which of them are cells."""
    features = concatenate_tables([frame.features for frame in frames])
    features = select_rows(features, features[IDENTITY_FEATURE] != UNKNOWN_IDENTITY)
    return features, features[IDENTITY_FEATURE] > 0


def _has_enough_examples(frames: Sequence[LabelledHypotheses]) -> bool:
    return bool(frames) and (
        np.bincount(_get_examples(frames)[1], minlength=2).min() >= MIN_EXAMPLES_PER_CLASS
    )


def _fit_classifier(features: Table, rng: np.random.Generator) -> Classifier:
    # The classifier reads features only, so the hypotheses need neither frames nor masks.
    t = np.zeros(len(features[IDENTITY_FEATURE]), int)
    detections = Detections((), 1, t, [], features)
    return fit_hypothesis_classifier([LabeledDetections("", detections, {})], rng)


def _fit_calibration(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the scale and bias of Platt scaling.

    Its targets, (n + 1) / (n + 2) for a class of n examples, bound the confidence that few
    examples can justify, even if they are separable.
    """
    true_count, false_count = labels.sum(), (~labels).sum()
    targets = np.where(labels, (true_count + 1) / (true_count + 2), 1 / (false_count + 2))
    result = minimize(
        lambda x: _compute_log_loss(x[0] * logits + x[1], targets),
        (1, 0),
        bounds=CALIBRATION_BOUNDS,
    )
    return result.x[0], result.x[1]


def _compute_log_loss(logits: np.ndarray, targets: np.ndarray) -> float:
    return float(-np.sum(targets * log_expit(logits) + (1.0 - targets) * log_expit(-logits)))
