"""From detections to a scored `CandidateGraph`.

Each stage's features depend on the classifiers of the stages before it, so training calls the same
functions one by one:

    score_hypotheses → find_pairs → assign_pairs → find_candidates → score_candidates
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit

from ctc_tool.config.settings import TrackingSettings
from ctc_tool.core.candidate_graph import (
    EXCLUDED,
    INCLUDED,
    NO_TARGET,
    UNPINNED,
    CandidateGraph,
    Pins,
)
from ctc_tool.core.detections import Detections
from ctc_tool.core.overlap import PackedMasks
from ctc_tool.core.table import Table, concatenate_tables, select_rows
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.tracking.belief_propagation import compute_marginals
from ctc_tool.tracking.candidates import (
    DEFAULT_MAX_DISTANCE,
    Candidates,
    find_nearest_neighbors,
    find_neighbor_pairs,
    find_overlapping,
    list_exclusions,
)
from ctc_tool.tracking.features.common import CERTAIN_LOGIT
from ctc_tool.tracking.features.detection import compute_detection_features
from ctc_tool.tracking.features.division import compute_division_features
from ctc_tool.tracking.features.gap import compute_gap_features
from ctc_tool.tracking.features.link import compute_link_features
from ctc_tool.tracking.features.pair import compute_pair_features, estimate_typical_step
from ctc_tool.tracking.geometry import compute_displacement, compute_length
from ctc_tool.tracking.registration import register_detections
from ctc_tool.tracking.soft_assignment import SoftAssignment

# Log odds below which a candidate is dropped.
MIN_HYPOTHESIS_LOGIT = -7
MIN_EXISTENCE_LOGIT = -12
MIN_PAIR_LOGIT = -8
MIN_DIVISION_LOGIT = -12
# Marginal log odds beyond which a variable is pinned before the solve.
DECIDED_LOGIT = 9
# A marker peak of this height lies in some cell with at least this probability.
CONFIDENT_PEAK = 0.7
MIN_COVERAGE = 0.8
# The nearest detections are candidates; up to twice as many more if they overlap.
NEIGHBOR_COUNT = 4
GAP_NEIGHBOR_COUNT = 3
# A division needs a daughter that has at least this probability of no other predecessor.
MIN_DAUGHTER_APPEARANCE = 0.005
# A gap needs a track end and a track start that are at least this probable.
MIN_TRACK_END_PROBABILITY = 0.03
# The frames by which one daughter can be detected later than the other.
MAX_DAUGHTER_DELAY = 2
# The first estimate of existence: a hypothesis's errors persist over frames, so its log odds are
# divided by a temperature; and each track end has a fixed score.
HYPOTHESIS_TEMPERATURE = 2.0
HYPOTHESIS_BIAS = 0.7
TRACK_END_SCORE = -2.5
EVENT_KINDS = ("link", "gap", "division")


@dataclass(frozen=True)
class PairSearch:
    """Registered detections, and what is needed to compare any two of them.

    Attributes:
        max_distance: The longest link, in diameters.
        typical_step: The median step between frames, in diameters.
    """

    detections: Detections
    packed_masks: PackedMasks
    max_distance: float
    typical_step: float

    def compute_overlap_areas(self, pairs: np.ndarray) -> np.ndarray:
        """Return the (n,) overlaps of (n, 2) pairs, after removing their common motion."""
        detections = self.detections
        residual = compute_displacement(detections, *pairs.T) * detections.pixels_per_diameter
        step = detections.position[pairs[:, 1]] - detections.position[pairs[:, 0]]
        return self.packed_masks.compute_overlap_areas(pairs, np.rint(step - residual).astype(int))

    def compute_features(self, pairs: np.ndarray, overlaps: np.ndarray | None = None) -> Table:
        """Return the features of the `pair` classifier."""
        overlaps = self.compute_overlap_areas(pairs) if overlaps is None else overlaps
        return compute_pair_features(self.detections, pairs, overlaps, self.typical_step)


def score_hypotheses(detections: Detections, model: LinkerModel) -> Detections:
    """Return the plausible hypotheses with a `hypothesis_logit`; other detections unchanged."""
    if not detections.has_hypotheses:
        return detections
    if "hypothesis_logit" not in detections.features:
        logits = model["hypothesis"].predict_logits(detections.features)
        logits += _compute_coverage_correction(detections, logits)
        features = detections.features | {"hypothesis_logit": logits}
        detections = replace(detections, features=features)
    return detections.select(
        np.flatnonzero(detections.features["hypothesis_logit"] > MIN_HYPOTHESIS_LOGIT)
    )


def _compute_coverage_correction(detections: Detections, logits: np.ndarray) -> np.ndarray:
    """Return the log factor that gives a confident peak's hypotheses `MIN_COVERAGE` together.

    On an unfamiliar cell, the classifier can reject the whole mask and its parts alike.
    """
    coverage, (sets, members) = expit(logits), list_exclusions(detections).T
    np.maximum.at(coverage, members, np.bincount(sets, coverage[members])[sets])
    is_confident = detections.features["peak_height"] >= CONFIDENT_PEAK
    return (np.log(MIN_COVERAGE / coverage).clip(0) * is_confident).round(4)


def find_pairs(detections: Detections, settings: TrackingSettings) -> tuple[PairSearch, Candidates]:
    """Register one or more detections, and return the close pairs in consecutive frames."""
    is_reliable = detections.features.get("hypothesis_logit", np.ones(len(detections))) > 0
    detections = register_detections(detections, is_reliable)
    max_distance = DEFAULT_MAX_DISTANCE
    if settings.max_distance is not None:
        max_distance = settings.max_distance / detections.pixels_per_diameter[-1]
    all_indices = np.arange(len(detections))
    # Alternative hypotheses of one cell take several places among the nearest.
    count = NEIGHBOR_COUNT + 2 * detections.has_hypotheses
    pairs, ranks = find_neighbor_pairs(
        detections, all_indices, all_indices, 1, count + NEIGHBOR_COUNT, max_distance
    )
    typical_step = estimate_typical_step(detections, pairs)
    search = PairSearch(detections, PackedMasks(detections.masks), max_distance, typical_step)
    overlaps = search.compute_overlap_areas(pairs)
    distance = compute_length(compute_displacement(detections, *pairs.T))
    nearest = np.full((2, len(detections)), np.inf)
    for distances, ends in zip(nearest, pairs.T, strict=True):
        np.minimum.at(distances, ends, distance)
    # A pair is implausible if both of its detections have far closer alternatives.
    alternative = np.maximum(nearest[0, pairs[:, 0]], nearest[1, pairs[:, 1]])
    is_plausible = distance < 1.5 + 3 * alternative + 6 * typical_step
    is_kept = (overlaps > 0) | ((ranks < count) & is_plausible)
    pairs = pairs[is_kept]
    return search, Candidates(pairs, search.compute_features(pairs, overlaps[is_kept]))


def assign_pairs(
    search: PairSearch, pairs: Candidates, model: LinkerModel
) -> tuple[PairSearch, Candidates, SoftAssignment]:
    """Drop the implausible pairs and hypotheses, and match the remaining ones softly."""
    logits = model["pair"].predict_logits(pairs.features)
    is_kept, nodes, detections = logits > MIN_PAIR_LOGIT, pairs.nodes, search.detections
    existence = np.ones(len(detections))
    if detections.has_hypotheses:
        existence_logits = _estimate_existence_logits(detections, nodes[is_kept], logits[is_kept])
        support = existence_logits + detections.features["hypothesis_logit"]
        is_plausible = support > min(MIN_EXISTENCE_LOGIT, support.max() - 1)
        evidence = {"existence_logit": existence_logits.clip(max=CERTAIN_LOGIT)}
        detections = replace(detections, features=detections.features | evidence)
        detections = detections.select(np.flatnonzero(is_plausible))
        existence = expit(existence_logits[is_plausible])
        is_kept &= is_plausible[nodes].all(1)
        nodes = (is_plausible.cumsum() - 1)[nodes]
        search = replace(search, detections=detections, packed_masks=PackedMasks(detections.masks))
    pairs = Candidates(nodes[is_kept], select_rows(pairs.features, is_kept))
    overlap = pairs.features["source_overlap"]
    return (
        search,
        pairs,
        SoftAssignment(detections, existence, pairs.nodes, logits[is_kept], overlap),
    )


def _estimate_existence_logits(
    detections: Detections, pairs: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Return each hypothesis's marginal log odds, in the problem without gaps and divisions."""
    t, last_t = detections.t, detections.frame_count - 1
    graph = CandidateGraph(
        detections,
        list_exclusions(detections),
        _pad_edges(pairs),
        detections.features["hypothesis_logit"] / HYPOTHESIS_TEMPERATURE + HYPOTHESIS_BIAS,
        TRACK_END_SCORE * (t > 0),
        TRACK_END_SCORE * (t < last_t),
        log_expit(logits),
    )
    return compute_marginals(graph).detection_logits


def _pad_edges(pairs: np.ndarray) -> np.ndarray:
    return np.column_stack([pairs, np.full(len(pairs), NO_TARGET)])


def stack_events(candidates: dict[str, Candidates]) -> np.ndarray:
    """Return the (m, 3) events of all `EVENT_KINDS`, in that order."""
    edges = np.r_[candidates["link"].nodes, candidates["gap"].nodes]
    return np.r_[_pad_edges(edges), candidates["division"].nodes]


def find_candidates(
    search: PairSearch,
    pairs: Candidates,
    assignment: SoftAssignment,
    model: LinkerModel,
    settings: TrackingSettings,
) -> dict[str, Candidates]:
    """Return the `detection`, `link`, `gap` and `division` candidates with their features."""
    all_indices = np.arange(len(search.detections))
    links = compute_link_features(assignment, pairs.features, search.typical_step)
    gaps = _find_gaps(search, assignment, model, settings.max_gap)
    shared_names = ("pair_logit", "source_overlap", "target_overlap")
    link_edges = {name: links[name] for name in (*shared_names, "marginal_logit")} | {
        "competition": links["target_competition"],
        "log_frame_distance": np.zeros(len(pairs.nodes), np.float32),
    }
    gap_edges = {name: gaps.features[name] for name in (*shared_names, "log_frame_distance")}
    gap_edges["competition"] = assignment.get_target_competition(gaps.nodes[:, 1])
    gap_edges["marginal_logit"] = gap_edges["pair_logit"] + (
        gaps.features["source_disappearance"] + gaps.features["target_appearance"]
    )
    edges = Candidates(np.r_[pairs.nodes, gaps.nodes], concatenate_tables([link_edges, gap_edges]))
    return {
        "detection": Candidates(all_indices[:, None], compute_detection_features(assignment)),
        "link": Candidates(pairs.nodes, links),
        "gap": gaps,
        "division": _find_divisions(assignment, edges, settings.divisions),
    }


def _find_gaps(
    search: PairSearch, assignment: SoftAssignment, model: LinkerModel, max_gap: int
) -> Candidates:
    """Return edges that skip frames, from possible track ends to possible track starts."""
    detections, (source, target) = search.detections, assignment.pairs.T
    is_likely = assignment.logits > -2

    def find_track_ends(probability: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Around a collision, either of the two cells can be the one whose track is interrupted."""
        is_end = probability * assignment.existence > MIN_TRACK_END_PROBABILITY
        is_contested = np.zeros(len(detections), bool)
        is_contested[other[is_likely & is_end[own]]] = True
        is_end[own[is_likely & is_contested[other]]] = True
        return np.flatnonzero(is_end)

    ends = find_track_ends(assignment.disappearance_probability, source, target)
    starts = find_track_ends(assignment.appearance_probability, target, source)
    new_tracks = np.flatnonzero(assignment.appearance_probability * assignment.existence > 0.3)
    blocks = [assignment.pairs[:0]]
    for step in range(2, max_gap + 2):
        limit = search.max_distance
        blocks.append(
            find_neighbor_pairs(detections, ends, starts, step, GAP_NEIGHBOR_COUNT, limit)[0]
        )
        if step <= 1 + MAX_DAUGHTER_DELAY:
            # The mother of a late daughter is matched with the other daughter, so she is no end.
            among = np.flatnonzero(np.isin(detections.t, detections.t[new_tracks] - step))
            mothers = find_nearest_neighbors(detections, new_tracks, among, -step, 2, limit).ravel()
            blocks.append(np.column_stack([mothers, new_tracks.repeat(2)])[mothers >= 0])
    keys = np.unique(np.concatenate(blocks) @ [len(detections), 1])
    pairs = np.column_stack(np.divmod(keys, len(detections)))
    features = search.compute_features(pairs)
    logits = model["pair"].predict_logits(features)
    # Cells move further during a gap than the pair classifier expects of one step.
    is_kept = logits > MIN_PAIR_LOGIT - np.log(np.diff(detections.t[pairs])[:, 0])
    pairs, features, logits = pairs[is_kept], select_rows(features, is_kept), logits[is_kept]
    return Candidates(
        pairs, compute_gap_features(assignment, pairs, features, logits, search.typical_step)
    )


def _find_divisions(assignment: SoftAssignment, edges: Candidates, is_enabled: bool) -> Candidates:
    """Return the pairs of edges from one source that can be a division."""
    detections, (source, target) = assignment.detections, edges.nodes.T
    t, unmatched = detections.t, assignment.appearance_probability[target]
    log_existence = np.log(assignment.existence)
    support = (
        edges.features["pair_logit"].clip(max=0) + log_existence[target] + log_existence[source] / 2
    )
    order = np.argsort(source, kind="stable")
    ordered, blocks = source[order], [np.empty((2, 0), int)]
    for offset in range(1, np.bincount(source, minlength=1).max() if is_enabled else 0):
        rows = np.flatnonzero(ordered[offset:] == ordered[:-offset])
        first, second = order[rows], order[rows + offset]
        delay = np.abs(t[target[first]] - t[target[second]])
        is_late = np.maximum(t[target[first]], t[target[second]]) > t[source[first]] + 1
        late = np.where(t[target[first]] > t[target[second]], first, second)
        is_possible = (
            (unmatched[first] + unmatched[second] > MIN_DAUGHTER_APPEARANCE)
            & (support[first] + support[second] > MIN_DIVISION_LOGIT)
            & (delay <= MAX_DAUGHTER_DELAY)
            & (~is_late | (unmatched[late] > MIN_TRACK_END_PROBABILITY))
        )
        blocks.append(np.array([first, second])[:, is_possible])
    first, second = np.hstack(blocks)
    is_larger = detections.area[target[first]] >= detections.area[target[second]]
    large, small = np.where(is_larger, (first, second), (second, first))[
        :, ~find_overlapping(detections, target[first], target[second])
    ]
    nodes = np.column_stack([edges.nodes[large], target[small]])
    return Candidates(nodes, compute_division_features(assignment, edges, large, small))


def score_candidates(
    detections: Detections,
    candidates: dict[str, Candidates],
    model: LinkerModel,
    settings: TrackingSettings,
) -> tuple[CandidateGraph, Pins]:
    """Return the graph, and pins for the variables that are certain."""
    features, count = candidates["detection"].features, len(detections)
    scores = {kind: model[kind].predict_logits(candidates[kind].features) for kind in EVENT_KINDS}
    scores["division"] += settings.division_bias
    appearance, disappearance = (
        model[kind].predict_logits(features) for kind in ("appearance", "disappearance")
    )
    graph = CandidateGraph(
        detections,
        list_exclusions(detections),
        stack_events(candidates),
        np.full(count, CERTAIN_LOGIT),
        appearance * (detections.t > 0),
        disappearance * (detections.t < detections.frame_count - 1),
        np.concatenate(list(scores.values())),
    )
    if not detections.has_hypotheses:
        return graph, Pins(np.full(count, INCLUDED), np.full(len(graph.events), UNPINNED))
    graph = replace(graph, detection_scores=model["detection"].predict_logits(features))
    return graph, _pin_decided_variables(graph)


def _pin_decided_variables(graph: CandidateGraph) -> Pins:
    """Return pins for the variables whose marginals leave no doubt."""
    marginals = compute_marginals(graph)
    is_excluded = marginals.detection_logits < -DECIDED_LOGIT
    detections = np.where(marginals.detection_logits > DECIDED_LOGIT / 2, INCLUDED, UNPINNED)
    sets, members = graph.exclusions[~is_excluded[graph.exclusions[:, 1]]].T
    detections[members[np.bincount(sets)[sets] > 1]] = UNPINNED
    detections[is_excluded] = EXCLUDED
    return Pins(detections, np.where(marginals.event_logits < -DECIDED_LOGIT, EXCLUDED, UNPINNED))
