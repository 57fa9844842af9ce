"""Features of links that skip frames."""

import numpy as np

from ctc_tool.core.detections import APPEARANCE_FEATURES
from ctc_tool.core.table import Table
from ctc_tool.tracking.candidates import find_nearest_neighbors
from ctc_tool.tracking.features.common import (
    add_prefix,
    compute_appearance_distance,
    compute_log_probability,
    compute_max_of_others,
    create_feature_table,
)
from ctc_tool.tracking.features.link import compute_endpoint_features
from ctc_tool.tracking.geometry import compute_displacement, compute_length
from ctc_tool.tracking.soft_assignment import SoftAssignment


def compute_gap_features(
    assignment: SoftAssignment,
    pairs: np.ndarray,
    pair_features: Table,
    pair_logits: np.ndarray,
    typical_step: float,
) -> Table:
    """Return one row for each of (n, 2) `pairs` of a track's end and a later track's start."""
    detections = assignment.detections
    source, target = pairs.T
    frame_distance = detections.t[target] - detections.t[source]
    displacement = compute_displacement(detections, source, target)
    residual = displacement / frame_distance[:, None] - assignment.incoming_displacement[source]
    before, after = assignment.predecessors[2, source], assignment.successors[2, target]
    counts = np.bincount(detections.t, assignment.existence, detections.frame_count)
    score = pair_logits - np.log(frame_distance)
    names = APPEARANCE_FEATURES[:3]
    return create_feature_table(
        **pair_features,
        pair_logit=pair_logits,
        log_frame_distance=np.log(frame_distance),
        source_margin=score - compute_max_of_others(source, score, -10),
        target_margin=score - compute_max_of_others(target, score, -10),
        diffusion_distance=np.log1p(
            compute_length(displacement) / np.sqrt(frame_distance) / typical_step
        ),
        incoming_residual=np.log1p(compute_length(residual) / typical_step),
        **add_prefix("track_change", compute_appearance_distance(detections, before, after, names)),
        source_occluder_distance=_compute_occluder_distance(assignment, source, 1),
        target_occluder_distance=_compute_occluder_distance(assignment, target, -1),
        detection_count_ratio=np.minimum(
            counts[detections.t[source] + 1] / counts[detections.t[source]], 1
        ),
        past_track_length=assignment.past_track_length[source],
        future_track_length=assignment.future_track_length[target],
        source_disappearance=compute_log_probability(assignment.disappearance_probability[source]),
        target_appearance=compute_log_probability(assignment.appearance_probability[target]),
        **compute_endpoint_features(assignment, source, target),
    )


def _compute_occluder_distance(
    assignment: SoftAssignment, indices: np.ndarray, frame_offset: int
) -> np.ndarray:
    """Return the distance to the nearest detection `frame_offset` frames away, at most 3."""
    detections = assignment.detections
    is_near = np.isin(detections.t, detections.t[indices] + frame_offset)
    likely = np.flatnonzero(is_near & (assignment.existence > 0.5))
    occluders = find_nearest_neighbors(detections, indices, likely, frame_offset, 1)[:, 0]
    distance = compute_length(compute_displacement(detections, occluders, indices))
    return np.where(occluders < 0, 3, distance.clip(max=3))
