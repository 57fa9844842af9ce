"""Features of divisions."""

import numpy as np

from ctc_tool.core.detections import APPEARANCE_FEATURES
from ctc_tool.core.table import Table, select_rows
from ctc_tool.tracking.candidates import Candidates, find_overlapping
from ctc_tool.tracking.features.common import (
    add_prefix,
    compute_alignment,
    compute_appearance_difference,
    compute_appearance_distance,
    compute_best_competitor_logit,
    compute_log_probability,
    create_feature_table,
    get_evidence,
)
from ctc_tool.tracking.geometry import compute_displacement, compute_length
from ctc_tool.tracking.soft_assignment import SoftAssignment


def compute_division_features(
    assignment: SoftAssignment, edges: Candidates, large_edge: np.ndarray, small_edge: np.ndarray
) -> Table:
    """Return one row per division.

    Args:
        edges: Edges over any number of frames, with at least the feature `pair_logit`.
        large_edge: (n,) indices into `edges` of the mother and her larger daughter.
        small_edge: The same for the smaller daughter.
    """
    detections, pairs = assignment.detections, edges.nodes
    area, appearance = detections.area, detections.appearance_features
    mother, large, small = pairs[large_edge, 0], pairs[large_edge, 1], pairs[small_edge, 1]
    daughters = np.column_stack([large, small])
    to_large = compute_displacement(detections, mother, large)
    to_small = compute_displacement(detections, mother, small)
    axis = to_large - to_small
    total_area = area[daughters].sum(1)
    large_fraction = (area[large] / total_area)[:, None]
    future_large, future_small = assignment.successors[3, daughters].T
    past_mother = assignment.predecessors[4, mother]
    unmatched = assignment.appearance_probability
    competitor_logits = compute_best_competitor_logit(
        pairs[:, 0], (unmatched * assignment.existence)[pairs[:, 1]], edges.features["pair_logit"]
    )
    length_product = compute_length(to_large) * compute_length(to_small)
    diameter = (area / detections.typical_area) ** (1 / len(detections.shape))
    names = APPEARANCE_FEATURES[:4]
    return create_feature_table(
        area_ratio=np.log(total_area / area[mother]),
        past_area_ratio=np.log(total_area / area[assignment.predecessors[3, mother]]),
        future_area_ratio=np.log((area[future_large] + area[future_small]) / area[mother]),
        centroid_distance=compute_length(
            large_fraction * to_large + (1 - large_fraction) * to_small
        ),
        daughter_distance=compute_length(axis),
        future_daughter_distance=compute_length(
            compute_displacement(detections, future_large, future_small)
        ),
        small_distance=compute_length(to_small),
        daughter_cosine=(to_large * to_small).sum(1) / (length_product + 0.01),
        axis_alignment=compute_alignment(axis, detections.elongation[mother]),
        **add_prefix("asymmetry", compute_appearance_distance(detections, small, large, names)),
        **add_prefix(
            "future_asymmetry",
            compute_appearance_distance(detections, future_small, future_large, names[:2]),
        ),
        **add_prefix("mother", select_rows(appearance, mother)),
        **add_prefix(
            "mother_change", compute_appearance_difference(detections, past_mother, mother, names)
        ),
        **{f"daughter_{name}": appearance[name][daughters].mean(1) for name in names},
        **add_prefix("large", select_rows(edges.features, large_edge)),
        **add_prefix("small", select_rows(edges.features, small_edge)),
        large_appearance=compute_log_probability(unmatched[large]),
        small_appearance=compute_log_probability(unmatched[small]),
        source_competitor_logit=competitor_logits[large_edge],
        past_track_length=assignment.past_track_length[mother],
        future_track_length=assignment.future_track_length[daughters].min(1),
        merge_score=assignment.merge_score[mother],
        daughter_border_distance=detections.border_distance[daughters].min(1).clip(max=3),
        **add_prefix("mother", get_evidence(detections, mother)),
        **add_prefix("large", get_evidence(detections, large)),
        **add_prefix("small", get_evidence(detections, small)),
        mother_disappearance=compute_log_probability(assignment.disappearance_probability[mother]),
        daughter_separation=compute_length(axis) / diameter[daughters].mean(1),
        small_growth=np.log(area[assignment.successors[-1, small]] / area[small]),
        large_growth=np.log(area[assignment.successors[-1, large]] / area[large]),
        future_daughter_overlap=find_overlapping(
            detections, *assignment.successors[2, daughters].T
        ),
        past_track_extent=assignment.track_extent[0][mother].clip(max=np.log(10)),
        future_track_extent=assignment.track_extent[1][daughters].min(1),
        future_hypothesis_logit=get_evidence(detections, future_small)["hypothesis_logit"],
        turnover=np.full(len(mother), assignment.turnover),
    )
