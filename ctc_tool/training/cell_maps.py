"""The maps that the network learns, computed from a plain label image. Needs no Keras."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from ctc_tool.io.ctc.track_file import TrackLine

# The gap between two cells at which their contact falls to 0: in cell diameters, and its minimum
# in pixels.
CONTACT_RANGE = 0.16
MIN_CONTACT_RANGE_PIXELS = 2.5


class CellMaps(NamedTuple):
    """(y, x) float32 maps of one label image.

    Attributes:
        foreground: 1 on the cells, 0 elsewhere.
        marker: The distance to the cell's outline, over its maximum in that cell.
        contact: 1 on both sides of an outline that two cells share. It falls linearly with the
            summed distances to the two nearest cells.
        proximity: The sum over all cells of max(1 - distance / `proximity_radius`, 0).
    """

    foreground: np.ndarray
    marker: np.ndarray
    contact: np.ndarray
    proximity: np.ndarray


def compute_cell_maps(labels: np.ndarray, diameter: float, proximity_radius: float) -> CellMaps:
    """Return the maps of a (y, x) label image. `diameter` and `proximity_radius` are in pixels."""
    contact_range = max(MIN_CONTACT_RANGE_PIXELS, CONTACT_RANGE * diameter)
    margin = int(max(proximity_radius, contact_range)) + 2
    marker, proximity = np.zeros((2, *labels.shape), np.float32)
    nearest, second_nearest = np.full((2, *labels.shape), np.inf, np.float32)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is None:
            continue
        window = tuple(slice(max(0, span.start - margin), span.stop + margin) for span in box)
        mask = labels[window] == label
        distance, depth = compute_distance_to(mask), compute_distance_to(~mask)[mask]
        marker[window][mask] = depth / depth.max()
        if proximity_radius:
            proximity[window] += np.maximum(1 - distance / proximity_radius, 0)
        second_nearest[window] = np.minimum(
            second_nearest[window], np.maximum(nearest[window], distance)
        )
        nearest[window] = np.minimum(nearest[window], distance)
    contact = np.clip(1 - (nearest + second_nearest - 1) / contact_range, 0, 1)
    return CellMaps((labels > 0).astype(np.float32), marker, contact, proximity)


def find_division_labels(tracks: Sequence[TrackLine]) -> dict[int, tuple[list[int], list[int]]]:
    """Return the labels for the `mother` and `daughter` maps of each frame that has any.

    A mother is in its last frame before a division, and a daughter in its first frame after one.
    A map is `np.isin(label_image, labels)`.
    """
    child_counts = Counter(track.parent for track in tracks if track.parent)
    labels_by_frame: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for track in tracks:
        if child_counts[track.label] > 1:
            labels_by_frame[track.end][0].append(track.label)
        if child_counts[track.parent] > 1:
            labels_by_frame[track.begin][1].append(track.label)
    return dict(labels_by_frame)


def compute_distance_to(region: np.ndarray) -> np.ndarray:
    """Return each pixel's Euclidean distance, in pixels, to the (y, x) boolean `region`."""
    return cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
