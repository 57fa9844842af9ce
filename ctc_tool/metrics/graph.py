"""Lineage graphs as arrays indexed by detection, and the matching between two such graphs."""

from collections.abc import Mapping, Sequence

import numpy as np

from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.metrics.matching import ImageMatch

NO_INDEX = -1


class TrackGraph:
    """A valid lineage whose detections are indexed in order of label, then frame.

    A detection has at most one incoming link, so a link is identified by its target's index.

    Attributes:
        tracks: The track lines, by ascending label.
        track_lengths: (tracks,) detection counts.
        first_detections: (tracks,) index of each track's first detection.
        track_indices: (detections,) indices into `tracks`.
        labels: (detections,) track labels.
        frames: (detections,) frame numbers.
        predecessors: (detections,) source of the incoming link, or `NO_INDEX`.
        is_track_start: (detections,) bool; where True, an incoming link is a parent link.
    """

    def __init__(self, tracks: Sequence[TrackLine]) -> None:
        self.tracks = sorted(tracks)
        columns = np.array(self.tracks, np.int64).reshape(-1, 4).T
        self._track_labels, self._begins, ends, parent_labels = columns
        self.track_lengths = ends - self._begins + 1
        self.first_detections = np.cumsum(self.track_lengths) - self.track_lengths
        self.track_indices = np.repeat(np.arange(len(self.tracks)), self.track_lengths)
        offsets = np.arange(len(self.track_indices)) - self.first_detections[self.track_indices]
        self.labels = self._track_labels[self.track_indices]
        self.frames = self._begins[self.track_indices] + offsets
        self.is_track_start = offsets == 0
        self.predecessors = np.arange(len(self.track_indices)) - 1
        parent_indices = np.searchsorted(self._track_labels, parent_labels)
        last_detections = self.first_detections + self.track_lengths - 1
        self.predecessors[self.first_detections] = np.where(
            parent_labels > 0, last_detections[parent_indices], NO_INDEX
        )

    def find_detections(self, labels: np.ndarray, t: int) -> np.ndarray:
        """Return the detection index of each of `labels`, which must all occur in frame `t`."""
        track_indices = np.searchsorted(self._track_labels, labels.astype(np.int64))
        return self.first_detections[track_indices] + t - self._begins[track_indices]


class GraphMatching:
    """The one-to-one matches between the detections of two lineages.

    Attributes:
        truth_to_result: (truth detections,) index of the matched result detection, or `NO_INDEX`.
        result_to_truth: (result detections,) index of the matched truth detection, or `NO_INDEX`.
    """

    def __init__(
        self, truth: TrackGraph, result: TrackGraph, marker_matches: Mapping[int, ImageMatch]
    ) -> None:
        self.truth, self.result = truth, result
        self.truth_to_result = np.full(len(truth.track_indices), NO_INDEX)
        self.result_to_truth = np.full(len(result.track_indices), NO_INDEX)
        for t, match in marker_matches.items():
            is_unique = match.is_unique
            truth_indices = truth.find_detections(match.truth_labels[is_unique], t)
            result_indices = result.find_detections(match.matched_labels[is_unique], t)
            self.truth_to_result[truth_indices] = result_indices
            self.result_to_truth[result_indices] = truth_indices
