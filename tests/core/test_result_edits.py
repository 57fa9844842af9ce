"""Tracks, labels and edge kinds follow every edit of a result's lineage."""

import copy
import math
import pickle

import networkx as nx
import numpy as np
import pytest

import ctc_tool
from ctc_tool.core.mask import Mask
from ctc_tool.core.result import Result
from ctc_tool.errors import InputError

SQUARE = Mask.from_pixels(np.ones((2, 2), bool), (30, 40))
EDITS = {
    "remove_edge": lambda graph: graph.remove_edge(0, 3),
    "remove_edges_from": lambda graph: graph.remove_edges_from(iter([(3, 5)])),
    "remove_node": lambda graph: graph.remove_node(10),
    "remove_nodes_from": lambda graph: graph.remove_nodes_from(iter([3, 5])),
    "clear_edges": lambda graph: graph.clear_edges(),
    "add_node": lambda graph: graph.add_node(20, t=4, mask=SQUARE),
    "add_edge": lambda graph: (graph.add_edge(8, 20), graph.add_node(20, t=4, mask=SQUARE)),
    "set_item": lambda graph: graph.nodes[2].__setitem__("mask", SQUARE),
    "update": lambda graph: graph.nodes[9].update(t=4),
    "set_node_attributes": lambda graph: nx.set_node_attributes(graph, {2: 3}, "t"),
}


def get_content(result):
    tracks = [(track.label, track.begin, track.end, track.parent) for track in result.tracks]
    return tracks, np.asarray(result.labels).tobytes()


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_edit_after_reading_is_saved(make_family, edit, tmp_path):
    result, unread_result = make_family(), make_family()
    initial_content, labels = get_content(result), result.labels
    edit(result.lineage)
    edit(unread_result.lineage)
    assert get_content(result) == get_content(unread_result) != initial_content
    assert np.array_equal(labels, unread_result.labels)
    ctc_tool.save(result, tmp_path)
    assert get_content(ctc_tool.load(tmp_path)) == get_content(result)


def test_edge_kind_follows_the_topology(family):
    graph = family.lineage
    graph.remove_edge(3, 5)
    assert graph.edges[3, 6]["kind"] == "same"
    graph.add_edge(2, 5)
    assert graph.edges[2, 5]["kind"] == "gap"
    graph.remove_edge(2, 5)
    graph.add_edge(3, 5, kind="same")
    assert graph.edges[3, 5]["kind"] == graph.edges[3, 6]["kind"] == "division"
    graph.remove_node(11)
    assert graph.edges[9, 10]["kind"] == "same"
    graph.edges[0, 3]["kind"] = "division"
    assert family.tracks[0].nodes == [0, 3]
    assert graph.edges[0, 3]["kind"] == "same"
    assert math.isnan(graph.edges[3, 5]["confidence"])


def test_position_follows_the_mask(family):
    family.lineage.nodes[2]["mask"] = SQUARE
    assert [3, 0, 30.5, 40.5] in family.napari_tracks()[0].tolist()


def test_reading_and_custom_attributes_keep_the_derived_tracks(family):
    tracks = family.tracks
    family.labels[0]
    family.lineage.nodes[0]["phase"] = "G1"
    family.lineage.copy().remove_node(0)
    assert family.tracks is tracks


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda result: pickle.loads(pickle.dumps(result)),
        lambda result: Result(result.lineage.copy(), result.metadata),
        lambda result: Result(nx.DiGraph(result.lineage), result.metadata),
        lambda result: Result(result.lineage.subgraph(range(12)), result.metadata),
        lambda result: Result(nx.relabel_nodes(result.lineage, {}), result.metadata),
    ],
)
def test_copy_follows_its_own_edits_only(family, duplicate):
    initial_content = get_content(family)
    result = duplicate(family)
    assert get_content(result) == initial_content
    result.lineage.nodes[2]["mask"] = SQUARE
    assert result.labels[0, 30, 40] == 3
    assert get_content(family) == initial_content


def test_loaded_result_keeps_the_labels_of_unedited_tracks(family, tmp_path):
    ctc_tool.save(family, tmp_path)
    result = ctc_tool.load(tmp_path)
    result.lineage.remove_edge(*result.tracks[0].nodes)
    parents = {track.label: track.parent for track in result.tracks}
    assert parents == {1: 0, 2: 0, 3: 0, 9: 0, 4: 9, 5: 9, 6: 4, 7: 6, 8: 6}


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (lambda graph: graph.add_edge(2, 3), r"Node 3 .* incoming edges from \[0, 2\]"),
        (lambda graph: graph.add_edge(3, 2), "from frame 1 to frame 0"),
        (lambda graph: graph.add_edge(2, 99), "Node 99 .* needs the attributes `t` and `mask`"),
        (lambda graph: graph.nodes[2].update(t=7), "outside the movie's 7 frames"),
        (lambda graph: graph.nodes[2].update(mask=graph.nodes[0]["mask"]), "track 1 overlaps"),
    ],
)
def test_invalid_edit_is_rejected_and_nothing_is_saved(family, edit, expected_message, tmp_path):
    get_content(family)
    edit(family.lineage)
    with pytest.raises(InputError, match=expected_message):
        ctc_tool.save(family, tmp_path / "result")
    assert not (tmp_path / "result").exists()
