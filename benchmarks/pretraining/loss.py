"""The loss of a network that segments at one scale and estimates the cell size at any scale."""

from typing import Any

from ctc_tool.models.backend import keras
from ctc_tool.training.loss import JACCARD_SMOOTHING, OUTPUT_WEIGHTS

OUTPUTS = ("foreground", "marker", "contact", "size_match", "log_size")
# In log2 of the diameter ratio: where the segmentation loss reaches 0, and the width of its ramp.
MAX_LOG_RATIO, RAMP_WIDTH = 1.5, 0.6
# The log2 ratio at which the target of `size_match` has fallen to 1 / e.
MATCH_WIDTH = 0.85


def compute_loss(targets: Any, logits: Any) -> Any:
    """Return the loss of (batch, y, x, `OUTPUTS`) logits, for the targets of `CropSampler`."""
    ops = keras.ops

    def average(values: Any, weights: Any) -> Any:
        return ops.sum(values * weights) / (ops.sum(weights) + 1)

    def compute_cross_entropy(index: int, expected: Any) -> Any:
        return ops.softplus(logits[..., index]) - expected * logits[..., index]

    foreground, weight, log_ratio = targets[..., 0], targets[..., 3], targets[..., 4]
    in_scale = ops.clip((MAX_LOG_RATIO - ops.abs(log_ratio)) / RAMP_WIDTH, 0, 1)
    is_known = ops.minimum(weight, 1)
    loss = sum(
        OUTPUT_WEIGHTS[name][0]
        * average(compute_cross_entropy(index, targets[..., index]), weight * in_scale)
        for index, name in enumerate(OUTPUTS[:3])
    )
    predicted = ops.sigmoid(logits[..., 0])
    intersection, union = (
        ops.sum(is_known * pixels, (1, 2)) + JACCARD_SMOOTHING
        for pixels in (predicted * foreground, predicted + foreground - predicted * foreground)
    )
    size_match = foreground * ops.exp(-ops.square(ops.square(log_ratio / MATCH_WIDTH)))
    size_error = ops.sqrt(ops.square(logits[..., 4] - log_ratio) + 0.003)
    size_weight = is_known * foreground * ops.cast(in_scale > 0, "float32")
    return (
        loss
        + 0.8 * average(1 - intersection / union, in_scale[:, 0, 0])
        + 0.7 * average(compute_cross_entropy(3, size_match), is_known)
        + 0.3 * average(size_error, size_weight)
    )
