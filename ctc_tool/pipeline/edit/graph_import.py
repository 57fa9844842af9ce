"""Conversion of the differences between a corrected graph and a result into edits.

The graph states all links, so the edits are neither propagated nor relinked.
"""

from collections import defaultdict
from collections.abc import Iterator

from ctc_tool.core.editable_lineage import FORWARD, EditableLineage
from ctc_tool.core.edits import Edit, Point
from ctc_tool.errors import InputError
from ctc_tool.io.track_graphs import TrackGraph
from ctc_tool.pipeline.edit.link_actions import MAX_DAUGHTER_COUNT

# With fewer of its nodes inside the result's cells, a graph is assumed to be of another movie.
MIN_MATCHED_FRACTION = 0.5


def derive_edits(lineage: EditableLineage, graph: TrackGraph) -> Iterator[Edit]:
    """Yield the edits that turn `lineage` into `graph`. Each must be applied before the next."""
    predecessors = _find_predecessors(graph)
    yield from _derive_mask_edits(lineage, graph)
    nodes = {node_id: lineage.find_node(point) for node_id, point in graph.points.items()}
    links = {
        (source, target): f"the edge from {source_id} to {target_id} of {graph.name}"
        for target_id, source_id in predecessors.items()
        if (source := nodes[source_id]) is not None and (target := nodes[target_id]) is not None
    }
    sources = {target: source for source, target in links}

    def create_edit(action: str, link: tuple[int, int], origin: str) -> Edit:
        return Edit(action, tuple(map(lineage.get_point, link)), relink=False, origin=origin)

    def is_subdivided(source: int, target: int) -> bool:
        while target in sources and lineage.get_frame(target) > lineage.get_frame(source):
            target = sources[target]
        return target == source

    removed_links = [link for link in lineage.graph.edges if link not in links]
    for link in removed_links:
        if not is_subdivided(*link):
            origin = f"{graph.name}, which lacks the link into {list(lineage.get_point(link[1]))}"
            yield create_edit("unlink", link, origin)
    # Later links come first, so that a subdivided gap link is replaced before its source is used.
    for link in sorted(links.keys() - lineage.graph.edges, key=lambda n: -lineage.get_frame(n[1])):
        if len(lineage.get_neighbors(link[0], FORWARD)) >= MAX_DAUGHTER_COUNT:
            raise InputError(f"In {links[link]}: the cell already has two daughters.")
        yield create_edit("link", link, links[link])


def _find_predecessors(graph: TrackGraph) -> dict[int, int]:
    """Return the source ID of each node's incoming edge, or raise `InputError`."""
    predecessors: dict[int, int] = {}
    for edge in graph.edges:
        source, target = sorted(edge, key=lambda node_id: graph.points[node_id][0])
        t = graph.points[target][0]
        if graph.points[source][0] == t:
            raise InputError(
                f"{graph.name} links the nodes {source} and {target}, which are both in frame {t}."
            )
        if predecessors.setdefault(target, source) != source:
            raise InputError(
                f"{graph.name} links both {predecessors[target]} and {source} to the node {target} "
                f"in frame {t}, but cells cannot fuse. Remove one of the edges."
            )
    return predecessors


def _derive_mask_edits(lineage: EditableLineage, graph: TrackGraph) -> Iterator[Edit]:
    """Delete the cells without a node, split those with several, and add the missing ones."""
    ids_by_node: dict[int | None, list[int]] = defaultdict(list)
    for node_id, point in graph.points.items():
        ids_by_node[lineage.find_node(point)].append(node_id)
    new_ids = ids_by_node.pop(None, [])
    if not graph.points or len(new_ids) > (1 - MIN_MATCHED_FRACTION) * len(graph.points):
        raise InputError(
            f"Only {len(graph.points) - len(new_ids)} of the {len(graph.points)} nodes of "
            f"{graph.name} are inside the result's cells. Give a corrected export of this result."
        )

    def create_edit(action: str, points: list[Point], origin: str) -> Edit:
        extent = "auto" if action == "add" else "frame"
        return Edit(action, tuple(points), extent=extent, relink=False, origin=origin)

    for node in [node for node in lineage.graph if node not in ids_by_node]:
        point = lineage.get_point(node)
        yield create_edit("delete", [point], f"{graph.name}, which lacks the cell at {list(point)}")
    for node_ids in ids_by_node.values():
        if len(node_ids) > 1:
            origin = f"the nodes {', '.join(map(str, node_ids))} of {graph.name}"
            yield create_edit("split", [graph.points[node_id] for node_id in node_ids], origin)
    added_points: dict[int | None, Point] = {}
    for node_id in new_ids:
        point, origin = graph.points[node_id], f"the node {node_id} of {graph.name}"
        # A cell that was just added can cover the point of the next.
        if (node := lineage.find_node(point)) in added_points:
            points = [added_points[node], point]
            yield create_edit("split", points, origin)
        else:
            points = [point]
            yield create_edit("add", points, origin)
        added_points.update((lineage.find_node(point), point) for point in points)
