"""The baseline linker: matching by mask overlap and distance, without classifiers or images."""

import numpy as np

from ctc_tool.config.settings import TrackingSettings
from ctc_tool.core.detections import Detections
from ctc_tool.core.lineage import Link
from ctc_tool.core.overlap import PackedMasks
from ctc_tool.tracking.candidates import find_neighbor_pairs
from ctc_tool.tracking.formulation import match_pairs

NEIGHBOR_COUNT = 4
# In cell diameters.
MAX_LINK_DISTANCE = 1.5
# The fraction of a daughter's area that its mother must overlap.
MIN_DAUGHTER_OVERLAP = 0.2


def link_by_overlap(detections: Detections, settings: TrackingSettings) -> list[Link]:
    """Match consecutive frames, link unmatched detections as daughters, then close gaps.

    Returns:
        (source index, target index, NaN) links: this linker has no confidence estimate.
    """
    all_indices = np.arange(len(detections))
    pairs, _ = find_neighbor_pairs(detections, all_indices, all_indices, 1, NEIGHBOR_COUNT)
    overlap_areas = PackedMasks(detections.masks).compute_overlap_areas(pairs)
    jaccard = overlap_areas / (detections.area[pairs].sum(1) - overlap_areas)
    scores = np.maximum(0, 0.1 * _compute_proximity(detections, pairs)) + jaccard
    links = match_pairs(detections, pairs, scores)
    if settings.divisions:
        scores = overlap_areas / detections.area[pairs[:, 1]] - MIN_DAUGHTER_OVERLAP
        is_candidate = ~np.isin(pairs[:, 1], links[:, 1]) & np.isin(pairs[:, 0], links[:, 0])
        links = np.r_[links, match_pairs(detections, pairs[is_candidate], scores[is_candidate])]
    for frame_offset in range(2, settings.max_gap + 2):
        track_ends, track_starts = (np.setdiff1d(all_indices, linked) for linked in links.T)
        pairs, _ = find_neighbor_pairs(
            detections, track_ends, track_starts, frame_offset, NEIGHBOR_COUNT
        )
        links = np.r_[links, match_pairs(detections, pairs, _compute_proximity(detections, pairs))]
    return [(source, target, np.nan) for source, target in links.tolist()]


def _compute_proximity(detections: Detections, pairs: np.ndarray) -> np.ndarray:
    """Return a score per (n, 2) pair: 1 at distance 0, falling to 0 at `MAX_LINK_DISTANCE`."""
    positions = detections.scaled_position
    displacements = positions[pairs[:, 1]] - positions[pairs[:, 0]]
    return 1 - np.linalg.norm(displacements, axis=1) / MAX_LINK_DISTANCE
