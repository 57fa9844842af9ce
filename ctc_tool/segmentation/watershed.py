"""Seeded watershed, connected components and the filter on mask size."""

from collections.abc import Sequence
from itertools import pairwise, product

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from ctc_tool.config.settings import SegmentationSettings
from ctc_tool.core.mask import Mask

# The watershed needs 30 bytes per pixel, so it runs on horizontal bands of about this many pixels.
PIXELS_PER_BAND = 2**22
# In a volume, it runs on each component, in overlapping tiles of at most this side.
VOLUME_TILE_SIZE = 256
MAX_TILE_OVERLAP = 64
# The factor on `min_area` for masks that touch the frame border.
BORDER_AREA_FRACTION = 0.1


def passes_mask_filter(
    mask: Mask, shape: tuple[int, ...], settings: SegmentationSettings, diameter: float
) -> bool:
    """Return whether a mask satisfies `settings.min_area` and `settings.drop_border_cells`.

    Args:
        shape: The frame shape.
        diameter: The cell diameter in pixels. `min_area` is a fraction of that disc's area, and
            applies to the mean cross-section of a 3D mask.
    """
    min_area = settings.min_area * np.pi * diameter**2 / 4
    if len(shape) == 3:
        min_area *= mask.shape[0]
    if settings.drop_border_cells:
        return mask.area >= min_area and not mask.touches_border(shape)
    return mask.area >= min_area or (
        mask.area >= BORDER_AREA_FRACTION * min_area and mask.touches_border(shape)
    )


def seeded_watershed(
    heights: np.ndarray,
    seeds: np.ndarray,
    region: np.ndarray,
    tile_overlap: Sequence[float] = (MAX_TILE_OVERLAP,) * 3,
) -> np.ndarray:
    """Return the int32 labels of a watershed from `seeds`, in order of descending height.

    A connected component of `region` with a single seed takes its label without a watershed.

    Args:
        heights: (y, x) or (z, y, x) uint8 map.
        seeds: Marker labels of the same shape.
        region: Boolean foreground of the same shape.
        tile_overlap: In a volume, how far a cell may extend from its seed, in voxels per axis.
    """
    if region.ndim == 3:
        return _flood_volume(heights, seeds, region, tile_overlap)
    component_count, components = cv2.connectedComponents(region.view(np.uint8), connectivity=4)
    inside = np.flatnonzero(region)
    pixel_components, pixel_seeds = components.ravel()[inside].astype(int), seeds.ravel()[inside]
    seed_pixels = np.flatnonzero(pixel_seeds > 0)
    seed_components, seed_labels = pixel_components[seed_pixels], pixel_seeds[seed_pixels]
    component_labels = np.zeros(component_count, np.int32)
    component_labels[seed_components] = seed_labels
    has_multiple_seeds = np.zeros(component_count, bool)
    has_multiple_seeds[seed_components[component_labels[seed_components] != seed_labels]] = True
    labels = components  # Its background is already 0.
    labels.ravel()[inside] = component_labels[pixel_components]
    contested = np.flatnonzero(has_multiple_seeds[pixel_components])
    inside, pixel_components = inside[contested], pixel_components[contested]
    # A component belongs to the band of its first pixel.
    first_pixels = np.full(component_count, region.size)
    np.minimum.at(first_pixels, pixel_components, inside)
    width = region.shape[1]
    band_indices = first_pixels // width * width // PIXELS_PER_BAND
    for band_index in np.unique(band_indices[has_multiple_seeds]):
        pixels = inside[(band_indices == band_index)[pixel_components]]
        rows = slice(pixels[0] // width, pixels[-1] // width + 1)
        band_pixels, band_mask = pixels - rows.start * width, np.zeros_like(region[rows])
        band_mask.ravel()[band_pixels] = True
        band_seeds = seeds[rows].astype(np.min_scalar_type(seed_labels.max()))
        band_labels = watershed(255 - heights[rows], band_seeds, mask=band_mask)
        labels.ravel()[pixels] = band_labels.ravel()[band_pixels]
    return labels


def _flood_volume(
    heights: np.ndarray, seeds: np.ndarray, region: np.ndarray, tile_overlap: Sequence[float]
) -> np.ndarray:
    # To save memory, each component's index is replaced in place by its negated labels.
    labels = ndimage.label(region, output=np.int32)[0]
    overlaps = np.ceil(tile_overlap).clip(max=MAX_TILE_OVERLAP).astype(int).tolist()
    for component, box in enumerate(ndimage.find_objects(labels), 1):
        for spans in product(*map(_split_span, box, overlaps)):
            tile, core = zip(*spans, strict=True)
            is_pending = labels[tile] == component
            if not is_pending[core].any():
                continue
            is_whole = tile == box
            mask = is_pending if is_whole else is_pending | (labels[tile] < 0)
            tile_seeds = seeds[tile] * mask
            seed_labels = np.unique(tile_seeds[tile_seeds > 0])
            if is_whole and len(seed_labels) < 2:
                tile_seeds[:] = seed_labels.sum()
            else:
                tile_seeds = watershed(255 - heights[tile], tile_seeds, mask=mask)
            np.copyto(labels[tile][core], -tile_seeds[core], where=is_pending[core])
    return np.negative(labels, out=labels)


def _split_span(span: slice, overlap: int) -> list[tuple[slice, slice]]:
    """Return, per tile of `span`, its span with the overlap, and its own part within that."""
    tile_count = -((span.start - span.stop) // VOLUME_TILE_SIZE)
    bounds = [
        span.start + n * (span.stop - span.start) // tile_count for n in range(tile_count + 1)
    ]
    tiles = []
    for start, stop in pairwise(bounds):
        tile = slice(max(span.start, start - overlap), min(span.stop, stop + overlap))
        tiles.append((tile, slice(start - tile.start, stop - tile.start)))
    return tiles


def label_components(pixels: np.ndarray) -> np.ndarray:
    """Return the int32 labels of a 2D or 3D boolean image. Diagonal neighbours are connected."""
    if pixels.ndim == 3:
        return ndimage.label(pixels, np.ones((3, 3, 3)), np.int32)[0]
    return cv2.connectedComponents(pixels.view(np.uint8), connectivity=8, ltype=cv2.CV_32S)[1]
