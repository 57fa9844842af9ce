"""Features of two detections without their context: distance, overlap and appearance."""

import numpy as np

from ctc_tool.core.detections import APPEARANCE_FEATURES, Detections
from ctc_tool.core.table import Table
from ctc_tool.tracking.features.common import (
    compute_alignment,
    compute_appearance_difference,
    create_feature_table,
)
from ctc_tool.tracking.geometry import compute_displacement, compute_length

# In diameters. Among resting cells, one that moves must not seem infinitely fast.
MIN_TYPICAL_STEP = 0.06


def estimate_typical_step(detections: Detections, pairs: np.ndarray) -> float:
    """Return the median distance to the closest detection in the next frame, in diameters."""
    closest = np.full(len(detections), np.inf)
    np.minimum.at(closest, pairs[:, 0], compute_length(compute_displacement(detections, *pairs.T)))
    median = np.median(closest[np.isfinite(closest)]) if len(pairs) else 0.1
    return float(np.hypot(median, MIN_TYPICAL_STEP))


def compute_pair_features(
    detections: Detections, pairs: np.ndarray, overlap_areas: np.ndarray, typical_step: float
) -> Table:
    """Return one row per pair.

    Args:
        pairs: (n, 2) indices of source and target.
        overlap_areas: (n,) pixels that the two masks share.
        typical_step: From `estimate_typical_step`.
    """
    source, target = pairs.T
    area, elongation = detections.area, detections.elongation
    displacement = compute_displacement(detections, source, target)
    distance = compute_length(displacement)
    change = compute_appearance_difference(detections, source, target, APPEARANCE_FEATURES)
    names = APPEARANCE_FEATURES[:4]
    return create_feature_table(
        distance=distance,
        relative_distance=np.log1p(distance / typical_step),
        log_typical_step=np.full(len(pairs), np.log(typical_step)),
        jaccard=overlap_areas / (area[source] + area[target] - overlap_areas),
        source_overlap=overlap_areas / area[source],
        target_overlap=overlap_areas / area[target],
        source_alignment=compute_alignment(displacement, elongation[source]),
        target_alignment=compute_alignment(displacement, elongation[target]),
        elongation_vector_distance=compute_length(elongation[target] - elongation[source]),
        **{f"absolute_change_{name}": np.abs(column) for name, column in change.items()},
        **{f"change_{name}": change[name] for name in names},
        **{f"source_{name}": detections.appearance_features[name][source] for name in names},
        source_border_distance=detections.border_distance[source].clip(max=3),
        target_border_distance=detections.border_distance[target].clip(max=3),
    )
