"""The effect of each action, its propagation, and the constraints that it leaves."""

import numpy as np
import pytest

import ctc_tool
from ctc_tool.core.selection import Selection
from ctc_tool.errors import InputError
from tests.support.discs import create_trajectory
from tests.support.edits import (
    DISTANT,
    FRAMES,
    LOWER,
    UPPER,
    assert_is_valid,
    create_division,
    create_link,
    create_scene,
    create_swapped_labels,
    describe_result,
    get_label,
    get_parents,
    get_point,
    list_track_lines,
    render_scene,
    select_frames,
)
from tests.support.labelled_results import create_result

SWAP_CORRECTION = create_link(get_point(UPPER, 5), get_point(UPPER, 6))
DAUGHTER_PARENTS = {2: 1, 3: 1}


@pytest.fixture
def swapped():
    return create_result(create_swapped_labels())


@pytest.fixture
def correct():
    return create_scene(UPPER, LOWER, DISTANT)


def test_link_relinks_freed_partner_and_changes_nothing_else(swapped, correct):
    before = describe_result(swapped)
    assert describe_result(ctc_tool.edit(swapped, [SWAP_CORRECTION])) == describe_result(correct)
    assert describe_result(swapped) == before


def test_link_without_relinking_leaves_partner_unlinked(swapped):
    unlink = create_link(get_point(UPPER, 5), get_point(LOWER, 6), "unlink", relink=False)
    edited = ctc_tool.edit(swapped, [unlink, SWAP_CORRECTION | {"relink": False}])
    assert [get_label(edited, get_point(LOWER, t)) for t in (5, 6)] == [2, 8]
    assert get_parents(edited) == {}


def test_unlink_corrects_swap(swapped, correct):
    edited = ctc_tool.edit(swapped, create_link(get_point(UPPER, 5), get_point(LOWER, 6), "unlink"))
    assert describe_result(edited) == describe_result(correct)


def test_unlink_of_correct_link_keeps_neighbor_intact(correct):
    edited = ctc_tool.edit(correct, SWAP_CORRECTION | {"action": "unlink"})
    assert set(list_track_lines(edited)) ^ set(list_track_lines(correct)) == {
        (1, 0, 11, 0),
        (1, 0, 5, 0),
        (8, 6, 11, 0),
    }


def test_link_need_not_be_candidate(correct):
    edited = ctc_tool.edit(correct, create_link(get_point(UPPER, 5), get_point(DISTANT, 6)))
    assert get_label(edited, get_point(DISTANT, 6)) == 1
    assert get_label(edited, get_point(LOWER, 11)) == 2


def test_unrelated_break_in_window_is_not_repaired():
    pieces = [select_frames(t, f) for t in (UPPER, LOWER) for f in (range(6), range(6, 12))]
    edited = ctc_tool.edit(create_scene(*pieces), SWAP_CORRECTION)
    assert list_track_lines(edited)[:3] == [(1, 0, 11, 0), (3, 0, 5, 0), (4, 6, 11, 0)]


def test_link_to_track_start_completes_missed_division():
    mother, left, right = create_division(6)
    result = create_scene(mother | left, {}, right)
    edited = ctc_tool.edit(result, create_link(get_point(mother, 5), get_point(right, 6)))
    assert get_parents(edited) == {3: 1, 8: 1}


def test_two_links_from_one_source_are_division(correct):
    links = [create_link(get_point(UPPER, 5), get_point(other, 6)) for other in (LOWER, UPPER)]
    edited = ctc_tool.edit(correct, links)
    parents = get_parents(edited)
    assert [parents[get_label(edited, link["target"])] for link in links] == [1, 1]


@pytest.mark.parametrize("interpolate", [False, True])
def test_link_over_gap(interpolate):
    result = create_scene(select_frames(UPPER, range(4)), select_frames(UPPER, range(7, 12)))
    link = create_link(get_point(UPPER, 3), get_point(UPPER, 7), interpolate=interpolate)
    edited = ctc_tool.edit(result, link)
    assert get_parents(edited) == ({} if interpolate else {2: 1})
    assert get_label(edited, get_point(UPPER, 5)) == interpolate
    assert sum(value for _, value in edited.lineage.nodes(data="restored")) == 3 * interpolate


def test_delete_in_long_track_removes_one_cell_and_bridges_gap(correct):
    edited = ctc_tool.edit(correct, {"action": "delete", "cell": get_point(UPPER, 5)})
    assert len(edited.lineage) == len(correct.lineage) - 1
    assert get_parents(edited) == {8: 1}


@pytest.mark.parametrize(
    "frames, extent, removed_count",
    [
        (range(4, 7), "auto", 3),
        (range(4, 7), "frame", 1),
        (FRAMES, "auto", 1),
        (FRAMES, "track", 12),
    ],
)
def test_delete_extends_over_false_track(frames, extent, removed_count):
    result = create_scene(UPPER, select_frames(LOWER, frames))
    edited = ctc_tool.edit(
        result, {"action": "delete", "cell": get_point(LOWER, 5), "extent": extent}
    )
    assert len(result.lineage) - len(edited.lineage) == removed_count


def test_each_frame_of_false_track_may_be_deleted():
    result = create_scene(UPPER, select_frames(LOWER, range(4, 7)))
    edits = [{"action": "delete", "cell": get_point(LOWER, t)} for t in range(4, 7)]
    assert describe_result(ctc_tool.edit(result, edits)) == describe_result(create_scene(UPPER, {}))


def test_delete_of_false_daughter_restores_mother():
    trajectories = (
        select_frames(UPPER, range(5)),
        select_frames(UPPER, range(5, 12)),
        select_frames(LOWER, range(5, 7)),
    )
    result = create_scene(*trajectories, parents=DAUGHTER_PARENTS)
    edited = ctc_tool.edit(result, {"action": "delete", "cell": get_point(LOWER, 5)})
    assert describe_result(edited) == describe_result(create_scene(UPPER, {}, {}))


def test_merge_moves_early_division():
    _, left, right = trajectories = create_division(4)
    result = create_scene(*trajectories, parents=DAUGHTER_PARENTS)
    merge = {"action": "merge", "cells": [get_point(left, 6), get_point(right, 6)]}
    edited = ctc_tool.edit(result, merge)
    assert list_track_lines(edited)[:3] == [(1, 0, 6, 0), (2, 7, 11, 1), (3, 7, 11, 1)]
    np.testing.assert_array_equal(edited.labels[:] > 0, result.labels[:] > 0)


def test_split_moves_late_division():
    _, left, right = trajectories = create_division(4)
    labels = render_scene(*trajectories)
    expected = create_result(labels.copy(), DAUGHTER_PARENTS)
    labels[4:7][np.isin(labels[4:7], (2, 3))] = 1
    split = {"action": "split", "cells": [get_point(left, 4), get_point(right, 4)]}
    edited = ctc_tool.edit(create_result(labels, DAUGHTER_PARENTS), split)
    assert list_track_lines(edited) == list_track_lines(expected)
    assert (edited.labels[:] != expected.labels[:]).sum() < 20


@pytest.mark.parametrize("parents", [{}, {3: 2}], ids=["broken track", "gap link"])
@pytest.mark.parametrize("frames", [[5], [4, 5, 6]], ids=["one frame", "each frame"])
def test_split_extends_over_collision(parents, frames):
    neighbor = create_trajectory(FRAMES, (44, 30), (0, 2))
    labels = render_scene(UPPER, neighbor, {})
    expected = create_result(labels.copy())
    labels[4:7][labels[4:7] == 2], labels[7:][labels[7:] == 2] = 1, 3
    edits = [
        {"action": "split", "cells": [get_point(UPPER, t), get_point(neighbor, t)]} for t in frames
    ]
    edited = ctc_tool.edit(create_result(labels, parents), edits)
    assert list_track_lines(edited) == list_track_lines(expected)
    assert [get_label(edited, get_point(neighbor, t)) for t in range(4, 7)] == [2, 2, 2]


def test_merge_extends_over_fragment():
    labels = render_scene(UPPER)
    expected = create_result(labels.copy())
    labels[4:8, 32:][labels[4:8, 32:] == 1] = 20
    edited = ctc_tool.edit(
        create_result(labels), {"action": "merge", "cells": [[5, 28, 40], [5, 35, 40]]}
    )
    assert describe_result(edited) == describe_result(expected)


@pytest.mark.parametrize("extent, frames", [("auto", [5]), ("track", list(FRAMES))])
@pytest.mark.parametrize("action, second_y", [("split", 34), ("merge", 44)])
def test_unexplained_mask_edit_stays_in_its_frame(action, second_y, extent, frames):
    result = create_scene(UPPER, create_trajectory(FRAMES, (44, 30), (0, 2)))
    edit = {"action": action, "cells": [[5, 26, 40], [5, second_y, 40]], "extent": extent}
    edited = ctc_tool.edit(result, edit)
    counts = [
        len(np.unique(a)) - len(np.unique(b))
        for a, b in zip(edited.labels, result.labels, strict=True)
    ]
    assert np.flatnonzero(counts).tolist() == frames
    assert {1, 2} & set(np.unique(edited.labels[0]))
    assert_is_valid(edited)


def test_split_with_seed_near_outline_gives_no_sliver(correct):
    edited = ctc_tool.edit(correct, {"action": "split", "cells": [[5, 30, 39], [5, 30, 46]]})
    areas = [(edited.labels[5] == get_label(edited, [5, 30, x])).sum() for x in (39, 46)]
    assert min(areas) > 0.15 * sum(areas)


@pytest.mark.parametrize("parents", [{}, {2: 1}], ids=["broken track", "gap link"])
def test_add_joins_track(parents):
    pieces = select_frames(UPPER, range(5)), select_frames(UPPER, range(6, 12))
    edited = ctc_tool.edit(
        create_scene(*pieces, parents=parents), {"action": "add", "cell": get_point(UPPER, 5)}
    )
    assert describe_result(edited) == describe_result(create_scene(UPPER, {}))


def test_add_takes_free_pixels_of_polygon(correct):
    polygon = [[9.5, 29.5], [9.5, 50.5], [30.5, 50.5], [30.5, 29.5]]
    edited = ctc_tool.edit(correct, {"action": "add", "cell": [5, 12, 40], "polygon": polygon})
    expected = np.zeros(correct.metadata.shape, bool)
    expected[10:31, 30:51] = correct.labels[5][10:31, 30:51] == 0
    np.testing.assert_array_equal(edited.labels[5] == get_label(edited, [5, 12, 40]), expected)
    assert_is_valid(edited)


def test_add_to_empty_result(empty_result):
    edits = [{"action": "add", "cell": [t, 0, 46]} for t in range(2)]
    assert list_track_lines(ctc_tool.edit(empty_result, edits)) == [(1, 0, 1, 0)]


def test_all_actions_in_3d():
    labels = np.zeros((12, 7, 128, 160), np.uint16)
    labels[:, 1:6] = create_swapped_labels()[:, None]
    edits = [
        create_link([5, 3, 30, 40], [6, 3, 30, 42]),
        {"action": "delete", "cell": [2, 3, 22, 140]},
        {"action": "add", "cell": [2, 3, 22, 140], "override": True},
        {"action": "split", "cells": [[9, 3, 29, 136], [9, 3, 29, 144]]},
        {"action": "merge", "cells": [[9, 3, 29, 136], [9, 3, 29, 144]], "override": True},
    ]
    edited = ctc_tool.edit(create_result(labels), edits)
    labels[:, 1:6] = render_scene(UPPER, LOWER, DISTANT)[:, None]
    assert describe_result(edited) == describe_result(create_result(labels))


def test_points_are_in_source_coordinates(swapped, correct):
    swapped.metadata.selection = Selection((100, 112), ((1000, 1128), (20, 180)))
    edited = ctc_tool.edit(swapped, create_link([105, 1030, 60], [106, 1030, 62]))
    assert describe_result(edited) == describe_result(correct)
    with pytest.raises(InputError, match="t = 100 to 111, y = 1000 to 1127, x = 20 to 179"):
        ctc_tool.edit(swapped, SWAP_CORRECTION)


def test_centroid_names_concave_cell():
    labels = np.zeros((1, 20, 20), np.uint16)
    labels[0, 2:12, 2:12], labels[0, 4:10, 4:12] = 1, 0
    result = create_result(labels)
    row = result.to_dataframe().iloc[0]
    assert labels[0, round(row.y), round(row.x)] == 0
    assert not ctc_tool.edit(result, {"action": "delete", "cell": [row.frame, row.y, row.x]}).tracks


def test_earlier_edit_constrains_later_solve(swapped):
    unlink = create_link(get_point(LOWER, 5), get_point(LOWER, 6), "unlink")
    edited = ctc_tool.edit(ctc_tool.edit(swapped, unlink), SWAP_CORRECTION)
    assert get_label(edited, get_point(LOWER, 6)) != 2
    assert len(edited.edits) == 2


def test_propagation_yields_to_earlier_edit():
    result = create_scene(UPPER, select_frames(LOWER, range(4, 7)))
    edits = [
        create_link(get_point(LOWER, 4), get_point(LOWER, 5)),
        {"action": "delete", "cell": get_point(LOWER, 6)},
    ]
    assert list_track_lines(ctc_tool.edit(result, edits))[1] == (2, 4, 5, 0)


CONTRADICTIONS = {
    "unlink": [SWAP_CORRECTION, SWAP_CORRECTION | {"action": "unlink"}],
    "link": [SWAP_CORRECTION | {"action": "unlink"}, SWAP_CORRECTION],
    "two sources": [SWAP_CORRECTION, create_link(get_point(LOWER, 5), get_point(UPPER, 6))],
    "three targets": [create_link([5, 30, 40], get_point(t, 6)) for t in (UPPER, LOWER, DISTANT)],
    "delete": [SWAP_CORRECTION, {"action": "delete", "cell": get_point(UPPER, 6)}],
    "end": [{"action": "end", "cell": get_point(UPPER, 5)}, SWAP_CORRECTION],
    "start": [SWAP_CORRECTION, {"action": "start", "cell": get_point(UPPER, 6)}],
    "add": [{"action": action, "cell": [5, 70, 70]} for action in ("add", "delete")],
    "merge": [{"action": a, "cells": [[5, 30, 36], [5, 30, 44]]} for a in ("split", "merge")],
    "fusion": [
        *(create_link(get_point(t, 5), get_point(t, 6)) for t in (UPPER, LOWER)),
        {"action": "merge", "cells": [get_point(UPPER, 6), get_point(LOWER, 6)]},
    ],
}


@pytest.mark.parametrize("edits", CONTRADICTIONS.values(), ids=CONTRADICTIONS)
def test_contradiction_is_refused_unless_it_overrides(correct, edits):
    with pytest.raises(InputError, match=rf"line {len(edits)} of .* contradicts .* line [12] of"):
        ctc_tool.edit(correct, edits)
    assert_is_valid(ctc_tool.edit(correct, edits, override=True))


@pytest.mark.parametrize(
    "edit, message",
    [
        ({"action": "delete", "cell": [5, 70, 70]}, "in no cell"),
        ({"action": "delete", "cell": [-1, 30, 52]}, "outside the result"),
        ({"action": "delete", "cell": [5, 0, 30, 40]}, "outside the result"),
        ({"action": "add", "cell": [5, 30, 40]}, "inside a cell"),
        ({"action": "add", "cell": [5, 9, 9], "polygon": [[0, 0], [0, 5], [5, 0]]}, "outside"),
        ({"action": "merge", "cells": [[5, 30, 40], [5, 31, 40]]}, "same cell"),
        ({"action": "split", "cells": [[5, 30, 40], [5, 50, 40]]}, "different cells"),
        ({"action": "split", "cells": [[5, 30, 40], [5, 30.2, 40]]}, "same pixel"),
        (create_link([2, 30, 34], [5, 30, 40], "unlink"), "3 links apart"),
    ],
)
def test_impossible_edit_is_refused(correct, edit, message):
    with pytest.raises(InputError, match=f"line 2 of .*{message}"):
        ctc_tool.edit(correct, [SWAP_CORRECTION, edit])
