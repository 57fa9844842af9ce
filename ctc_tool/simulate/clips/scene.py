"""Rasterization of a clip's cell shapes into label images."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from skimage.measure import label as label_components

from ctc_tool.simulate.clips.fields import FRAME_SIZE, create_rotation
from ctc_tool.simulate.clips.shapes import ANGLES, CellShape


@dataclass(frozen=True)
class Scene:
    """One frame's geometry.

    Attributes:
        labels: (y, x) int32; cell n has the label n + 1.
        cell_coordinates: (y, x, 2) pixels along and across the cell, from its center.
    """

    labels: np.ndarray
    cell_coordinates: np.ndarray


def rasterize_cells(cells: list[CellShape], motion: np.ndarray, warp: np.ndarray) -> Scene:
    """Return the scene. A pixel belongs to the cell in which its relative radius is lowest.

    Args:
        motion: (cells, 3) displacement in y, x and heading.
        warp: (y, x, 2) smooth displacement in pixels, which bends the cells.
    """
    labels = np.zeros((FRAME_SIZE, FRAME_SIZE), np.int32)
    lowest_radius = np.ones(labels.shape, np.float32)
    coordinates = np.moveaxis(np.indices(labels.shape, np.float32), 0, -1) + warp
    centers = np.zeros((len(cells) + 1, 2), np.float32)
    rotations = np.zeros((len(cells) + 1, 2, 2), np.float32)
    margin = np.abs(warp).max() + 1
    for label, (cell, step) in enumerate(zip(cells, motion, strict=True), 1):
        centers[label] = center = cell.position + step[:2]
        rotations[label] = create_rotation(cell.heading + step[2])
        extent = cell.semi_axes[0] * (1 if cell.outline is None else cell.outline.max()) + margin
        low, high = np.clip([center - extent, center + extent], 0, FRAME_SIZE).astype(int)
        box = np.s_[low[0] : high[0], low[1] : high[1]]
        local = (coordinates[box] - centers[label]) @ rotations[label]
        radius = _compute_relative_radius(cell, local[..., 0], local[..., 1])
        is_inside = radius < lowest_radius[box]
        labels[box][is_inside], lowest_radius[box][is_inside] = label, radius[is_inside]
    processes = np.zeros_like(labels)
    for label, cell in enumerate(cells, 1):
        for process in cell.processes:
            points = np.rint(process[:, :2] @ rotations[label].T + centers[label]).astype(int)
            segments = pairwise(points[:, ::-1].tolist())
            for (start, end), width in zip(segments, process[1:, 2], strict=True):
                cv2.line(processes, start, end, label, max(1, round(width) - 1), cv2.LINE_4)
    labels = _keep_largest_components(np.where(labels > 0, labels, processes))
    offsets = (coordinates - centers[labels])[..., None]
    local = offsets[..., 0, :] * rotations[labels, 0] + offsets[..., 1, :] * rotations[labels, 1]
    return Scene(labels, local)


def _compute_relative_radius(cell: CellShape, along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return 0 at the cell's center, or a capsule's axis, and 1 on its outline."""
    length, width = cell.semi_axes.tolist()
    if cell.outline is None:
        return np.hypot(np.maximum(np.abs(along) - (length - width), 0), across) / width
    along, across = along / length, across / width
    return np.hypot(along, across) / np.interp(np.arctan2(across, along), ANGLES, cell.outline)


def _keep_largest_components(labels: np.ndarray) -> np.ndarray:
    """Remove the parts of cells that a neighbor has cut off."""
    components = label_components(labels, connectivity=1)
    areas = np.bincount(components.ravel())
    owners = np.zeros(len(areas), np.int32)
    owners[components] = labels
    largest = np.zeros(labels.max() + 1, int)
    np.maximum.at(largest, owners, areas)
    return (owners * (areas == largest[owners]))[components]
