"""Divisions that are asymmetric, hidden by a gap, or in a drifting colony, with `general`."""

import numpy as np
import pytest

import ctc_tool
from ctc_tool.core.lineage import count_divisions
from ctc_tool.simulate import simulate
from tests.support.discs import create_trajectory, find_track, get_label_at, render_discs

MOVIE = simulate(40, 320, 24, seed=11, diameter=16, cycle=30)


def list_divisions(tracks):
    """Return the last frame of each mother, by label."""
    parents = [track.parent for track in tracks]
    return {track.label: track.end for track in tracks if parents.count(track.label) == 2}


def draw_rod_colony(drift):
    """Return the labels of three chains of growing rods that move by `drift` pixels per frame."""
    y, x = np.indices((288, 400))
    labels, chains = np.zeros((16, *y.shape), np.uint16), [[44.0], [56.0], [68.0]]
    for t, frame in enumerate(labels):
        for index, lengths in enumerate(chains):
            top, center_x = 144 - sum(lengths) / 2, 30 + 16 * index + drift * t
            for length in lengths:
                axis_y = np.clip(y, top + 7, top + length - 7)
                frame[np.hypot(y - axis_y, x - center_x) < 7] = frame.max() + 1
                top += length
            grown = [1.07 * length for length in lengths]
            chains[index] = [
                part for n in grown for part in ([0.48 * n, 0.52 * n] if n > 80 else [n])
            ]
    return labels


@pytest.mark.parametrize("missing_frame_count", [1, 3])
def test_division_is_found_without_last_masks_of_mother(missing_frame_count):
    labels, divisions = MOVIE.labels.copy(), list_divisions(MOVIE.tracks)
    divisions = {label: t for label, t in divisions.items() if t > missing_frame_count}
    for label, t in divisions.items():
        frames = labels[t + 1 - missing_frame_count : t + 1]
        frames[frames == label] = 0
    tracks = ctc_tool.track(MOVIE.images, labels).tracks
    assert len(divisions) >= 20
    assert 0.9 * len(divisions) <= len(list_divisions(tracks)) <= len(list_divisions(MOVIE.tracks))


@pytest.mark.parametrize("drift", [0, 20])
def test_rod_colony_has_three_lineages(drift):
    labels = draw_rod_colony(drift)
    result = ctc_tool.link(labels)
    assert sum(not track.parent for track in result.tracks) == 3
    assert count_divisions(result.lineage) == labels[-1].max() - 3


def test_buds_descend_from_their_mothers():
    centers = [(y, x) for y in (50, 130) for x in (50, 130, 210)]
    mothers = [create_trajectory(range(20), center, radius=13) for center in centers]
    buds = []
    for index, (y, x) in enumerate(centers):
        radii = {t: min(11, 3.5 + 0.9 * (t - 4 - index)) for t in range(4 + index, 20)}
        dy, dx = np.sin(index), np.cos(index)
        buds.append({t: (y + (13 + r) * dy, x + (13 + r) * dx, r) for t, r in radii.items()})
    result = ctc_tool.link(render_discs([*mothers, *buds], 20, (180, 260)))
    parents = [find_track(result, get_label_at(result, 19, bud)).parent for bud in buds]
    assert parents == [get_label_at(result, 0, mother) for mother in mothers]
