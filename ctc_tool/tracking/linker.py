"""The default linker: one solve over detections, links, gaps and divisions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ctc_tool.config.settings import TrackingSettings
from ctc_tool.core.candidate_graph import CandidateGraph, Pins, Solution, list_links
from ctc_tool.core.detections import Detections
from ctc_tool.core.lineage import Link
from ctc_tool.core.mask import Mask
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.tracking.confidence import compute_confidence_features
from ctc_tool.tracking.cycle_prior import apply_cycle_prior
from ctc_tool.tracking.formulation import solve_graph
from ctc_tool.tracking.scoring import (
    assign_pairs,
    find_candidates,
    find_pairs,
    score_candidates,
    score_hypotheses,
)

# A mask is a speck if its diameter is below this fraction of the area-weighted median diameter.
SPECK_DIAMETER_FRACTION = 0.14
# In pixels: a speck within this distance of a cell's bounding box is a fragment of that cell.
SPECK_MARGIN = 3


@dataclass(frozen=True)
class Linking:
    """The selected detections and their links.

    Attributes:
        t: (n,) frame indices, in rising order.
        links: Source index, target index and confidence.
        frame_offsets: (frames, axes) estimated translation from the first frame, in pixels.
        status: See `Solution`, also for `gap`.
    """

    t: np.ndarray
    masks: list[Mask]
    links: list[Link]
    frame_offsets: np.ndarray
    status: str = "optimal"
    gap: float = 0.0


def build_graph(
    detections: Detections, model: LinkerModel, settings: TrackingSettings
) -> tuple[CandidateGraph, Pins]:
    """Return the scored candidates among one or more detections from `score_hypotheses`."""
    search, pairs, assignment = assign_pairs(*find_pairs(detections, settings), model)
    candidates = find_candidates(search, pairs, assignment, model, settings)
    return score_candidates(search.detections, candidates, model, settings)


def compute_links(graph: CandidateGraph, solution: Solution, model: LinkerModel) -> list[Link]:
    """Return the solution's links with their confidences. Indices are those of the graph."""
    events, features = compute_confidence_features(graph, solution)
    links, event_indices = list_links(events)
    confidence = expit(model["confidence"].predict_logits(features)).round(4)[event_indices]
    return list(zip(*links.T.tolist(), confidence.tolist(), strict=True))


def link_globally(
    detections: Detections, model: LinkerModel, settings: TrackingSettings
) -> Linking:
    """Select among hypotheses, or keep all given masks, and link them."""
    detections = score_hypotheses(detections, model)
    if not len(detections) or detections.has_hypotheses:
        return _solve_detections(detections, model, settings)
    is_speck = _find_specks(detections)
    if not is_speck.any():
        return _solve_detections(detections, model, settings)
    # Specks are linked among themselves, so they neither set the scale nor become daughters.
    cell_indices, speck_indices = np.flatnonzero(~is_speck), np.flatnonzero(is_speck)
    cells = _solve_detections(detections.select(cell_indices), model, settings)
    speck_settings = settings.model_copy(update={"divisions": False, "max_gap": 0})
    registered = replace(detections.select(speck_indices), frame_offsets=cells.frame_offsets)
    specks = _solve_detections(registered, model, speck_settings)
    links = [
        (int(indices[source]), int(indices[target]), confidence)
        for indices, part in ((cell_indices, cells), (speck_indices, specks))
        for source, target, confidence in part.links
    ]
    return replace(cells, t=detections.t, masks=detections.masks, links=links)


def _find_specks(detections: Detections) -> np.ndarray:
    """Return which masks are specks. A lone sliver at the border is part of a cell outside."""
    area, masks, t = detections.area, detections.masks, detections.t
    typical_area = np.quantile(area, 0.5, weights=area, method="inverted_cdf")
    is_small = area < typical_area * SPECK_DIAMETER_FRACTION ** len(detections.shape)
    is_speck = is_small.copy()
    for index in np.flatnonzero(is_small):
        if masks[index].touches_border(detections.shape):
            position = detections.position[index]
            is_speck[index] = any(
                all(
                    span.start - SPECK_MARGIN <= value < span.stop + SPECK_MARGIN
                    for span, value in zip(masks[other].box, position, strict=True)
                )
                for other in range(*np.searchsorted(t, [t[index], t[index] + 1]))
                if not is_small[other]
            )
    return is_speck


def _solve_detections(
    detections: Detections, model: LinkerModel, settings: TrackingSettings
) -> Linking:
    if not len(detections):
        offsets = np.zeros((detections.frame_count, len(detections.shape)))
        return Linking(detections.t, [], [], offsets)
    graph, pins = build_graph(detections, model, settings)
    graph, solution = apply_cycle_prior(graph, pins, solve_graph(graph, pins))
    selected = graph.detections.select(np.flatnonzero(solution.detections))
    index = (solution.detections.cumsum() - 1).tolist()
    links = [(index[a], index[b], value) for a, b, value in compute_links(graph, solution, model)]
    assert selected.frame_offsets is not None
    return Linking(
        selected.t, selected.masks, links, selected.frame_offsets, solution.status, solution.gap
    )
