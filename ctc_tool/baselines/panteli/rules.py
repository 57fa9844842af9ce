"""Panteli et al.'s tracking-assisted segmentation: collision, mitosis and apoptosis by rule.

A cell's tracked region is translated by the Siamese tracker's displacement. In the forward
direction the region is the bounding box, as in SiamFC. In the backward direction it is the mask,
because a box would also contain the centroids of neighbours that do not collide.
"""

from typing import Any

import numpy as np

from ctc_tool.baselines.panteli.siamese import SiameseTracker
from ctc_tool.config.settings import TrackingSettings
from ctc_tool.core.detections import Detections
from ctc_tool.core.lineage import Link, create_node_attributes
from ctc_tool.core.mask import Mask
from ctc_tool.core.mask_editing import move_mask, split_mask
from ctc_tool.utils.progress import track_progress

MAX_SPLIT_ITERATIONS = 3


def track_and_resegment(
    detections: Detections,
    tracker: SiameseTracker,
    settings: TrackingSettings,
    allow_mask_split: bool,
) -> tuple[list[dict[str, Any]], list[Link]]:
    """Link consecutive frames, and split the merged masks of colliding cells if allowed.

    Returns:
        The node attributes after splitting, and the links as indices into them.
    """
    nodes: list[dict[str, Any]] = []
    links: list[Link] = []
    previous_masks: list[Mask] = []
    for t in track_progress(range(detections.frame_count), "Tracking", detections.frame_count):
        masks = [detections.masks[index] for index in detections.get_frame_indices(t)]
        if previous_masks and masks:
            if settings.collisions and allow_mask_split:
                masks = _split_collisions(masks, _get_centroids(previous_masks), tracker, t)
            first_node = len(nodes)
            matches = _match_masks(previous_masks, masks, tracker, t, settings.divisions)
            links += [
                (first_node - len(previous_masks) + source, first_node + target, np.nan)
                for source, target in matches
            ]
        nodes += [create_node_attributes(t, mask) for mask in masks]
        previous_masks = masks
    return nodes, links


def _split_collisions(
    masks: list[Mask], previous_centroids: np.ndarray, tracker: SiameseTracker, t: int
) -> list[Mask]:
    """Split each mask of frame `t` whose backward region contains several previous centroids."""
    final_masks: list[Mask] = []
    for _ in range(MAX_SPLIT_ITERATIONS):
        split_parts: list[Mask] = []
        displacements = tracker.estimate_displacements(_get_centroids(masks), t, t - 1)
        for mask, displacement in zip(masks, displacements, strict=True):
            region = move_mask(mask, mask.position + displacement)
            seed_indices = _find_points_in_mask(region, previous_centroids)
            seeds = previous_centroids[seed_indices] - displacement
            parts = split_mask(mask, seeds) if len(seeds) > 1 else [mask]
            (split_parts if len(parts) > 1 else final_masks).extend(parts)
        masks = split_parts
        if not masks:
            break
    return final_masks + masks


def _match_masks(
    previous_masks: list[Mask],
    masks: list[Mask],
    tracker: SiameseTracker,
    t: int,
    allow_divisions: bool,
) -> list[tuple[int, int]]:
    """Return (index in frame `t - 1`, index in frame `t`) matches by the paper's equation 1.

    A source with no match is an apoptosis, with one a continuation, and with several a mitosis.
    """
    previous_centroids, centroids = _get_centroids(previous_masks), _get_centroids(masks)
    displacements = tracker.estimate_displacements(previous_centroids, t - 1, t)
    predicted_centroids = previous_centroids + displacements
    pairs = {
        (source, target)
        for source, region in enumerate(map(move_mask, previous_masks, predicted_centroids))
        for target in _find_points_in_box(region, centroids).tolist()
    }
    pairs |= {
        (source, target)
        for target, mask in enumerate(masks)
        for source in _find_points_in_mask(mask, predicted_centroids)
    }
    # A lineage has no merges, so a target with several candidate sources takes the nearest.
    source_by_target: dict[int, int] = {}
    matched_sources: set[int] = set()
    for _, source, target in sorted(
        (np.linalg.norm(predicted_centroids[source] - centroids[target]), source, target)
        for source, target in pairs
    ):
        if target not in source_by_target and (allow_divisions or source not in matched_sources):
            source_by_target[target] = source
            matched_sources.add(source)
    return [(source, target) for target, source in source_by_target.items()]


def _get_centroids(masks: list[Mask]) -> np.ndarray:
    return np.array([mask.position for mask in masks])


def _find_points_in_box(mask: Mask, points: np.ndarray) -> np.ndarray:
    """Return the indices of the (n, 2) `points` that lie in the mask's bounding box."""
    local_points = np.rint(points) - mask.origin
    return np.flatnonzero(((local_points >= 0) & (local_points < mask.shape)).all(1))


def _find_points_in_mask(mask: Mask, points: np.ndarray) -> list[int]:
    """Return the indices of the (n, 2) `points` that lie on a pixel of the mask."""
    indices = _find_points_in_box(mask, points)
    local_points = np.rint(points[indices]).astype(int) - mask.origin
    return indices[mask.pixels[tuple(local_points.T)]].tolist()
