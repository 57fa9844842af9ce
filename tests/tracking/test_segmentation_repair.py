"""Correction of segmentation errors by tracking, through `ctc_tool.track`."""

import cv2
import numpy as np
import pytest

import ctc_tool
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.segmenter import Segmenter
from ctc_tool.training.cell_maps import compute_cell_maps
from tests.support.discs import (
    BACKGROUND_TRACK_COUNT,
    create_background_tracks,
    create_trajectory,
    get_labels_along,
    render_discs,
)

CELL_COUNT = 2 + BACKGROUND_TRACK_COUNT


@pytest.fixture
def track_with_maps(fake_network, monkeypatch, tmp_path):
    """Return a function that tracks images of `labels`, with `maps` as the network's output."""

    def track_with_maps(labels, maps, tracking_parameters="", method="default"):
        monkeypatch.setattr(Segmenter, "predict_maps", lambda _, t: maps[t])
        images = np.array(
            [cv2.GaussianBlur(np.float32(frame > 0), (0, 0), 1.5) for frame in labels]
        )
        parameter_file = tmp_path / "parameters.toml"
        parameter_file.write_text(
            f"[segmentation]\nt_c = 127\nt_m = 0.5\n[tracking]\n{tracking_parameters}"
        )
        return ctc_tool.track(images, method=method, diameter=16, parameters=parameter_file)

    return track_with_maps


def create_ideal_maps(labels):
    marker = np.zeros(labels.shape)
    for label in np.unique(labels)[1:]:
        distance = cv2.distanceTransform(np.uint8(labels == label), cv2.DIST_L2, 5)
        marker += 230 * distance / distance.max()
    contact = np.uint8(255 * compute_cell_maps(labels, 16, 0).contact)
    return ProbabilityMaps(np.uint8(255) * (labels > 0), marker.astype(np.uint8), contact)


def count_nodes_per_frame(result):
    return np.bincount([t for _, t in result.lineage.nodes(data="t")]).tolist()


@pytest.mark.parametrize(
    ("method", "parameter"),
    [("default", "repair"), pytest.param("s-tas", "collisions", marks=pytest.mark.slow)],
)
def test_mask_merged_for_several_frames_is_split(track_with_maps, method, parameter):
    frame_count = 15
    upper = {t: (43 - 1.5 * max(0, abs(t - 7) - 1), 70, 8) for t in range(frame_count)}
    lower = {t: (100 - y, x, radius) for t, (y, x, radius) in upper.items()}
    labels = render_discs([upper, lower, *create_background_tracks(frame_count)], frame_count)
    maps = [create_ideal_maps(frame) for frame in labels]
    for t in (6, 7, 8):  # The cells touch, and one marker spans both centres.
        maps[t].marker[43:58, 68:73] = 230

    unrepaired = track_with_maps(labels, maps, f"{parameter} = false", method)
    assert count_nodes_per_frame(unrepaired)[6:9] == [CELL_COUNT - 1] * 3
    result = track_with_maps(labels, maps, method=method)
    assert count_nodes_per_frame(result) == [CELL_COUNT] * frame_count
    assert len(result.tracks) == CELL_COUNT
    assert len(get_labels_along(result, upper)) == len(get_labels_along(result, lower)) == 1
    for node in result.lineage.nodes.values():
        true_labels = labels[node["t"]][node["mask"].box][node["mask"].pixels]
        assert np.bincount(true_labels).max() > 0.85 * len(true_labels)


def test_adjacent_frames_resolve_ambiguous_split_and_remove_false_positive(track_with_maps):
    cells = [create_trajectory(range(9), (50, x)) for x in (60, 73)]
    labels = render_discs([*cells, *create_background_tracks(9)], 9)
    maps = [create_ideal_maps(frame) for frame in labels]
    # Frame 4 has a high saddle between the two cells' markers, and a low-probability extra object.
    saddle = maps[4].marker[48:53, 60:74]
    np.maximum(saddle, 150, out=saddle)
    false_positive = create_trajectory([4], (30, 120), radius=5)
    extra_maps = create_ideal_maps(render_discs([false_positive], 5)[4])
    maps[4].foreground[:] += extra_maps.foreground // 5 * 3
    maps[4].marker[:] += extra_maps.marker // 5 * 3

    unrepaired = track_with_maps(labels, maps, "repair = false")
    assert unrepaired.labels[4][50, 60] == unrepaired.labels[4][50, 73] > 0
    assert get_labels_along(unrepaired, false_positive) != {0}
    result = track_with_maps(labels, maps)
    assert [(track.begin, track.end) for track in result.tracks] == [(0, 8)] * CELL_COUNT
    assert [len(get_labels_along(result, cell)) for cell in cells] == [1, 1]
    assert get_labels_along(result, false_positive) == {0}
    assert not any(node["restored"] for node in result.lineage.nodes.values())
