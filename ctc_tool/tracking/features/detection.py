"""Features of single detections in their temporal context."""

import numpy as np

from ctc_tool.core.detections import APPEARANCE_FEATURES
from ctc_tool.core.table import Table
from ctc_tool.tracking.features.common import (
    add_prefix,
    compute_appearance_difference,
    compute_log_probability,
    create_feature_table,
    get_evidence,
)
from ctc_tool.tracking.soft_assignment import SoftAssignment


def compute_detection_features(assignment: SoftAssignment) -> Table:
    """Return one row per detection: for its existence, appearance and disappearance."""
    detections, (source, target) = assignment.detections, assignment.pairs.T
    all_indices, names = np.arange(len(detections)), APPEARANCE_FEATURES[:2]
    before, after = assignment.predecessors[2], assignment.successors[2]
    appearance, disappearance = (
        assignment.appearance_probability,
        assignment.disappearance_probability,
    )

    def get_best(ends: np.ndarray, scores: np.ndarray) -> np.ndarray:
        best = np.full(len(detections), -10.0)
        np.maximum.at(best, ends, scores)
        return best

    log_existence = np.log(assignment.existence)
    own = get_evidence(detections, all_indices)
    table = {
        **own,
        **detections.appearance_features,
        **add_prefix("past", compute_appearance_difference(detections, before, all_indices, names)),
        **add_prefix(
            "future", compute_appearance_difference(detections, all_indices, after, names)
        ),
        "past_hypothesis_logit": own["hypothesis_logit"][assignment.predecessors[1:]].mean(0),
        "future_hypothesis_logit": own["hypothesis_logit"][assignment.successors[1:]].mean(0),
        "predecessor_mother_output": own["mother_output"][assignment.predecessors[1]],
        "successor_daughter_output": own["daughter_output"][assignment.successors[1]],
        "appearance": compute_log_probability(appearance),
        "disappearance": compute_log_probability(disappearance),
        "best_incoming_logit": get_best(target, assignment.logits + log_existence[source]),
        "best_outgoing_logit": get_best(source, assignment.logits + log_existence[target]),
        "best_incoming_overlap": get_best(target, assignment.source_overlap).clip(0),
        "best_outgoing_overlap": get_best(source, assignment.source_overlap).clip(0),
        "past_track_extent": assignment.track_extent[0],
        "future_track_extent": assignment.track_extent[1],
        "past_border_distance": detections.compute_border_distance(-1).clip(-1, 5),
        "future_border_distance": detections.compute_border_distance(1).clip(-1, 5),
        "neighbor_distance": assignment.neighbor_distance,
        "turnover": np.full(len(detections), assignment.turnover),
    }
    return create_feature_table(**table)
