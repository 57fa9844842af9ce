"""Fitting of one calibrated classifier to weighted examples."""

import numpy as np
from scipy.special import expit

from ctc_tool.core.table import Table
from ctc_tool.models.mlp import Classifier
from ctc_tool.training.perceptron import Perceptron, merge_perceptrons

MEMBER_COUNT = 2
MAX_STEPS = 2000
MAX_EPOCHS = 100
BATCH_SIZE = 256
WEIGHT_DECAY = 3e-4
# The sampling weight of an easy example, relative to one that the initial model gets wrong.
EASY_EXAMPLE_WEIGHT = 0.02


def fit_classifier(
    table: Table,
    labels: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    swap_fraction: float = 0,
) -> Classifier:
    """Return an ensemble of perceptrons that predicts the log odds of `labels`.

    Nearly all examples are easy. An initial model finds the hard ones, which are then sampled more
    often and weighted down to match, so the probabilities stay calibrated.

    Args:
        table: n rows of features. The classifier reads all of its columns.
        labels: (n,) booleans.
        weights: (n,) positive weights.
        swap_fraction: In half of the batches, this fraction of the features is shuffled.
    """
    names = tuple(table)
    if labels.all() or not labels.any():
        return Classifier.from_linear({}, np.log((labels.sum() + 1) / ((~labels).sum() + 1)))
    features = np.array(list(table.values()), np.float32).T.copy()
    limits = np.array([features.min(0), features.max(0)])
    step_count = min(MAX_STEPS, 100 + MAX_EPOCHS * len(labels) // BATCH_SIZE)

    def fit_member(emphasis: np.ndarray, step_count: int) -> Perceptron:
        probability = weights * emphasis
        batches = rng.choice(
            len(labels), (step_count, BATCH_SIZE), p=probability / probability.sum()
        )
        importance = 1 / emphasis / np.mean(1 / emphasis[batches]) / BATCH_SIZE
        perceptron = Perceptron(features[batches[:80].ravel()], rng, WEIGHT_DECAY)
        for step, rows in enumerate(batches):
            logits = perceptron.predict(features[rows], swap_fraction * (step % 2))
            perceptron.accumulate(importance[rows] * (expit(logits) - labels[rows]))
            perceptron.update(step / step_count)
        return perceptron

    rate = labels.mean()
    rarity = np.where(labels, 1 / rate, 1 / (1 - rate))
    initial = merge_perceptrons([fit_member(np.sqrt(rarity), step_count // 3)], names, limits)
    error = np.abs(labels - expit(initial.predict_logits(table)))
    emphasis = EASY_EXAMPLE_WEIGHT + np.sqrt(error) + (labels & (rate < 0.1)) / 3
    members = [fit_member(emphasis, step_count) for _ in range(MEMBER_COUNT)]
    return merge_perceptrons(members, names, limits)
