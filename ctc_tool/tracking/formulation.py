"""The tracking problem as one binary integer program.

    maximize    Σ score(v) x(v) over detections, events, appearances and disappearances

    flow        x(d) = appear(d)    + Σ x(e) over the events into d
                x(d) = disappear(d) + Σ x(e) over the events out of d
    exclusion   Σ x(d) over each exclusion set ≤ 1
    pins        x(v) = 0 or 1

Appearances and disappearances are the slack of the flow constraints, so they are substituted out.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ctc_tool.core.candidate_graph import (
    INCLUDED,
    NO_TARGET,
    UNPINNED,
    CandidateGraph,
    Pins,
    Solution,
    list_links,
)
from ctc_tool.core.detections import Detections
from ctc_tool.tracking.solver import BinaryProgram, solve_program

# The extent of a local solve around its centers, in frames and in diameters.
LOCAL_FRAME_RADIUS = 12
LOCAL_RADIUS = 4.0


def compute_event_gains(graph: CandidateGraph) -> np.ndarray:
    """Return each event's score minus those of the track ends that it replaces."""
    source, first, second = graph.events.T
    appearance = graph.appearance_scores
    replaced = appearance[first] + np.where(second == NO_TARGET, 0, appearance[second])
    return graph.event_scores - graph.disappearance_scores[source] - replaced


def solve_graph(graph: CandidateGraph, pins: Pins | None = None) -> Solution:
    """Return the best selection that respects `pins`, which must not contradict each other."""
    detection_count, event_count = len(graph.detections), len(graph.events)
    links, link_events = list_links(graph.events)
    detections, events = np.arange(detection_count), detection_count + np.arange(event_count)
    set_indices, members = graph.exclusions.T
    # The rows: outgoing flow, incoming flow, and exclusion sets.
    flow_count = 2 * detection_count
    rows = [graph.events[:, 0], detection_count + links[:, 1], flow_count + set_indices]
    columns = [events, events[link_events], members]
    shape = flow_count + set_indices.max(initial=-1) + 1, detection_count + event_count
    coordinates = np.concatenate(columns), np.concatenate(rows)
    usage = sparse.csr_array((np.ones(len(coordinates[0]), np.float32), coordinates), shape[::-1])
    suppliers = np.r_[detections, detections, np.full(shape[0] - flow_count, -1)]
    detection_gains = graph.detection_scores + graph.appearance_scores + graph.disappearance_scores
    program = BinaryProgram(np.r_[detection_gains, compute_event_gains(graph)], usage, suppliers)
    initial = np.full(shape[1], UNPINNED) if pins is None else np.r_[pins.detections, pins.events]
    values, shortfall = solve_program(program, initial)
    objective = np.abs(program.gains[values]).sum()
    return Solution(
        values[:detection_count],
        values[detection_count:],
        "optimal" if shortfall == 0 else "feasible",
        float(shortfall / max(objective, 1)),
    )


def solve_locally(
    graph: CandidateGraph, pins: Pins, solution: Solution, centers: np.ndarray
) -> Solution:
    """Solve again around the detections `centers`; elsewhere, keep `solution`."""
    detections = graph.detections
    points = np.column_stack(
        [detections.t / LOCAL_FRAME_RADIUS, detections.scaled_position / LOCAL_RADIUS]
    )
    is_near = KDTree(points[centers]).query(points, p=np.inf, distance_upper_bound=1)[0] <= 1
    # The extra entry stands for `NO_TARGET`.
    is_free_event = np.append(is_near, True)[graph.events].all(1)
    local_pins = Pins(
        np.where(is_near, pins.detections, solution.detections),
        np.where(is_free_event, pins.events, solution.events),
    )
    local = solve_graph(graph, local_pins)
    status = local.status if solution.status == "optimal" else solution.status
    return replace(local, status=status, gap=solution.gap + local.gap)


def match_pairs(detections: Detections, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the rows of (n, 2) `pairs` that form the one-to-one matching of maximum score."""
    zeros = np.zeros(len(detections))
    events = np.column_stack([pairs, np.full(len(pairs), NO_TARGET)])
    graph = CandidateGraph(detections, pairs[:0], events, zeros, zeros, zeros, scores)
    pins = Pins(np.full(len(detections), INCLUDED), np.full(len(pairs), UNPINNED))
    return pairs[solve_graph(graph, pins).events]
