"""Features of links between consecutive frames."""

import numpy as np

from ctc_tool.core.detections import APPEARANCE_FEATURES
from ctc_tool.core.table import Table
from ctc_tool.tracking.features.common import (
    add_prefix,
    compute_appearance_distance,
    compute_best_competitor_logit,
    compute_log_probability,
    create_feature_table,
    get_evidence,
)
from ctc_tool.tracking.geometry import compute_displacement, compute_length
from ctc_tool.tracking.soft_assignment import SoftAssignment


def compute_link_features(
    assignment: SoftAssignment, pair_features: Table, typical_step: float
) -> Table:
    """Return one row per pair of `assignment`: `pair_features`, competition and motion."""
    source, target = assignment.pairs.T
    detections, logits = assignment.detections, assignment.logits
    displacement = compute_displacement(detections, source, target)
    incoming = assignment.incoming_displacement[source]
    outgoing = assignment.outgoing_displacement[target]
    before, after = assignment.predecessors[2, source], assignment.successors[2, target]
    disappearance = assignment.disappearance_probability[source]
    appearance = assignment.appearance_probability[target]
    existence = assignment.existence
    names = APPEARANCE_FEATURES[:3]

    def compute_relative_length(vectors: np.ndarray) -> np.ndarray:
        return np.log1p(compute_length(vectors) / typical_step)

    return create_feature_table(
        **pair_features,
        pair_logit=logits,
        marginal_logit=assignment.marginal_logits,
        source_competition=assignment.source_competition,
        target_competition=assignment.target_competition,
        incoming_residual=compute_relative_length(displacement - incoming),
        outgoing_residual=compute_relative_length(displacement - outgoing),
        flow_residual=compute_relative_length(displacement - assignment.neighbor_flow[source]),
        incoming_speed=compute_relative_length(incoming),
        outgoing_speed=compute_relative_length(outgoing),
        **add_prefix("past_change", compute_appearance_distance(detections, before, target, names)),
        **add_prefix(
            "future_change", compute_appearance_distance(detections, source, after, names)
        ),
        source_disappearance=compute_log_probability(disappearance),
        target_appearance=compute_log_probability(appearance),
        source_competitor_logit=compute_best_competitor_logit(
            source, appearance * existence[target], logits
        ),
        target_competitor_logit=compute_best_competitor_logit(
            target, disappearance * existence[source], logits
        ),
        past_track_length=assignment.past_track_length[source],
        future_track_length=assignment.future_track_length[target],
        source_neighbor_distance=assignment.neighbor_distance[source],
        target_neighbor_distance=assignment.neighbor_distance[target],
        merge_score=assignment.merge_score[source],
        **compute_endpoint_features(assignment, source, target),
    )


def compute_endpoint_features(
    assignment: SoftAssignment, source: np.ndarray, target: np.ndarray
) -> Table:
    """Return the segmentation evidence and the track extents at both ends of each link."""
    return {
        **add_prefix("source", get_evidence(assignment.detections, source)),
        **add_prefix("target", get_evidence(assignment.detections, target)),
        "past_track_extent": assignment.track_extent[0][source],
        "future_track_extent": assignment.track_extent[1][target],
        "turnover": np.full(len(source), assignment.turnover),
    }
