"""Lineages of cells that grow in contact: rods, budding yeast and confluent epithelia.

They teach the linker the divisions that free, round cells do not show. Lengths are in pixels.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ctc_tool.simulate.clips.fields import FRAME_SIZE, draw_log_uniform, draw_noise_field
from ctc_tool.simulate.clips.scene import rasterize_cells
from ctc_tool.simulate.clips.shapes import CellShape

ColonyKind = Literal["rods", "buds", "epithelium"]
COLONY_KINDS: tuple[ColonyKind, ...] = ("rods", "buds", "epithelium")
MAX_FRAME_COUNT = 36
MAX_CELL_COUNT = 110
RELAXATION_STEPS = 25
# `length` is that of the capsule's axis, 0 for a disc. `phase` runs from 0 to 1 over a cell cycle.
CELL_DTYPE = np.dtype(
    [
        ("label", int),
        ("position", float, 2),
        ("heading", float),
        ("radius", float),
        ("length", float),
        ("phase", float),
        ("is_shrinking", bool),
    ]
)


class Colony(NamedTuple):
    """(t, y, x) label images, and the mother's label for each label born in a division."""

    labels: np.ndarray
    mothers: dict[int, int]


def simulate_colony(kind: ColonyKind, seed: int) -> Colony:
    """Return a movie with a random cell size, cycle length and amount of motion."""
    rng = np.random.default_rng([COLONY_KINDS.index(kind), seed])
    is_confluent = kind == "epithelium"
    cycle = draw_log_uniform(rng, 6, 40 if is_confluent else 22)
    radius = rng.uniform(2.5, 4.5) if kind == "rods" else rng.uniform(7.5, 11)
    count = int(0.3 * (FRAME_SIZE / radius) ** 2) if is_confluent else rng.integers(3, 12)
    cells = np.zeros(count, CELL_DTYPE)
    spread = 0.5 if is_confluent else rng.uniform(0.05, 0.4)
    cells["label"], cells["phase"] = np.arange(count) + 1, rng.random(count)
    cells["position"] = FRAME_SIZE * (0.5 + rng.uniform(-spread, spread, (count, 2)))
    cells["heading"] = rng.uniform(0, np.pi, count) * (rng.random() < 0.7)
    cells["radius"] = radius * (0.8 + 0.4 * cells["phase"] if is_confluent else 1)
    if kind == "rods":
        cells["length"] = 2 * radius * (rng.uniform(1.8, 4) * 2 ** cells["phase"] - 1)
    jitter = radius * draw_log_uniform(rng, 0.02, 0.35)
    frames: list[np.ndarray] = []
    mothers: dict[int, int] = {}
    next_label = count + 1
    while len(frames) < (12 if is_confluent else MAX_FRAME_COUNT):
        for _ in range(1 if frames else 4):
            _resolve_overlaps(cells, is_confluent)
        frames.append(_render_labels(cells, rng, is_confluent))
        if len(cells) > MAX_CELL_COUNT and not is_confluent:
            break
        step = rng.uniform(0.6, 1.4, len(cells)) / cycle
        cells["phase"] += step
        cells["position"] += rng.normal(0, jitter, (len(cells), 2))
        cells["heading"] += rng.normal(0, 0.15 * jitter / radius, len(cells))
        _grow_cells(cells, kind, step, radius)
        if is_confluent:
            cells["is_shrinking"] |= rng.random(len(cells)) < 0.7 * len(cells) / count / cycle
            cells = cells[
                ~cells["is_shrinking"] | (cells["radius"] > radius * rng.uniform(0.5, 0.8))
            ]
        is_dividing = (cells["phase"] >= 1) & ~cells["is_shrinking"]
        daughters = _divide_cells(cells[is_dividing], kind, rng)
        labels = next_label + np.arange(len(daughters))
        mothers.update(zip(labels.tolist(), daughters["label"].tolist(), strict=True))
        daughters["label"], next_label = labels, next_label + len(labels)
        cells = np.concatenate([cells[~is_dividing], daughters])
    return Colony(np.array(frames), mothers)


def _grow_cells(cells: np.ndarray, kind: ColonyKind, step: np.ndarray, radius: float) -> None:
    """Grow each cell by the fraction `step` of its cycle. `radius` is that of an adult."""
    if kind == "rods":
        cells["length"] += (cells["length"] + 2 * cells["radius"]) * (2**step - 1)
    elif kind == "buds":
        cells["radius"] += (radius - cells["radius"]) * (1 - np.exp(-2.5 * step))
    else:
        cells["radius"] *= np.where(cells["is_shrinking"], 0.85, 2 ** (step / 2))


def _divide_cells(mothers: np.ndarray, kind: ColonyKind, rng: np.random.Generator) -> np.ndarray:
    """Return two daughters per mother, still with her label."""
    count = len(mothers)
    first, second = mothers.copy(), mothers.copy()
    first["phase"], second["phase"] = rng.normal(0, 0.08, (2, count))
    heading = mothers["heading"] if kind == "rods" else rng.uniform(0, 2 * np.pi, count)
    axis = np.column_stack([np.cos(heading), np.sin(heading)])
    if kind == "buds":
        second["radius"] *= rng.uniform(0.18, 0.5, count)
        second["phase"] -= 0.7
        second["position"] += axis * (first["radius"] + second["radius"])[:, None]
        return np.concatenate([first, second])
    fraction = rng.normal(0.5, 0.04, count)
    extent = mothers["length"] + 2 * mothers["radius"]
    for daughter, share, sign in ((first, fraction, 1), (second, 1 - fraction, -1)):
        daughter["position"] += sign * axis * (extent * (1 - share) / 2)[:, None]
        if kind == "rods":
            daughter["length"] = (extent * share - 2 * mothers["radius"]).clip(0)
        else:
            daughter["radius"] *= np.sqrt(share)
    return np.concatenate([first, second])


def _resolve_overlaps(cells: np.ndarray, is_confined: bool) -> None:
    """Push overlapping cells apart. A capsule is modeled as a row of discs."""
    disc_count = int((cells["length"] / cells["radius"]).max()) + 1
    owner = np.arange(len(cells)).repeat(disc_count)
    arms = np.outer(cells["length"], (np.arange(disc_count) - (disc_count - 1) / 2)).ravel()
    arms /= max(1, disc_count - 1)
    radii = cells["radius"][owner]
    for _ in range(RELAXATION_STEPS):
        axis = np.column_stack([np.cos(cells["heading"]), np.sin(cells["heading"])])[owner]
        points = cells["position"][owner] + arms[:, None] * axis
        first, second = KDTree(points).query_pairs(2 * radii.max(), output_type="ndarray").T
        offset = points[first] - points[second]
        distance = np.hypot(*offset.T) + 1e-6
        depth = (radii[first] + radii[second] - distance).clip(0) * (owner[first] != owner[second])
        force = np.zeros_like(points)
        # The smaller of two cells yields more.
        for own, other, sign in ((first, second, 1), (second, first, -1)):
            push = (depth / distance * radii[other] / radii[own].clip(1)).clip(max=1)
            np.add.at(force, own, sign * offset * push[:, None])
        torque = arms * (axis[:, 0] * force[:, 1] - axis[:, 1] * force[:, 0])
        cells["position"] += 0.3 * force.reshape(-1, disc_count, 2).sum(1) / disc_count**0.5
        cells["heading"] += (
            0.6 * np.bincount(owner, torque) / (cells["length"] + cells["radius"]) ** 2
        )
        if is_confined:
            cells["position"] = cells["position"].clip(0, FRAME_SIZE)


def _render_labels(cells: np.ndarray, rng: np.random.Generator, is_confluent: bool) -> np.ndarray:
    """Return a (y, x) label image. Confluent cells are enlarged until they tile the plane."""
    radii = cells["radius"] * (1.6 if is_confluent else 1)
    shapes = [
        CellShape(cell["position"], cell["heading"], radius + np.array([cell["length"] / 2, 0]))
        for cell, radius in zip(cells, radii, strict=True)
    ]
    warp = np.dstack([draw_noise_field(rng, 7) for _ in "yx"]) * (1.2 if is_confluent else 0.25)
    scene = rasterize_cells(shapes, np.zeros((len(shapes), 3)), warp)
    return np.r_[0, cells["label"]].astype(np.uint16)[scene.labels]
