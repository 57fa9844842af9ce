"""The confidence of selected events, by marginalizing over the competing solutions around each.

As in OrganoidTracker 2.0, a link's probability is its solution's share of the summed odds of all
solutions that differ from it locally. A competing solution here includes one unselected event,
drops the events that conflict with it, and joins the best pair of the ends that this frees.
"""

import numpy as np

from ctc_tool.core.candidate_graph import NO_TARGET, CandidateGraph, Solution, list_links
from ctc_tool.core.table import Table
from ctc_tool.tracking.candidates import Candidates
from ctc_tool.tracking.features.common import create_feature_table
from ctc_tool.tracking.formulation import compute_event_gains

# Neighboring classifiers see the same evidence, so the difference of two objectives overstates it.
TEMPERATURE = 2.5


def compute_confidence_features(graph: CandidateGraph, solution: Solution) -> Candidates:
    """Return the selected events with the features of the `confidence` classifier."""
    selected = np.flatnonzero(solution.events)
    events, t = graph.events[selected], graph.detections.t
    scores, gains = graph.event_scores[selected], compute_event_gains(graph)
    odds_against = _sum_competing_odds(graph, solution, gains) + np.exp(-gains / TEMPERATURE)
    sets, members = graph.exclusions.T
    best_rejected = np.full(sets.max(initial=-1) + 1, -15.0)
    is_rejected = ~solution.detections[members]
    np.maximum.at(best_rejected, sets[is_rejected], graph.detection_scores[members[is_rejected]])
    competitor = np.full(len(t), -15.0)
    np.maximum.at(competitor, members, best_rejected[sets])
    nodes = np.where(events == NO_TARGET, events[:, 1:2], events)
    features: Table = create_feature_table(
        marginal_logit=-np.log(odds_against[selected]),
        event_score=scores,
        source_score=graph.detection_scores[nodes[:, 0]],
        target_score=graph.detection_scores[nodes[:, 1:]].min(1),
        competitor_score=competitor[nodes].max(1),
        disappearance_score=graph.disappearance_scores[nodes[:, 0]],
        appearance_score=graph.appearance_scores[nodes[:, 1:]].max(1),
        is_division=graph.is_division[selected],
        log_frame_distance=np.log(t[nodes].max(1) - t[nodes[:, 0]]),
    )
    return Candidates(events, features)


def _sum_competing_odds(graph: CandidateGraph, solution: Solution, gains: np.ndarray) -> np.ndarray:
    """Return, per selected event, the summed odds of the local solutions that lack it."""
    count, events = len(graph.detections), graph.events
    selected = np.flatnonzero(solution.events)
    links, link_events = list_links(events[selected])
    # The extra entries stand for `NO_TARGET`, and for no event.
    outgoing, incoming = np.full((2, count + 1), -1)
    outgoing[events[selected, 0]], incoming[links[:, 1]] = selected, selected[link_events]
    padded_events, padded_gains = np.vstack([events, [NO_TARGET] * 3]), np.append(gains, 0)
    is_possible = np.append(solution.detections, True)[events].all(1)
    competitors = np.flatnonzero(is_possible & ~solution.events)
    source, targets = events[competitors, 0], events[competitors, 1:]
    dropped = np.sort(np.column_stack([outgoing[source], incoming[targets]]), 1)
    dropped[:, 1:][dropped[:, 1:] == dropped[:, :-1]] = -1

    edges = np.flatnonzero(is_possible & ~graph.is_division)
    edges = edges[np.argsort(events[edges, :2] @ [count, 1])]
    keys = np.append(events[edges, :2] @ [count, 1], np.iinfo(np.int64).max)
    repair = np.zeros(len(competitors))
    for freed_source in padded_events[dropped, 0].T:
        for freed_target in padded_events[dropped, 1:].reshape(len(dropped), 6).T:
            is_free = (freed_source >= 0) & (freed_source != source) & (freed_target >= 0)
            rows = np.flatnonzero(is_free & (freed_target[:, None] != targets).all(1))
            key = freed_source[rows] * count + freed_target[rows]
            index = np.searchsorted(keys, key)
            rows, index = rows[keys[index] == key], index[keys[index] == key]
            repair[rows] = np.maximum(repair[rows], gains[edges[index]])
    is_swap = repair > 0
    difference = gains[competitors] - padded_gains[dropped].sum(1) + repair
    # A swap is found from both of its new links.
    odds = np.exp(difference.clip(max=0) / TEMPERATURE) / (1 + is_swap)
    return np.bincount(dropped.ravel() % (len(events) + 1), odds.repeat(3), len(events) + 1)[:-1]
