"""Rendering of one frame's cells as a label image and as a microscope image."""

from functools import cache
from typing import Literal

import cv2
import numpy as np

from ctc_tool.simulate.cells import (
    MAX_CONTOUR_RADIUS,
    compute_anchor_pixels,
    compute_body_coordinates,
    compute_intensities,
    compute_radii,
)

Modality = Literal["fluorescence", "transmitted"]

PIXELS_PER_BATCH = 50_000  # small enough for the CPU cache
TEXELS_PER_RADIUS = 14
CAMERA_OFFSET = 100  # grey levels


def render_cells(cells: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rasterize cells. A pixel inside several cells belongs to the one of least radial distance.

    Args:
        cells: (n,) array of `CELL_DTYPE`.
        size: The side length of the frame, in pixels.

    Returns:
        The int32 label image and the float32 density (about 1 inside cells), each (size, size).
    """
    crop_radius = int(MAX_CONTOUR_RADIUS * compute_radii(cells).max(initial=0)) + 1
    crop_size = 2 * crop_radius + 1
    # With this padding no crop is clipped, and a crop's origin equals its cell's anchor pixel.
    padded_shape = (size + 2 * crop_radius,) * 2
    labels, density = np.zeros(padded_shape, np.int32), np.zeros(padded_shape, np.float32)
    min_distance = np.ones(padded_shape, np.float32)
    batch_size = max(1, PIXELS_PER_BATCH // crop_size**2)
    for start in range(0, len(cells), batch_size):
        batch = cells[start : start + batch_size]
        anchors = compute_anchor_pixels(batch, size)
        radial_distances, densities = _render_crops(batch, anchors, crop_radius)
        for index, (y, x) in enumerate(anchors.astype(int).tolist()):
            box = np.s_[y : y + crop_size, x : x + crop_size]
            is_nearest = radial_distances[index] < min_distance[box]
            np.copyto(min_distance[box], radial_distances[index], where=is_nearest)
            np.copyto(density[box], densities[index], where=is_nearest)
            np.copyto(labels[box], batch["label"][index], where=is_nearest)
    unpadded = np.s_[crop_radius:-crop_radius, crop_radius:-crop_radius]
    return labels[unpadded], density[unpadded]


def _render_crops(
    cells: np.ndarray, anchors: np.ndarray, crop_radius: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the radial distance and the density in a crop around each of the (n, 2) `anchors`.

    Both arrays are (n, 2 * crop_radius + 1, 2 * crop_radius + 1).
    """
    offsets = np.arange(-crop_radius, crop_radius + 1, dtype=np.float32)
    y, x = anchors[:, :1, None] + offsets[:, None], anchors[:, 1:, None] + offsets
    major, minor, distance = compute_body_coordinates(cells, y, x)
    cells = cells[:, None, None]
    texel_x, texel_y = (
        (TEXELS_PER_RADIUS * values + cells["texture_offset"][..., axis]).reshape(-1, len(offsets))
        for axis, values in enumerate((major, minor))
    )
    texture = cv2.remap(
        _create_texture(), texel_x, texel_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    ).reshape(distance.shape)
    density = compute_density(cells, distance, texture)
    # Assign each anchor pixel to its cell, so that a label occurs in every frame of its track.
    distance[:, crop_radius, crop_radius] = -1
    return distance, density


def compute_density(cells: np.ndarray, distance: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Return the density, about 1, at a radial `distance` and a `texture` of unit variance."""
    return compute_intensities(cells) * (1 - 0.3 * distance * distance) * (1 + 0.16 * texture)


@cache
def _create_texture() -> np.ndarray:
    """Return (256, 256) float32 noise at two spatial scales, with unit variance."""
    noise = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    texture = _blur_image(noise[0], 1.3) + 2 * _blur_image(noise[1], 3.5)
    return texture / texture.std()


def render_image(
    labels: np.ndarray,
    density: np.ndarray,
    modality: Modality,
    diameter: float,
    illumination: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a (size, size) uint16 image with 12-bit values.

    Args:
        labels: (size, size) label image from `render_cells`.
        density: (size, size) density from `render_cells`.
        modality: The contrast mechanism.
        diameter: The mean cell diameter in pixels, which scales the blur.
        illumination: A low-resolution 2D grid of gains near 1, interpolated over the frame.
        rng: The generator of the shot and read noise.
    """
    density = darken_contacts(labels, density)
    psf_sigma = compute_psf_sigma(diameter)
    in_focus = _blur_image(density, psf_sigma)
    if modality == "fluorescence":
        photons = 30 + 170 * in_focus + 25 * _blur_image(density, diameter / 5)
    else:
        # Phase contrast is a high-pass filter: a dark body with a halo, brightest for round cells.
        body = _blur_image(np.minimum(density, 0.8), psf_sigma)
        halo = np.maximum(0, _blur_image(density, diameter / 6) - body) * (1 - body)
        photons = 700 * (1 - 0.4 * body + 1.8 * halo + 0.4 * (in_focus - body))
    return record_photons(photons, illumination, rng)


def compute_psf_sigma(diameter: float) -> float:
    """Return the lateral standard deviation of the point spread function, in pixels."""
    return max(0.6, diameter / 28)


def record_photons(
    photons: np.ndarray, illumination: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the uint16 camera image of (..., size, size) float32 `photons`, which it modifies."""
    photons *= cv2.resize(illumination, photons.shape[-2:], interpolation=cv2.INTER_CUBIC)
    # Gaussian approximation of Poisson shot noise, plus read noise of variance 9.
    photons += np.sqrt(photons + 9) * rng.standard_normal(photons.shape, np.float32)
    return np.clip(CAMERA_OFFSET + 2 * photons, 0, 4095).astype(np.uint16)


def darken_contacts(labels: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Return `density`, halved where the previous pixel along any axis has another cell's label."""
    is_contact = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        rows = labels.swapaxes(0, axis)
        is_contact.swapaxes(0, axis)[1:] |= (rows[1:] != rows[:-1]) & (rows[:-1] > 0)
    return np.where(is_contact, 0.5 * density, density)


def _blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)
