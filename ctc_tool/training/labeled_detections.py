"""Detections with their true identities: the linker's training examples, and their augmentation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.detections import Detections
from ctc_tool.core.mask import Mask
from ctc_tool.core.mask_editing import move_mask
from ctc_tool.core.table import Table
from ctc_tool.training.simulated_hypotheses import simulate_hypotheses
from ctc_tool.training.tracked_movie import (
    UNKNOWN_IDENTITY,
    TrackedMovie,
)
from ctc_tool.utils.parallel import map_in_order

# A feature that no classifier reads, so that the truth follows every selection of detections.
IDENTITY_FEATURE = "true_identity"
# The probabilities, per frame, that the acquisition skips it and that the stage jumps.
FRAME_DROP_RATE = 0.08
STAGE_JUMP_RATE = 0.05


@dataclass(frozen=True)
class LabeledDetections:
    """
    Attributes:
        group: Movies of one group share one part of the training weight.
        detections: With `IDENTITY_FEATURE`. Of each cell's hypotheses, the best has its label.
        parents: The parent's label of each track that has one.
        weight: A factor on the training weight of its examples.
    """

    group: str
    detections: Detections
    parents: dict[int, int]
    weight: float = 1.0

    @property
    def identity(self) -> np.ndarray:
        """(n,) track labels, `UNKNOWN_IDENTITY` or `FALSE_POSITIVE_IDENTITY`."""
        return self.detections.features[IDENTITY_FEATURE]

    @cached_property
    def predecessor(self) -> np.ndarray:
        """(n,) the latest earlier detection of the same cell or of its ancestors; -1 for none."""
        predecessor = np.full(len(self.detections), -1)
        latest: dict[int, int] = {}
        for index, label in enumerate(self.identity.tolist()):
            if label > 0:
                ancestor = label
                while ancestor not in latest and ancestor in self.parents:
                    ancestor = self.parents[ancestor]
                predecessor[index], latest[label] = latest.get(ancestor, -1), index
        return predecessor

    @cached_property
    def successor_count(self) -> np.ndarray:
        """(n,) the number of detections whose `predecessor` each one is."""
        return np.bincount(self.predecessor + 1, minlength=len(self.detections) + 1)[1:]


def measure_movie(
    movie: TrackedMovie, with_images: bool, rng: np.random.Generator | None = None
) -> LabeledDetections:
    """Return the movie's detections. With `rng`, add simulated alternative hypotheses."""
    frames = simulate_hypotheses(movie, rng) if rng else [(frame, {}) for frame in movie.frames]

    def measure_frame(t: int) -> tuple[list[Mask], Table]:
        cells, features = frames[t]
        masks, image = [mask for _, mask in cells], movie.read_image(t) if with_images else None
        identity = {IDENTITY_FEATURE: np.array([label for label, _ in cells], int)}
        return masks, measure_masks(masks, image, movie.shape) | features | identity

    measured = list(map_in_order(measure_frame, range(len(frames))))
    return LabeledDetections(
        movie.group, Detections.from_frames(measured, movie.shape), movie.parents
    )


def simulate_acquisition_errors(
    movie: LabeledDetections, frame_step: int, rng: np.random.Generator
) -> LabeledDetections:
    """Return every `frame_step`-th frame, with dropped frames, stage jitter and stage jumps.

    The view is cropped so that it stays inside the recorded frame, as a moving stage's would.
    """
    detections = movie.detections
    is_kept = np.arange(detections.frame_count) % frame_step == 0
    is_kept[1:] &= rng.random(len(is_kept) - 1) > FRAME_DROP_RATE
    margin = np.array(detections.shape) // 10
    shape = tuple((detections.shape - margin).tolist())
    jumps = np.cumsum(rng.random(len(is_kept)) < STAGE_JUMP_RATE)
    corners = (rng.random((jumps[-1] + 1, len(shape))) * margin)[jumps]
    corners += rng.normal(0, rng.uniform(0, 0.15), corners.shape) * detections.pixels_per_diameter
    position = detections.position - corners.clip(0, margin)[detections.t]
    is_visible = ((position >= 0) & (position < shape)).all(1) & is_kept[detections.t]
    visible = detections.select(np.flatnonzero(is_visible))
    augmented = replace(
        visible,
        shape=shape,
        frame_count=int(is_kept.sum()),
        t=(is_kept.cumsum() - 1)[visible.t],
        masks=list(map(move_mask, visible.masks, position[is_visible])),
    )
    return replace(movie, detections=augmented)


def label_events(movie: LabeledDetections, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each row of a source and its targets is true, and whether that is known.

    A negative target stands for none.
    """
    source, targets = nodes[:, :1], nodes[:, 1:]
    is_true = ((movie.predecessor[targets] == source) | (targets < 0)).all(1)
    is_true &= movie.successor_count[source[:, 0]] == (targets >= 0).sum(1)
    return is_true, ((movie.identity[nodes] != UNKNOWN_IDENTITY) | (nodes < 0)).all(1)
