"""The detection stage, with the fake predictor."""

import numpy as np
import pytest

import ctc_tool
from tests.support.discs import create_background_tracks, render_discs

pytestmark = pytest.mark.usefixtures("fake_network")

LABELS = render_discs(create_background_tracks(5), 5)
IMAGES = np.uint8(200) * (LABELS > 0)


def test_fast_mode_predicts_each_frame_once(fake_network):
    result = ctc_tool.track(IMAGES, diameter=16, fast=True)
    assert [(track.begin, track.end) for track in result.tracks] == [(0, 4)] * 4
    assert len(fake_network.batch_shapes) == 5


def test_segment_returns_tracked_masks_with_consecutive_labels():
    labels = ctc_tool.segment(IMAGES, diameter=16, fast=True)
    tracked_labels = np.asarray(ctc_tool.track(IMAGES, diameter=16, fast=True).labels)
    assert labels.dtype == np.int32
    assert [np.unique(frame).tolist() for frame in labels] == [[0, 1, 2, 3, 4]] * 5
    np.testing.assert_array_equal(labels > 0, tracked_labels > 0)
