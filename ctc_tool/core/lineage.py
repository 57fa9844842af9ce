"""The lineage graph and its decomposition into tracks.

A lineage is a `LineageGraph`, which is a `networkx.DiGraph`, with integer nodes.

Node attributes: `t` (frame index), `position` ((y, x) or (z, y, x), pixels), `mask` (a `Mask`),
`restored` (True if gap filling interpolated the mask). Masks of one frame never overlap.

Edges are directed forward in time, and the in-degree is at most 1. Edge attributes: `kind` and
`confidence` (0 to 1; NaN if the linker provides none). Only a "same" edge continues a track. A
"division" or "gap" edge starts a new track, whose parent is the track of the edge's source.
"""

from collections.abc import Iterable, Mapping
from itertools import chain, count
from typing import Any

import networkx as nx

from ctc_tool.core.lineage_graph import LineageGraph
from ctc_tool.core.mask import Mask
from ctc_tool.core.tracks import Track, is_division

# (source node, target node, confidence)
Link = tuple[int, int, float]


def create_node_attributes(t: int, mask: Mask, interpolated: bool = False) -> dict[str, Any]:
    """Return the attributes of the node for `mask` in frame `t`."""
    return {"t": t, "position": mask.position, "mask": mask, "restored": interpolated}


def build_lineage(
    detections: Iterable[tuple[int, dict[str, Any]]], links: Iterable[Link]
) -> LineageGraph:
    """Build a lineage from (node, attributes) pairs and (source, target, confidence) links."""
    edges = ((source, target, {"confidence": confidence}) for source, target, confidence in links)
    return LineageGraph.from_elements(detections, edges)


def extract_tracks(lineage: nx.DiGraph) -> list[Track]:
    """Return the tracks, labelled 1, 2, ... in order of first frame, then node."""
    incoming = {target: (source, kind) for source, target, kind in lineage.edges(data="kind")}
    tracks: list[Track] = []
    track_by_node: dict[int, Track] = {}
    for t, node in sorted((t, node) for node, t in lineage.nodes(data="t")):
        source, kind = incoming.get(node, (None, None))
        if source is None or kind != "same":
            tracks.append(
                Track(len(tracks) + 1, t, 0 if source is None else track_by_node[source].label)
            )
            track_by_node[node] = tracks[-1]
        else:
            track_by_node[node] = track_by_node[source]
        track_by_node[node].nodes.append(node)
    return tracks


def apply_stored_labels(tracks: list[Track], stored_labels: Mapping[int, int]) -> None:
    """Relabel the output of `extract_tracks` in place, from the stored label of each node.

    A track takes the label of its first node that has one, unless an earlier track took it. The
    remaining tracks get unused labels, above all stored ones as long as those fit uint16.
    """
    reserved_labels = set(stored_labels.values())
    candidates = chain(range(max(reserved_labels, default=0) + 1, 2**16), count(1))
    new_labels, assigned_labels = [0], {0}
    for track in tracks:
        label = next((stored_labels[node] for node in track.nodes if node in stored_labels), 0)
        if label in assigned_labels:
            label = next(label for label in candidates if label not in reserved_labels)
            reserved_labels.add(label)
        assigned_labels.add(label)
        new_labels.append(label)
        track.label, track.parent = label, new_labels[track.parent]


def count_divisions(lineage: nx.DiGraph) -> int:
    """Return the number of nodes with more than one successor."""
    return sum(is_division(degree) for _, degree in lineage.out_degree)


def restrict_to_field_of_interest(
    lineage: nx.DiGraph, shape: tuple[int, ...], margin: int
) -> LineageGraph:
    """Remove the nodes whose masks lie entirely outside the field of interest.

    Links continue across them; see `restrict_to_nodes`.

    Args:
        shape: The frame shape, (y, x) or (z, y, x).
        margin: The width in pixels of the excluded border, in y and x.
    """
    field_box = (
        *(slice(0, size) for size in shape[:-2]),
        *(slice(margin, size - margin) for size in shape[-2:]),
    )
    retained_nodes = {
        node: attributes
        for node, attributes in lineage.nodes(data=True)
        if attributes["mask"].intersects_box(field_box)
    }
    return restrict_to_nodes(lineage, retained_nodes)


def restrict_to_nodes(
    lineage: nx.DiGraph, retained_nodes: Mapping[int, dict[str, Any]]
) -> LineageGraph:
    """Return the lineage of some nodes, given with their attributes.

    A path through removed nodes becomes one link with the path's minimum confidence, unless
    the cell divides on it.
    """
    incoming = {
        target: (source, confidence)
        for source, target, confidence in lineage.edges(data="confidence")
    }
    links = []
    for node in retained_nodes:
        source, confidence = incoming.get(node, (None, 0))
        while source is not None and source not in retained_nodes:
            is_hidden_division = is_division(lineage.out_degree(source))
            source, previous_confidence = incoming.get(source, (None, 0))
            source = None if is_hidden_division else source
            confidence = min(confidence, previous_confidence)
        if source is not None:
            links.append((source, node, confidence))
    return build_lineage(retained_nodes.items(), links)
