"""The direct effect of the edits that concern masks: `delete`, `merge`, `split` and `add`."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ctc_tool.core.editable_lineage import BACKWARD, FORWARD, EditableLineage
from ctc_tool.core.edits import Edit
from ctc_tool.core.mask import Mask, merge_masks
from ctc_tool.core.mask_editing import move_mask
from ctc_tool.pipeline.edit.propagation import find_deleted_nodes, find_merge_run, find_split_runs
from ctc_tool.pipeline.edit.relinking import RelinkRequest
from ctc_tool.pipeline.edit.seeded_split import split_at_seeds

# An added cell continues the tracks that end within this many frames and diameters of it.
MAX_CONTINUATION_FRAMES, MAX_CONTINUATION_DISTANCE = 10, 1.0


def delete_cell(lineage: EditableLineage, edit: Edit, node: int) -> RelinkRequest:
    """Remove a node, with the rest of a false track."""
    nodes, request = find_deleted_nodes(lineage, node, edit.extent), RelinkRequest()
    sources = lineage.get_neighbors(nodes[0], BACKWARD)
    request.propose_links(sources, lineage.get_neighbors(nodes[-1], FORWARD))
    request.proposed_mothers.update(sources)
    for node in nodes:
        lineage.remove_node(node)
    return request


def merge_cells(lineage: EditableLineage, edit: Edit, nodes: list[int]) -> RelinkRequest:
    """Replace the nodes of one frame by their union, also where the error persists."""
    before, after = (
        find_merge_run(lineage, nodes, direction, edit.extent) for direction in (BACKWARD, FORWARD)
    )
    groups = [*before[::-1], nodes, *after]
    steps = [(group, [reduce(merge_masks, map(lineage.get_mask, group))]) for group in groups]
    request, new_nodes = _replace_nodes(lineage, steps, edit.relink)
    request.proposed_mothers.update(new_nodes[-1])
    return request


def split_cell(lineage: EditableLineage, edit: Edit, node: int) -> RelinkRequest:
    """Split a node at the edit's seeds, also in the frames where the error persists."""
    seeds = np.rint([lineage.convert_point(point)[1] for point in edit.points])
    parts = split_at_seeds(lineage.get_mask(node), seeds, lineage.pixels_per_diameter)
    if len(parts) < len(seeds):
        raise edit.create_error("two seeds are in the same pixel. Give one seed for each cell.")
    before, after = find_split_runs(lineage, node, parts, edit.extent)
    steps = [([old], masks) for old, masks in (*before.steps[::-1], (node, parts), *after.steps)]
    sources = lineage.get_neighbors(steps[0][0][0], BACKWARD)
    request, new_nodes = _replace_nodes(lineage, steps, edit.relink)
    if edit.relink:
        # A gap link of a partner spans the frames in which its cell was merged.
        gap_targets = [n for end in before.partners for n in lineage.get_neighbors(end, FORWARD)]
        for target in (*gap_targets, *after.partners):
            request.propose_links(lineage.get_neighbors(target, BACKWARD), [target])
            lineage.remove_link(target)
        request.propose_links(before.partners, new_nodes[0])
        request.propose_links(new_nodes[-1], after.partners)
    if after.is_explained or edit.extent == "track":
        request.proposed_mothers.update(sources)
    return request


def _replace_nodes(
    lineage: EditableLineage, steps: Sequence[tuple[list[int], list[Mask]]], should_link: bool
) -> tuple[RelinkRequest, list[list[int]]]:
    """Replace nodes by masks in consecutive frames, and return the new nodes of each frame.

    Args:
        steps: Per frame, the nodes to remove and the masks to add.
        should_link: Whether the masks at the same index of consecutive steps are linked.
    """
    request, new_nodes = RelinkRequest(), list[list[int]]()
    old_nodes = {node for nodes, _ in steps for node in nodes}
    for index, (nodes, masks) in enumerate(steps):
        new_nodes.append([lineage.add_node(lineage.get_frame(nodes[0]), mask) for mask in masks])
        sources, targets = (
            {n for node in nodes for n in lineage.get_neighbors(node, direction)} - old_nodes
            for direction in (BACKWARD, FORWARD)
        )
        request.propose_links(sources, new_nodes[-1])
        request.propose_links(new_nodes[-1], targets)
        if index and should_link:
            linked_nodes = [node for node in nodes if node in lineage.predecessors]
            confidence = max(map(lineage.get_confidence, linked_nodes), default=math.nan)
            for source, target in zip(*new_nodes[-2:], strict=True):
                lineage.add_link(source, target, confidence)
    # A track that is replaced as a whole has no other node that could pass on its label.
    largest = max(steps[0][0], key=lambda node: lineage.get_mask(node).area)
    if old_nodes.issuperset(lineage.get_tracklet(largest)):
        lineage.set_label(new_nodes[0][0], lineage.labels.get(largest))
    for node in sorted(old_nodes):
        lineage.remove_node(node)
    return request, new_nodes


def add_cell(lineage: EditableLineage, edit: Edit) -> RelinkRequest:
    """Add a node at the edit's point, from the pixels that belong to no other cell."""
    t, position = lineage.convert_point(edit.points[0])
    request = RelinkRequest()
    sources, targets = (
        _find_track_ends(lineage, t, position, direction) for direction in (BACKWARD, FORWARD)
    )
    template = next(map(lineage.get_mask, sources + targets), None)
    mask = _create_free_mask(lineage, edit, template and move_mask(template, position))
    node = lineage.add_node(t, mask)
    request.propose_links(sources, [node])
    request.propose_links([node], targets)
    if gap_link := edit.relink and _find_gap_link(lineage, node):
        source, target = gap_link
        confidence = lineage.get_confidence(target)
        lineage.add_link(source, node, confidence)
        lineage.add_link(node, target, confidence)
        return RelinkRequest()
    return request


def _find_track_ends(
    lineage: EditableLineage, t: int, position: np.ndarray, direction: int
) -> list[int]:
    """Return the nearest cell of the adjacent frame that has no link into frame `t`, if any."""
    if not 0 <= t + direction < lineage.metadata.frame_count:
        return []
    index = lineage.get_frame_index(t + direction)
    position = position + lineage.frame_offsets[t + direction] - lineage.frame_offsets[t]
    distances = np.linalg.norm((index.positions - position) / lineage.pixels_per_diameter, axis=1)
    order = np.argsort(distances, kind="stable")
    return [
        node
        for node in index.nodes[order[distances[order] < MAX_CONTINUATION_DISTANCE]].tolist()
        if t not in map(lineage.get_frame, lineage.get_neighbors(node, -direction))
    ][:1]


def _find_gap_link(lineage: EditableLineage, node: int) -> tuple[int, int] | None:
    """Return the link that skips the frame of `node` and passes closest to it."""
    t, candidates = lineage.get_frame(node), []
    for source_t in range(max(t - MAX_CONTINUATION_FRAMES, 0), t):
        for source in lineage.find_nearest_nodes(source_t, node, 4):
            for target in lineage.get_neighbors(source, FORWARD):
                if (target_t := lineage.get_frame(target)) > t:
                    start, end = (lineage.predict_position(n, t) for n in (source, target))
                    expected = start + (end - start) * (t - source_t) / (target_t - source_t)
                    error = (
                        expected - lineage.get_mask(node).position
                    ) / lineage.pixels_per_diameter
                    if (distance := float(np.linalg.norm(error))) < MAX_CONTINUATION_DISTANCE:
                        candidates.append((distance, (source, target)))
    return min(candidates)[1] if candidates else None


def _create_free_mask(lineage: EditableLineage, edit: Edit, template: Mask | None) -> Mask:
    """Return the free pixels of the edit's polygon, or else of `template` or a median-sized ball.

    In 3D, a polygon is extruded along z to the median cell's depth.
    """
    from skimage.measure import points_in_poly

    t, position = lineage.convert_point(edit.points[0])
    center, radii = np.rint(position), lineage.pixels_per_diameter / 2
    low, high = center - radii, center + radii
    if edit.polygon:
        polygon = np.subtract(edit.polygon, lineage.metadata.coordinate_offset[-2:])
        if not points_in_poly([position[-2:]], polygon)[0]:
            raise edit.create_error('"cell" is outside "polygon". Give its vertices as [y, x].')
        low[-2:], high[-2:] = polygon.min(0), polygon.max(0)
    elif template:
        low, high = np.array(template.origin), np.add(template.origin, template.shape) - 1
    starts = np.minimum(np.ceil(low), center).clip(0).astype(int)
    stops = np.minimum(np.maximum(np.floor(high), center) + 1, lineage.metadata.shape).astype(int)
    box = tuple(map(slice, starts.tolist(), stops.tolist()))
    if edit.polygon:
        plane = np.moveaxis(np.mgrid[box[-2:]], 0, -1)
        is_inside = points_in_poly(plane.reshape(-1, 2), polygon).reshape(plane.shape[:2])
        pixels = np.broadcast_to(is_inside, stops - starts).copy()
    elif template:
        pixels = template.crop_to_box(box)
    else:
        pixels = np.square((np.moveaxis(np.mgrid[box], 0, -1) - center) / radii).sum(-1) <= 1
    pixels[tuple(center.astype(int) - starts)] = True
    for other in lineage.find_nodes_in_box(t, box):
        pixels &= ~lineage.get_mask(other).crop_to_box(box)
    return Mask.from_pixels(pixels, starts.tolist())
