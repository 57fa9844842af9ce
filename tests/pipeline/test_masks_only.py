"""`ctc_tool.segment`: the selection among hypotheses, and the independence of stills."""

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.config.options import RunOptions
from ctc_tool.core.mask import extract_masks
from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import open_movie
from ctc_tool.pipeline.resolve_config import RunConfig, resolve_run_config
from ctc_tool.pipeline.segment import segment_movie
from tests.support.discs import create_background_tracks, create_trajectory, render_discs

pytestmark = pytest.mark.usefixtures("fake_network")

OPTIONS = {"diameter": 16, "fast": True}
TOUCHING_PAIR = [create_trajectory(range(5), (40, x), (1, 1)) for x in (50, 63)]
IMAGES = np.uint8(200) * (render_discs(create_background_tracks(5) + TOUCHING_PAIR, 5) > 0)


def list_hypotheses(images):
    return segment_movie(open_movie(images), resolve_run_config(RunOptions(**OPTIONS))).detections


def test_movie_masks_are_those_that_the_linker_selects():
    assert list_hypotheses(IMAGES).area.sum() > 1.2 * np.count_nonzero(IMAGES)
    labels, tracked = ctc_tool.segment(IMAGES, **OPTIONS), ctc_tool.track(IMAGES, **OPTIONS).labels
    for frame, tracked_frame in zip(labels, tracked, strict=True):
        assert extract_masks(frame) == extract_masks(tracked_frame)
        assert frame.max() == len(extract_masks(frame))


def test_still_masks_are_whole_hypotheses_with_consecutive_labels():
    labels, hypotheses = ctc_tool.segment(IMAGES[0], **OPTIONS), list_hypotheses(IMAGES[0])
    assert labels.shape == (1, *IMAGES.shape[1:])
    masks = extract_masks(labels[0])
    assert 5 <= labels.max() == len(masks) < len(hypotheses)
    assert {(m.origin, m.area) for m in masks} <= {(m.origin, m.area) for m in hypotheses.masks}


def test_segment_interpolates_no_mask():
    images = IMAGES.copy()
    images[2, 90:, :40] = 0
    assert ctc_tool.track(images, **OPTIONS).labels[2][108, 26]
    assert not ctc_tool.segment(images, **OPTIONS)[2, 108, 26]


def test_stills_are_no_context_for_each_other(fake_network, monkeypatch):
    batches, predict = [], fake_network.predict
    monkeypatch.setattr(fake_network, "predict", lambda x: batches.append(x.copy()) or predict(x))
    stills = np.array([IMAGES[0], IMAGES[0, ::-1], IMAGES[0, :, ::-1]])
    labels = ctc_tool.segment(stills, stills=True, **OPTIONS)
    frame_count = 2 * resolve_run_config(RunOptions()).settings.network.context + 1
    assert len(batches) == 3
    assert all((batch[..., :frame_count] == batch[..., :1]).all() for batch in batches)
    for still, still_labels in zip(stills, labels, strict=True):
        np.testing.assert_array_equal(ctc_tool.segment(still, **OPTIONS)[0], still_labels)


def test_diameter_is_estimated_from_each_still_alone(monkeypatch, tmp_path):
    shapes = []

    def resolve_diameter(self, frames):
        shapes.append([frame.shape for frame in frames])
        return 16

    monkeypatch.setattr(RunConfig, "resolve_diameter", resolve_diameter)
    tifffile.imwrite(tmp_path / "b10.tif", IMAGES[0])
    tifffile.imwrite(tmp_path / "b9.tif", IMAGES[0, :80])
    labels = ctc_tool.segment(tmp_path, workers=1)
    assert shapes == [[(80, 160)], [(128, 160)]]
    assert [image.shape for image in labels] == [(80, 160), (128, 160)]


def test_invalid_still_raises():
    with pytest.raises(InputError, match="Frame 1 of the array contains NaN"):
        ctc_tool.segment(IMAGES[:2] * np.reshape([1, np.nan], (2, 1, 1)), stills=True, **OPTIONS)
