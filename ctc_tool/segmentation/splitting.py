"""Division of a binary foreground into objects, at its constrictions. 2D and 3D."""

from collections.abc import Iterator
from dataclasses import replace
from operator import add

import cv2
import numpy as np
from scipy import ndimage

from ctc_tool.core.mask import Mask, extract_masks

# Peaks of the distance transform below this fraction of the cell diameter are no objects.
MIN_PEAK_FRACTION = 0.15
# A constriction is at least this deep, in pixels. Shallower ones come from the pixel grid.
MIN_SADDLE_DEPTH = 0.75


def extract_components(foreground: np.ndarray, fill_holes: bool) -> list[Mask]:
    """Return the connected components of a boolean image. Holes are filled in each z slice."""
    if fill_holes:
        planes = foreground.reshape(-1, *foreground.shape[-2:])
        foreground = np.array(list(map(_fill_holes, planes))).reshape(foreground.shape)
    return extract_masks(_label_components(foreground))


def _fill_holes(plane: np.ndarray) -> np.ndarray:
    padded = np.pad(plane.view(np.uint8), 1)
    cv2.floodFill(padded, None, (0, 0), (2,))
    return padded[1:-1, 1:-1] != 2


def _label_components(pixels: np.ndarray) -> np.ndarray:
    """Label the face-connected components, as the watershed floods them."""
    if pixels.ndim == 2:
        return cv2.connectedComponents(pixels.view(np.uint8), connectivity=4, ltype=cv2.CV_32S)[1]
    return ndimage.label(pixels)[0]


def _compute_depth(mask: Mask, anisotropy: float) -> np.ndarray:
    """Return the distance to the background in the mask's box, in pixels along x.

    Args:
        anisotropy: The distance between slices, in pixels along x.
    """
    interior = (slice(1, -1),) * len(mask.shape)
    padded = np.zeros([size + 2 for size in mask.shape], np.uint8)
    padded[interior] = mask.pixels
    if padded.ndim == 2:
        return cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[interior]
    return ndimage.distance_transform_edt(padded, (anisotropy, 1, 1)).astype(np.float32)[interior]


def split_component(mask: Mask, min_depth: float, diameter: float, anisotropy: float) -> list[Mask]:
    """Return the parts of a connected mask, by a watershed on its distance transform.

    Args:
        min_depth: The fraction by which a constriction must be narrower than the smaller part.
        diameter: The cell diameter in pixels along x.
        anisotropy: See `_compute_depth`.
    """
    if len(mask.shape) == 2 and _is_convex(mask):
        return [mask]
    depth = _compute_depth(mask, anisotropy)
    seeds = list(_find_seeds(depth, min_depth, diameter))
    if len(seeds) < 2:
        return [mask]
    from skimage.segmentation import watershed

    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(np.transpose(seeds))] = np.arange(len(seeds)) + 1
    return [
        replace(
            part,
            origin=tuple(map(add, part.origin, mask.origin)),
            position=tuple(map(add, part.position, mask.origin)),
        )
        for part in extract_masks(watershed(-depth, markers, mask=depth > 0))
    ]


def _is_convex(mask: Mask) -> bool:
    """Return whether a 2D mask is convex up to the pixel grid: a fast test for no constriction."""
    pixels = mask.pixels.view(np.uint8)
    contours, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(contours[0])
    hull_interior = cv2.fillConvexPoly(np.zeros_like(pixels), hull, (1,))
    cv2.polylines(hull_interior, [hull], True, (0,))
    return not (hull_interior > pixels).any()


def _find_seeds(depth: np.ndarray, min_depth: float, diameter: float) -> Iterator[tuple[int, ...]]:
    """Yield the peaks of `depth` that a deep enough saddle separates from every higher peak."""
    if depth.ndim == 2:
        maximum = cv2.dilate(depth, np.ones((3, 3), np.uint8))
    else:
        maximum = ndimage.maximum_filter(depth, 3)
    peaks = np.flatnonzero((depth == maximum) & (depth >= MIN_PEAK_FRACTION * diameter))
    peaks = peaks[np.argsort(-depth.ravel()[peaks], kind="stable")]
    is_covered = np.zeros(depth.shape, bool)
    coordinates = np.transpose(np.unravel_index(peaks, depth.shape)).tolist()
    for peak in map(tuple, coordinates if len(peaks) > 1 else ()):
        if is_covered[peak]:
            continue
        height = float(depth[peak])
        level = max(0, height - max(min_depth * height, MIN_SADDLE_DEPTH))
        # The search is local, which keeps the cost linear in a large cluster.
        radius = int(2 * max(diameter, height))
        box = tuple(slice(max(0, index - radius), index + radius + 1) for index in peak)
        components = _label_components(depth[box] > level)
        dome = components == components[tuple(min(index, radius) for index in peak)]
        if not is_covered[box][dome].any():
            yield peak
        is_covered[box] |= dome
