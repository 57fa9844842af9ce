"""The selection among segmentation hypotheses without links, for a single image."""

import numpy as np
from scipy.special import expit

from ctc_tool.core.candidate_graph import CandidateGraph
from ctc_tool.core.detections import Detections
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.tracking.candidates import list_exclusions
from ctc_tool.tracking.formulation import solve_graph
from ctc_tool.tracking.scoring import score_hypotheses

# The cost of a mask, in correct masks. It is below 0.5 because a missed cell is the worse error.
MASK_COST = 0.2


def select_hypotheses(detections: Detections, model: LinkerModel) -> Detections:
    """Return the disjoint hypotheses with the most expected correct masks, less `MASK_COST` each.

    Detections that are not hypotheses are returned unchanged.
    """
    detections = score_hypotheses(detections, model)
    if not (len(detections) and detections.has_hypotheses):
        return detections
    scores = expit(detections.features["hypothesis_logit"].astype(float)) - MASK_COST
    zeros, no_events = np.zeros(len(detections)), np.empty((0, 3), int)
    exclusions = list_exclusions(detections)
    graph = CandidateGraph(detections, exclusions, no_events, scores, zeros, zeros, zeros[:0])
    return detections.select(np.flatnonzero(solve_graph(graph).detections))
