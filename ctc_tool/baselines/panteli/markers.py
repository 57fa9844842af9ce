"""Panteli et al.'s watershed markers."""

import cv2
import numpy as np

from ctc_tool.segmentation.watershed import label_components


def find_distance_markers(region: np.ndarray) -> np.ndarray:
    """Return (y, x) marker labels from the distance transform of the boolean `region`.

    The transform is thresholded at decreasing fractions of its maximum in the frame. Each
    threshold adds the components that contain no marker yet, except those below a third of the
    mean component area at that threshold.
    """
    distance = cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    markers = np.zeros(region.shape, bool)
    for relative_threshold in (0.5, 0.1, 0) if region.any() else ():
        components = label_components(distance > relative_threshold * distance.max())
        areas = np.bincount(components.ravel())
        is_new_marker = areas >= areas[1:].mean() / 3
        is_new_marker[0] = is_new_marker[components[markers]] = False
        markers |= is_new_marker[components]
    return label_components(markers)
