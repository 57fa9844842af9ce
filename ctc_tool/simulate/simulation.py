"""A simulated movie: the cell states of all frames, rendered on demand."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.io.images.image_file import MAX_PLANE_SIDE
from ctc_tool.simulate.population import Population
from ctc_tool.simulate.rendering import Modality, render_cells, render_image
from ctc_tool.simulate.volume_rendering import render_volume
from ctc_tool.utils.progress import track_progress


@dataclass(frozen=True)
class Simulation:
    """A simulated movie. `frame` renders one frame; `images` and `labels` cache all frames.

    Attributes:
        states: Per frame, the visible cells as an array from `create_cells`.
        tracks: The ground-truth lineage, as the lines of `man_track.txt`.
        size, diameter, look, seed, slices, anisotropy: The arguments of `simulate`.
    """

    states: list[np.ndarray]
    tracks: list[TrackLine]
    size: int
    diameter: float
    look: Modality
    seed: int
    slices: int = 1
    anisotropy: float = 1

    def __len__(self) -> int:
        return len(self.states)

    def frame(self, t: int) -> tuple[np.ndarray, np.ndarray]:
        """Render frame `t`.

        Returns:
            The uint16 image and the label image, each (size, size) or (slices, size, size). The
            labels are uint16, or uint32 if there are more than 65535 tracks.
        """
        gains = np.random.default_rng([self.seed, 1]).uniform(0.88, 1.12, (3, 3))
        cells, illumination = self.states[t], gains.astype(np.float32)
        noise_rng = np.random.default_rng([self.seed, 2, t])
        if self.slices > 1:
            shape = self.slices, self.size, self.size
            image, labels = render_volume(
                cells, shape, self.anisotropy, self.diameter, illumination, noise_rng
            )
        else:
            labels, density = render_cells(cells, self.size)
            image = render_image(labels, density, self.look, self.diameter, illumination, noise_rng)
        return image, labels.astype(np.uint16 if len(self.tracks) < 2**16 else np.uint32)

    @property
    def images(self) -> np.ndarray:
        """All images, as a (t, y, x) or (t, z, y, x) uint16 array."""
        return self._rendered_stacks[0]

    @property
    def labels(self) -> np.ndarray:
        """All label images, as a (t, y, x) or (t, z, y, x) array."""
        return self._rendered_stacks[1]

    @cached_property
    def _rendered_stacks(self) -> list[np.ndarray]:
        return [np.stack(stack) for stack in zip(*map(self.frame, range(len(self))), strict=True)]


def simulate(
    frames: int = 60,
    size: int = 512,
    cells: int = 30,
    seed: int = 0,
    diameter: float = 24,
    look: Modality = "fluorescence",
    speed: float = 0.12,
    cycle: float = 32,
    growth: float = 3,
    slices: int = 1,
    anisotropy: float = 1,
) -> Simulation:
    """Simulate a movie. The same arguments give the same movie.

    Args:
        frames: The number of frames.
        size: The side length of the square frames, in pixels.
        cells: The initial number of cells.
        seed: The seed of the random number generators.
        diameter: The mean cell diameter, in pixels.
        look: "fluorescence" (bright cells on black) or "transmitted" (dark cells with a halo).
        speed: The mean cell speed, in diameters per frame.
        cycle: The median number of frames from birth to division, at low density.
        growth: The cell count saturates below `growth * cells`, or at confluence.
        slices: The number of z slices. More than 1 gives a 3D movie, in fluorescence only.
        anisotropy: The distance between slices, in pixels.

    Raises:
        InputError: An argument is out of range, or the initial cells exceed the frame's capacity.
    """
    for name, value, minimum in (
        ("frames", frames, 1),
        ("size", size, 8),
        ("cells", cells, 0),
        ("seed", seed, 0),
        ("diameter", diameter, 4),
        ("speed", speed, 0),
        ("cycle", cycle, 8),
        ("growth", growth, 1),
        ("slices", slices, 1),
        ("anisotropy", anisotropy, 0.25),
    ):
        if not value >= minimum:
            raise InputError(f"{name} is {value}; it must be at least {minimum}.")
    if size > MAX_PLANE_SIDE:
        raise InputError(f"size is {size}; it must be at most {MAX_PLANE_SIDE}.")
    if look not in get_args(Modality):
        raise InputError(f"look is {look!r}; choose {' or '.join(get_args(Modality))}.")
    if slices == 1 and anisotropy != 1:
        raise InputError(f"anisotropy is {anisotropy:g}, but slices is 1. Set slices to 2 or more.")
    if slices > 1 and look != "fluorescence":
        raise InputError(f"look is {look!r}, but a 3D movie must be 'fluorescence'.")
    if anisotropy > diameter / 2:
        raise InputError(
            f"anisotropy is {anisotropy:g}; it must be at most {diameter / 2:g}, half the diameter."
        )
    rng = np.random.default_rng(seed)
    population = Population(
        size, cells, growth, diameter, speed * diameter, cycle, rng, slices, anisotropy
    )
    if cells > population.capacity or diameter > size:
        raise InputError(
            f"{cells} cells of {diameter:g} pixels do not fit into {size} × {size} pixels"
            f"{f' and {slices} slices' if slices > 1 else ''}. "
            "Reduce the cell count or the diameter, or increase the size."
        )
    states, tracks = _simulate_population(population, frames)
    return Simulation(states, tracks, size, diameter, look, seed, slices, anisotropy)


def _simulate_population(
    population: Population, frame_count: int
) -> tuple[list[np.ndarray], list[TrackLine]]:
    """Return each frame's visible cells, and the tracks. A re-entering cell starts a new track."""
    states = []
    track_starts: list[tuple[int, int]] = []  # (first frame, parent label) of labels 1, 2, ...
    cells = population.create_initial_cells()
    for t in track_progress(range(frame_count), "Simulating", frame_count):
        is_visible = population.is_visible(cells)
        cells["label"][~is_visible] = cells["parent"][~is_visible] = 0
        new_indices = np.flatnonzero(is_visible & (cells["label"] == 0))
        cells["label"][new_indices] = len(track_starts) + 1 + np.arange(len(new_indices))
        track_starts += [(t, parent) for parent in cells["parent"][new_indices].tolist()]
        states.append(cells[is_visible])
        cells = population.advance_frame(cells)
    end_frames = np.zeros(len(track_starts) + 1, int)
    for t, state in enumerate(states):
        end_frames[state["label"]] = t
    return states, [
        TrackLine(label, begin, int(end_frames[label]), parent)
        for label, (begin, parent) in enumerate(track_starts, 1)
    ]
