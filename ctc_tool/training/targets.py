"""Training targets and per-pixel loss weights."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ctc_tool.config.settings import REQUIRED_OUTPUTS, OutputName, TrainingSettings
from ctc_tool.training.annotation import Annotation
from ctc_tool.training.cell_maps import compute_cell_maps, compute_distance_to

DIVISION_OUTPUTS: tuple[OutputName, ...] = ("mother", "daughter")
# The outputs that `build_targets` has a target for. Those of divisions need a lineage.
TRAINABLE_OUTPUTS: tuple[OutputName, ...] = (*REQUIRED_OUTPUTS, "contact", *DIVISION_OUTPUTS)
# The channels of the loss weights of `foreground` and `marker`.
WEIGHT_CHANNELS = slice(2, 4)
# In cell diameters: the radius labelled as foreground around a marker that has no mask.
MARKER_FOREGROUND_RADIUS = 0.07
# The `distance` marker target within that radius.
UNSEGMENTED_MARKER_VALUE = 0.75
# The loss weight of the background for the division outputs, relative to that of cells.
DIVISION_BACKGROUND_WEIGHT = 0.05


def has_division_outputs(outputs: Sequence[str]) -> bool:
    """Return whether `outputs` includes one of `DIVISION_OUTPUTS`."""
    return any(name in DIVISION_OUTPUTS for name in outputs)


def list_target_channels(outputs: Sequence[str]) -> list[str]:
    """Return the channel names of `build_targets` for the network outputs `outputs`."""
    return [
        *REQUIRED_OUTPUTS,
        "foreground_weight",
        "marker_weight",
        *outputs[len(REQUIRED_OUTPUTS) :],
        *["division_weight"] * has_division_outputs(outputs),
    ]


def build_targets(
    annotation: Annotation,
    settings: TrainingSettings,
    diameter: float,
    scale: float,
    outputs: Sequence[str] = REQUIRED_OUTPUTS,
) -> np.ndarray:
    """Return (y, x, channels) float32 targets and weights; see `list_target_channels`.

    The foreground and marker weights are Lux and Matula's equation 2,
    w(q) = (1 + a Σ max(d - |q, cell|, 0)) b, with d in network pixels, multiplied by
    `annotation.loss_weight`. All other channels lie in [0, 1].

    Args:
        diameter: The cell diameter in frame pixels.
        scale: Network pixels per frame pixel.
        outputs: The network's outputs, from `TRAINABLE_OUTPUTS`.
    """
    labels = annotation.instance_masks
    foreground, marker, contact, proximity = compute_cell_maps(
        labels, diameter, settings.weight_d / scale
    )
    if settings.markers == "eroded":
        marker = _erode_markers(labels, marker, settings.k)
    proximity_weight = 1 + settings.weight_a * settings.weight_d * proximity
    weights = np.dstack([proximity_weight * annotation.loss_weight] * 2)
    if annotation.unsegmented_markers.any():
        marker_distance = compute_distance_to(annotation.unsegmented_markers)
        near_marker = (marker_distance <= MARKER_FOREGROUND_RADIUS * diameter) & (labels == 0)
        foreground[near_marker] = 1
        marker[near_marker] = UNSEGMENTED_MARKER_VALUE if settings.markers == "distance" else 1
        weights[near_marker] = 2 * (1 + settings.weight_a * settings.weight_d)
    if settings.markers == "weak":
        marker = _build_weak_marker_target(annotation)
        weights[..., 1] = (
            proximity_weight * annotation.in_field_of_interest * (annotation.markers is not None)
        )
    if settings.balance:
        weights *= _compute_class_weights(np.dstack([foreground, marker]), weights > 0)
    channels = {
        "foreground": foreground,
        "marker": marker,
        "foreground_weight": weights[..., 0],
        "marker_weight": weights[..., 1],
        "contact": contact,
    }
    if has_division_outputs(outputs):
        channels |= _build_division_targets(annotation)
    return np.dstack([channels[name] for name in list_target_channels(outputs)]).astype(np.float32)


def _build_division_targets(annotation: Annotation) -> dict[str, np.ndarray]:
    """Return the maps of `DIVISION_OUTPUTS` and their weight, which is 0 without a lineage."""
    labels = annotation.instance_masks
    mothers, daughters = annotation.division_labels or ([], [])
    weight = annotation.loss_weight * np.where(labels > 0, 1, DIVISION_BACKGROUND_WEIGHT)
    return {
        "mother": np.isin(labels, mothers),
        "daughter": np.isin(labels, daughters),
        "division_weight": weight * (annotation.division_labels is not None),
    }


def _erode_markers(labels: np.ndarray, distance_marker: np.ndarray, k: float) -> np.ndarray:
    """Return the paper's markers: each cell's largest component with a marker value >= 1 - k."""
    marker = np.zeros(labels.shape, np.float32)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            components, _ = ndimage.label((labels[box] == label) & (distance_marker[box] >= 1 - k))
            marker[box][components == 1 + np.bincount(components.ravel())[1:].argmax()] = 1
    return marker


def _build_weak_marker_target(annotation: Annotation) -> np.ndarray:
    """Return the tracking markers as a binary map, with a one-pixel gap between adjacent ones."""
    if annotation.markers is None:
        return np.zeros(annotation.instance_masks.shape, np.float32)
    markers = annotation.markers
    max_neighbor_labels = ndimage.maximum_filter(markers, 3)
    return ((markers > 0) & (markers == max_neighbor_labels)).astype(np.float32)


def _compute_class_weights(targets: np.ndarray, has_weight: np.ndarray) -> np.ndarray:
    """Return the (y, x, 2) factor b, which balances positive and negative pixels in each head."""
    is_positive = targets > 0.5
    positive_counts = (is_positive & has_weight).sum((0, 1))
    positive_fraction = np.clip(positive_counts / np.maximum(has_weight.sum((0, 1)), 1), 0.01, 0.99)
    return np.where(is_positive, 0.5 / positive_fraction, 0.5 / (1 - positive_fraction))
