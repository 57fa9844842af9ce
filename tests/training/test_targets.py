"""Merging of annotations, and the targets and loss weights built from them."""

import numpy as np
import pytest

from ctc_tool.config.settings import TrainingSettings
from ctc_tool.training.annotation import merge_annotations
from ctc_tool.training.targets import build_targets

Y, X = np.indices((80, 120))
# The row through the centres of all discs.
ROW = 40
# The channels of the targets.
FOREGROUND, MARKER, FOREGROUND_WEIGHT, MARKER_WEIGHT = range(4)
WEIGHTS = [FOREGROUND_WEIGHT, MARKER_WEIGHT]


def create_disc(x, radius, label=1):
    return np.uint16(label) * (np.hypot(Y - ROW, X - x) <= radius)


def create_targets(
    gold=None, silver=None, markers=None, margin=0, pseudo_labels=None, is_complete=True, **settings
):
    annotation = merge_annotations(gold, silver, markers, 20, margin, pseudo_labels, is_complete)
    return build_targets(annotation, TrainingSettings(**settings), 20, 1)


@pytest.mark.parametrize("k", [0.2, 0.5, 0.8])
def test_eroded_marker_has_k_times_cell_diameter(k):
    annotation = merge_annotations(create_disc(40, 20), None, None, 40, 0)
    targets = build_targets(annotation, TrainingSettings(markers="eroded", k=k), 40, 1)
    assert targets[ROW, :, MARKER].sum() == pytest.approx(41 * k, abs=1.5)


def test_weak_marker_target_equals_tracking_marker():
    annotation = merge_annotations(None, create_disc(40, 15), create_disc(45, 3), 30, 0)
    targets = build_targets(annotation, TrainingSettings(markers="weak"), 30, 1)
    assert np.array_equal(targets[..., MARKER], create_disc(45, 3))


def test_weights_follow_lux_equation_2():
    gold = create_disc(30, 10) + create_disc(60, 10, 2)
    weights = create_targets(gold, weight_a=0.075, weight_d=20)[ROW, :, FOREGROUND_WEIGHT]
    # Inside one cell and 20 pixels from the other; 5 pixels from each; far from both.
    assert weights[[30, 45, 110]] == pytest.approx([1 + 0.075 * 20, 1 + 0.075 * 30, 1])


def test_marker_without_mask_is_foreground_with_zero_weight_surroundings():
    markers = create_disc(20, 2) + create_disc(70, 2, 2)
    row = create_targets(silver=create_disc(20, 10), markers=markers)[ROW]
    assert row[70, FOREGROUND] == 1
    assert row[70, FOREGROUND_WEIGHT] > 0
    assert not row[78:88, WEIGHTS].any()
    assert row[100, FOREGROUND] == 0 < row[100, FOREGROUND_WEIGHT]


def test_pseudo_label_supplies_mask_for_marker_with_lower_weight():
    markers = create_disc(20, 2) + create_disc(70, 2, 2)
    predictions = create_disc(21, 12) + create_disc(70, 9, 2) + create_disc(105, 6, 3)
    targets = create_targets(silver=create_disc(20, 10), markers=markers, pseudo_labels=predictions)
    assert np.array_equal(targets[..., FOREGROUND], create_disc(20, 10) + create_disc(70, 9))
    weights = targets[ROW, :, FOREGROUND_WEIGHT]
    assert 0 < weights[70] < weights[20]
    assert weights[86] > 0


def test_mask_that_covers_two_markers_is_ignored():
    markers, mask = create_disc(52, 2) + create_disc(68, 2, 2), create_disc(60, 15)
    assert not create_targets(markers=markers, pseudo_labels=mask)[ROW, 60, WEIGHTS].any()
    assert not create_targets(markers=markers, silver=mask)[ROW, 60, WEIGHTS].any()


def test_unlabelled_cells_in_partially_labelled_frame_are_not_trained_as_background():
    gold = create_disc(20, 10)
    initial_weights = create_targets(gold, is_complete=False)[ROW, :, FOREGROUND_WEIGHT]
    assert initial_weights[70] < 0.05 < initial_weights[32]
    row = create_targets(gold, pseudo_labels=gold + create_disc(70, 10, 2), is_complete=False)[ROW]
    assert not row[58:83, WEIGHTS].any()
    assert row[110, FOREGROUND_WEIGHT] == 1


def test_reliable_pseudo_labels_become_masks_and_background_keeps_low_weight():
    gold, predictions = create_disc(20, 10), create_disc(21, 10) + create_disc(70, 9, 2)
    annotation = merge_annotations(gold, None, None, 20, 0, predictions, is_reliable=True)
    assert np.array_equal(annotation.instance_masks > 0, gold + create_disc(70, 9))
    assert annotation.loss_weight[ROW, [20, 70, 81, 110]] == pytest.approx([1, 0.3, 0.3, 0.03])


def test_single_extra_prediction_among_many_masks_is_trained_as_background():
    gold = sum(create_disc(5 + 8 * index, 3, index + 1) for index in range(12))
    row = create_targets(gold, pseudo_labels=gold + create_disc(112, 3, 20), is_complete=False)[ROW]
    assert row[112, FOREGROUND] == 0 < row[112, FOREGROUND_WEIGHT]


def test_background_outside_field_of_interest_has_zero_weight():
    weights = create_targets(silver=create_disc(5, 10), margin=15)[..., FOREGROUND_WEIGHT]
    assert weights[ROW, 5] > 0
    assert weights[ROW, 60] > 0
    assert weights[5, 60] == 0


def test_gold_mask_replaces_silver_mask():
    targets = create_targets(gold=create_disc(40, 8), silver=create_disc(42, 12))
    assert np.array_equal(targets[..., FOREGROUND], create_disc(40, 8))
