"""Population dynamics per frame: motion, collision, division, death, entry and exit."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ctc_tool.simulate.cells import (
    compute_anchor_pixels,
    compute_body_coordinates,
    compute_radii,
    compute_roundness,
    compute_volume_coordinates,
    count_axes,
    create_cells,
)

MAX_CONFLUENCE = 0.7  # fraction of the frame's area that cells may cover
MAX_VOLUME_FRACTION = 0.5  # the same for the volume of a stack
CONTACT_DISTANCE = 0.92  # fraction of the summed radii below which two cells repel each other
DEATH_RATE_PER_CYCLE = 0.08
APOPTOSIS_FRAME_COUNT = 4
AXIAL_MARGIN = 0.3  # minimum distance of a centre from the first and last slice, in diameters


@dataclass(frozen=True)
class Population:
    """The parameters of the dynamics. All `cells` arguments are (n,) arrays from `create_cells`.

    Attributes:
        size: The side length of the square frame, in pixels.
        initial_count: The number of cells in the first frame.
        max_growth_factor: Division stops at `max_growth_factor * initial_count` cells.
        diameter: The mean cell diameter, in pixels.
        speed: The mean speed, in pixels per frame.
        cycle_length: The median number of frames from birth to division, at low density.
        rng: The random number generator.
        slice_count: The number of z slices; 1 for a 2D movie. Cells never leave along z.
        anisotropy: The distance between slices, in x pixels.
    """

    size: int
    initial_count: int
    max_growth_factor: float
    diameter: float
    speed: float
    cycle_length: float
    rng: np.random.Generator
    slice_count: int = 1
    anisotropy: float = 1

    @property
    def capacity(self) -> int:
        """The number of cells at `MAX_CONFLUENCE`, or in a thick stack at `MAX_VOLUME_FRACTION`."""
        layer_count = MAX_CONFLUENCE * self.size**2 / (np.pi * self.diameter**2 / 4)
        volume = self.size**2 * (self.slice_count - 1) * self.anisotropy
        volume_count = MAX_VOLUME_FRACTION * volume / (np.pi * self.diameter**3 / 6)
        return max(1, int(layer_count), int(volume_count))

    def create_initial_cells(self) -> np.ndarray:
        """Return `initial_count` unlabelled cells at random positions, with overlaps reduced."""
        cells = self._create_cells(self.initial_count)
        margin = min(self.diameter, self.size / 4)
        lateral_positions = cells["position"][:, -2:]
        lateral_positions[:] = self.rng.uniform(margin, self.size - margin, (self.initial_count, 2))
        for _ in range(20):
            _resolve_collisions(cells)
            self._confine_to_stack(cells)
            np.clip(lateral_positions, 0, self.size - 1, out=lateral_positions)
        return cells

    def advance_frame(self, cells: np.ndarray) -> np.ndarray:
        """Return the cells of the next frame. Daughters and entering cells have label 0."""
        # The growth rate falls to 0 at `max_count`, which bounds the population of a long movie.
        max_count = max(1, min(self.max_growth_factor * self.initial_count, self.capacity))
        growth_rate = max(0, 1 - (len(cells) / max_count) ** 6)
        cells = self._divide_cells(self._advance_cell_cycles(cells.copy(), growth_rate))
        self._move_cells(cells)
        for _ in range(3):
            _resolve_collisions(cells)
            self._confine_to_stack(cells)
        anchors = compute_anchor_pixels(cells, self.size)
        is_near_frame = np.abs(cells["position"] - anchors).max(1) < 1.5 * self.diameter
        return np.concatenate([cells[is_near_frame], self._create_entering_cells(growth_rate)])

    def is_visible(self, cells: np.ndarray) -> np.ndarray:
        """Return (n,) bool: whether each cell contains its anchor pixel and is nearest to it."""
        anchors = compute_anchor_pixels(cells, self.size, self.anisotropy)
        if self.slice_count > 1:
            offsets = list((anchors - cells["position"]).T)
            _, radial_distances = compute_volume_coordinates(cells, offsets)
        else:
            _, _, radial_distances = compute_body_coordinates(
                cells, anchors[:, :1, None], anchors[:, 1:, None]
            )
        _, nearest_cells = KDTree(cells["position"]).query(anchors)
        return (radial_distances.ravel() < 0.85) & (nearest_cells == np.arange(len(cells)))

    @property
    def _axial_range(self) -> tuple[float, float]:
        depth = (self.slice_count - 1) * self.anisotropy
        margin = min(AXIAL_MARGIN * self.diameter, depth / 2)
        return margin, depth - margin

    def _create_cells(self, count: int) -> np.ndarray:
        """Return new cells at y = x = 0; in a volume, at random z."""
        axis_count = 2 if self.slice_count == 1 else 3
        cells = create_cells(count, self.diameter, self.cycle_length, self.rng, axis_count)
        if axis_count == 3:
            cells["position"][:, 0] = self.rng.uniform(*self._axial_range, count)
        return cells

    def _confine_to_stack(self, cells: np.ndarray) -> None:
        """Clip z to the axial range, and reflect the headings of the clipped cells, in place."""
        if self.slice_count > 1:
            z = cells["position"][:, 0]
            overshoot = z - z.clip(*self._axial_range)
            cells["heading_elevation"][overshoot * np.sin(cells["heading_elevation"]) > 0] *= -1
            z -= overshoot

    def _advance_cell_cycles(self, cells: np.ndarray, growth_rate: float) -> np.ndarray:
        """Update the cycle and death progress in place, and return the surviving cells."""
        is_rounded = compute_roundness(cells) > 0
        death_probability = DEATH_RATE_PER_CYCLE / self.cycle_length
        starts_dying = ~is_rounded & (self.rng.random(len(cells)) < death_probability)
        is_dying = starts_dying | (cells["death_progress"] > 0)
        cells["death_progress"] += is_dying / APOPTOSIS_FRAME_COUNT
        rate_factors = ~is_dying * np.where(is_rounded, 1, growth_rate)
        cells["cycle_progress"] += rate_factors * cells["cycle_rate"]
        return cells[cells["death_progress"] < 1]

    def _divide_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return `cells` with two daughters in place of each cell that has completed its cycle."""
        is_dividing = cells["cycle_progress"] >= 1
        mothers = np.repeat(cells[is_dividing], 2)
        daughters = self._create_cells(len(mothers))
        daughters["parent"] = mothers["label"]
        daughters["radius"] = mothers["radius"]
        daughters["cycle_progress"] = 0
        daughters["brightness"] = 0.8 * mothers["brightness"] + 0.2 * daughters["brightness"]
        daughters["heading"] = mothers["orientation"] + np.pi * (np.arange(len(mothers)) % 2)
        if self.slice_count > 1:
            # A stack that is too thin for two layers of cells keeps divisions near the xy plane.
            tilt_factor = min(1, np.ptp(self._axial_range) / self.diameter)
            signs = 1 - 2 * (np.arange(len(mothers)) % 2)
            daughters["heading_elevation"] = tilt_factor * signs * mothers["orientation_elevation"]
        distances = compute_radii(daughters) * self.rng.uniform(0.95, 1.2, len(mothers))
        offsets = distances[:, None] * _compute_heading_vectors(daughters)
        daughters["position"] = mothers["position"] + offsets
        return np.concatenate([cells[~is_dividing], daughters])

    def _move_cells(self, cells: np.ndarray) -> None:
        """Apply one step of a persistent random walk, and perturb shape and texture, in place."""
        count = len(cells)
        step_lengths = self.speed * cells["speed_factor"] * self.rng.gamma(6, 1 / 6, count)
        step_lengths *= 1 - 0.8 * compute_roundness(cells)
        cells["position"] += step_lengths[:, None] * _compute_heading_vectors(cells)
        cells["heading"] += self.rng.normal(0, 0.45, count)
        cells["orientation"] += 0.08 * np.sin(2 * (cells["heading"] - cells["orientation"]))
        cells["harmonic_phases"] += self.rng.normal(0, 0.3, (count, 3))
        cells["texture_offset"] += self.rng.normal(0, 0.4, (count, 2))
        if self.slice_count > 1:
            cells["heading_elevation"] += self.rng.normal(0, 0.3, count)
            cells["orientation_elevation"] += self.rng.normal(0, 0.05, count)

    def _create_entering_cells(self, growth_rate: float) -> np.ndarray:
        """Return new cells outside the border, at about the exit rate of the initial population."""
        count = self.rng.poisson(growth_rate * self.initial_count * self.speed / self.size)
        cells = self._create_cells(count)
        cells["cycle_progress"] *= self.rng.random(count)
        cells["heading"] = np.pi / 2 * self.rng.integers(0, 4, count)
        if self.slice_count > 1:
            cells["heading_elevation"] = 0
        inward_normals = _compute_heading_vectors(cells)[:, -2:]
        tangents = inward_normals[:, ::-1]
        lateral_offsets = tangents * self.rng.uniform(-0.5, 0.5, (count, 1)) * self.size
        cells["position"][:, -2:] = (
            self.size / 2 + lateral_offsets - inward_normals * (self.size + 1.4 * self.diameter) / 2
        )
        return cells


def _compute_heading_vectors(cells: np.ndarray) -> np.ndarray:
    """Return the directions of motion as (n, axes) unit vectors."""
    vectors = np.column_stack([np.sin(cells["heading"]), np.cos(cells["heading"])])
    if count_axes(cells) == 2:
        return vectors
    elevation = cells["heading_elevation"][:, None]
    return np.hstack([np.sin(elevation), np.cos(elevation) * vectors])


def _resolve_collisions(cells: np.ndarray) -> None:
    """Reduce each pair's overlap by 70%, in place. Headings are unchanged, so contacts persist."""
    positions, radii = cells["position"], compute_radii(cells)
    pairs = KDTree(positions).query_pairs(2 * radii.max(initial=0), output_type="ndarray")
    first, second = pairs[np.lexsort(pairs.T)].T
    offsets = positions[second] - positions[first] + 1e-3
    distances = np.linalg.norm(offsets, axis=1)
    overlaps = np.maximum(0, CONTACT_DISTANCE * (radii[first] + radii[second]) - distances)
    displacements = offsets * (0.35 * overlaps / distances)[:, None]
    np.add.at(positions, second, displacements)
    np.subtract.at(positions, first, displacements)
