"""A prior against implausibly short cell cycles, estimated from the movie's own solution.

A cycle couples two divisions through a path of any length, so its penalty is generated lazily:
where a solution has a short cycle, the weaker division is penalized and its surroundings are
solved again.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ctc_tool.core.candidate_graph import CandidateGraph, Pins, Solution
from ctc_tool.tracking.formulation import solve_locally

MAX_ROUNDS = 3
# The range of the standard deviation of log cycle length. Few cycles imply the upper end.
MIN_SIGMA, MAX_SIGMA = 0.3, 0.5
MIN_CYCLE_COUNT = 10
# Cycles within this many standard deviations of the typical length have no penalty.
FREE_DEVIATIONS = 2
# Annotated lineages do contain a few very short cycles, so a confident division must survive.
MAX_PENALTY = 2.0
MIN_PENALTY = 0.5


def apply_cycle_prior(
    graph: CandidateGraph, pins: Pins, solution: Solution
) -> tuple[CandidateGraph, Solution]:
    """Return the graph with the penalties in its division scores, and its solution."""
    t, (mothers, *_) = graph.detections.t, graph.events.T
    scores, penalties = graph.event_scores, np.zeros(len(graph.events))
    candidates = np.flatnonzero(graph.is_division)
    prior = None
    for _ in range(MAX_ROUNDS):
        tracklet, birth, end = _find_tracklets(graph, solution)
        is_cycle = (birth >= 0) & (end >= 0)
        if not is_cycle.any():
            break
        first, second = birth[is_cycle], end[is_cycle]
        lengths = t[mothers[second]] - t[mothers[first]]
        prior = prior or _fit_prior(lengths, np.bincount(tracklet)[(birth >= 0) | (end >= 0)])
        is_short = _compute_penalties(lengths, *prior) > MIN_PENALTY
        weak, strong = np.where(scores[first] < scores[second], (first, second), (second, first))[
            :, is_short
        ]
        # Every division of the weaker one's mother is penalized, so that it cannot just move.
        reference_t = np.full(len(birth), np.nan)
        reference_t[tracklet[mothers[weak]]] = t[mothers[strong]]
        distance = np.abs(t[mothers[candidates]] - reference_t[tracklet[mothers[candidates]]])
        previous = penalties.copy()
        penalties[candidates] = np.fmax(previous[candidates], _compute_penalties(distance, *prior))
        if not len(changed := weak[penalties[weak] > previous[weak]]):
            break
        graph = replace(graph, event_scores=scores - penalties)
        solution = solve_locally(graph, pins, solution, mothers[changed])
    return graph, solution


def _find_tracklets(
    graph: CandidateGraph, solution: Solution
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each detection's tracklet, and each tracklet's first and last division or -1."""
    count = len(graph.detections)
    source, target, _ = graph.events[solution.events & ~graph.is_division].T
    adjacency = sparse.coo_array((np.ones(len(source), bool), (source, target)), (count, count))
    tracklet_count, tracklet = connected_components(adjacency, directed=False)
    divisions = np.flatnonzero(solution.events & graph.is_division)
    birth, end = np.full((2, tracklet_count), -1)
    birth[tracklet[graph.events[divisions, 1:]]] = divisions[:, None]
    end[tracklet[graph.events[divisions, 0]]] = divisions
    return tracklet, birth, end


def _fit_prior(cycle_lengths: np.ndarray, tracklet_lengths: np.ndarray) -> tuple[float, float]:
    """Return the typical cycle length in frames, and the standard deviation of its logarithm.

    Args:
        tracklet_lengths: Of all tracklets that start or end in a division. The censored ones are
            lower bounds, and weighting by length discounts the short cycles of false divisions.
    """
    median, upper = np.quantile(
        tracklet_lengths, [0.5, 0.84], weights=tracklet_lengths, method="inverted_cdf"
    )
    sigma = np.log(upper / median) if len(cycle_lengths) >= MIN_CYCLE_COUNT else MAX_SIGMA
    return float(median), float(np.clip(sigma, MIN_SIGMA, MAX_SIGMA))


def _compute_penalties(lengths: np.ndarray, typical_length: float, sigma: float) -> np.ndarray:
    """Return the log-normal deficit in log odds of cycles of `lengths` frames."""
    deviations = np.log(typical_length / lengths.clip(0.5)).clip(0) / sigma
    return ((deviations**2 - FREE_DEVIATIONS**2) / 2).clip(0, MAX_PENALTY).round(4)
