"""Estimation of a systematic offset between annotations and images, as from channel misalignment.

Rotation augmentation prevents the network from learning an offset, so it is measured afterwards.
"""

import numpy as np

from ctc_tool.core.mask import extract_masks_by_label
from ctc_tool.metrics.matching import find_covering_labels

MIN_MATCH_COUNT = 20
# An offset is significant if it exceeds both of these.
MIN_OFFSET_PIXELS = 0.25
MIN_STANDARD_ERRORS = 4


def measure_displacements(truth: np.ndarray, prediction: np.ndarray) -> list[np.ndarray]:
    """Return the (y, x) centroid displacements, in pixels, from predicted to annotated masks.

    Only mutual matches between the two label images count, and none at the frame border.
    """
    prediction_by_truth = find_covering_labels(truth, prediction)
    truth_by_prediction = find_covering_labels(prediction, truth)
    predicted_masks = extract_masks_by_label(prediction)
    return [
        np.subtract(mask.position, predicted_masks[match].position)
        for label, mask in extract_masks_by_label(truth).items()
        if (match := prediction_by_truth[label]) and truth_by_prediction[match] == label
        if not mask.touches_border(truth.shape)
    ]


def estimate_common_offset(displacements: list[np.ndarray]) -> tuple[float, float]:
    """Return the median (y, x) displacement, with 0 on an axis where it is not significant."""
    if len(displacements) < MIN_MATCH_COUNT:
        return 0, 0
    lower, median, upper = np.percentile(displacements, [25, 50, 75], axis=0)
    # For normal errors, the interquartile range over √n approximates the median's standard error.
    threshold = np.maximum(
        MIN_OFFSET_PIXELS, MIN_STANDARD_ERRORS * (upper - lower) / np.sqrt(len(displacements))
    )
    y, x = np.where(np.abs(median) > threshold, median.round(2), 0).tolist()
    return y, x
