"""Selection of the lineages that start at given markers, for partially annotated datasets."""

import logging
from pathlib import Path

import networkx as nx
import numpy as np

from ctc_tool.core.mask import Mask, extract_masks, render_label_image
from ctc_tool.core.result import Result
from ctc_tool.errors import InputError
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.io.images.labels import read_labels

logger = logging.getLogger(__name__)

# The last frame in which a lineage may start, if its cell was not detected at the marker.
MAX_START_FRAME = 3


def read_markers(path: Path, shape: tuple[int, ...]) -> list[Mask]:
    """Return the objects of a label image of frame 0, which must have the frame shape `shape`."""
    labels = read_labels(path)
    if labels.shape != shape:
        raise InputError(
            f"{path} is {format_shape(labels.shape)}, but the frames are {format_shape(shape)}. "
            "Give the markers of this sequence."
        )
    if not (markers := extract_masks(labels)):
        raise InputError(f"{path} contains no marker. Mark the cells to track in the first frame.")
    return markers


def select_marked_lineages(result: Result, markers: list[Mask]) -> Result:
    """Return `result` with only the marked cells and their descendants. No mask or link changes.

    A marker selects the cell of frame 0 that overlaps it most. If there is none, it selects the
    nearest unselected lineage that starts by `MAX_START_FRAME` and within one cell size.

    Args:
        result: The result for all cells.
        markers: The markers in frame 0.
    """
    lineage = result.lineage
    masks = dict(lineage.nodes(data="mask"))
    start_frames = {node: t for node, t in lineage.nodes(data="t") if not lineage.in_degree[node]}
    first_nodes = [node for node, t in start_frames.items() if t == 0]
    labels = render_label_image(
        enumerate((masks[node] for node in first_nodes), 1),
        result.metadata.shape,
        np.min_scalar_type(len(first_nodes)).type,
    )
    roots, uncovered_markers = set(), []
    for marker in markers:
        overlap_areas = np.bincount(labels[marker.box][marker.pixels])[1:]
        if overlap_areas.any():
            roots.add(first_nodes[overlap_areas.argmax()])
        else:
            uncovered_markers.append(marker)
    candidates = {
        node: masks[node]
        for node, t in start_frames.items()
        if t <= MAX_START_FRAME and node not in roots
    }
    roots |= _match_nearest_masks(uncovered_markers, candidates)
    logger.info(f"Selected {len(roots)} of {len(start_frames)} lineages at {len(markers)} markers.")
    selected_nodes = roots.union(*(nx.descendants(lineage, root) for root in roots))
    selected_lineage = lineage.copy()
    selected_lineage.remove_nodes_from(masks.keys() - selected_nodes)
    return Result(selected_lineage, result.metadata)


def _match_nearest_masks(markers: list[Mask], masks: dict[int, Mask]) -> set[int]:
    """Return the keys of the masks that a greedy one-to-one matching assigns to `markers`.

    Each axis is measured in units of the mask's extent, so the voxel spacing is not needed.
    """
    if not markers or not masks:
        return set()
    positions = np.array([mask.position for mask in masks.values()])
    extents = np.array([mask.shape for mask in masks.values()])
    nodes, pairs = list(masks), []
    for marker_index, marker in enumerate(markers):
        distances = np.linalg.norm((positions - marker.position) / extents, axis=1)
        pairs += [(distances[i], marker_index, nodes[i]) for i in np.flatnonzero(distances <= 1)]
    marker_by_node: dict[int, int] = {}
    for _, marker_index, node in sorted(pairs):
        if node not in marker_by_node and marker_index not in marker_by_node.values():
            marker_by_node[node] = marker_index
    return set(marker_by_node)
