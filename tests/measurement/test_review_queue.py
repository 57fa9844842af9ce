import pandas as pd
import pytest

import ctc_tool
from ctc_tool.core.selection import Selection
from ctc_tool.pipeline.edit.session import EditSession
from tests.support.discs import create_trajectory
from tests.support.edits import (
    DISTANT,
    LOWER,
    UPPER,
    create_division,
    create_scene,
    create_swapped_labels,
    describe_result,
    select_frames,
)
from tests.support.labelled_results import create_result


def list_reasons(result):
    table = result.to_dataframe("review")
    return {(row.frame, row.track): set(row.reason.split("; ")) for row in table.itertuples()}


def test_correct_tracks_give_empty_queue(empty_result):
    assert list_reasons(create_scene(UPPER, LOWER)) == list_reasons(empty_result) == {}


def test_swap_is_found_without_confidences():
    expected = {(6, 1): {"long_step"}, (6, 2): {"long_step"}}
    assert list_reasons(create_result(create_swapped_labels())) == expected


def test_items_list_all_reasons():
    result = create_scene(
        UPPER | create_trajectory(range(8, 12), UPPER[8][:2], (0, 2), 5),
        select_frames(LOWER, [4]),
        select_frames(DISTANT, range(3)),
        select_frames(DISTANT, range(5, 12)),
        create_trajectory(range(8), (75, 3)),
        parents={4: 3},
    )
    assert list_reasons(result) == {
        (8, 1): {"area_jump"},
        (4, 2): {"track_start", "track_end", "short_track"},
        (5, 4): {"gap"},
        (7, 5): {"border_end"},
    }


def test_second_division_soon_after_first_is_short_cycle():
    mother, left, right = create_division(4)
    granddaughters = [create_trajectory(range(5, 12), (45 + 5 * s, 87), (s, 0), 5) for s in (-1, 1)]
    parents = {2: 1, 3: 1, 4: 3, 5: 3}
    result = create_scene(mother, left, select_frames(right, [4]), *granddaughters, parents=parents)
    reasons = {"division", "short_cycle"}
    assert list_reasons(result) == {(3, 1): reasons, (4, 3): reasons}


def test_items_are_ranked_by_confidence():
    result = create_scene(UPPER)
    nodes = result.tracks[0].nodes
    for t, confidence in ((2, 0.9), (5, 0.2), (7, 0.999), (9, 0.6)):
        result.lineage.edges[nodes[t - 1], nodes[t]]["confidence"] = confidence
    table = result.to_dataframe("review")
    assert table[["frame", "error_probability"]].to_numpy().tolist() == [
        [5, 0.8],
        [9, 0.4],
        [2, 0.1],
    ]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_export_gives_points_for_edits(make_family, tmp_path, dimensions):
    result = make_family(dimensions, selection=Selection((5, 12), ((7, 40), (9, 56))))
    for _ in range(2):
        ctc_tool.export(result, tmp_path / "review.csv", "review")
    table, axes = pd.read_csv(tmp_path / "review.csv"), list("zyx"[-dimensions:])
    assert list(table) == ["movie", "frame", "track", *axes, "reason", "error_probability"]
    assert len(table) > 3
    for point, label in zip(table[["frame", *axes]].to_numpy(), table["track"], strict=True):
        assert result.labels[tuple(point - [5, *[0, 7, 9][-dimensions:]])] == label


def test_accepted_items_leave_queue_also_after_reload(family, tmp_path):
    session = EditSession(family)
    for item in session.queue.list_items():
        session.accept_item(item.node)
    ctc_tool.save(session.result, tmp_path)
    assert len(session.queue) == 0 < len(list_reasons(family))
    assert list_reasons(ctc_tool.load(tmp_path)) == {}
    assert describe_result(session.result) == describe_result(family)
