"""The choice between the parent's hypothesis classifier and a new one."""

import numpy as np
import pytest
from scipy.special import expit

from ctc_tool.models.mlp import Classifier
from ctc_tool.training.hypothesis_classifier import (
    adapt_parent_classifier,
    select_hypothesis_classifier,
)
from ctc_tool.training.labeled_detections import IDENTITY_FEATURE
from ctc_tool.training.validation import LabelledHypotheses

EXACT_CLASSIFIER = Classifier.from_linear({"peak_height": 3}, 0)
BIASED_CLASSIFIER = Classifier.from_linear({"peak_height": 3}, 4)


def create_frames(count, slope=3):
    """Return `count` hypotheses whose true log odds are `slope` times their peak height."""
    rng = np.random.default_rng(0)
    peak_height = rng.normal(size=count).astype(np.float32)
    identity = np.where(rng.random(count) < expit(slope * peak_height), 1, -1)
    return [LabelledHypotheses((), [], {"peak_height": peak_height, IDENTITY_FEATURE: identity})]


def select_classifier(held_out, training, parent):
    return select_hypothesis_classifier(held_out, training, parent, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("held_out", "parent"),
    [
        ([], BIASED_CLASSIFIER),
        (create_frames(150), BIASED_CLASSIFIER),
        (create_frames(600, slope=1000), EXACT_CLASSIFIER),
    ],
    ids=["no frames", "few examples", "easy examples"],
)
def test_parent_classifier_is_kept(held_out, parent):
    assert select_classifier(held_out, create_frames(600), parent) is parent


def test_biased_parent_is_replaced_by_calibrated_classifier():
    classifier = select_classifier(create_frames(800), [], BIASED_CLASSIFIER)
    features = {"peak_height": np.array([-0.5, 0, 0.5])}
    expected = expit(EXACT_CLASSIFIER.predict_logits(features))
    assert expit(classifier.predict_logits(features)) == pytest.approx(expected, abs=0.1)


def test_few_separable_examples_give_bounded_confidence():
    frames = create_frames(40, slope=1000)
    logits = select_classifier([], frames, None).predict_logits(frames[0].features)
    assert np.mean((logits > 0) == (frames[0].features[IDENTITY_FEATURE] > 0)) > 0.9
    assert np.median(expit(np.abs(logits))) < 0.99


def test_features_of_dropped_division_outputs_are_fixed():
    parent = Classifier.from_linear({"mother_output": 0.5, "peak_height": 2}, 1)
    classifier = adapt_parent_classifier(parent, ["contact", "mother", "daughter"], ["contact"])
    assert classifier.predict_logits({"peak_height": np.array([0, 1])}).tolist() == [-1, 1]
    assert adapt_parent_classifier(parent, ["contact"], []) is None
