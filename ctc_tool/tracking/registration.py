"""The common motion of the cells: a translation per frame, then the local flow of neighbors.

Both are estimated from the detections alone, so they also apply to masks without images.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from ctc_tool.core.detections import Detections
from ctc_tool.tracking.candidates import find_nearest_neighbors
from ctc_tool.tracking.geometry import compute_length

# The standard deviations of a good match: in diameters, and in log area.
MATCH_DISTANCE_SIGMA = 0.3
MATCH_SIZE_SIGMA = 0.2
# A pair of frames whose mean match quality is at least this needs no search for a translation.
MIN_MATCH_QUALITY = 0.7
# The search range, as a fraction of the frame along each axis.
MAX_SHIFT_FRACTION = 0.4
SEARCH_SAMPLE_SIZE = 60
SEARCH_PEAK_COUNT = 4
# A translation must raise the summed match quality by this plus a fraction of the unshifted sum.
MIN_QUALITY_GAIN, MIN_RELATIVE_GAIN = 1.2, 0.15
MIN_STANDARD_ERRORS = 3
FLOW_NEIGHBOR_COUNT = 10
FLOW_ROUNDS = 3
# The fraction of the steps' variance that the neighbors must explain for a local flow to be used.
MIN_FLOW_COHERENCE = 0.15


def register_detections(detections: Detections, is_reliable: np.ndarray) -> Detections:
    """Return `detections` with `frame_offsets` and `flow`, unless it has offsets already.

    Args:
        is_reliable: (n,) booleans: the detections to estimate from, which do not overlap.
    """
    if detections.frame_offsets is not None:
        return detections
    scale, reliable = detections.pixels_per_diameter, np.flatnonzero(is_reliable)
    points = detections.position[reliable] / scale
    sizes = np.log(detections.area[reliable])
    times, starts = np.unique(detections.t[reliable], return_index=True)
    frames = list(zip(np.split(points, starts[1:]), np.split(sizes, starts[1:]), strict=True))
    limit = MAX_SHIFT_FRACTION * np.array(detections.shape) / scale
    shifts = np.zeros((detections.frame_count, len(scale)))
    pairs = [_FramePair(*source, *target) for source, target in pairwise(frames)]
    expected = shifts[0]
    for t, pair in zip(times[1:], pairs, strict=True):
        shifts[t] = expected = pair.estimate_shift(expected, limit)
    # The first frames of a drift have no earlier shift to support theirs.
    for t, pair in zip(times[:0:-1], pairs[::-1], strict=True):
        if np.linalg.norm(expected) > MATCH_DISTANCE_SIGMA > np.linalg.norm(shifts[t]):
            shifts[t] = pair.estimate_shift(expected, limit)
        expected = shifts[t]
    registered = replace(detections, frame_offsets=shifts.cumsum(0) * scale)
    flow = _estimate_flow(registered, reliable)
    return registered if flow is None else replace(registered, flow=flow * scale)


def _compute_match_quality(distance: np.ndarray, size_change: np.ndarray) -> np.ndarray:
    """Return 1 for a perfect match, and less with distance (diameters) and log area change."""
    deviation = (distance / MATCH_DISTANCE_SIGMA) ** 2 + (size_change / MATCH_SIZE_SIGMA) ** 2
    return np.exp(-deviation / 2)


class _FramePair:
    """The centroids, in diameters, and log areas of the cells of two frames."""

    def __init__(
        self,
        sources: np.ndarray,
        source_sizes: np.ndarray,
        targets: np.ndarray,
        target_sizes: np.ndarray,
    ) -> None:
        self.sources, self.source_sizes = sources, source_sizes
        self.targets, self.target_sizes = targets, target_sizes
        self.tree = KDTree(targets, balanced_tree=False)

    def estimate_shift(self, expected: np.ndarray, limit: np.ndarray) -> np.ndarray:
        """Return the translation from sources to targets; `expected` is an adjacent pair's."""
        shift = np.zeros_like(expected)
        quality = self.match(shift)[1].sum()
        # A drift that continues needs no margin over a stage at rest.
        if np.linalg.norm(expected) > MATCH_DISTANCE_SIGMA:
            shift, quality = max((shift, quality), self.refine(expected), key=lambda x: x[1])
        if quality < MIN_MATCH_QUALITY * min(len(self.sources), len(self.targets)):
            min_quality = MIN_QUALITY_GAIN + (1 + MIN_RELATIVE_GAIN) * quality
            candidates = map(self.refine, self.find_peaks(limit))
            shift, _ = max([(shift, min_quality), *candidates], key=lambda x: x[1])
        residuals = self.match(shift)[0]
        residuals = residuals[compute_length(residuals) < 1]
        if len(residuals) < 3:
            return shift
        median = np.median(residuals, 0)
        standard_error = np.median(compute_length(residuals - median)) / np.sqrt(len(residuals) - 2)
        return shift + median * (np.linalg.norm(median) > MIN_STANDARD_ERRORS * standard_error)

    def refine(self, shift: np.ndarray) -> tuple[np.ndarray, float]:
        """Return `shift` plus the mean residual of its matches, and the summed quality there."""
        residuals, quality = self.match(shift)
        shift = shift + quality @ residuals / (quality.sum() + 1e-9)
        return shift, self.match(shift)[1].sum()

    def match(self, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, per shifted source, the vector to its nearest target and the match quality."""
        distance, nearest = self.tree.query(self.sources + shift)
        quality = _compute_match_quality(distance, self.target_sizes[nearest] - self.source_sizes)
        return self.targets[nearest] - self.sources - shift, quality

    def find_peaks(self, limit: np.ndarray) -> np.ndarray:
        """Return the most frequent vectors, within ±`limit`, between cells of similar size."""
        sample = slice(None, None, len(self.sources) // SEARCH_SAMPLE_SIZE + 1)
        vectors = self.targets - self.sources[sample, None]
        size_change = self.target_sizes - self.source_sizes[sample, None]
        is_allowed = (np.abs(vectors) <= limit).all(2) & (
            np.abs(size_change) < 3 * MATCH_SIZE_SIGMA
        )
        vectors = vectors[is_allowed]
        weights = _compute_match_quality(np.zeros(1), size_change[is_allowed])
        bin_size = 2 * MATCH_DISTANCE_SIGMA
        bin_counts = (2 * limit / bin_size + 2).astype(int)
        peaks, votes = [], []
        # A peak that a bin boundary splits in one grid lies within a bin of the other.
        for phase in (0, 0.5):
            bins = np.ravel_multi_index(
                ((vectors + limit) / bin_size + phase).astype(int).T, bin_counts
            )
            _, bins = np.unique(bins, return_inverse=True)
            votes.append(np.bincount(bins, weights))
            peaks.append([np.bincount(bins, weights * axis) / votes[-1] for axis in vectors.T])
        best = np.argsort(-np.concatenate(votes), kind="stable")[:SEARCH_PEAK_COUNT]
        return np.hstack(peaks).T[best]


def _estimate_flow(detections: Detections, reliable: np.ndarray) -> np.ndarray | None:
    """Return the (n, axes) mean steps of the neighbors in diameters; None if incoherent."""
    if not len(reliable):
        return None
    position, size = detections.scaled_position, np.log(detections.area)
    all_indices = np.arange(len(detections))
    neighbors = find_nearest_neighbors(
        detections, all_indices, reliable, 0, FLOW_NEIGHBOR_COUNT + 1
    )
    neighbors = neighbors[:, 1:]
    flow = None
    for _ in range(FLOW_ROUNDS):
        current = (
            replace(detections, flow=flow * detections.pixels_per_diameter)
            if flow is not None
            else detections
        )
        nearest = find_nearest_neighbors(current, all_indices, reliable, 1, 1)[:, 0]
        steps = position[nearest] - position
        residual = compute_length(steps if flow is None else steps - flow)
        weights = _compute_match_quality(residual / 2, size[nearest] - size) * (nearest >= 0)
        neighbor_weights = weights[neighbors] * (neighbors >= 0)
        mean = np.einsum("ij,ijk->ik", neighbor_weights, steps[neighbors])
        mean /= neighbor_weights.sum(1, keepdims=True) + 1
        variance, covariance, mean_variance = (
            weights @ (a * b).sum(1) + 1e-9
            for a, b in ((steps, steps), (steps, mean), (mean, mean))
        )
        if covariance < np.sqrt(MIN_FLOW_COHERENCE * variance * mean_variance):
            break
        flow = mean * min(1.3, covariance / mean_variance)
    return flow
