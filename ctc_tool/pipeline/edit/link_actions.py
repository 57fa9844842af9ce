"""The direct effect of the edits that concern links: `link`, `unlink`, `start` and `end`."""

from itertools import pairwise

from ctc_tool.core.edit_constraints import EditConstraints
from ctc_tool.core.editable_lineage import BACKWARD, FORWARD, EditableLineage
from ctc_tool.core.edits import Edit
from ctc_tool.pipeline.edit.relinking import RelinkRequest
from ctc_tool.tracking.gap_filling import fill_gaps

USER_CONFIDENCE = 1.0
MAX_DAUGHTER_COUNT = 2
# The two partners that a link frees are proposed as a pair if their distance is at most this
# multiple of the link's length plus this margin in diameters: the link then corrects a swap.
SWAP_DISTANCE_FACTOR, SWAP_DISTANCE_MARGIN = 1.5, 0.5


def link_cells(
    lineage: EditableLineage, constraints: EditConstraints, edit: Edit, source: int, target: int
) -> RelinkRequest:
    """Link two nodes. The source keeps the successors that earlier `link` edits gave it."""
    request = RelinkRequest()
    if path := lineage.find_path(source, target):
        for previous, node in pairwise(path):
            lineage.add_link(previous, node, USER_CONFIDENCE)
        return request
    successors = lineage.get_neighbors(source, FORWARD)
    kept = [n for n in successors if not edit.relink or constraints.is_link_pinned(source, n)]
    # A third daughter displaces the farthest one, which is a contradiction if that one is pinned.
    kept.sort(key=lambda node: lineage.measure_distance(source, node))
    freed_targets = [node for node in successors if node not in kept[: MAX_DAUGHTER_COUNT - 1]]
    freed_sources = lineage.get_neighbors(target, BACKWARD)
    for node in freed_targets:
        lineage.remove_link(node)
    lineage.add_link(source, target, USER_CONFIDENCE)

    request.propose_links([source], freed_targets)
    request.propose_links(freed_sources, [])
    track_ends = [node for node in freed_sources if not lineage.get_neighbors(node, FORWARD)]
    if not track_ends:
        request.proposed_mothers.add(source)
    length = lineage.measure_distance(source, target)
    request.proposed_links.update(
        (end, start)
        for end in track_ends
        for start in freed_targets
        if lineage.get_frame(end) < lineage.get_frame(start)
        and lineage.measure_distance(end, start)
        <= SWAP_DISTANCE_FACTOR * length + SWAP_DISTANCE_MARGIN
    )
    return request


def interpolate_gaps(lineage: EditableLineage, path: list[int]) -> None:
    """Add interpolated masks to the frames that the links of `path` skip, where there is room."""
    for source, target in pairwise(path):
        frames = range(lineage.get_frame(source) + 1, lineage.get_frame(target))
        nodes = [source, target]
        nodes += [node for t in frames for node in lineage.get_frame_index(t).nodes.tolist()]
        attributes = [lineage.graph.nodes[node] for node in nodes]
        links = fill_gaps(
            attributes,
            [(0, 1, USER_CONFIDENCE)],
            lineage.frame_offsets,
            lineage.metadata.shape,
            allow_mask_split=False,
        )
        nodes += [lineage.add_node(new["t"], new["mask"], True) for new in attributes[len(nodes) :]]
        for start, end, confidence in links:
            lineage.add_link(nodes[start], nodes[end], confidence)


def unlink_cells(lineage: EditableLineage, edit: Edit, source: int, target: int) -> RelinkRequest:
    """Remove the link between two nodes, if there is one."""
    path = lineage.find_path(source, target) or []
    if len(path) > 2:
        raise edit.create_error(
            f"the cells are {len(path) - 1} links apart. Give the two ends of one link."
        )
    return remove_links(lineage, path[1:])


def remove_links(lineage: EditableLineage, targets: list[int]) -> RelinkRequest:
    """Remove the incoming links of `targets`, where there are any."""
    request = RelinkRequest()
    for target in targets:
        for source in lineage.get_neighbors(target, BACKWARD):
            request.endpoints |= {(source, FORWARD), (target, BACKWARD)}
            lineage.remove_link(target)
    return request
