"""Hand-made candidate graphs."""

import numpy as np

from ctc_tool.core.candidate_graph import INCLUDED, NO_TARGET, UNPINNED, CandidateGraph, Pins
from ctc_tool.core.detections import Detections
from ctc_tool.core.mask import Mask


def create_graph(times, events, detection_scores=None, exclusion_sets=(), end_score=-2.0):
    """Return a graph and its pins. Without `detection_scores`, all detections are included.

    Args:
        times: The frame of each detection.
        events: The score of each (source, target) or (mother, daughter, daughter).
    """
    t, count = np.array(times), len(times)
    masks = [Mask.from_pixels(np.ones((5, 5), bool), (0, 0))] * count
    detections = Detections((16, 16), t.max() + 1, t, masks, {})
    exclusions = [
        (index, member) for index, members in enumerate(exclusion_sets) for member in members
    ]
    graph = CandidateGraph(
        detections,
        np.array(exclusions, int).reshape(-1, 2),
        np.array([(*event, NO_TARGET)[:3] for event in events], int).reshape(-1, 3),
        np.zeros(count) if detection_scores is None else np.array(detection_scores, float),
        end_score * (t > 0),
        end_score * (t < t.max()),
        np.array(list(events.values()), float),
    )
    pin = INCLUDED if detection_scores is None else UNPINNED
    return graph, Pins(np.full(count, pin), np.full(len(events), UNPINNED))


def list_selected_events(graph, solution):
    return {
        tuple(n for n in row if n != NO_TARGET) for row in graph.events[solution.events].tolist()
    }
