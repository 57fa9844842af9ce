"""The integer program, on hand-made graphs. Each constraint is shown to change the answer."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import expit

from ctc_tool.core.candidate_graph import EXCLUDED, INCLUDED, list_links
from ctc_tool.tracking import solver
from ctc_tool.tracking.belief_propagation import compute_marginals
from ctc_tool.tracking.confidence import compute_confidence_features
from ctc_tool.tracking.cycle_prior import apply_cycle_prior
from ctc_tool.tracking.formulation import solve_graph
from tests.support.graphs import create_graph, list_selected_events


def solve_events(graph, pins):
    return list_selected_events(graph, solve_graph(graph, pins))


def compute_objective(graph, detections, events):
    """Return the objective of a selection, or -inf if it violates a constraint."""
    count = len(detections)
    outgoing = np.bincount(graph.events[events, 0], minlength=count)
    incoming = np.bincount(list_links(graph.events[events])[0][:, 1], minlength=count)
    sets, members = graph.exclusions.T
    if (np.maximum(outgoing, incoming) > detections).any() or (
        np.bincount(sets, detections[members]) > 1
    ).any():
        return -np.inf
    return (
        graph.detection_scores @ detections
        + graph.event_scores @ events
        + graph.appearance_scores @ (detections - incoming)
        + graph.disappearance_scores @ (detections - outgoing)
    )


def create_random_graph(seed, frame_count, width, event_count):
    rng = np.random.default_rng(seed)
    times = np.arange(frame_count).repeat(width)
    events = {}
    while len(events) < event_count:
        t = rng.integers(frame_count - 1)
        targets = rng.choice(
            np.flatnonzero((times > t) & (times <= t + 2)), rng.integers(1, 3), replace=False
        )
        events[t * width + rng.integers(width), *targets] = rng.normal()
    sets = [(t * width, t * width + 1) for t in range(frame_count)]
    return create_graph(times, events, rng.normal(1, 2, len(times)), sets, end_score=-1.0)


def test_two_links_beat_the_single_best_link():
    events = {(0, 2): 3, (0, 3): 2, (1, 2): 2}
    assert solve_events(*create_graph([0, 0, 1, 1], events)) == {(0, 3), (1, 2)}


def test_exclusion_keeps_one_of_overlapping_hypotheses():
    arguments = [0, 0, 0], {}, [3, 2, 2]
    assert solve_graph(*create_graph(*arguments)).detections.all()
    solution = solve_graph(*create_graph(*arguments, exclusion_sets=[(0, 1), (0, 2)]))
    assert solution.detections.tolist() == [False, True, True]


def test_division_changes_which_hypothesis_is_selected():
    """Frame 1 holds a merged mask (1) and its two parts (2, 3), which frame 2 continues."""
    events = {(0, 1): 0, (1, 4): 0, (0, 2): 0, (2, 4): 0, (3, 5): 0}
    arguments = [5, 2, 0, 0, 5, 5], [(1, 2), (1, 3)]
    times = [0, 1, 1, 1, 2, 2]
    assert solve_events(*create_graph(times, events, *arguments)) == {(0, 1), (1, 4)}
    with_division = create_graph(times, events | {(0, 2, 3): 1}, *arguments)
    assert solve_events(*with_division) == {(0, 2, 3), (2, 4), (3, 5)}


def test_pins_include_and_exclude_events():
    graph, pins = create_graph([0, 1, 1], {(0, 1): 3, (0, 2): -9})
    assert solve_events(graph, pins) == {(0, 1)}
    assert solve_events(graph, replace(pins, events=np.array([-1, INCLUDED]))) == {(0, 2)}
    assert solve_events(graph, replace(pins, events=np.array([EXCLUDED, -1]))) == set()


def test_fractional_relaxation_is_resolved_by_branching():
    divisions = {(n, *pair): 1 + n / 10 for n, pair in enumerate(combinations((3, 4, 5), 2))}
    graph, pins = create_graph([0, 0, 0, 1, 1, 1], divisions)
    solution = solve_graph(graph, pins)
    assert list_selected_events(graph, solution) == {(2, 4, 5)}
    assert (solution.status, solution.gap) == ("optimal", 0)


@pytest.mark.parametrize("seed", range(12))
def test_solution_equals_exhaustive_search(seed):
    graph, pins = create_random_graph(seed, 3, 2, 4)
    assignments = np.array(list(product((False, True), repeat=10)))
    best = max(compute_objective(graph, *np.split(values, [6])) for values in assignments)
    solution = solve_graph(graph, pins)
    assert compute_objective(graph, solution.detections, solution.events) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_windowed_solution_is_feasible_and_within_its_gap(seed, monkeypatch):
    graph, pins = create_random_graph(seed, 12, 4, 200)
    exact = solve_graph(graph, pins)
    best = compute_objective(graph, exact.detections, exact.events)
    monkeypatch.setattr(solver, "WINDOW_SIZE", 60)
    monkeypatch.setattr(solver, "MAX_BRANCHING_SIZE", 0)
    solution = solve_graph(graph, pins)
    objective = compute_objective(graph, solution.detections, solution.events)
    assert 0.6 * best < objective <= best + 1e-9
    assert solution.status == "feasible"
    assert solution.gap > 0


def test_marginals_are_exact_on_a_tree():
    graph, _ = create_graph([0, 1, 1, 2], {(0, 1): 0.5, (0, 2): -1, (1, 3): 1}, [1, 0, -1, 2])
    assignments = np.array(list(product((False, True), repeat=7)))
    weights = np.exp([compute_objective(graph, *np.split(values, [4])) for values in assignments])
    marginals = compute_marginals(graph)
    probabilities = expit(np.r_[marginals.detection_logits, marginals.event_logits])
    assert probabilities == pytest.approx(weights @ assignments / weights.sum(), abs=0.02)


def test_confidence_is_low_only_where_a_swap_competes():
    events = {(0, 3): 5, (1, 4): 5, (0, 4): 4.9, (1, 3): 4.9, (2, 5): 5, (2, 4): 4.9}
    graph, pins = create_graph([0, 0, 0, 1, 1, 1], events, end_score=-6.0)
    selected, features = compute_confidence_features(graph, solve_graph(graph, pins))
    assert selected[:, 0].tolist() == [0, 1, 2]
    first, second, isolated = expit(features["marginal_logit"])
    assert [first, second] == pytest.approx([0.52, 0.52], abs=0.03)
    assert isolated > 0.98


def test_cycle_prior_removes_the_weaker_division_of_a_one_frame_cycle():
    """A cell lives 30 frames and divides; one daughter seems to divide again at once."""
    times = [*range(30), 30, 30, *np.arange(31, 60).repeat(3)]
    events = {(n, n + 1): 3 for n in range(29)} | {(n, n + 3): 3 for n in range(32, len(times) - 3)}
    events |= {(29, 30, 31): 5, (30, 32): 3, (31, 33): 3, (31, 33, 34): 3}
    graph, pins = create_graph(times, events)
    solution = solve_graph(graph, pins)
    assert {(29, 30, 31), (31, 33, 34)} <= list_selected_events(graph, solution)
    selected = list_selected_events(*apply_cycle_prior(graph, pins, solution))
    assert [event for event in selected if len(event) == 3] == [(29, 30, 31)]
    assert (31, 33) in selected
