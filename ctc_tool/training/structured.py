"""Joint fitting of the candidate graph's scores, as a conditional random field.

The scores of all kinds of variable are trained together to maximize the likelihood of the true
lineage, so they add up to its log odds, and evidence that several of them see counts once. The
gradient by a variable's score is its marginal probability minus its true value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ctc_tool.core.candidate_graph import CandidateGraph, list_links
from ctc_tool.core.table import Table
from ctc_tool.models.mlp import MAX_LOGIT, Classifier
from ctc_tool.tracking.belief_propagation import compute_marginals
from ctc_tool.tracking.candidates import Candidates, list_exclusions
from ctc_tool.tracking.scoring import EVENT_KINDS, stack_events
from ctc_tool.training.labeled_detections import LabeledDetections, label_events
from ctc_tool.training.perceptron import Perceptron, merge_perceptrons
from ctc_tool.training.tracked_movie import UNKNOWN_IDENTITY
from ctc_tool.utils.progress import track_progress

# Each kind of score, with its initial value.
INITIAL_SCORES = {
    "detection": 0,
    "appearance": -2,
    "disappearance": -2,
    "link": 0,
    "gap": -3,
    "division": -4,
}
NODE_KINDS = ("detection", "appearance", "disappearance")
# A training block is a run of frames with about this many detections.
BLOCK_SIZE = 1000
MIN_BLOCK_FRAMES = 9
BLOCKS_PER_STEP = 3
MAX_STEPS = 2000
MAX_EPOCHS = 25
MEMBER_COUNT = 1
WEIGHT_DECAY = 2e-5
# A new cell type breaks some features, so half of the blocks get this fraction shuffled.
SWAP_FRACTION = 0.15
# The score of a detection that must be selected.
FIXED_SCORE = 30.0


@dataclass(frozen=True)
class Block:
    """A subgraph with its features and its true solution.

    Attributes:
        graph: The structure; its scores are placeholders.
        features: (rows, k) per kind; `NODE_KINDS` share theirs.
        labels: The true value of each row, per kind.
        is_active: Per node kind, where the score applies. Elsewhere a track may start or end
            freely, or the detection is fixed.
    """

    graph: CandidateGraph
    features: dict[str, np.ndarray]
    labels: dict[str, np.ndarray]
    is_active: dict[str, np.ndarray]


def split_into_blocks(
    movie: LabeledDetections, candidates: dict[str, Candidates], neighbors: np.ndarray
) -> list[Block]:
    """Return blocks of the movie's known detections.

    Args:
        neighbors: (2, n) each detection's likely predecessor and successor, or itself.
    """
    detections, t = movie.detections, movie.detections.t
    is_known = movie.identity != UNKNOWN_IDENTITY
    events = stack_events(candidates)
    kinds = np.arange(len(EVENT_KINDS)).repeat([len(candidates[k].nodes) for k in EVENT_KINDS])
    is_true, is_known_event = label_events(movie, events)
    first_t, last_t = t[events[:, 0]], t[events.max(1)]
    exclusions = list_exclusions(detections)
    is_selected = (movie.identity > 0) | (not detections.has_hypotheses)
    matrices = {kind: _stack_features(value.features) for kind, value in candidates.items()}
    blocks, start = [], 0
    while start < detections.frame_count:
        full_t = int(t[min(len(t) - 1, int(np.searchsorted(t, start)) + BLOCK_SIZE)])
        stop = max(start + MIN_BLOCK_FRAMES, full_t)
        if stop + MIN_BLOCK_FRAMES // 2 >= detections.frame_count:
            stop = detections.frame_count
        is_inside = is_known & (t >= start) & (t < stop)
        is_used = is_known_event & (first_t >= start) & (last_t < stop)
        nodes, index = np.flatnonzero(is_inside), np.append(is_inside.cumsum() - 1, -1)
        links, _ = list_links(events[is_true & is_used])
        crossing, _ = list_links(events[is_true & ~is_used])
        labels = {"detection": is_selected[nodes]}
        is_active = {"detection": np.full(len(nodes), detections.has_hypotheses)}
        for kind, column, neighbor, boundary_t in (
            ("appearance", 1, neighbors[0], start),
            ("disappearance", 0, neighbors[1], stop - 1),
        ):
            labels[kind] = is_selected[nodes] & ~np.isin(nodes, links[:, column])
            is_open = (t[nodes] == boundary_t) | np.isin(nodes, crossing[:, column])
            is_active[kind] = ~is_open & is_known[neighbor[nodes]]
        features = dict.fromkeys(NODE_KINDS, matrices["detection"][nodes])
        for number, kind in enumerate(EVENT_KINDS):
            features[kind] = matrices[kind][is_used[kinds == number]]
            labels[kind] = is_true[is_used & (kinds == number)]
        sets, members = exclusions[is_inside[exclusions[:, 1]]].T
        local = np.column_stack([np.unique(sets, return_inverse=True)[1], index[members]])
        empty = np.empty(0)
        graph = CandidateGraph(detections, local, index[events[is_used]], *[empty] * 4)
        if len(nodes):
            blocks.append(Block(graph, features, labels, is_active))
        start = stop
    return blocks


def fit_scores(
    blocks: Sequence[Block],
    weights: np.ndarray,
    names: dict[str, tuple[str, ...]],
    rng: np.random.Generator,
) -> dict[str, Classifier]:
    """Return a classifier for each key of `INITIAL_SCORES`.

    Args:
        weights: The relative probability of sampling each block.
        names: The feature names of each kind of candidate.
    """
    probability = weights / weights.sum()
    step_count = min(MAX_STEPS, 60 + MAX_EPOCHS * len(blocks) // BLOCKS_PER_STEP)
    sample = [blocks[index] for index in rng.choice(len(blocks), 40, p=probability)]
    ensemble = []
    for _ in range(MEMBER_COUNT):
        perceptrons = {
            kind: Perceptron(np.vstack([b.features[kind] for b in sample]), rng, WEIGHT_DECAY, bias)
            for kind, bias in INITIAL_SCORES.items()
        }
        for step in track_progress(range(step_count), "Fitting the linker", step_count):
            for index in rng.choice(len(blocks), BLOCKS_PER_STEP, p=probability):
                _accumulate_gradients(blocks[index], perceptrons, SWAP_FRACTION * rng.integers(2))
            for perceptron in perceptrons.values():
                perceptron.update(step / step_count)
        ensemble.append(perceptrons)
    classifiers = {}
    for kind in INITIAL_SCORES:
        matrices = [block.features[kind] for block in blocks]
        low = np.min([matrix.min(0, initial=np.inf) for matrix in matrices], 0)
        high = np.max([matrix.max(0, initial=-np.inf) for matrix in matrices], 0)
        classifiers[kind] = merge_perceptrons(
            [perceptrons[kind] for perceptrons in ensemble],
            names["detection" if kind in NODE_KINDS else kind],
            np.where(low <= high, [low, high], 0),
        )
    return classifiers


def _stack_features(table: Table) -> np.ndarray:
    return np.array(list(table.values()), np.float32).T


def _accumulate_gradients(
    block: Block, perceptrons: dict[str, Perceptron], swap_fraction: float
) -> None:
    scores = {
        kind: perceptron.predict(block.features[kind], swap_fraction).clip(-MAX_LOGIT, MAX_LOGIT)
        for kind, perceptron in perceptrons.items()
    }
    is_active = block.is_active
    marginals = compute_marginals(
        replace(
            block.graph,
            detection_scores=np.where(
                is_active["detection"], scores["detection"], FIXED_SCORE
            ).astype(float),
            appearance_scores=np.where(is_active["appearance"], scores["appearance"], 0).astype(
                float
            ),
            disappearance_scores=np.where(
                is_active["disappearance"], scores["disappearance"], 0
            ).astype(float),
            event_scores=np.concatenate([scores[kind] for kind in EVENT_KINDS], dtype=float),
        )
    )
    splits = np.cumsum([len(scores[kind]) for kind in EVENT_KINDS[:-1]])
    predicted = {
        "detection": expit(marginals.detection_logits),
        "appearance": marginals.appearance,
        "disappearance": marginals.disappearance,
        **dict(zip(EVENT_KINDS, np.split(expit(marginals.event_logits), splits), strict=True)),
    }
    scale = 1 / (BLOCKS_PER_STEP * max(BLOCK_SIZE, len(scores["detection"])))
    for kind, perceptron in perceptrons.items():
        error = (predicted[kind] - block.labels[kind]) * is_active.get(kind, True)
        perceptron.accumulate(scale * error)
