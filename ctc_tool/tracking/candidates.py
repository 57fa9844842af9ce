"""Candidate pairs: detections that are close in space and time."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ctc_tool.core.detections import FIRST_SUPERPIXEL_FEATURE, Detections
from ctc_tool.core.table import Table

# The default limit on the length of a link, in diameters.
DEFAULT_MAX_DISTANCE = 6.0


class Candidates(NamedTuple):
    """(n, 1 to 3) detection indices, source first, and n rows of features."""

    nodes: np.ndarray
    features: Table


def find_nearest_neighbors(
    detections: Detections,
    queries: np.ndarray,
    among: np.ndarray,
    frame_step: int,
    count: int,
    max_distance: float = DEFAULT_MAX_DISTANCE,
) -> np.ndarray:
    """Return the (queries, count) nearest detections `frame_step` frames later; -1 for none.

    Args:
        queries: Indices of the detections to search from.
        among: Indices of the detections that can be found.
        max_distance: In diameters, after removing the common motion.
    """
    if not len(among) or not len(queries):
        return np.full((len(queries), count), -1)

    def get_points(indices: np.ndarray, step: int, flow_steps: int) -> np.ndarray:
        position = detections.scaled_position[indices]
        if flow_steps > 0 and detections.flow is not None:
            position += flow_steps * detections.flow[indices] / detections.pixels_per_diameter
        # With time as an axis that is stretched beyond `max_distance`, one tree serves all frames.
        return np.column_stack([(detections.t[indices] + step) * 100 * max_distance, position])

    tree = KDTree(get_points(among, 0, -frame_step), balanced_tree=False, compact_nodes=False)
    points = get_points(queries, frame_step, frame_step)
    _, found = tree.query(points, range(1, count + 1), distance_upper_bound=max_distance)
    return np.append(among, -1)[found]


def find_neighbor_pairs(
    detections: Detections,
    sources: np.ndarray,
    targets: np.ndarray,
    frame_step: int,
    count: int,
    max_distance: float = DEFAULT_MAX_DISTANCE,
) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted (n, 2) pairs in which either is among the other's `count` nearest.

    The second array is each pair's (n,) lower rank in those two lists, from 0.
    """
    forward = find_nearest_neighbors(detections, sources, targets, frame_step, count, max_distance)
    backward = find_nearest_neighbors(
        detections, targets, sources, -frame_step, count, max_distance
    )
    first = np.r_[sources.repeat(count), backward.ravel()]
    second = np.r_[forward.ravel(), targets.repeat(count)]
    keys = (first * len(detections) + second) * count + np.arange(len(first)) % count
    keys, ranks = np.divmod(np.sort(keys[(first >= 0) & (second >= 0)]), count)
    is_first = np.diff(keys, prepend=-1) > 0
    return np.column_stack(np.divmod(keys[is_first], len(detections))), ranks[is_first]


def list_exclusions(detections: Detections) -> np.ndarray:
    """Return (k, 2) rows of exclusion set and detection: a set per superpixel that is shared."""
    if not detections.has_hypotheses:
        return np.empty((0, 2), int)
    first, count = _get_superpixel_ranges(detections)
    members = np.arange(len(detections)).repeat(count)
    superpixels = first[members] + np.arange(len(members)) - (count.cumsum() - count)[members]
    _, sets, sizes = np.unique(superpixels, return_inverse=True, return_counts=True)
    is_shared = sizes[sets] > 1
    return np.column_stack([(np.cumsum(sizes > 1) - 1)[sets], members])[is_shared]


def find_overlapping(detections: Detections, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return whether the detections `first` and `second` are equal or exclude each other."""
    if not detections.has_hypotheses:
        return first == second
    start, count = _get_superpixel_ranges(detections)
    stop = start + count
    return (start[first] < stop[second]) & (start[second] < stop[first])


def _get_superpixel_ranges(detections: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Return each hypothesis's first superpixel, numbered across frames, and their count."""
    first = detections.features[FIRST_SUPERPIXEL_FEATURE].astype(np.int64)
    return (detections.t << 32) + first, detections.features["superpixel_count"].astype(int)
