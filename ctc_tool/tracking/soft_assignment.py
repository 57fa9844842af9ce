"""A soft one-to-one matching of the whole movie, which gives the classifiers their context."""

from functools import cached_property

import numpy as np
from scipy.special import expit

from ctc_tool.core.detections import Detections
from ctc_tool.tracking.belief_propagation import sum_others
from ctc_tool.tracking.candidates import find_nearest_neighbors
from ctc_tool.tracking.geometry import compute_displacement, compute_length

PROPAGATION_ROUNDS = 20
# In log odds. Tracks rarely start or end, so even an unlikely pair matches without a competitor.
MATCH_LOGIT_BIAS = 5
# How many frames of past and future the features see. It is far shorter than a cell cycle, so that
# no classifier learns when the cells of its training data divide.
HORIZON = 5
# `track_extent` follows a track for up to 2 ** EXTENT_DOUBLINGS frames.
EXTENT_DOUBLINGS = 5
MIN_CHAIN_PROBABILITY = 0.4
MIN_PROBABILITY = 1e-4


class SoftAssignment:
    """Marginals of one-to-one matching, by belief propagation on the odds of candidate pairs.

    Attributes:
        existence: (n,) probability that each detection is a cell: its capacity in the matching.
        source_overlap: (m,) fraction of the source that the target overlaps.
        marginal_logits: (m,) log odds that each pair is matched, given all competitors.
        source_competition: (m,) log of 1 plus the odds of the source's other pairs.
        disappearance_probability: (n,) that an existing detection has no match in the next frame.
        appearance_probability: (n,) the same for the previous frame.
        predecessors: (HORIZON + 1, n) the detection and its matches in earlier frames. A chain
            that ends repeats its last member.
        successors: The same for later frames.
    """

    def __init__(
        self,
        detections: Detections,
        existence: np.ndarray,
        pairs: np.ndarray,
        logits: np.ndarray,
        source_overlap: np.ndarray,
    ) -> None:
        self.detections, self.existence = detections, existence.clip(MIN_PROBABILITY)
        self.pairs, self.logits, self.source_overlap = pairs, logits, source_overlap
        count, (source, target) = len(detections), pairs.T
        odds = np.exp(logits + MATCH_LOGIT_BIAS)
        absence_odds = 1 / self.existence - 1
        into_source = odds * self.existence[target]

        def propagate(ends: np.ndarray, messages: np.ndarray) -> np.ndarray:
            total = 1 + np.bincount(ends, messages, count)
            return odds / ((total * absence_odds)[ends] + (total[ends] - messages).clip(1))

        for _ in range(PROPAGATION_ROUNDS):
            into_target = propagate(source, into_source)
            into_source = propagate(target, into_target)
        self.marginal_logits = np.log(into_source * into_target / odds)
        self.source_competition = np.log1p(sum_others(source, odds * self.existence[target]))
        self.target_competition = np.log1p(sum_others(target, odds * self.existence[source]))
        self.disappearance_probability = 1 / (1 + np.bincount(source, into_source, count))
        self.appearance_probability = 1 / (1 + np.bincount(target, into_target, count))
        self.predecessors = self._follow_chains(target, source)
        self.successors = self._follow_chains(source, target)

    def _follow_chains(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        probability = expit(self.marginal_logits)
        likely = np.flatnonzero(probability > MIN_CHAIN_PROBABILITY * self.existence[start])
        best = np.zeros(len(self.detections))
        np.maximum.at(best, start[likely], probability[likely])
        likely = likely[probability[likely] == best[start[likely]]]
        chains = [np.arange(len(self.detections))]
        step = chains[0].copy()
        step[start[likely]] = end[likely]
        for _ in range(HORIZON):
            chains.append(step[chains[-1]])
        return np.array(chains)

    def get_target_competition(self, targets: np.ndarray) -> np.ndarray:
        """Return `target_competition` for further edges into the detections `targets`."""
        odds = np.exp(self.logits + MATCH_LOGIT_BIAS) * self.existence[self.pairs[:, 0]]
        return np.log1p(np.bincount(self.pairs[:, 1], odds, len(self.detections))[targets])

    def _measure_chains(self, ends: np.ndarray, boundary_t: int, limit: int) -> np.ndarray:
        """Return the frames to `ends`; `limit` where a chain reaches the frame `boundary_t`."""
        t = self.detections.t
        return np.where(t[ends] == boundary_t, limit, np.abs(t[ends] - t))

    @cached_property
    def past_track_length(self) -> np.ndarray:
        """(n,) frames of past, up to `HORIZON`."""
        return self._measure_chains(self.predecessors[-1], 0, HORIZON)

    @cached_property
    def future_track_length(self) -> np.ndarray:
        """(n,) frames of future, up to `HORIZON`."""
        return self._measure_chains(self.successors[-1], self.detections.frame_count - 1, HORIZON)

    @cached_property
    def track_extent(self) -> tuple[np.ndarray, np.ndarray]:
        """(n,) log of 1 plus the frames of past, and of future, over a longer horizon."""
        past, future = self.predecessors[1], self.successors[1]
        for _ in range(EXTENT_DOUBLINGS):
            past, future = past[past], future[future]
        limit, last_t = 2**EXTENT_DOUBLINGS, self.detections.frame_count - 1
        return (
            np.log1p(self._measure_chains(past, 0, limit)),
            np.log1p(self._measure_chains(future, last_t, limit)),
        )

    @cached_property
    def incoming_displacement(self) -> np.ndarray:
        """(n, axes) step from the predecessor, in diameters."""
        return compute_displacement(self.detections, self.predecessors[1], self.predecessors[0])

    @cached_property
    def outgoing_displacement(self) -> np.ndarray:
        """(n, axes) step to the successor, in diameters."""
        return compute_displacement(self.detections, self.successors[0], self.successors[1])

    @cached_property
    def neighbor_flow(self) -> np.ndarray:
        """(n, axes) mean `outgoing_displacement` of each detection's neighbors."""
        has_successor = self.successors[1] != self.successors[0]
        weights = ((self._neighbors >= 0) & has_successor[self._neighbors]).astype(float)
        steps = np.einsum("ij,ijk->ik", weights, self.outgoing_displacement[self._neighbors])
        return steps / (weights.sum(1, keepdims=True) + 1)

    @cached_property
    def neighbor_distance(self) -> np.ndarray:
        """(n,) distance to the nearest other cell of the same frame, up to 3 diameters."""
        position, nearest = self.detections.scaled_position, self._neighbors[:, 0]
        return np.where(nearest < 0, 3, compute_length(position[nearest] - position).clip(max=3))

    @cached_property
    def merge_score(self) -> np.ndarray:
        """(n,) probability that another track has recently ended in a collision with this one."""
        source, target = self.pairs.T
        fit = np.maximum(expit(self.logits + 2), np.minimum(2 * self.source_overlap, 1))
        evidence = np.zeros(len(self.detections))
        ends = self.disappearance_probability * self.existence
        np.maximum.at(evidence, target, fit * ends[source])
        return evidence[self.predecessors].max(0)

    @cached_property
    def turnover(self) -> float:
        """The log fraction of the movie's cells that have no match in the next frame."""
        weights = self.existence * (self.detections.t < self.detections.frame_count - 1)
        return float(np.log((weights @ self.disappearance_probability + 1) / (weights.sum() + 50)))

    @cached_property
    def _neighbors(self) -> np.ndarray:
        all_indices, likely = np.arange(len(self.detections)), np.flatnonzero(self.existence > 0.5)
        return find_nearest_neighbors(self.detections, all_indices, likely, 0, 6)[:, 1:]
