"""Splitting and translation of masks."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ctc_tool.core.mask import Mask


def split_mask(mask: Mask, points: np.ndarray) -> list[Mask]:
    """Split a mask by seeded watershed, into one part per point.

    The elevation is the distance to the seeds minus the distance to the background, so the
    boundary passes through a constriction if there is one, else midway between the seeds.

    Args:
        points: (n, axes) frame coordinates. Each selects the nearest mask pixel as its seed.

    Returns:
        The parts in the order of `points`, or `[mask]` if two seeds coincide.
    """
    from skimage.segmentation import watershed

    pixels = mask.pixels
    coordinates = np.argwhere(pixels)
    seed_indices = [
        np.square(coordinates + mask.origin - point).sum(1).argmin() for point in points
    ]
    if len(set(seed_indices)) < len(points):
        return [mask]
    seeds = np.zeros(mask.shape, np.int32)
    seeds[tuple(coordinates[seed_indices].T)] = np.arange(len(points)) + 1
    seed_distance, nearest_seed = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    without_padding = (slice(1, -1),) * pixels.ndim
    boundary_distance = ndimage.distance_transform_edt(np.pad(pixels, 1))[without_padding]
    labels = watershed(seed_distance / 3 - boundary_distance, seeds, mask=pixels)
    # Assign connected components without a seed to the nearest seed.
    labels = np.where(labels > 0, labels, seeds[tuple(nearest_seed)]) * pixels
    return [Mask.from_pixels(labels == index + 1, mask.origin) for index in range(len(points))]


def move_mask(mask: Mask, position: np.ndarray) -> Mask:
    """Translate a mask by whole pixels so that its centroid is nearest to `position`."""
    shift = np.rint(position - mask.position).astype(int)
    origin, position = (shift + mask.origin).tolist(), (shift + mask.position).tolist()
    return replace(mask, origin=tuple(origin), position=tuple(position))
