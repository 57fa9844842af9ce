"""Majority-overlap matching of label images: the only evaluation step that reads pixels."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.track_rules import format_frame_numbers
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.metrics.sources import FrameSlice, LazyLabelImage, Source
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress


class ImageMatch(NamedTuple):
    """The matches between the objects of two label images, by `is_majority_overlap`.

    Attributes:
        truth_labels: (n,) ground-truth labels, ascending.
        matched_labels: (n,) label of the matching result object, or 0.
        jaccard: (n,) Jaccard index with the matching result object, or 0.
        result_labels: (m,) result labels, ascending.
        match_counts: (m,) number of ground-truth objects that each result object matches.
    """

    truth_labels: np.ndarray
    matched_labels: np.ndarray
    jaccard: np.ndarray
    result_labels: np.ndarray
    match_counts: np.ndarray

    @property
    def is_unique(self) -> np.ndarray:
        """(n,) bool: whether each ground-truth object is matched one to one."""
        indices = np.searchsorted(np.insert(self.result_labels, 0, 0), self.matched_labels)
        return np.insert(self.match_counts, 0, 0)[indices] == 1


@dataclass(frozen=True)
class SequenceMatches:
    """The matches of a result with the annotations of a whole sequence.

    Attributes:
        markers: Matches with the TRA markers, for every frame of the result. Empty if the ground
            truth has no markers.
        instance_masks: Matches with the SEG images, by (frame, z index or None).
    """

    markers: dict[int, ImageMatch]
    instance_masks: dict[FrameSlice, ImageMatch]


def match_images(truth: np.ndarray, result: np.ndarray) -> ImageMatch:
    """Match the objects of two integer label images of equal shape. 0 is background."""
    truth_values, result_values, overlaps = _count_label_pairs(truth.ravel(), result.ravel())
    truth_labels, rows = _index_labels(truth_values)
    result_labels, columns = _index_labels(result_values)
    truth_areas, result_areas = np.bincount(rows, overlaps), np.bincount(columns, overlaps)
    is_match = (rows > 0) & (columns > 0) & is_majority_overlap(overlaps, truth_areas[rows])
    rows, columns, overlaps = rows[is_match], columns[is_match], overlaps[is_match]

    matched_labels, jaccard = np.zeros_like(truth_labels), np.zeros(len(truth_labels))
    matched_labels[rows] = result_labels[columns]
    jaccard[rows] = overlaps / (truth_areas[rows] + result_areas[columns] - overlaps)
    match_counts = np.bincount(columns, minlength=len(result_labels))
    return ImageMatch(
        truth_labels[1:], matched_labels[1:], jaccard[1:], result_labels[1:], match_counts[1:]
    )


def is_majority_overlap(overlap_areas: np.ndarray, truth_areas: np.ndarray) -> np.ndarray:
    """Return whether each overlap exceeds half of the truth area: the challenge's criterion."""
    return 2 * overlap_areas > truth_areas


def find_covering_labels(label_image: np.ndarray, covering_image: np.ndarray) -> np.ndarray:
    """Return a lookup table from the labels of `label_image` to those of `covering_image`.

    Each label maps to the label that covers over half of its pixels, or to 0. The table is int64,
    of length `label_image.max() + 1`.
    """
    match = match_images(label_image, covering_image)
    covering_labels = np.zeros(int(match.truth_labels.max(initial=0)) + 1, np.int64)
    covering_labels[match.truth_labels] = match.matched_labels
    return covering_labels


def list_labels(image: np.ndarray) -> np.ndarray:
    """Return the distinct nonzero values of a label image, ascending."""
    pixels = image.ravel()
    values = np.sort(pixels[_find_run_starts(pixels)])
    labels = values[_find_run_starts(values)]
    return labels[labels != 0]


def match_sources(result: Source, truth: Source, workers: int | None = None) -> SequenceMatches:
    """Match `result` with the markers and instance masks of `truth`, reading each image once.

    Args:
        result: The evaluated label images.
        truth: The annotations.
        workers: The thread count; by default one per core.

    Raises:
        InputError: An annotated frame or slice is missing from `result`, or differs in shape.
    """
    slices_by_frame: dict[int, list[FrameSlice]] = defaultdict(list)
    for t, z in truth.instance_masks:
        slices_by_frame[t].append((t, z))
    required_frames = {
        *truth.frames,
        *(t for t, _ in truth.instance_masks.keys() - result.instance_masks),
    }
    if missing_frames := sorted(required_frames - result.frames.keys()):
        raise InputError(
            f"{result.name} has no mask for {format_frame_numbers(missing_frames)}, which "
            f"{truth.name} annotates. Check that both belong to the same sequence, and that frames "
            "are numbered from 0."
        )
    marker_frames = result.frames.keys() if truth.frames else set()

    def match_frame(t: int) -> tuple[ImageMatch | None, dict[FrameSlice, ImageMatch]]:
        labels = result.frames[t].read() if t in marker_frames or t in required_frames else None
        marker_match, mask_matches = None, {}
        if labels is not None and t in truth.frames:
            marker_match = _match_annotation(truth.frames[t], labels, result.frames[t].name)
        elif labels is not None and t in marker_frames:
            marker_match = match_images(np.zeros_like(labels), labels)
        for _, z in slices_by_frame.get(t, ()):
            annotation = truth.instance_masks[t, z]
            if image := result.instance_masks.get((t, z)):
                mask_matches[t, z] = _match_annotation(annotation, image.read(), image.name)
            elif labels is not None:
                mask_matches[t, z] = _match_annotation(annotation, labels, result.frames[t].name, z)
        return marker_match, mask_matches

    frames = sorted({*marker_frames, *slices_by_frame})
    matches = SequenceMatches({}, {})
    outputs = track_progress(map_in_order(match_frame, frames, workers), "Scoring", len(frames))
    for t, (marker_match, mask_matches) in zip(frames, outputs, strict=True):
        if marker_match is not None:
            matches.markers[t] = marker_match
        matches.instance_masks.update(mask_matches)
    return matches


def _match_annotation(
    annotation: LazyLabelImage, result_image: np.ndarray, result_name: str, z: int | None = None
) -> ImageMatch:
    """Match `annotation` with `result_image`, or with its slice `z`, after checking the shapes."""
    truth_image = annotation.read()
    if z is not None:
        slices = result_image.reshape(-1, *result_image.shape[-2:])
        if z >= len(slices):
            raise InputError(
                f"{annotation.name} annotates slice {z}, but {result_name} has only {len(slices)}. "
                "Check that both belong to the same sequence."
            )
        result_image = slices[z]
    if truth_image.shape != result_image.shape:
        raise InputError(
            f"{result_name} is {format_shape(result_image.shape)}, but {annotation.name} is "
            f"{format_shape(truth_image.shape)}. Check that both belong to the same sequence, and "
            "that neither was resized."
        )
    return match_images(truth_image, result_image)


def _count_label_pairs(
    first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sparse joint histogram of two (pixels,) arrays: both values, and the count."""
    # Run-length encode first: sorting the runs is much faster than sorting the pixels.
    run_starts = _find_run_starts(first, second)
    order = np.lexsort((second[run_starts], first[run_starts]))
    run_lengths = np.diff(run_starts, append=len(first))[order]
    first, second = first[run_starts[order]], second[run_starts[order]]
    pair_starts = _find_run_starts(first, second)
    return first[pair_starts], second[pair_starts], np.add.reduceat(run_lengths, pair_starts)


def _find_run_starts(*arrays: np.ndarray) -> np.ndarray:
    """Return index 0 and each index at which any of the 1D `arrays` changes its value."""
    is_start = np.zeros(len(arrays[0]), bool)
    is_start[:1] = True
    for array in arrays:
        is_start[1:] |= array[1:] != array[:-1]
    return np.flatnonzero(is_start)


def _index_labels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct `values`, always including 0, and each value's index in them."""
    labels, indices = np.unique(np.insert(values.astype(np.uint64), 0, 0), return_inverse=True)
    return labels, indices[1:]
