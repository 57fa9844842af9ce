"""Approximate marginals of the tracking problem, by loopy sum-product belief propagation.

A solution's probability is proportional to the exponential of its objective. Each detection is one
factor over its incoming and outgoing events, and each exclusion set is another.
"""

from typing import NamedTuple

import numpy as np

from ctc_tool.core.candidate_graph import NO_TARGET, CandidateGraph

ROUND_COUNT = 10
MAX_LOGIT = 40


class Marginals(NamedTuple):
    """The log odds of each detection and event, and the probabilities of each track end."""

    detection_logits: np.ndarray
    event_logits: np.ndarray
    appearance: np.ndarray
    disappearance: np.ndarray


def sum_others(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, per weight, the sum of the other weights in its group."""
    return np.maximum(np.bincount(groups, weights)[groups] - weights, 0)


def compute_marginals(graph: CandidateGraph) -> Marginals:
    """Return the marginals after `ROUND_COUNT` rounds, which reach about as many frames."""
    count, (sets, members) = len(graph.detection_scores), graph.exclusions.T
    source, first, second = np.ascontiguousarray(graph.events.T)
    divisions = np.flatnonzero(second != NO_TARGET)
    # One entry per link: every event's first target, then the divisions' second targets.
    target, event_count = np.r_[first, second[divisions]], len(source)
    odds, prior = np.exp(graph.event_scores), np.exp(graph.detection_scores)
    start, stop = np.exp(graph.appearance_scores), np.exp(graph.disappearance_scores)
    # The messages from the factors to their variables.
    from_source, from_target = np.ones(event_count), np.ones(len(target))
    from_sets, weight = np.ones(len(sets)), prior
    incoming = start + 1
    for index in range(ROUND_COUNT):
        to_source = odds * from_target[:event_count]
        to_source[divisions] *= from_target[event_count:]
        total = np.bincount(source, to_source, count)
        outgoing = stop + total
        others = np.maximum(total[source] - to_source, 0)
        message = 1 / ((1 / (weight * incoming) + stop)[source] + others)
        # Damping by the geometric mean prevents oscillation.
        from_source = np.sqrt(from_source * message) if index else message
        belief = to_source * from_source
        to_target = np.r_[belief, belief[divisions]] / from_target
        total = np.bincount(target, to_target, count)
        incoming = start + total
        others = np.maximum(total[target] - to_target, 0)
        message = 1 / ((1 / (weight * outgoing) + start)[target] + others)
        from_target = np.sqrt(from_target * message)
        if len(sets):
            to_sets = (weight * incoming * outgoing)[members] / from_sets
            from_sets = np.sqrt(from_sets / (1 + sum_others(sets, to_sets)))
            log_factor = np.bincount(members, np.log(from_sets), count)
            weight = prior * np.exp(log_factor.clip(-2 * MAX_LOGIT))
    belief = odds * from_source * from_target[:event_count]
    belief[divisions] *= from_target[event_count:]
    existence_odds = weight * incoming * outgoing
    existence = existence_odds / (1 + existence_odds)
    return Marginals(
        np.log(existence_odds).round(4),
        np.log(belief.clip(np.exp(-MAX_LOGIT))).round(4),
        existence * start / incoming,
        existence * stop / outgoing,
    )
