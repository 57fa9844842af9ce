"""The areas of convex hulls, for solidity.

As in scikit-image, the hull encloses the midpoints of the pixels' sides, and its area is the
number of pixel centres that lie inside or on it.
"""

from itertools import pairwise

import cv2
import numpy as np

from ctc_tool.core.mask import Mask
from ctc_tool.core.moments import MaskPixels

_TOLERANCE = 1e-9  # pixels


def compute_hull_areas(pixels: MaskPixels, frame_width: int) -> np.ndarray:
    """Return the (masks,) hull areas of 2D masks, in pixels."""
    rows, columns = np.divmod(pixels.indices, frame_width)
    mask_starts = pixels.areas.cumsum() - pixels.areas
    is_row_start = np.diff(rows, prepend=-1) != 0
    is_row_start[mask_starts] = True
    row_starts = np.flatnonzero(is_row_start)
    # Only the two ends of a row can touch the hull. Doubled coordinates keep the points integer.
    left, right = columns[row_starts], columns[np.r_[row_starts[1:], len(rows)] - 1]
    points = np.empty((len(row_starts), 6, 2), np.int32)
    points[..., 0] = 2 * np.column_stack([left, right]).repeat(3, axis=1) + [0, -1, 0, 0, 1, 0]
    points[..., 1] = 2 * rows[row_starts, None] + [-1, 0, 1, -1, 0, 1]
    bounds = [*np.searchsorted(row_starts, mask_starts).tolist(), len(row_starts)]
    return _count_enclosed_centres(
        [cv2.convexHull(points[start:stop].reshape(-1, 2)) for start, stop in pairwise(bounds)]
    )


def _count_enclosed_centres(hulls: list[np.ndarray]) -> np.ndarray:
    """Count the points with even coordinates in each polygon that `cv2.convexHull` returned.

    Each edge adds, for each row that it crosses, the signed number of such points to its left.
    """
    vertex_counts = np.array([len(hull) for hull in hulls])
    x, y = np.concatenate(hulls)[:, 0].T.astype(np.int64)
    next_vertices = np.arange(1, len(x) + 1)
    next_vertices[vertex_counts.cumsum() - 1] -= vertex_counts
    dx, dy = x[next_vertices] - x, y[next_vertices] - y
    first_rows = (np.minimum(y, y + dy) + 1) // 2
    row_counts = (np.maximum(y, y + dy) + 1) // 2 - first_rows
    edges = np.repeat(np.arange(len(x)), row_counts)
    rows = np.arange(len(edges)) + (first_rows - row_counts.cumsum() + row_counts)[edges]
    x, y, dx, dy = x[edges], y[edges], dx[edges], dy[edges]
    # The crossing is at column numerator / (2 * dy). Edges on the right side have dy > 0.
    numerators = x * dy + (2 * rows - y) * dx
    counts = numerators // (2 * np.abs(dy)) + (dy > 0)
    return np.bincount(np.repeat(np.arange(len(hulls)), vertex_counts)[edges], counts)


def compute_hull_volume(mask: Mask) -> float:
    """Return the hull volume of a 3D mask, in voxels."""
    from scipy.spatial import ConvexHull

    voxels = mask.pixels
    z, y = np.nonzero(voxels.any(axis=2))
    rows = voxels[z, y]
    ends = rows.argmax(axis=1), mask.shape[2] - 1 - rows[:, ::-1].argmax(axis=1)
    centres = np.concatenate([np.column_stack([z, y, x]) for x in ends])
    points = (centres[:, None] + np.r_[np.eye(3), -np.eye(3)] / 2).reshape(-1, 3)
    # Each facet requires normal @ (z, y, x) + offset <= 0, which bounds x in each row.
    facets = np.unique(ConvexHull(points).equations, axis=0)
    slopes, all_y = facets[:, 2], np.arange(mask.shape[1])[:, None]
    is_upper, is_lower = slopes > _TOLERANCE, slopes < -_TOLERANCE
    volume = 0.0
    for slice_index in range(mask.shape[0]):
        slack = _TOLERANCE - facets[:, 3] - slice_index * facets[:, 0] - all_y * facets[:, 1]
        last = np.floor((slack[:, is_upper] / slopes[is_upper]).min(axis=1))
        first = np.ceil((slack[:, is_lower] / slopes[is_lower]).max(axis=1))
        is_inside = (slack[:, ~(is_upper | is_lower)] >= 0).all(axis=1)
        volume += np.maximum(last - first + 1, 0)[is_inside].sum()
    return volume
