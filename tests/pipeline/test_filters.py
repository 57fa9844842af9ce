"""The `filter` settings."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctc_tool
from ctc_tool.core.lineage import build_lineage, create_node_attributes, extract_tracks
from ctc_tool.core.mask import Mask
from ctc_tool.core.tracks import find_divisions
from ctc_tool.errors import InputError
from ctc_tool.pipeline.filters import filter_short_tracks
from tests.support.discs import create_trajectory, render_discs

FRAME_COUNT = 20
# Areas of about 80, 200 and 450 pixels; the last disc is there for two frames.
DISCS = [
    create_trajectory(range(6), (30, 30), (1, 0), radius=5),
    create_trajectory(range(6), (30, 80), (1, 0), radius=8),
    create_trajectory(range(6), (30, 130), (1, 0), radius=12),
    create_trajectory(range(2, 4), (100, 80), radius=8),
]
LABELS = render_discs(DISCS, 6)
IMAGES = np.uint8([0, 200, 150, 250, 200])[LABELS]
PIXEL = Mask.from_pixels(np.ones((1, 1), bool), (0, 0))


def filter_tracks(tracks, min_length, interpolated_frames=()):
    """Filter tracks of (first frame, last frame, parent index or None); return them likewise."""
    nodes, links, last_nodes = [], [], []
    for begin, end, parent in tracks:
        previous = None if parent is None else last_nodes[parent]
        for t in range(begin, end + 1):
            links += [] if previous is None else [(previous, len(nodes), math.nan)]
            previous = len(nodes)
            nodes.append(create_node_attributes(t, PIXEL, t in interpolated_frames))
        last_nodes.append(previous)
    lineage = filter_short_tracks(build_lineage(enumerate(nodes), links), min_length, FRAME_COUNT)
    return extract_tracks(lineage)


@pytest.mark.parametrize(
    ("tracks", "expected"),
    {
        "short track": ([(3, 6, None), (3, 7, None)], [(3, 7, None)]),
        "short track at the end": ([(17, 19, None)], []),
        "mother that divides soon": ([(0, 0, None), (1, 9, 0), (1, 9, 0)], None),
        "daughter that divides soon": (
            [(0, 5, None), (6, 12, 0), (6, 6, 0), (7, 12, 2), (7, 12, 2)],
            None,
        ),
        "short daughter": ([(0, 5, None), (6, 7, 0), (6, 12, 0)], [(0, 12, None)]),
        "two short daughters": ([(0, 2, None), (3, 3, 0), (3, 4, 0)], [(0, 4, None)]),
        "division before the end": ([(0, 18, None), (19, 19, 0), (19, 19, 0)], None),
        "short lineage": ([(4, 4, None), (5, 6, 0), (5, 6, 0)], []),
        "short parts around a gap": ([(0, 2, None), (5, 7, 0)], None),
    }.values(),
)
def test_track_length_filter(tracks, expected):
    result = filter_tracks(tracks, 5)
    lines = [
        (track.begin, track.end, track.parent - 1 if track.parent else None) for track in result
    ]
    assert lines == (tracks if expected is None else expected)


def test_interpolated_masks_add_no_length():
    assert not filter_tracks([(0, 6, None)], 5, interpolated_frames=range(1, 4))


@st.composite
def generate_lineages(draw):
    tracks, stack = [], [(draw(st.integers(0, 10)), None)]
    while stack and len(tracks) < 12:
        begin, parent = stack.pop()
        end = min(FRAME_COUNT - 1, begin + draw(st.integers(0, 6)))
        tracks.append((begin, end, parent))
        if end < FRAME_COUNT - 1 and draw(st.booleans()):
            stack += [(end + 1, len(tracks) - 1)] * 2
    return tracks


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(generate_lineages(), st.integers(2, 8))
def test_filtered_lineage_is_connected_and_has_no_short_leaf(tracks, min_length):
    result = filter_tracks(tracks, min_length)
    depth = max(end for _, end, _ in tracks) - tracks[0][0] + 1
    assert sum(not track.parent for track in result) == (depth >= min_length)
    divisions = find_divisions(result)
    for track in result:
        assert not track.parent or track.parent in divisions
        is_complete = track.label not in divisions and track.end < FRAME_COUNT - 1
        assert len(track.nodes) >= min_length or not is_complete


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("min_area=120", [2, 3, 4]),
        ("max_area=350", [1, 2, 4]),
        ("min_intensity=155", [1, 3, 4]),
        ("max_intensity=205", [1, 2, 4]),
        ("min_track_length=3", [1, 2, 3]),
    ],
)
@pytest.mark.parametrize("method", ["default", "lux", "threshold", "masks"])
def test_filter_applies_to_every_method(fake_network, method, assignment, expected):
    options = {"set": f"filter.{assignment}", "diameter": 16}
    if method == "masks":
        outputs = [ctc_tool.track(IMAGES, LABELS, **options).labels]
    else:
        outputs = [
            ctc_tool.track(IMAGES, method=method, **options).labels,
            ctc_tool.segment(IMAGES, method=method, **options),
        ]
    for labels in outputs:
        assert np.unique(LABELS[np.asarray(labels) > 0]).tolist() in (expected, [0, *expected])


def test_filtered_mask_is_not_interpolated_back():
    images = IMAGES.copy()
    images[3][LABELS[3] == 3] = 50
    result = ctc_tool.track(images, LABELS, set="filter.min_intensity=100")
    assert not result.labels[3][LABELS[3] == 3].any()
    before, after = (int(result.labels[t][LABELS[t] == 3][0]) for t in (2, 4))
    assert [track.parent for track in result.tracks if track.label == after] == [before]


def test_track_length_does_not_apply_to_stills():
    labels = ctc_tool.segment(IMAGES[0], method="threshold", set="filter.min_track_length=3")
    assert labels.max() == 3


def test_contradictory_bounds_from_two_sources_are_rejected():
    with pytest.raises(InputError, match=r"min_area \(9\) exceeds max_area \(5\)"):
        ctc_tool.link(LABELS, parameters={"filter": {"max_area": 5}}, set="filter.min_area=9")
