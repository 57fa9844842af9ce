"""Rendering of one frame's cells as a z-stack of a fluorescence microscope."""

import math
from functools import cache

import cv2
import numpy as np
from scipy import ndimage

from ctc_tool.simulate.cells import (
    MAX_CONTOUR_RADIUS,
    compute_anchor_pixels,
    compute_radii,
    compute_volume_coordinates,
)
from ctc_tool.simulate.rendering import (
    TEXELS_PER_RADIUS,
    compute_density,
    compute_psf_sigma,
    darken_contacts,
    record_photons,
)

# The axial over the lateral width of the point spread function, as in a confocal microscope.
PSF_ELONGATION = 3
# The minimum axial standard deviation in slice distances: coarse stacks have thick sections.
MIN_SECTION_SIGMA = 0.4
# The (axial, lateral) standard deviations of the out-of-focus light, in diameters.
HAZE_SIGMAS = (0.5, 0.2)
# The depth, in diameters, at which the signal has fallen to 1 / e.
ATTENUATION_LENGTH = 12
# The maximum distance between the planes on which the specimen is sampled, in x pixels.
MAX_PLANE_DISTANCE = 1.5
TEXTURE_SIZE = 64


def render_volume(
    cells: np.ndarray,
    shape: tuple[int, int, int],
    anisotropy: float,
    diameter: float,
    illumination: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint16 image and the int32 labels of the focal planes, each of `shape`.

    The specimen is also sampled between and beyond the slices, so its light blurs into them.

    Args:
        cells: (n,) array of `VOLUME_CELL_DTYPE`.
        shape: (slices, size, size).
        anisotropy: The distance between slices, in x pixels.
        diameter: The mean cell diameter in pixels, which scales the blur.
        illumination: A low-resolution 2D grid of gains near 1, interpolated over each slice.
        rng: The generator of the shot and read noise.
    """
    planes_per_slice = math.ceil(anisotropy / MAX_PLANE_DISTANCE)
    plane_distance = anisotropy / planes_per_slice
    margin = math.ceil(diameter / 2 / plane_distance)
    plane_count = (shape[0] - 1) * planes_per_slice + 1
    plane_z = (np.arange(-margin, plane_count + margin) * plane_distance).astype(np.float32)
    focal_planes = np.s_[margin:-margin:planes_per_slice]
    labels, density = _render_planes(cells, plane_z, shape[-1], anisotropy)
    density = darken_contacts(labels, density)

    def blur_density(axial_sigma: float, lateral_sigma: float) -> np.ndarray:
        weights = np.exp(-0.5 * ((plane_z[focal_planes, None] - plane_z) / axial_sigma) ** 2)
        weights[weights < 1e-6] = 0  # Subnormal products are slow.
        slices = np.tensordot(weights / weights.sum(1, keepdims=True), density, 1)
        return np.array([cv2.GaussianBlur(image, (0, 0), lateral_sigma) for image in slices])

    psf_sigma = compute_psf_sigma(diameter)
    axial_sigma = max(PSF_ELONGATION * psf_sigma, MIN_SECTION_SIGMA * anisotropy)
    signal = 170 * blur_density(axial_sigma, psf_sigma)
    signal += 40 * blur_density(*(diameter * sigma for sigma in HAZE_SIGMAS))
    signal *= np.exp(-plane_z[focal_planes] / (ATTENUATION_LENGTH * diameter))[:, None, None]
    return record_photons(30 + signal, illumination, rng), labels[focal_planes]


def _render_planes(
    cells: np.ndarray, plane_z: np.ndarray, size: int, anisotropy: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (planes, size, size) labels and density, as `render_cells` does in 2D."""
    grids = plane_z, *(np.arange(size, dtype=np.float32),) * 2
    shape = tuple(map(len, grids))
    labels, density = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    min_distance = np.ones(shape, np.float32)
    for cell, anchor in zip(cells, compute_anchor_pixels(cells, size, anisotropy), strict=True):
        reach = MAX_CONTOUR_RADIUS * compute_radii(cell)
        box = tuple(
            slice(*np.searchsorted(grid, [center - reach, center + reach]))
            for grid, center in zip(grids, cell["position"], strict=True)
        )
        crop_grids = [grid[span] for grid, span in zip(grids, box, strict=True)]
        offsets = np.ix_(*map(np.subtract, crop_grids, cell["position"]))
        coordinates, distance = compute_volume_coordinates(cell, offsets)
        texels = tuple(
            np.rint(TEXELS_PER_RADIUS * values + offset).astype(int) % TEXTURE_SIZE
            for values, offset in zip(coordinates, (*cell["texture_offset"], 0), strict=True)
        )
        cell_density = compute_density(cell, distance, _create_texture()[texels])
        # Assign each anchor voxel to its cell, so that a label occurs in every frame of its track.
        anchor_offsets = map(np.subtract, crop_grids, anchor)
        distance[tuple(np.abs(values).argmin() for values in anchor_offsets)] = -1
        is_nearest = distance < min_distance[box]
        np.copyto(min_distance[box], distance, where=is_nearest)
        np.copyto(density[box], cell_density, where=is_nearest)
        np.copyto(labels[box], cell["label"], where=is_nearest)
    return labels, density


@cache
def _create_texture() -> np.ndarray:
    """Return a periodic float32 cube of noise at two spatial scales, with unit variance."""
    noise = np.random.default_rng(0).standard_normal((2, *(TEXTURE_SIZE,) * 3), np.float32)
    texture = ndimage.gaussian_filter(noise[0], 1.3, mode="wrap")
    texture += 3 * ndimage.gaussian_filter(noise[1], 3.5, mode="wrap")
    return texture / texture.std()
