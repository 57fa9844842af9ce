"""Ground truth for segmentation hypotheses: the selection that a perfect solver would make."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ctc_tool.core.candidate_graph import UNPINNED
from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.detections import Detections
from ctc_tool.core.mask import Mask
from ctc_tool.core.moments import MaskPixels
from ctc_tool.core.table import Table
from ctc_tool.metrics.matching import find_covering_labels, is_majority_overlap
from ctc_tool.segmentation.hypotheses import Hypotheses
from ctc_tool.tracking.candidates import list_exclusions
from ctc_tool.tracking.solver import BinaryProgram, solve_program
from ctc_tool.training.annotation import Annotation
from ctc_tool.training.labeled_detections import IDENTITY_FEATURE, LabeledDetections
from ctc_tool.training.tracked_movie import FALSE_POSITIVE_IDENTITY, UNKNOWN_IDENTITY

# The gain of a hypothesis for covering a cell; its Jaccard index breaks ties.
COVERAGE_GAIN = 10
# The features that hold the labels of the two cells that a merged hypothesis covers.
SECOND_IDENTITY_FEATURE = "true_second_identity"


def label_frame(
    hypotheses: Hypotheses, image: np.ndarray, annotation: Annotation
) -> tuple[list[Mask], Table]:
    """Return one frame of `Detections.from_frames`: the masks, their features and their truth."""
    measured = measure_masks(hypotheses.masks, image, image.shape)
    identity = identify_hypotheses(hypotheses, annotation)
    return hypotheses.masks, measured | hypotheses.features | identity


def identify_hypotheses(hypotheses: Hypotheses, annotation: Annotation) -> Table:
    """Return `IDENTITY_FEATURE` and `SECOND_IDENTITY_FEATURE` for one frame's hypotheses.

    The selection covers as many cells as possible with masks of their own. A selected mask that
    covers several cells has the label of the one that it fits best, and that of a second.
    """
    masks, instances = hypotheses.masks, annotation.instance_masks
    identity, second = np.full((2, len(masks)), [[FALSE_POSITIVE_IDENTITY], [0]])
    if masks:
        markers = instances if annotation.markers is None else annotation.markers
        pixels = MaskPixels(masks, markers.shape)
        row, label, overlap = _count_overlaps(pixels, markers)
        is_covered = is_majority_overlap(overlap, np.bincount(markers.ravel())[label])
        row, label = row[is_covered], label[is_covered]
        fit = _compute_jaccard(
            pixels, instances, row, find_covering_labels(markers, instances)[label]
        )
        order = np.lexsort((fit, row))
        row, label, fit = row[order], label[order], fit[order]
        is_best = np.diff(row, append=-1) != 0
        gains = np.zeros(len(masks))
        gains[row[is_best]] = COVERAGE_GAIN + fit[is_best]
        second[row[~is_best]] = label[~is_best]
        gains += second > 0
        is_selected = _select_disjoint(hypotheses, markers.shape, gains)
        identity[row[is_best]] = np.where(
            is_selected[row[is_best]], label[is_best], FALSE_POSITIVE_IDENTITY
        )
        is_known = (annotation.is_known & annotation.in_field_of_interest).ravel()[pixels.indices]
        identity[(gains == 0) & (pixels.compute_means(is_known) <= 0.5)] = UNKNOWN_IDENTITY
    return {IDENTITY_FEATURE: identity, SECOND_IDENTITY_FEATURE: second}


def create_hypothesis_movie(
    group: str, detections: Detections, parents: dict[int, int]
) -> LabeledDetections:
    """Return the movie of identified hypotheses. Sisters in one mask are still their mother."""
    identity = detections.features[IDENTITY_FEATURE].copy()
    second = detections.features[SECOND_IDENTITY_FEATURE]
    divided: set[int] = set()
    for index in np.flatnonzero(identity > 0).tolist():
        mother = parents.get(identity[index])
        if mother and mother not in divided and mother == parents.get(second[index]):
            identity[index] = mother
        elif mother:
            divided.add(mother)
    features = detections.features | {IDENTITY_FEATURE: identity}
    return LabeledDetections(group, replace(detections, features=features), parents)


def _count_overlaps(pixels: MaskPixels, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the mask index, the label and the pixel count of each nonzero overlap."""
    values = labels.ravel()[pixels.indices].astype(np.int64)
    keys = np.arange(len(pixels.areas)).repeat(pixels.areas) << 32 | values
    keys, counts = np.unique(keys[values > 0], return_counts=True)
    return *np.divmod(keys, 1 << 32), counts


def _compute_jaccard(
    pixels: MaskPixels, instances: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the Jaccard index of masks and instances. Without an instance, larger is better."""
    row, label, overlap = _count_overlaps(pixels, instances)
    overlaps = dict(zip(zip(row.tolist(), label.tolist(), strict=True), overlap, strict=True))
    shared = np.array(
        [overlaps.get(key, 0) for key in zip(rows.tolist(), labels.tolist(), strict=True)]
    )
    area = pixels.areas[rows]
    union = area + np.bincount(instances.ravel())[labels] - shared
    return np.where(labels > 0, shared / union, area / pixels.areas.max())


def _select_disjoint(
    hypotheses: Hypotheses, shape: tuple[int, ...], gains: np.ndarray
) -> np.ndarray:
    """Return which hypotheses maximize the summed `gains` without overlapping."""
    detections = Detections.from_frames([(hypotheses.masks, hypotheses.features)], shape)
    sets, members = list_exclusions(detections).T
    set_count = sets.max(initial=0) + 1
    usage = sparse.csr_array((np.ones(len(sets)), (members, sets)), (len(gains), set_count))
    program = BinaryProgram(gains, usage, np.full(set_count, -1))
    return solve_program(program, np.full(len(gains), UNPINNED))[0]
