"""Estimation of the offset between annotations and images."""

import numpy as np
import pytest

from ctc_tool.config.settings import Settings
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.training.annotation import merge_annotations
from ctc_tool.training.offset import estimate_common_offset
from ctc_tool.training.tune import PredictionSample, align_samples
from tests.support.discs import create_background_tracks, render_discs

NOISE = np.random.default_rng(0).normal(0, 1, (400, 2))


@pytest.fixture
def shifted_samples():
    """Samples whose annotations are the predictions translated by (2, -1)."""
    samples = []
    for labels in render_discs(create_background_tracks(6), 6):
        image, gold_masks = np.uint8(255) * (labels > 0), np.roll(labels, (2, -1), (0, 1))
        annotation = merge_annotations(gold_masks, None, None, 16, 0, is_complete=True)
        maps = ProbabilityMaps(image, image)
        samples.append(PredictionSample(image, maps, annotation, gold_masks, 16, 1))
    return samples


def test_offset_is_median_displacement_on_significant_axes():
    y, x = estimate_common_offset(list(NOISE + np.array([0, 1])))
    assert (y, x) == (0, pytest.approx(1, abs=0.15))


@pytest.mark.parametrize(
    "displacements",
    [10 * NOISE + 1, np.full((400, 2), 0.1), np.full((4, 2), 3), []],
    ids=["high variance", "small offset", "few matches", "no matches"],
)
def test_insignificant_offset_is_zero(displacements):
    assert estimate_common_offset(list(displacements)) == (0, 0)


def test_align_samples_translates_maps_onto_annotations(shifted_samples):
    samples, settings = align_samples(shifted_samples, Settings())
    assert settings.segmentation.offset == (2, -1)
    for sample in samples:
        assert np.array_equal(sample.maps.foreground > 0, sample.gold_masks > 0)


def test_explicit_offset_is_not_overridden(shifted_samples):
    settings = Settings.model_validate({"segmentation": {"offset": (0, 0)}})
    assert align_samples(shifted_samples, settings)[1].segmentation.offset == (0, 0)
