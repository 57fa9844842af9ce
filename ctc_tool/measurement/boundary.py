"""The size of each cell's boundary: the perimeter in 2D, and the surface area in 3D."""

from functools import cache
from itertools import product

import numpy as np

from ctc_tool.core.mask import Mask
from ctc_tool.core.moments import MaskPixels

# The (axial, diagonal) steps that a border pixel contributes to the perimeter, indexed by its
# numbers of axial and of diagonal neighbours on the border. They define scikit-image's `perimeter`.
_STEPS_BY_NEIGHBOUR_COUNTS = np.zeros((5, 5, 2))
_STEPS_BY_NEIGHBOUR_COUNTS[2:4, :3] = 1, 0
_STEPS_BY_NEIGHBOUR_COUNTS[1, 1:3] = 0.5, 0.5
_STEPS_BY_NEIGHBOUR_COUNTS[[0, 1], [2, 3]] = 0, 1
# The offsets to one of each two opposite neighbours of a voxel.
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def count_perimeter_steps(pixels: MaskPixels, frame_shape: tuple[int, ...]) -> np.ndarray:
    """Return the (masks, 3) vertical, horizontal and diagonal steps along disjoint 2D masks."""
    height, width = frame_shape
    stride = width + 2  # The frame is padded by one pixel, so that every pixel has 8 neighbours.
    indices = pixels.indices + 2 * (pixels.indices // width) + stride + 1
    labels = np.repeat(np.arange(1, len(pixels.areas) + 1, dtype=np.int32), pixels.areas)
    image = np.zeros((height + 2) * stride, np.int32)
    image[indices] = labels

    def count_neighbours(*offsets: int) -> np.ndarray:
        counts = np.zeros(len(indices), np.uint8)
        for offset in offsets:
            counts += image[indices + offset] == labels
            counts += image[indices - offset] == labels
        return counts

    is_interior = count_neighbours(1, stride) == 4
    image[indices[is_interior]] = 0
    indices, labels = indices[~is_interior], labels[~is_interior]
    vertical, horizontal = count_neighbours(stride), count_neighbours(1)
    axial, diagonal = vertical + horizontal, count_neighbours(stride - 1, stride + 1)
    axial_steps, diagonal_steps = _STEPS_BY_NEIGHBOUR_COUNTS[axial, diagonal].T
    axial_steps /= np.maximum(axial, 1)
    return np.column_stack(
        [
            np.bincount(labels - 1, steps, len(pixels.areas))
            for steps in (vertical * axial_steps, horizontal * axial_steps, diagonal_steps)
        ]
    )


def compute_perimeters(step_counts: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return perimeters in the unit of the (y, x) `spacing`, from `count_perimeter_steps`."""
    return step_counts @ [*spacing, np.hypot(*spacing)]


def count_surface_crossings(mask: Mask) -> list[int]:
    """Return how often the lattice lines of each of 13 directions cross a 3D mask's surface."""
    padded = np.pad(mask.pixels, 1)
    voxels = padded.ravel()
    return [
        int(np.count_nonzero(voxels[offset:] != voxels[:-offset]))
        for offset in (_DIRECTIONS @ padded.strides).tolist()
    ]


def compute_surface_areas(crossing_counts: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Apply Crofton's formula to the (masks, 13) outputs of `count_surface_crossings`.

    The areas are in the squared unit of the (z, y, x) `spacing`.
    """
    return crossing_counts @ _compute_crofton_weights(tuple(spacing))


@cache
def _compute_crofton_weights(spacing: tuple[float, ...]) -> np.ndarray:
    """Return the surface area per crossing. A direction is weighted by its solid angle."""
    from scipy.spatial import SphericalVoronoi

    steps = _DIRECTIONS * spacing
    step_lengths = np.linalg.norm(steps, axis=1)
    unit_steps = steps / step_lengths[:, None]
    solid_angles = SphericalVoronoi(np.r_[unit_steps, -unit_steps]).calculate_areas()[: len(steps)]
    area_per_line = np.prod(spacing) / step_lengths
    return 2 * area_per_line * solid_angles / solid_angles.sum()
