"""Splitting of a mask at the seeds that a user gives."""

import numpy as np

from ctc_tool.core.mask import Mask
from ctc_tool.core.mask_editing import split_mask

# The watershed is rejected if a part has less than this fraction of its seed's Voronoi region.
MIN_VORONOI_FRACTION = 0.6


def split_at_seeds(mask: Mask, seeds: np.ndarray, pixels_per_diameter: np.ndarray) -> list[Mask]:
    """Split a mask at its constrictions, or else midway between the seeds.

    Without a constriction, the watershed leaves only a sliver to a seed near the outline.

    Args:
        seeds: (n, axes) frame coordinates.
        pixels_per_diameter: (axes,) the scale of each axis.

    Returns:
        The parts in the order of `seeds`, or `[mask]` if a seed gets no pixel.
    """
    coordinates = np.argwhere(mask.pixels)
    distances = [
        np.square((coordinates + mask.origin - seed) / pixels_per_diameter).sum(1) for seed in seeds
    ]
    regions = np.full(mask.shape, -1)
    regions[mask.pixels] = np.argmin(distances, 0)
    areas = np.bincount(regions[mask.pixels], minlength=len(seeds))
    if not areas.all():
        return [mask]
    parts = split_mask(mask, seeds)
    if len(parts) == len(seeds) and ([p.area for p in parts] >= MIN_VORONOI_FRACTION * areas).all():
        return parts
    return [Mask.from_pixels(regions == index, mask.origin) for index in range(len(seeds))]
