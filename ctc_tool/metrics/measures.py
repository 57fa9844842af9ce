"""Reduction of matches and errors to the challenge's scores. An undefined measure is None."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np

from ctc_tool.metrics.biological import (
    compute_cell_cycle_accuracy,
    compute_complete_tracks,
    compute_track_fractions,
    count_matched_divisions,
)
from ctc_tool.metrics.graph import NO_INDEX, GraphMatching
from ctc_tool.metrics.graph_errors import (
    DETECTION_ERROR_KINDS,
    ERROR_COSTS,
    LINK_ERROR_KINDS,
    Error,
    ErrorKind,
)
from ctc_tool.metrics.matching import SequenceMatches

Scores = dict[str, float | None]

FRAME_TOLERANCES = range(4)
MEASURE_NAMES = (
    *("SEG", "DET", "TRA", "LNK", "CT", "TF"),
    *(f"BC({i})" for i in FRAME_TOLERANCES),
    "CCA",
    *(f"BIO({i})" for i in FRAME_TOLERANCES),
    *("OP_CSB", "OP_CTB"),
    *(f"OP_CLB({i})" for i in FRAME_TOLERANCES),
    *("AOGM", "AOGM_0"),
    *(f"AOGM_{kind}" for kind in ERROR_COSTS),
    "gt_divisions",
    *(f"{outcome}_div({i})" for i in FRAME_TOLERANCES for outcome in ("tp", "fp", "fn")),
)


def get_detection_costs(penalize_extra: bool) -> dict[ErrorKind, float]:
    """Return DET's cost per error kind. FP costs 0 unless `penalize_extra` is True."""
    return {
        kind: ERROR_COSTS[kind] if penalize_extra or kind != "FP" else 0
        for kind in DETECTION_ERROR_KINDS
    }


def compute_scores(
    matches: SequenceMatches,
    errors: list[Error],
    matching: GraphMatching | None,
    penalize_extra: bool,
) -> Scores:
    """Return a value, or None, for each of `MEASURE_NAMES`.

    Args:
        matches: The matches of objects in each image.
        errors: The detection and link errors.
        matching: The matched lineages. If None, the tracking measures are undefined.
        penalize_extra: Whether DET includes the cost of false positives.
    """
    scores: Scores = dict.fromkeys(MEASURE_NAMES)
    error_counts = Counter(error.kind for error in errors)
    jaccards = np.concatenate([[], *(match.jaccard for match in matches.instance_masks.values())])
    scores["SEG"] = float(jaccards.mean()) if len(jaccards) else None
    truth_node_count = sum(len(match.truth_labels) for match in matches.markers.values())
    empty_node_cost = ERROR_COSTS["FN"] * truth_node_count
    if matches.markers:
        node_cost = compute_total_cost(error_counts, get_detection_costs(penalize_extra))
        scores["DET"] = _normalize_cost(node_cost, empty_node_cost)
        scores |= {f"AOGM_{kind}": error_counts[kind] for kind in DETECTION_ERROR_KINDS}
    if matching:
        empty_link_cost = ERROR_COSTS["EA"] * int((matching.truth.predecessors != NO_INDEX).sum())
        empty_graph_cost = empty_node_cost + empty_link_cost
        link_cost = compute_total_cost(
            error_counts, {kind: ERROR_COSTS[kind] for kind in LINK_ERROR_KINDS}
        )
        graph_cost = compute_total_cost(error_counts, ERROR_COSTS)
        scores["AOGM"], scores["AOGM_0"] = graph_cost, empty_graph_cost
        scores["TRA"] = _normalize_cost(graph_cost, empty_graph_cost)
        scores["LNK"] = _normalize_cost(link_cost, empty_link_cost)
        scores |= {f"AOGM_{kind}": error_counts[kind] for kind in LINK_ERROR_KINDS}
        scores |= _compute_biological_scores(matching)
    scores["OP_CSB"] = _average_pair(scores["DET"], scores["SEG"])
    scores["OP_CTB"] = _average_pair(scores["SEG"], scores["TRA"])
    for i in FRAME_TOLERANCES:
        scores[f"OP_CLB({i})"] = _average_pair(scores["LNK"], scores[f"BIO({i})"])
    return scores


def average_defined_values(values: Iterable[float | None]) -> float | None:
    """Return the mean of the `values` that are not None, or None if there are none."""
    defined_values = [value for value in values if value is not None]
    return fmean(defined_values) if defined_values else None


def compute_total_cost(counts: Mapping[ErrorKind, int], costs: Mapping[ErrorKind, float]) -> float:
    """Return the sum of count times cost over the error kinds in `costs`."""
    return sum(costs[kind] * counts[kind] for kind in costs)


def _compute_biological_scores(matching: GraphMatching) -> Scores:
    scores: Scores = {
        "CT": compute_complete_tracks(matching),
        "TF": compute_track_fractions(matching),
        "CCA": compute_cell_cycle_accuracy(matching),
    }
    track_scores = list(scores.values())
    for i, counts in enumerate(count_matched_divisions(matching, FRAME_TOLERANCES)):
        scores[f"BC({i})"] = counts.branching_correctness
        scores[f"BIO({i})"] = average_defined_values([*track_scores, counts.branching_correctness])
        scores["gt_divisions"] = counts.truth_count
        scores[f"tp_div({i})"] = counts.correct_count
        scores[f"fp_div({i})"] = counts.result_count - counts.correct_count
        scores[f"fn_div({i})"] = counts.truth_count - counts.correct_count
    return scores


def _normalize_cost(cost: float, empty_result_cost: float) -> float | None:
    """Return `1 - cost / empty_result_cost` clipped at 0, or None if the denominator is 0."""
    return 1 - min(cost, empty_result_cost) / empty_result_cost if empty_result_cost else None


def _average_pair(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else (first + second) / 2
