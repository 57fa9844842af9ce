"""The frames to which a `delete`, `merge` or `split` extends.

A segmentation error usually persists over several frames. An edit follows the track as far as a
frame that explains it, such as the collision that merged two cells. Without one, it stays in its
own frame.
"""

import math
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from scipy import ndimage

from ctc_tool.core.editable_lineage import BACKWARD, FORWARD, EditableLineage
from ctc_tool.core.mask import Mask, compute_overlap_area
from ctc_tool.pipeline.edit.seeded_split import split_at_seeds

MAX_FALSE_TRACK_LENGTH = 5
MAX_DIVISION_SHIFT = 10
MAX_PROPAGATION_FRAMES = {"frame": 0, "auto": 30, "track": math.inf}
# A split stops before a part that is below this fraction of an equal share.
MIN_PART_FRACTION = 0.25
# A track end beside a merged mask belongs to it if that mask covers this fraction of it, or if it
# is within a diameter and the mask's area drops below this fraction in its frame.
MIN_COVERED_FRACTION, MAX_AREA_FRACTION = 0.3, 0.8
# In diameters. Parts of one cell are no further apart than this.
MAX_FRAGMENT_GAP = 0.25


@dataclass
class SplitRun:
    """The frames on one side of a split.

    Attributes:
        steps: A node and its parts, for each frame by rising distance from the edit.
        partners: The track ends beyond the last step that belong to one of the parts.
        is_explained: Whether the parts are separate cells beyond the last step.
    """

    steps: list[tuple[int, list[Mask]]] = field(default_factory=list)
    partners: list[int] = field(default_factory=list)
    is_explained: bool = False


def find_deleted_nodes(lineage: EditableLineage, node: int, extent: str) -> list[int]:
    """Return the nodes to delete, in order. By default, a short transient track goes as a whole."""
    if extent == "track":
        return lineage.get_tracklet(node)
    nodes = lineage.get_tracklet(node, MAX_FALSE_TRACK_LENGTH)
    is_transient = (
        len(nodes) <= MAX_FALSE_TRACK_LENGTH
        and lineage.get_frame(nodes[0]) > 0
        and lineage.get_frame(nodes[-1]) < lineage.metadata.frame_count - 1
        and not lineage.get_neighbors(nodes[-1], FORWARD)
    )
    return nodes if extent == "auto" and is_transient else [node]


def find_merge_run(
    lineage: EditableLineage, nodes: list[int], direction: int, extent: str
) -> list[list[int]]:
    """Return the groups of nodes to merge on one side of `nodes`, frame by frame.

    The run is explained by a common mother, or by the end of all but one of the tracks.
    """
    groups: list[list[int]] = []
    max_count = MAX_PROPAGATION_FRAMES[extent]
    is_touching = are_masks_touching(lineage, nodes) or extent == "track"
    while len(groups) < max_count:
        t = lineage.get_frame(nodes[0]) + direction
        if not 0 <= t < lineage.metadata.frame_count:
            break
        neighbors = [lineage.get_neighbors(node, direction) for node in nodes]
        if direction == BACKWARD and neighbors[0] and neighbors.count(neighbors[0]) == len(nodes):
            return groups if len(groups) < MAX_DIVISION_SHIFT or extent == "track" else []
        if any(len(group) > 1 for group in neighbors):
            break
        nodes = [n for node in nodes for n in _follow_track(lineage, node, direction)]
        if len(nodes) < 2:
            return groups if is_touching else []
        if not are_masks_touching(lineage, nodes):
            if extent == "track":
                break
            is_touching = False
        groups.append(nodes)
    return groups if extent == "track" else []


def find_split_runs(
    lineage: EditableLineage, node: int, parts: list[Mask], extent: str
) -> tuple[SplitRun, SplitRun]:
    """Return the runs before and after `node`, whose mask is split into `parts`."""
    before, after = (
        _follow_split(lineage, node, parts, direction, extent) for direction in (BACKWARD, FORWARD)
    )
    for run, other, last_t in (
        (before, after, 0),
        (after, before, lineage.metadata.frame_count - 1),
    ):
        last_node = run.steps[-1][0] if run.steps else node
        # Cells that collide can stay merged up to the first or last frame of the movie.
        is_persistent = other.partners and lineage.get_frame(last_node) == last_t
        if not (run.is_explained or is_persistent or extent == "track"):
            run.steps = []
    return before, after


def _follow_split(
    lineage: EditableLineage, node: int, parts: list[Mask], direction: int, extent: str
) -> SplitRun:
    run, min_area = SplitRun(), lineage.get_mask(node).area / 2
    max_count = MAX_PROPAGATION_FRAMES[extent]
    while True:
        if len(lineage.get_neighbors(node, direction)) > 1:
            run.is_explained = len(run.steps) < MAX_DIVISION_SHIFT
            return run
        following = _follow_track(lineage, node, direction)
        run.partners = _find_partners(lineage, node, following, direction)
        run.is_explained = bool(run.partners)
        if run.is_explained or not following or len(run.steps) == max_count:
            return run
        mask = lineage.get_mask(following[0])
        step = np.subtract(mask.position, lineage.get_mask(node).position)
        seeds = np.array([part.position for part in parts]) + step
        new_parts = split_at_seeds(mask, seeds, lineage.pixels_per_diameter)
        if (
            len(new_parts) < len(parts)
            or min(part.area for part in new_parts) < MIN_PART_FRACTION * mask.area / len(parts)
            or (mask.area < min_area and extent == "auto")
        ):
            return run
        node, parts = following[0], new_parts
        run.steps.append((node, parts))


def _follow_track(lineage: EditableLineage, node: int, direction: int) -> list[int]:
    """Return the same cell's node in the adjacent frame; an empty list if it has none."""
    t = lineage.get_frame(node) + direction
    following = islice(lineage.iterate_tracklet(node, direction), 1)
    return [other for other in following if lineage.get_frame(other) == t]


def _find_partners(
    lineage: EditableLineage, node: int, following: list[int], direction: int
) -> list[int]:
    """Return the cells of the adjacent frame that are missing from the frame of `node`."""
    t, mask = lineage.get_frame(node), lineage.get_mask(node)
    if not 0 <= t + direction < lineage.metadata.frame_count:
        return []
    is_shrinking = any(lineage.get_mask(n).area < MAX_AREA_FRACTION * mask.area for n in following)
    partners = []
    for other in lineage.find_nearest_nodes(t + direction, node, 4):
        linked_frames = map(lineage.get_frame, lineage.get_neighbors(other, -direction))
        if t not in linked_frames and (
            compute_overlap_area(mask, lineage.get_mask(other))
            > MIN_COVERED_FRACTION * lineage.get_mask(other).area
            or (is_shrinking and lineage.measure_distance(node, other) < 1)
        ):
            partners.append(other)
    return partners


def are_masks_touching(lineage: EditableLineage, nodes: list[int]) -> bool:
    """Return whether the masks of `nodes` are connected when small gaps are closed."""
    masks = list(map(lineage.get_mask, nodes))
    starts = np.min([mask.origin for mask in masks], 0)
    stops = np.max([np.add(mask.origin, mask.shape) for mask in masks], 0)
    radii = np.ceil(MAX_FRAGMENT_GAP / 2 * lineage.pixels_per_diameter).astype(int)
    if (stops - starts > np.sum([mask.shape + 2 * radii for mask in masks], 0)).any():
        return False
    box = tuple(map(slice, starts.tolist(), stops.tolist()))
    pixels = np.any([mask.crop_to_box(box) for mask in masks], 0)
    return ndimage.label(ndimage.maximum_filter(pixels, 2 * radii + 1, mode="constant"))[1] == 1
