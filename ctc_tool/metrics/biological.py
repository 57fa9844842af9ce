"""The biological measures, which compare whole tracks and divisions: CT, TF, BC(i) and CCA."""

from typing import NamedTuple

import numpy as np

from ctc_tool.core.tracks import find_divisions
from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.metrics.graph import NO_INDEX, GraphMatching, TrackGraph


class MatchedSegments(NamedTuple):
    """Maximal runs of frames in which one result track uniquely matches one truth track.

    Attributes:
        truth_tracks: (segments,) indices into the truth's `TrackGraph.tracks`.
        result_tracks: (segments,) indices into the result's `TrackGraph.tracks`.
        lengths: (segments,) lengths in frames.
    """

    truth_tracks: np.ndarray
    result_tracks: np.ndarray
    lengths: np.ndarray


class DivisionCounts(NamedTuple):
    """The numbers of matched, ground-truth and result divisions at one frame tolerance."""

    correct_count: int
    truth_count: int
    result_count: int

    @property
    def branching_correctness(self) -> float | None:
        """BC, the F1 score of divisions; None if the truth has no division."""
        if not self.truth_count:
            return None
        return 2 * self.correct_count / (self.truth_count + self.result_count)


def compute_complete_tracks(matching: GraphMatching) -> float | None:
    """Return CT, the F1 score of tracks that match in every frame; None without truth tracks."""
    truth, result = matching.truth, matching.result
    if not truth.tracks:
        return None
    truth_tracks, result_tracks, lengths = _find_matched_segments(matching)
    is_complete = (lengths == truth.track_lengths[truth_tracks]) & (
        lengths == result.track_lengths[result_tracks]
    )
    return 2 * int(is_complete.sum()) / (len(truth.tracks) + len(result.tracks))


def compute_track_fractions(matching: GraphMatching) -> float | None:
    """Return TF, the mean fraction of a truth track that its longest matched segment covers.

    The mean excludes unmatched truth tracks. TF is None if the truth has no tracks.
    """
    truth = matching.truth
    if not truth.tracks:
        return None
    truth_tracks, result_tracks, lengths = _find_matched_segments(matching)
    is_complete = lengths == truth.track_lengths[truth_tracks]
    # For each result track, the official scorer iterates over the truth tracks by ascending label
    # and stops at the first fully covered one. Equal values require the same dependence on labels.
    last_visited = np.full(len(matching.result.tracks), len(truth.tracks))
    np.minimum.at(last_visited, result_tracks[is_complete], truth_tracks[is_complete])
    is_visited = truth_tracks <= last_visited[result_tracks]
    max_lengths = np.zeros(len(truth.tracks))
    np.maximum.at(max_lengths, truth_tracks[is_visited], lengths[is_visited])
    if not max_lengths.any():
        return 0.0
    return float((max_lengths / truth.track_lengths)[max_lengths > 0].mean())


def count_matched_divisions(
    matching: GraphMatching, frame_tolerances: range
) -> list[DivisionCounts]:
    """Return the division counts for each of `frame_tolerances`. Divisions match one to one."""
    truth, result = matching.truth, matching.result
    truth_divisions, result_divisions = _group_daughters(truth), _group_daughters(result)
    first_detections = dict(zip(truth.tracks, truth.first_detections.tolist(), strict=True))

    def find_matched_track(truth_track: TrackLine, t: int) -> TrackLine | None:
        if not truth_track.begin <= t <= truth_track.end:
            return None
        detection = matching.truth_to_result[first_detections[truth_track] + t - truth_track.begin]
        return None if detection == NO_INDEX else result.tracks[result.track_indices[detection]]

    def find_matched_daughter(
        truth_daughter: TrackLine, candidates: list[TrackLine], tolerance: int
    ) -> TrackLine | None:
        for candidate in candidates:
            t = max(truth_daughter.begin, candidate.begin)
            is_within_tolerance = abs(candidate.begin - truth_daughter.begin) <= tolerance
            if is_within_tolerance and find_matched_track(truth_daughter, t) == candidate:
                return candidate
        return None

    def is_same_division(truth_mother: TrackLine, result_mother: TrackLine, tolerance: int) -> bool:
        daughters, candidates = truth_divisions[truth_mother], result_divisions[result_mother]
        t = min(truth_mother.end, result_mother.end)
        return (
            len(daughters) == len(candidates)
            and abs(truth_mother.end - result_mother.end) <= tolerance
            and find_matched_track(truth_mother, t) == result_mother
            and {find_matched_daughter(daughter, candidates, tolerance) for daughter in daughters}
            == set(candidates)
        )

    counts = []
    for tolerance in frame_tolerances:
        unmatched_mothers = set(result_divisions)
        for truth_mother in truth_divisions:
            for t in range(truth_mother.end, truth_mother.end - tolerance - 1, -1):
                result_mother = find_matched_track(truth_mother, t)
                if (
                    result_mother
                    and result_mother in unmatched_mothers
                    and is_same_division(truth_mother, result_mother, tolerance)
                ):
                    unmatched_mothers.remove(result_mother)
                    break
        correct_count = len(result_divisions) - len(unmatched_mothers)
        counts.append(DivisionCounts(correct_count, len(truth_divisions), len(result_divisions)))
    return counts


def compute_cell_cycle_accuracy(matching: GraphMatching) -> float | None:
    """Return CCA, 1 minus the Kolmogorov-Smirnov distance between the cycle length distributions.

    CCA is None if the truth has no complete cycle, and 0 if only the result has none.
    """
    truth_lengths = _list_cycle_lengths(matching.truth)
    result_lengths = _list_cycle_lengths(matching.result)
    if not truth_lengths:
        return None
    if not result_lengths:
        return 0.0
    truth_cdf, result_cdf = (
        np.searchsorted(lengths, truth_lengths + result_lengths, "right") / len(lengths)
        for lengths in (truth_lengths, result_lengths)
    )
    return 1 - float(np.abs(truth_cdf - result_cdf).max())


def _find_matched_segments(matching: GraphMatching) -> MatchedSegments:
    detections = np.flatnonzero(matching.truth_to_result != NO_INDEX)
    truth_tracks = matching.truth.track_indices[detections]
    result_tracks = matching.result.track_indices[matching.truth_to_result[detections]]
    is_start = np.ones(len(detections), bool)
    is_start[1:] = (
        (np.diff(detections) != 1) | (np.diff(truth_tracks) != 0) | (np.diff(result_tracks) != 0)
    )
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=len(detections))
    return MatchedSegments(truth_tracks[starts], result_tracks[starts], lengths)


def _group_daughters(graph: TrackGraph) -> dict[TrackLine, list[TrackLine]]:
    """Return the daughters of each dividing track, by ascending label of the mother."""
    daughters = find_divisions(graph.tracks)
    return {track: daughters[track.label] for track in graph.tracks if track.label in daughters}


def _list_cycle_lengths(graph: TrackGraph) -> list[int]:
    """Return the sorted `end - begin` of the tracks that begin and end with a division."""
    mothers = _group_daughters(graph)
    mother_labels = {mother.label for mother in mothers}
    return sorted(mother.end - mother.begin for mother in mothers if mother.parent in mother_labels)
