"""Lux and Matula's watershed markers."""

import cv2
import numpy as np

from ctc_tool.segmentation.watershed import label_components


def find_h_dome_markers(
    marker_map: np.ndarray, opening_diameter: float, t_m: float, h: int
) -> np.ndarray:
    """Return (y, x) marker labels by morphological opening, thresholding and the h-dome transform.

    A marker is a whole dome, so equal maxima within one dome give one marker.

    Args:
        marker_map: (y, x) uint8 marker probabilities.
        opening_diameter: The diameter in pixels of the structuring disc; below 2, no opening.
        t_m: The minimum probability of a marker pixel.
        h: The minimum contrast of a dome, in grey levels.
    """
    from skimage.morphology import reconstruction

    if opening_diameter >= 2:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(opening_diameter) | 1,) * 2)
        marker_map = cv2.morphologyEx(marker_map, cv2.MORPH_OPEN, disc)
    is_above_threshold = marker_map >= 255 * t_m
    # Reconstruct per component: they are independent and cover a small fraction of the frame.
    _, components, statistics, _ = cv2.connectedComponentsWithStats(
        is_above_threshold.view(np.uint8), connectivity=8
    )
    dome_heights = np.zeros(marker_map.shape, np.uint8)
    for component, (x, y, width, height, _) in enumerate(statistics[1:], 1):
        box = np.s_[y : y + height, x : x + width]
        values = np.where(components[box] == component, marker_map[box], 0)
        reconstructed = reconstruction(values - np.minimum(values, h), values).astype(np.uint8)
        dome_heights[box] += values - reconstructed
    dome_labels = label_components(dome_heights > 0)
    return np.where(np.isin(dome_labels, dome_labels[dome_heights == h]), dome_labels, 0)
