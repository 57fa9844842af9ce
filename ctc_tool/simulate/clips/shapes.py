"""The shapes and positions of a clip's cells. Lengths are in pixels and angles in radians."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ctc_tool.simulate.clips.fields import (
    FRAME_SIZE,
    REFERENCE_DIAMETER,
    create_rotation,
    draw_log_uniform,
    draw_optional,
)

ANGLES = np.linspace(-np.pi, np.pi, 128)
HARMONICS = np.arange(2, 12)
MITOTIC_PROBABILITY = 0.07
MAX_CELL_COUNT = 400


class Morphology(NamedTuple):
    """The distribution of one kind of cell shape.

    Attributes:
        aspect_ratio: Range of length over width.
        lobe_height: Amplitude of the outline's harmonics, in log radius.
        spike_height: Maximum height of the outline's tips, in log radius.
        spacing: Range of the distance between touching cells, over the sum of their radii.
    """

    probability: float
    aspect_ratio: tuple[float, float]
    lobe_height: float
    spike_height: float
    spacing: tuple[float, float] = (0.7, 1.05)


MORPHOLOGIES = {
    "round": Morphology(0.1, (1, 1.2), 0.02, 0),
    "oval": Morphology(0.24, (1.1, 1.9), 0.05, 0),
    "budding": Morphology(0.05, (1, 1.5), 0.01, 0, (0.88, 1.02)),
    "epithelial": Morphology(0.08, (1, 1.8), 0.07, 0.1, (0.5, 0.7)),
    "spread": Morphology(0.2, (1, 2.4), 0.16, 0.8),
    "branched": Morphology(0.1, (1, 2), 0.1, 1.2, (0.9, 1.5)),
    "spindle": Morphology(0.11, (1.5, 4.5), 0.08, 0.7),
    "rod": Morphology(0.12, (2, 5), 0, 0),
}


@dataclass
class CellShape:
    """One cell.

    Attributes:
        position: (y, x) center.
        semi_axes: Half of the length and of the width.
        outline: Relative radius at each of `ANGLES`; None for a capsule.
        processes: Per process, (n, 3) points along, across and their width.
    """

    position: np.ndarray
    heading: float
    semi_axes: np.ndarray
    outline: np.ndarray | None = None
    processes: list[np.ndarray] = field(default_factory=list)
    is_mitotic: bool = False


def draw_cells(rng: np.random.Generator, morphology: str, diameter: float) -> list[CellShape]:
    """Return the cells of one clip, for a key of `MORPHOLOGIES` and a typical `diameter`."""
    count = draw_log_uniform(rng, 25 if morphology == "epithelial" else 3, 90)
    count = int(np.clip(count * (REFERENCE_DIAMETER / diameter) ** 2, 1, MAX_CELL_COUNT))
    if morphology == "rod":
        return _draw_rods(rng, diameter, count)
    _, aspect_ratio, lobe_height, spike_height, spacing = MORPHOLOGIES[morphology]
    lobe_height *= rng.uniform(0.4, 1.4)
    spike_height *= rng.uniform(0.3, 1)
    size_sigma = rng.uniform(0.05, 0.33)
    process_probability = draw_optional(rng, 0.6, 0, 0.5) + 0.4 * (morphology == "branched")
    cells = []
    for _ in range(count):
        is_mitotic = rng.random() < MITOTIC_PROBABILITY and morphology != "budding"
        radius = diameter / 2 * np.clip(rng.lognormal(0, size_sigma), 0.5, 1.9)
        radius *= 0.75 if is_mitotic else 1
        radius *= rng.uniform(0.3, 0.8) if morphology == "budding" and rng.random() < 0.3 else 1
        aspect = rng.uniform(*aspect_ratio)
        if is_mitotic:
            aspect = rng.uniform(1, 2.6 if morphology == "oval" else 1.2)
        semi_axes = radius * aspect ** np.array([0.5, -0.5])
        cell = CellShape(np.zeros(2), rng.uniform(0, 2 * np.pi), semi_axes, is_mitotic=is_mitotic)
        tips = np.r_[rng.normal([0, np.pi], 0.2), rng.uniform(-np.pi, np.pi, rng.integers(5))]
        roughness = 0.2 if is_mitotic else 1
        cell.outline = _draw_outline(rng, tips, lobe_height * roughness, spike_height * roughness)
        if spike_height > 0.2 and not is_mitotic:
            tips = tips[rng.random(len(tips)) < process_probability]
            cell.processes = [_draw_process(rng, cell, tip, diameter) for tip in tips]
        cells.append(cell)
    clustering = 1 if morphology in ("budding", "epithelial") else rng.uniform(0.05, 0.95)
    return _assign_positions(rng, cells, rng.uniform(*spacing), clustering)


def _draw_outline(
    rng: np.random.Generator, tips: np.ndarray, lobe_height: float, spike_height: float
) -> np.ndarray:
    """Return the relative radius at each of `ANGLES`, with unit mean square."""
    amplitudes = rng.normal(0, 2 * lobe_height / HARMONICS**1.1)
    phases = rng.uniform(0, 2 * np.pi, (len(HARMONICS), 1))
    log_radius = amplitudes @ np.cos(np.outer(HARMONICS, ANGLES) + phases)
    distance = np.abs((ANGLES - tips[:, None] + np.pi) % (2 * np.pi) - np.pi)
    widths = rng.uniform(0.1, 0.45, (len(tips), 1))
    log_radius += (spike_height * rng.random((len(tips), 1)) * np.exp(-distance / widths)).max(0)
    radius = np.exp(log_radius)
    return radius / np.sqrt(np.mean(radius**2))


def _draw_process(
    rng: np.random.Generator, cell: CellShape, angle: float, diameter: float
) -> np.ndarray:
    """Return (n, 3) points and widths of a tapering curve that leaves the outline at `angle`."""
    assert cell.outline is not None
    radius = np.interp(angle, ANGLES, cell.outline, period=2 * np.pi)
    start = 0.6 * radius * cell.semi_axes * [np.cos(angle), np.sin(angle)]
    headings = np.arctan2(start[1], start[0]) + np.cumsum(rng.normal(0, 0.13, 10))
    step = diameter * draw_log_uniform(rng, 0.6, 3) / len(headings)
    points = start + step * np.cumsum([np.cos(headings), np.sin(headings)], 1).T
    widths = np.geomspace(rng.uniform(0.1, 0.25), rng.uniform(0.04, 0.1), len(headings) + 1)
    if rng.random() < 0.25:  # A growth cone.
        widths[-1] = rng.uniform(0.12, 0.28)
    return np.column_stack([np.vstack([start, points]), diameter * widths])


def _assign_positions(
    rng: np.random.Generator, cells: list[CellShape], spacing: float, clustering: float
) -> list[CellShape]:
    """Return the cells that fit. Each touches an earlier one with probability `clustering`."""
    semi_axes = np.array([cell.semi_axes for cell in cells])
    headings = np.array([cell.heading for cell in cells])

    def get_extent(index: int | np.ndarray, direction: np.ndarray) -> np.ndarray:
        angle, axes = direction - headings[index], semi_axes[index]
        return np.hypot(axes[..., 0] * np.cos(angle), axes[..., 1] * np.sin(angle))

    positions = rng.uniform(0.2 * FRAME_SIZE, 0.8 * FRAME_SIZE, (len(cells), 2))
    fitted = [0]
    for index in range(1, len(cells)):
        candidates = rng.uniform(-8, FRAME_SIZE + 8, (20, 2))
        if rng.random() < clustering:
            neighbor, direction = rng.choice(fitted, 16), rng.uniform(0, 2 * np.pi, 16)
            distance = get_extent(index, direction) + get_extent(neighbor, direction)
            offset = 1.02 * spacing * distance * [np.cos(direction), np.sin(direction)]
            candidates[:16] = positions[neighbor] + offset.T
        offset = candidates[:, None] - positions[fitted]
        direction = np.arctan2(offset[..., 1], offset[..., 0])
        distance = get_extent(index, direction) + get_extent(np.array(fitted), direction)
        is_free = (np.hypot(offset[..., 0], offset[..., 1]) > spacing * distance).all(1)
        if is_free.any():
            cells[index].position = positions[index] = candidates[is_free.argmax()]
            fitted.append(index)
    cells[0].position = positions[0]
    return [cells[index] for index in fitted]


def _draw_rods(rng: np.random.Generator, diameter: float, count: int) -> list[CellShape]:
    """Return capsules: single, in chains, or in colonies of parallel chains."""
    aspect = draw_log_uniform(rng, 2, 5.5) if rng.random() < 0.7 else rng.uniform(5, 13)
    width = max(2.0, diameter * np.sqrt(np.pi / 4 / (aspect - 0.2)))
    max_rows, max_chain = [(1, 1), (1, 6), (7, 4)][rng.choice(3, p=[0.2, 0.12, 0.68])]
    row_pitch, end_gap = width * rng.uniform(0.92, 1.15), width * rng.uniform(-0.25, 0.12)
    count *= 2 if max_rows > 1 else 1
    cells: list[CellShape] = []
    axis_points = np.empty((0, 2))
    for _ in range(min(3 * count, 120)):
        origin, heading = rng.uniform(0, FRAME_SIZE, 2), rng.uniform(0, np.pi)
        if cells and max_rows > 1 and rng.random() < 0.9:
            neighbor = cells[rng.integers(len(cells))]
            heading = neighbor.heading + rng.normal(0, 0.45)
            origin = neighbor.position + rng.normal(0, 0.7 * width * aspect, 2)
        for row in range(rng.integers(max_rows) + 1):
            end = origin + [rng.normal(0, width), row * row_pitch] @ create_rotation(heading).T
            for _ in range(rng.integers(max_chain) + 1):
                length = width * aspect * rng.uniform(0.65, 1.4) * (1 + (rng.random() < 0.04))
                angle = heading + rng.normal(0, 0.04 if max_rows > 1 else 0.2)
                axis = np.array([np.cos(angle), np.sin(angle)])
                center, end = end + axis * length / 2, end + axis * (length + end_gap)
                steps = np.linspace(-1, 1, int(2 * length / width) + 1)[:, None]
                points = center + steps * axis * (length - width) / 2
                nearby = axis_points[np.abs(axis_points - center).max(1) < length]
                if not (np.linalg.norm(points[:, None] - nearby, axis=2) < 0.72 * width).any():
                    cells.append(CellShape(center, angle, np.array([length, width]) / 2))
                    axis_points = np.vstack([axis_points, points])
        if len(cells) >= min(count, MAX_CELL_COUNT):
            break
    return cells
