"""The loss of the segmentation network."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctc_tool.models.backend import keras
from ctc_tool.training.targets import list_target_channels

# Per output: its factor in the loss, and the target channel with its pixel weights. The marker
# output determines the detections, and its soft targets give small gradients.
OUTPUT_WEIGHTS = {
    "foreground": (1.0, "foreground_weight"),
    "marker": (3.0, "marker_weight"),
    "contact": (1.5, "foreground_weight"),
    "mother": (2.0, "division_weight"),
    "daughter": (2.0, "division_weight"),
}
# Pixels added to the intersection and union, to stabilize the Jaccard loss on nearly empty crops.
JACCARD_SMOOTHING = 20
# About the quantized weight of annotated background, which counts fully in the Jaccard loss.
JACCARD_FULL_WEIGHT = 0.15


def compute_map_loss(
    targets: Any, logits: Any, outputs: Sequence[str], overlap_weight: float
) -> Any:
    """Return the weighted cross-entropy (Lux and Matula's equation 1) plus a soft Jaccard loss.

    Args:
        targets: (batch, y, x, channels); see `build_targets`. Weights are normalized per batch.
        logits: (batch, y, x, outputs).
        outputs: The names of the channels of `logits`.
        overlap_weight: The weight of the Jaccard loss, which applies to the foreground only.
    """
    ops, channels = keras.ops, list_target_channels(outputs)
    factors, weight_names = zip(*(OUTPUT_WEIGHTS[name] for name in outputs), strict=True)
    target_maps, weights = (
        ops.stack([targets[..., channels.index(name)] for name in names], -1)
        for names in (outputs, weight_names)
    )
    cross_entropy = ops.softplus(logits) - target_maps * logits
    losses = ops.sum(weights * cross_entropy, (0, 1, 2)) / (ops.sum(weights, (0, 1, 2)) + 1)
    loss = ops.sum(ops.multiply(losses, np.array(factors, np.float32)))
    if not overlap_weight:
        return loss
    predicted, expected = ops.sigmoid(logits[..., 0]), target_maps[..., 0]
    jaccard_weights = ops.minimum(weights[..., 0] / JACCARD_FULL_WEIGHT, 1)
    intersection, union = (
        ops.sum(jaccard_weights * pixels, (1, 2)) + JACCARD_SMOOTHING
        for pixels in (predicted * expected, predicted + expected - predicted * expected)
    )
    return loss + overlap_weight * ops.mean(1 - intersection / union)
