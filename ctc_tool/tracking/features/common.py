"""Operations that several kinds of features share."""

from collections.abc import Sequence

import numpy as np

from ctc_tool.core.detections import Detections
from ctc_tool.core.table import Table

# The log odds of a detection that is certain, such as a given mask.
CERTAIN_LOGIT = 12.0
# What segmentation says about a detection, and the value where it says nothing. The `output`
# features are the log odds that the network gives to a mother's last and a daughter's first frame.
EVIDENCE_DEFAULTS = {
    "hypothesis_logit": CERTAIN_LOGIT,
    "existence_logit": CERTAIN_LOGIT,
    "mother_output": -4.0,
    "daughter_output": -4.0,
}


def create_feature_table(**columns: np.ndarray) -> Table:
    """Return the columns as float32, the precision that the classifiers were fitted on."""
    return {name: column.astype(np.float32, copy=False) for name, column in columns.items()}


def get_evidence(detections: Detections, indices: np.ndarray) -> Table:
    """Return the `EVIDENCE_DEFAULTS` features of the detections at `indices`."""
    return {
        name: detections.features[name][indices]
        if name in detections.features
        else np.full(len(indices), default, np.float32)
        for name, default in EVIDENCE_DEFAULTS.items()
    }


def compute_alignment(displacement: np.ndarray, elongation: np.ndarray) -> np.ndarray:
    """Return the elongation for a displacement along the major axis, and its negative across it."""
    y, x = displacement[:, -2], displacement[:, -1]
    return (elongation[:, 0] * (y * y - x * x) + elongation[:, 1] * 2 * y * x) / (
        y * y + x * x + 0.01
    )


def compute_appearance_difference(
    detections: Detections, start: np.ndarray, end: np.ndarray, names: Sequence[str]
) -> Table:
    """Return the named appearance features of the detections `end` minus those of `start`."""
    appearance = detections.appearance_features
    return {name: appearance[name][end] - appearance[name][start] for name in names}


def compute_appearance_distance(
    detections: Detections, start: np.ndarray, end: np.ndarray, names: Sequence[str]
) -> Table:
    """Return the absolute values of `compute_appearance_difference`."""
    differences = compute_appearance_difference(detections, start, end, names)
    return {name: np.abs(difference) for name, difference in differences.items()}


def add_prefix(prefix: str, table: Table) -> Table:
    """Return the table with each column renamed to `<prefix>_<name>`."""
    return {f"{prefix}_{name}": column for name, column in table.items()}


def compute_log_probability(probability: np.ndarray) -> np.ndarray:
    """Return the logarithm, bounded below for a probability of 0."""
    return np.log(probability + 1e-3)


def compute_best_competitor_logit(
    detection_indices: np.ndarray, unmatched_probability: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Return, per edge, the maximum of `logits + log(unmatched_probability)` over the other edges
    of the same detection. High values indicate a division or a merge.
    """
    scores = logits.clip(max=3) + np.log(unmatched_probability)
    return compute_max_of_others(detection_indices, scores, -12)


def compute_max_of_others(groups: np.ndarray, values: np.ndarray, floor: float) -> np.ndarray:
    """Return, per value, the maximum of the other values in its group, and at least `floor`."""
    best, second = np.full((2, groups.max(initial=0) + 1), float(floor))
    np.maximum.at(best, groups, values)
    is_best = values == best[groups]
    np.maximum.at(second, groups[~is_best], values[~is_best])
    return np.where(is_best, second[groups], best[groups])
