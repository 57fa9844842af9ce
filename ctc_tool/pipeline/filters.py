"""Removal of masks by area and intensity, and of tracks by length: the `filter` settings."""

import math
from collections import defaultdict
from collections.abc import Sequence

import networkx as nx
import numpy as np

from ctc_tool.config.settings import FilterSettings
from ctc_tool.core.lineage import restrict_to_nodes
from ctc_tool.core.mask import Mask
from ctc_tool.utils.parallel import map_in_order


def passes_bounds(mask: Mask, image: np.ndarray | None, settings: FilterSettings) -> bool:
    """Return whether the area of `mask` and its mean in the frame `image` are within the bounds."""
    if not settings.min_area <= mask.area <= (settings.max_area or math.inf):
        return False
    if image is None or not settings.has_intensity_bounds:
        return True
    intensity = image[mask.box][mask.pixels].mean(dtype=float)
    return (settings.min_intensity is None or intensity >= settings.min_intensity) and (
        settings.max_intensity is None or intensity <= settings.max_intensity
    )


def filter_masks(
    lineage: nx.DiGraph, frames: Sequence[np.ndarray] | None, settings: FilterSettings, workers: int
) -> nx.DiGraph:
    """Remove the nodes that fail `passes_bounds`. A track continues across them with a gap link.

    Args:
        frames: The images. They are read only if there is an intensity bound.
        workers: The number of frames that are read concurrently.
    """
    if not (settings.min_area or settings.max_area or settings.has_intensity_bounds):
        return lineage
    masks_by_frame = defaultdict(list)
    for node, attributes in lineage.nodes(data=True):
        masks_by_frame[attributes["t"]].append((node, attributes["mask"]))

    def find_failing_nodes(t: int) -> list[int]:
        image = frames[t] if frames is not None and settings.has_intensity_bounds else None
        masks = masks_by_frame[t]
        return [node for node, mask in masks if not passes_bounds(mask, image, settings)]

    failing_nodes = map_in_order(find_failing_nodes, list(masks_by_frame), workers)
    return _remove_nodes(lineage, {node for nodes in failing_nodes for node in nodes})


def filter_short_tracks(lineage: nx.DiGraph, min_length: int, frame_count: int) -> nx.DiGraph:
    """Remove the cells that are detected in fewer than `min_length` frames.

    A cell's length includes its longest chain of descendants, so a mother is kept however soon she
    divides. Interpolated masks do not count. Of short daughters, the longest is kept as the
    continuation of the mother, and so are those that the end of the movie truncates.
    """
    if min_length <= 1:
        return lineage
    frame_by_node = dict(lineage.nodes(data="t"))
    is_interpolated = dict(lineage.nodes(data="restored"))
    children_by_node = {node: list(children) for node, children in lineage.adjacency()}
    nodes = sorted(frame_by_node, key=frame_by_node.__getitem__)
    length: dict[int, int] = {}
    reaches_end: dict[int, bool] = {}
    for node in reversed(nodes):
        children = children_by_node[node]
        length[node] = (not is_interpolated[node]) + max(
            map(length.__getitem__, children), default=0
        )
        reaches_end[node] = frame_by_node[node] == frame_count - 1 or any(
            map(reaches_end.__getitem__, children)
        )
    removed = {
        node for node, degree in lineage.in_degree if not degree and length[node] < min_length
    }
    for node in nodes:
        children = children_by_node[node]
        if node in removed:
            removed.update(children)
        elif len(children) > 1:
            longest = max(children, key=lambda child: (reaches_end[child], length[child]))
            removed.update(
                child
                for child in children
                if child != longest and length[child] < min_length and not reaches_end[child]
            )
    return _remove_nodes(lineage, removed)


def _remove_nodes(lineage: nx.DiGraph, removed: set[int]) -> nx.DiGraph:
    if not removed:
        return lineage
    nodes = lineage.nodes(data=True)
    return restrict_to_nodes(lineage, {node: data for node, data in nodes if node not in removed})
