"""A lineage from masks that were repainted in another program.

A label is a cell's identity, so painting with a track's label extends that track. Where a track no
longer matches its line in the track file, its ends are left to the solver.
"""

import math
from collections import defaultdict
from itertools import pairwise

import numpy as np

from ctc_tool.core.editable_lineage import BACKWARD, FORWARD
from ctc_tool.core.lineage import create_node_attributes
from ctc_tool.core.lineage_graph import STARTS_TRACK, LineageGraph
from ctc_tool.core.mask import Mask, compute_overlap_area, extract_masks_by_label
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.tracks import find_divisions
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.pipeline.edit.relinking import RelinkRequest
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress

# In diameters. Beyond this step, a label outside its track's frames is assumed to be reused.
MAX_STEP = 3.0
# If fewer of the cells keep their label, the masks are assumed not to be the result's.
MIN_KEPT_FRACTION = 0.5


def rebuild_result(
    request: RelinkRequest,
    metadata: RunMetadata,
    lines: list[TrackLine],
    masks: dict[int, dict[int, Mask]],
    confidences: dict[tuple[int, int], tuple[float, bool]],
) -> Result:
    """Return the result of masks that may contradict the track lines.

    Args:
        request: Receives the ends of the tracks that differ from their lines.
        masks: By frame index and label.
        confidences: (confidence of the incoming link, is interpolated) by (label, frame index).
    """
    detections = [(label, t) for t in sorted(masks) for label in masks[t]]
    nodes_by_label: dict[int, list[int]] = defaultdict(list)
    attributes, stored_links = [], []
    for node, (label, t) in enumerate(detections):
        confidence, is_interpolated = confidences.get((label, t), (math.nan, False))
        attributes.append(create_node_attributes(t, masks[t][label], is_interpolated))
        stored_links.append({"confidence": confidence})
        nodes_by_label[label].append(node)
    lines_by_label, divisions = {line.label: line for line in lines}, find_divisions(lines)
    links = []

    def get_frame(node: int) -> int:
        return detections[node][1]

    def is_declared(node: int) -> bool:
        line = lines_by_label.get(detections[node][0])
        return line is not None and line.begin <= get_frame(node) <= line.end

    def is_near(source: int, target: int) -> bool:
        first, second = attributes[source]["mask"], attributes[target]["mask"]
        diameters = np.maximum(first.shape, second.shape)
        step = np.subtract(first.position, second.position) / diameters
        return bool(np.linalg.norm(step) <= MAX_STEP)

    declared_count = sum(line.end - line.begin + 1 for line in lines)
    _check_kept_count(sum(map(is_declared, range(len(detections)))), declared_count, "the masks")
    for label, nodes in nodes_by_label.items():
        for source, target in pairwise(nodes):
            is_adjacent = get_frame(target) == get_frame(source) + 1
            if is_declared(source) and is_declared(target):
                links.append((source, target, stored_links[target]))
            elif is_adjacent and is_near(source, target):
                links.append((source, target, {"confidence": math.nan}))
            else:
                request.endpoints |= {(source, FORWARD), (target, BACKWARD)}
        line = lines_by_label.get(label)
        if line is None or get_frame(nodes[0]) != line.begin:
            request.endpoints.add((nodes[0], BACKWARD))
        if line is None or get_frame(nodes[-1]) != line.end:
            request.endpoints.add((nodes[-1], FORWARD))
    for line in (line for line in lines if line.parent):
        sources, targets = nodes_by_label[line.parent][-1:], nodes_by_label[line.label][:1]
        if not (sources and targets and get_frame(sources[0]) < get_frame(targets[0])):
            request.endpoints.update((source, FORWARD) for source in sources)
            request.endpoints.update((target, BACKWARD) for target in targets)
            continue
        source, target = sources[0], targets[0]
        if request.endpoints.isdisjoint({(source, FORWARD), (target, BACKWARD)}):
            if get_frame(target) == get_frame(source) + 1 and line.parent not in divisions:
                stored_links[target][STARTS_TRACK] = True
            links.append((source, target, stored_links[target]))
        elif is_near(source, target):
            links.append((source, target, {"confidence": math.nan}))
        else:
            request.endpoints |= {(source, FORWARD), (target, BACKWARD)}
    labels = {node: label for node, (label, _) in enumerate(detections)}
    return Result(LineageGraph.from_elements(enumerate(attributes), links), metadata, labels)


def apply_repainted_masks(result: Result, source: ImageSource, request: RelinkRequest) -> Result:
    """Return `result` with the masks of `source`, a repainted copy of all its label images.

    Raises:
        InputError: `source` has another size than the result, or other labels for most cells.
    """
    metadata, lineage = result.metadata, result.lineage
    movie = open_masks(source)
    name = movie.name
    if (len(movie), *movie.shape) == (1, metadata.frame_count, *metadata.shape):
        movie = open_masks(movie[0])  # Fiji saves an imported image sequence as z slices.
    if (len(movie), movie.shape) != (metadata.frame_count, metadata.shape):
        raise InputError(
            f"{name} has {len(movie)} frames of {format_shape(movie.shape)}, but the result "
            f"has {metadata.frame_count} of {format_shape(metadata.shape)}. Give all its masks."
        )
    frames = map_in_order(lambda t: extract_masks_by_label(movie[t]), range(len(movie)))
    masks = dict(enumerate(track_progress(frames, "Reading masks", len(movie))))
    confidences, kept_count = {}, 0
    for track in result.tracks:
        for t, node in enumerate(track.nodes, track.begin):
            old, new = lineage.nodes[node]["mask"], masks[t].get(track.label)
            if new is not None and (new == old or compute_overlap_area(old, new)):
                kept_count += 1
                links = lineage.pred[node].values()
                confidence = next((link["confidence"] for link in links), math.nan)
                confidences[track.label, t] = (
                    confidence,
                    new == old and lineage.nodes[node]["restored"],
                )
    _check_kept_count(kept_count, len(lineage), name)
    lines = [
        TrackLine(track.label, track.begin, track.end, track.parent) for track in result.tracks
    ]
    rebuilt = rebuild_result(request, metadata, lines, masks, confidences)
    rebuilt.lineage.graph.update(lineage.graph)
    return Result(rebuilt.lineage, metadata, rebuilt.stored_labels, result.edits)


def _check_kept_count(kept_count: int, cell_count: int, masks_name: str) -> None:
    if kept_count < MIN_KEPT_FRACTION * cell_count:
        raise InputError(
            f"Only {kept_count} of the result's {cell_count} cells have their label in "
            f"{masks_name}. Repaint the result's own masks, without renumbering them."
        )
