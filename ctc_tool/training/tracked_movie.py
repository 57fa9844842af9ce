"""Movies whose masks carry their true track labels, for training the linkers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ctc_tool.core.mask import Mask, equivalent_diameter, extract_masks_by_label
from ctc_tool.io.ctc.labelled_sequence import LabelledSequence
from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.metrics.matching import find_covering_labels
from ctc_tool.simulate import simulate
from ctc_tool.simulate.colonies import COLONY_KINDS, simulate_colony
from ctc_tool.utils.parallel import map_in_order

# Identities besides the true labels: a cell without a marker, and a mask that is no cell.
UNKNOWN_IDENTITY, FALSE_POSITIVE_IDENTITY = 0, -1
# The fraction of the marked cells that need instance masks for a sequence to train the linker.
MIN_SEGMENTED_FRACTION = 0.7
FIRST_SIMULATION_SEED = 2000

IdentifiedMasks = list[tuple[int, Mask]]


@dataclass(frozen=True)
class TrackedMovie:
    """
    Attributes:
        group: Movies of one group, such as a dataset, share one part of the training weight.
        read_image: Returns the image of a frame index.
        frames: Each frame's (identity, mask) pairs.
        parents: The parent's label of each track that has one.
    """

    group: str
    shape: tuple[int, ...]
    read_image: Callable[[int], np.ndarray]
    frames: list[IdentifiedMasks]
    parents: dict[int, int]

    @property
    def diameter(self) -> float:
        """The median cell diameter in pixels."""
        areas = [mask.area for frame in self.frames for _, mask in frame]
        return float(equivalent_diameter(np.median(areas)))


def get_parents(tracks: Iterable[TrackLine]) -> dict[int, int]:
    """Return the parent's label of each track that has one."""
    return {track.label: track.parent for track in tracks if track.parent}


def load_tracked_movie(sequence: LabelledSequence) -> TrackedMovie | None:
    """Return None unless the sequence has a lineage, and instance masks for most of its cells."""
    movie, segmented_count = sequence.movie, len(sequence.segmented_frames)
    if not sequence.tracks or segmented_count < MIN_SEGMENTED_FRACTION * len(movie):
        return None

    def read_frame(t: int) -> IdentifiedMasks:
        labels, markers = sequence.read_instance_masks(t), sequence.read_markers(t)
        if labels is None or markers is None:
            return []
        identity = {cell: track for track, cell in enumerate(find_covering_labels(markers, labels))}
        masks = extract_masks_by_label(labels)
        return [(identity.get(label, UNKNOWN_IDENTITY), mask) for label, mask in masks.items()]

    frames = list(map_in_order(read_frame, range(len(movie))))
    marker_count = sum(track.end - track.begin + 1 for track in sequence.tracks)
    if sum(map(len, frames)) < MIN_SEGMENTED_FRACTION * marker_count:
        return None
    parents = get_parents(sequence.tracks)
    return TrackedMovie(sequence.dataset, movie.shape, movie.read_frame, frames, parents)


def simulate_tracked_movie(index: int) -> TrackedMovie:
    """Return free-moving cells, with the events that a short real movie may lack altogether."""
    rng = np.random.default_rng(index)
    simulation = simulate(
        frames=50,
        size=224,
        cells=int(rng.integers(12, 45)),
        seed=FIRST_SIMULATION_SEED + index,
        diameter=16,
        look="fluorescence" if index % 3 else "transmitted",
        speed=(0.05, 0.12, 0.25, 0.45)[index % 4],
        cycle=rng.uniform(20, 50),
    )
    parents = get_parents(simulation.tracks)
    return _create_movie("simulated", simulation.labels, simulation.images.__getitem__, parents)


def simulate_tracked_colony(index: int) -> TrackedMovie:
    """Return rods, buds or an epithelium, in turn by `index`."""
    kind = COLONY_KINDS[index % len(COLONY_KINDS)]
    labels, parents = simulate_colony(kind, index)
    rng = np.random.default_rng(index)
    brightness = rng.lognormal(0, rng.uniform(0, 0.3), labels.max() + 1) * rng.choice([-1, 1])
    for daughter, mother in sorted(parents.items()):
        if daughter < len(brightness):
            brightness[daughter] = brightness[mother] * rng.lognormal(0, 0.05)
    brightness[0] = 0

    def render_image(t: int) -> np.ndarray:
        noise = np.random.default_rng([index, t]).normal(0, 0.08, labels.shape[1:])
        return cv2.GaussianBlur(brightness[labels[t]], (0, 0), 1.2) + noise

    return _create_movie(f"simulated {kind}", labels, render_image, parents)


def simulate_tracked_crossings(index: int) -> TrackedMovie:
    """Return discs that mostly rest, and a few that cross the frame at about a diameter a frame."""
    rng, side, frame_count = np.random.default_rng(index), 192, 24
    count = int(rng.integers(8, 24))
    radii = rng.uniform(6, 9) * rng.lognormal(0, rng.uniform(0, 0.15), count)
    is_fast = rng.random(count) < rng.uniform(0.25, 0.45)
    speed = 2 * radii * np.where(is_fast, rng.uniform(0.4, 1.2, count), rng.uniform(0, 0.05, count))
    turns = rng.normal(0, rng.uniform(0, 0.2), (frame_count, count))
    angle = rng.uniform(0, 2 * np.pi, count) + turns.cumsum(0)
    steps = speed[:, None] * np.dstack([np.sin(angle), np.cos(angle)])
    position = rng.uniform(0, side, (count, 2)) + steps.cumsum(0)
    # A disc that leaves the frame returns on the other side as a new cell.
    lap, position = np.divmod(position + 16, side + 32)
    identity = 1 + np.arange(count) + count * np.unique(lap @ [1, 1j], return_inverse=True)[1]
    labels = np.zeros((frame_count, side, side), np.int32)
    for t, disc in np.ndindex(frame_count, count):
        center = np.rint(16 * (position[t, disc] - 16)).astype(int).tolist()
        cv2.circle(labels[t], center, int(16 * radii[disc]), int(identity[t, disc]), -1, shift=4)
    return _create_movie("crossings", labels, lambda t: labels[t].clip(0, 1), {})


def _create_movie(
    group: str, labels: np.ndarray, read_image: Callable[[int], np.ndarray], parents: dict[int, int]
) -> TrackedMovie:
    frames = [list(extract_masks_by_label(frame).items()) for frame in labels]
    return TrackedMovie(group, labels.shape[1:], read_image, frames, parents)
