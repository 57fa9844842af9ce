"""Simulated segmentation hypotheses: true masks with merged, split and spurious alternatives.

Some alternatives last for many frames, as a network's do. Otherwise the linker would learn that
every hypothesis with a long track is a cell.
"""

import numpy as np

from ctc_tool.core.detections import FIRST_SUPERPIXEL_FEATURE
from ctc_tool.core.mask import Mask, compute_overlap_area, merge_masks
from ctc_tool.core.mask_editing import move_mask
from ctc_tool.core.table import Table
from ctc_tool.training.segmentation_errors import cut_mask, draw_false_positives, find_close_pairs
from ctc_tool.training.tracked_movie import FALSE_POSITIVE_IDENTITY, IdentifiedMasks, TrackedMovie

# The probabilities, per frame, of a merged alternative for a close pair, and of a split one.
MERGE_PROBABILITY, SPLIT_PROBABILITY = 0.4, 0.06
TRANSIENT_OBJECT_RATE = 0.04
# The maximum fraction of the tracks that have a split alternative in every frame.
MAX_SPLIT_TRACK_FRACTION = 0.6
# The maximum number of lasting spurious objects, such as dirt, per cell.
MAX_LASTING_OBJECT_RATE = 0.8
FEATURE_NAMES = (FIRST_SUPERPIXEL_FEATURE, "superpixel_count", "hypothesis_logit")


def simulate_hypotheses(
    movie: TrackedMovie, rng: np.random.Generator
) -> list[tuple[IdentifiedMasks, Table]]:
    """Return each frame's hypotheses, and their `FEATURE_NAMES`."""
    simulator = _HypothesisSimulator(movie, rng)
    return [simulator.simulate_frame(frame) for frame in movie.frames]


class _HypothesisSimulator:
    """Holds a movie's constants: the noise of its log odds, split tracks and lasting objects."""

    def __init__(self, movie: TrackedMovie, rng: np.random.Generator) -> None:
        self.shape, self.diameter, self.rng = movie.shape, movie.diameter, rng
        self.noise, self.cell_logit = rng.uniform(1.5, 3), rng.uniform(1.5, 6)
        identities = sorted({identity for frame in movie.frames for identity, _ in frame})
        fraction = rng.uniform(0, MAX_SPLIT_TRACK_FRACTION)
        self.split_tracks = {label for label in identities if rng.random() < fraction}
        sample, rate = max(movie.frames, key=len), rng.uniform(0, MAX_LASTING_OBJECT_RATE)
        self.lasting_objects: list[tuple[Mask, float]] = []
        for _, mask in sample:
            if rng.random() < rate:
                margin = np.minimum(np.array(mask.shape) + 2, np.array(self.shape) / 2)
                copy = move_mask(mask, rng.uniform(margin, self.shape - margin))
                self.lasting_objects.append((copy, rng.normal(-3, 1.2)))

    def simulate_frame(self, frame: IdentifiedMasks) -> tuple[IdentifiedMasks, Table]:
        rng = self.rng
        # Identity, mask, and then `FEATURE_NAMES`.
        rows: list[tuple[int, Mask, int, int, float]] = []

        def add_alternatives(whole: tuple[int, Mask], parts: IdentifiedMasks, logit: float) -> None:
            first = len(rows)
            rows.append((*whole, first, len(parts) or 1, logit))
            rows.extend((*part, first + n, 1, rng.normal(-logit)) for n, part in enumerate(parts))

        def draw_logit(sign: int) -> float:
            return rng.normal(sign * self.noise**2 / 2, self.noise)

        remaining = dict(enumerate(frame))
        for a, b in find_close_pairs(frame, self.diameter):
            if a in remaining and b in remaining and rng.random() < MERGE_PROBABILITY:
                parts = [remaining.pop(a), remaining.pop(b)]
                merged = FALSE_POSITIVE_IDENTITY, merge_masks(parts[0][1], parts[1][1])
                add_alternatives(merged, parts, draw_logit(-1))
        transient = draw_false_positives(
            frame, self.shape, self.diameter, rng, TRANSIENT_OBJECT_RATE
        )
        for identity, mask in [*remaining.values(), *transient]:
            pieces, logit = [], rng.normal(self.cell_logit, 0.35 * self.cell_logit)
            if identity == FALSE_POSITIVE_IDENTITY:
                logit = rng.normal(-1, 2.2)
            elif identity > 0 and identity in self.split_tracks:
                pieces = cut_mask(mask, rng.uniform(0.45, 0.5), rng)
            elif identity > 0 and rng.random() < SPLIT_PROBABILITY:
                pieces, logit = cut_mask(mask, rng.uniform(0.2, 0.5), rng), draw_logit(1)
            parts = [(FALSE_POSITIVE_IDENTITY, piece) for piece in pieces if len(pieces) == 2]
            add_alternatives((identity, mask), parts, logit)
        occupied = [mask for _, mask in [*frame, *transient]]
        for mask, logit in self.lasting_objects:
            if not any(compute_overlap_area(mask, other) for other in occupied):
                occupied.append(
                    move_mask(mask, mask.position + rng.uniform(-1, 1, len(self.shape)))
                )
                add_alternatives((FALSE_POSITIVE_IDENTITY, occupied[-1]), [], rng.normal(logit))
        columns = np.array([row[2:] for row in rows], np.float32).reshape(-1, len(FEATURE_NAMES)).T
        return [row[:2] for row in rows], dict(zip(FEATURE_NAMES, columns, strict=True))
