"""The six graph edit operations of the acyclic oriented graph matching (AOGM) measure."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from ctc_tool.metrics.graph import NO_INDEX, GraphMatching, TrackGraph
from ctc_tool.metrics.matching import ImageMatch

ErrorKind = Literal["NS", "FN", "FP", "ED", "EA", "EC"]

ERROR_COSTS: dict[ErrorKind, float] = {"NS": 5, "FN": 10, "FP": 1, "ED": 1, "EA": 1.5, "EC": 1}
ERROR_DESCRIPTIONS: dict[ErrorKind, str] = {
    "NS": "merged cells",
    "FN": "missed cells",
    "FP": "extra objects",
    "ED": "wrong links",
    "EA": "missed links",
    "EC": "links of the wrong kind",
}
DETECTION_ERROR_KINDS: tuple[ErrorKind, ...] = ("NS", "FN", "FP")
LINK_ERROR_KINDS: tuple[ErrorKind, ...] = ("ED", "EA", "EC")


class Error(NamedTuple):
    """One edit operation that transforms the result graph into the ground-truth graph.

    Attributes:
        kind: A key of `ERROR_DESCRIPTIONS`.
        frame: The frame of the object, or of the link's source.
        labels: The object's label, or the labels of the link's source and target.
        target_frame: The frame of the link's target; None for an object.
    """

    kind: ErrorKind
    frame: int
    labels: tuple[int, ...]
    target_frame: int | None = None

    @property
    def has_truth_labels(self) -> bool:
        """Whether `labels` are ground-truth labels (FN and EA) rather than result labels."""
        return self.kind in ("FN", "EA")


def find_detection_errors(marker_matches: Mapping[int, ImageMatch]) -> list[Error]:
    """Return the NS, FN and FP errors by frame. An object that covers k markers has k - 1 NS."""
    errors = []
    for t, match in marker_matches.items():
        labels: dict[ErrorKind, np.ndarray] = {
            "NS": np.repeat(match.result_labels, np.maximum(match.match_counts - 1, 0)),
            "FN": match.truth_labels[match.matched_labels == 0],
            "FP": match.result_labels[match.match_counts == 0],
        }
        errors += [Error(kind, t, (label,)) for kind in labels for label in labels[kind].tolist()]
    return errors


def find_link_errors(matching: GraphMatching) -> list[Error]:
    """Return the ED, EA and EC errors, each kind sorted by the label and frame of the target."""
    truth, result, to_truth = matching.truth, matching.result, matching.result_to_truth
    # Only result links whose two ends are both matched are compared.
    links = np.flatnonzero(result.predecessors != NO_INDEX)
    links = links[
        (to_truth[links] != NO_INDEX) & (to_truth[result.predecessors[links]] != NO_INDEX)
    ]
    is_correct = truth.predecessors[to_truth[links]] == to_truth[result.predecessors[links]]
    correct_links = links[is_correct]
    truth_links = to_truth[correct_links]
    is_missed = truth.predecessors != NO_INDEX
    is_missed[truth_links] = False
    has_wrong_type = result.is_track_start[correct_links] != truth.is_track_start[truth_links]
    return [
        *_create_link_errors("ED", result, links[~is_correct]),
        *_create_link_errors("EA", truth, np.flatnonzero(is_missed)),
        *_create_link_errors("EC", result, correct_links[has_wrong_type]),
    ]


def _create_link_errors(kind: ErrorKind, graph: TrackGraph, targets: np.ndarray) -> list[Error]:
    """Return an error for the incoming link of each detection index in `targets`."""
    sources = graph.predecessors[targets]
    labels = zip(graph.labels[sources].tolist(), graph.labels[targets].tolist(), strict=True)
    links = zip(graph.frames[sources].tolist(), labels, graph.frames[targets].tolist(), strict=True)
    return [Error(kind, *link) for link in links]
