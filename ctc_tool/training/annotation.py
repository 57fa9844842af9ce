"""Merging of gold masks, silver masks, markers and pseudo-labels, with per-pixel loss weights."""

from dataclasses import dataclass, replace

import numpy as np

from ctc_tool.metrics.matching import find_covering_labels
from ctc_tool.training.cell_maps import compute_distance_to

# In cell diameters: the radius excluded from the loss around a marker that has no mask.
IGNORE_RADIUS = 1.0
# In cell diameters: the width of the background ring that takes the loss weight of a mask.
MASK_MARGIN = 0.2
# A frame without markers is partially labelled if the ratio of unlabelled predictions to annotated
# masks exceeds this.
MAX_UNLABELLED_RATIO = 0.1
# Loss weight of unlabelled pixels until pseudo-labels exist. Small, because they may contain
# unannotated cells.
UNLABELLED_WEIGHT = 0.03
PSEUDO_LABEL_WEIGHT = 0.3


@dataclass(frozen=True)
class Annotation:
    """The merged annotations of one frame, as (y, x) images.

    Attributes:
        instance_masks: Labels of the annotated and pseudo-labelled cells.
        markers: Labels of the tracking markers, or None.
        unsegmented_markers: True on the markers that no instance mask covers.
        loss_weight: From 0, where a pixel may belong to a cell without a mask, to 1.
        in_field_of_interest: True in the field of interest, where the markers are complete.
        is_fully_labelled: Whether every cell has a mask, so that pseudo-labels are unnecessary.
        division_labels: The `instance_masks` of mothers and of daughters; None without a lineage.
    """

    instance_masks: np.ndarray
    markers: np.ndarray | None
    unsegmented_markers: np.ndarray
    loss_weight: np.ndarray
    in_field_of_interest: np.ndarray
    is_fully_labelled: bool
    division_labels: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def is_known(self) -> np.ndarray:
        """(y, x), True where an annotation or a pseudo-label determines the target."""
        return self.loss_weight >= PSEUDO_LABEL_WEIGHT


def merge_annotations(
    gold_masks: np.ndarray | None,
    silver_masks: np.ndarray | None,
    markers: np.ndarray | None,
    diameter: float,
    field_of_interest: int,
    pseudo_labels: np.ndarray | None = None,
    is_complete: bool = False,
    is_reliable: bool = False,
) -> Annotation:
    """Merge the (y, x) label images of a frame. Gold masks replace the silver masks they match.

    Args:
        diameter: The cell diameter in pixels.
        field_of_interest: The width in pixels of the border in which annotation is incomplete.
        pseudo_labels: The network's predicted labels. With `markers`, they supply missing masks.
            Without, they identify unlabelled cells.
        is_complete: Whether every cell has a mask in a frame without markers.
        is_reliable: Whether pseudo-labels become masks even where no marker confirms them.
    """
    shape = next(image for image in (gold_masks, silver_masks, markers) if image is not None).shape
    masks = np.zeros(shape, np.int32) if silver_masks is None else silver_masks.astype(np.int32)
    if gold_masks is not None:
        masks[np.isin(masks, find_covering_labels(gold_masks, masks))] = 0
        masks = _overlay_labels(masks, gold_masks)
    in_field = np.zeros(shape, bool)
    in_field[tuple(slice(field_of_interest, size - field_of_interest) for size in shape)] = True
    loss_weight, unsegmented_markers = in_field.astype(np.float32), np.zeros(shape, bool)
    pseudo_masks, margin = np.zeros(shape, np.int32), MASK_MARGIN * diameter
    if markers is not None:
        covering_labels = find_covering_labels(markers, masks)
        masks[np.bincount(covering_labels, minlength=masks.max() + 1)[masks] > 1] = 0
        unsegmented_markers = _find_uncovered_objects(markers, masks)
        is_fully_labelled = not unsegmented_markers.any()
        if pseudo_labels is not None:
            pseudo_masks = _select_single_marker_predictions(
                pseudo_labels * (masks == 0), markers * unsegmented_markers
            )
            unsegmented_markers &= _find_uncovered_objects(markers, pseudo_masks)
            loss_weight[_dilate_region(pseudo_masks > 0, margin) & in_field] = PSEUDO_LABEL_WEIGHT
        loss_weight[_dilate_region(unsegmented_markers, IGNORE_RADIUS * diameter)] = 0
    elif not (is_fully_labelled := is_complete):
        if pseudo_labels is not None:
            unlabelled_predictions = _find_unlabelled_predictions(pseudo_labels, masks, in_field)
            pseudo_masks = unlabelled_predictions * (masks == 0) * is_reliable
            if is_reliable and pseudo_masks.any():
                loss_weight[~_dilate_region(masks > 0, margin)] *= UNLABELLED_WEIGHT
            loss_weight[_dilate_region(unlabelled_predictions > 0, margin) & in_field] = (
                PSEUDO_LABEL_WEIGHT * is_reliable
            )
        elif silver_masks is None:
            loss_weight[~_dilate_region(masks > 0, margin)] *= UNLABELLED_WEIGHT
    loss_weight[pseudo_masks > 0] = PSEUDO_LABEL_WEIGHT
    loss_weight[masks > 0] = 1
    masks = _overlay_labels(masks, pseudo_masks)
    return Annotation(masks, markers, unsegmented_markers, loss_weight, in_field, is_fully_labelled)


def exclude_region(annotation: Annotation, region: np.ndarray, margin: float) -> Annotation:
    """Exclude the (y, x) boolean `region` and `margin` pixels around it from the loss.

    Annotated masks keep their weight.
    """
    is_annotated = (annotation.instance_masks > 0) & (annotation.loss_weight == 1)
    is_included = ~_dilate_region(region, margin)
    return replace(
        annotation,
        loss_weight=annotation.loss_weight * (is_included | is_annotated),
        in_field_of_interest=annotation.in_field_of_interest & is_included,
    )


def _overlay_labels(labels: np.ndarray, overlay: np.ndarray) -> np.ndarray:
    """Write the objects of `overlay` over `labels`, offset so that all labels are distinct."""
    return np.where(overlay > 0, overlay.astype(np.int32) + labels.max(), labels)


def _find_uncovered_objects(objects: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """Return a boolean image of the `objects` that have no majority overlap with one of `cover`."""
    return (find_covering_labels(objects, cover) == 0)[objects] & (objects > 0)


def _select_single_marker_predictions(predictions: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """Return the label image of the predictions that cover exactly one marker."""
    covering_labels = find_covering_labels(markers, predictions)
    marker_counts = np.bincount(covering_labels, minlength=predictions.max() + 1)
    return predictions * (marker_counts == 1)[predictions]


def _find_unlabelled_predictions(
    predictions: np.ndarray, masks: np.ndarray, in_field: np.ndarray
) -> np.ndarray:
    """Return the label image of the predictions in the field that no annotated mask covers.

    Up to `MAX_UNLABELLED_RATIO`, they are considered false positives and the image is all zero.
    """
    unlabelled = predictions * _find_uncovered_objects(predictions, (masks > 0) | ~in_field)
    is_partially_labelled = count_labels(unlabelled) > MAX_UNLABELLED_RATIO * count_labels(masks)
    return unlabelled * is_partially_labelled


def _dilate_region(region: np.ndarray, radius: float) -> np.ndarray:
    return compute_distance_to(region) <= radius if region.any() else region


def count_labels(labels: np.ndarray) -> int:
    """Return the number of objects in a label image."""
    return len(np.unique(labels[labels > 0]))
