"""Constant padding, as image registration leaves it along the sides of a frame."""

import cv2
import numpy as np

# (top, bottom, left, right) bounds of the recorded part of a frame, in pixels.
Bounds = tuple[int, int, int, int]

# Padding starts at a corner and runs along one side for at least this fraction of its length.
MIN_SIDE_FRACTION = 0.25
# The recorded part is convex and large. Cells on a noise-free background are not.
MIN_RECORDED_FRACTION = 0.3
MIN_SOLIDITY = 0.97


def remove_padding(frame: np.ndarray) -> tuple[np.ndarray, Bounds]:
    """Return the (y, x) frame with its padding replaced, and the bounds of its recorded part.

    The recorded part is mirrored outward. Corners that a rotation left within the bounds get its
    median value.
    """
    height, width = frame.shape
    is_recorded = _find_recorded_pixels(frame)
    if is_recorded is None:
        return frame, (0, height, 0, width)
    left, top, box_width, box_height = cv2.boundingRect(is_recorded.view(np.uint8))
    bottom, right = top + box_height, left + box_width
    box = np.s_[top:bottom, left:right]
    recorded = frame[box].copy()
    recorded[~is_recorded[box]] = np.median(frame[is_recorded][::7])
    margins = (top, height - bottom), (left, width - right)
    return np.pad(recorded, margins, "symmetric"), (top, bottom, left, right)


def _find_recorded_pixels(frame: np.ndarray) -> np.ndarray | None:
    """Return a (y, x) boolean image, or None if the frame has no padding."""
    for side in (frame[0], frame[-1], frame[:, 0], frame[:, -1]):
        for end in (side, side[::-1]):
            if (end[: max(16, int(MIN_SIDE_FRACTION * len(end)))] == end[0]).all():
                return _find_convex_region(frame != end[0])
    return None


def _find_convex_region(is_different: np.ndarray) -> np.ndarray | None:
    """Return the pixels that differ from the padding, with holes filled, if they are convex."""
    contours, _ = cv2.findContours(
        is_different.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if not contours:
        return None
    hull = cv2.convexHull(np.concatenate(contours))
    hull_area = cv2.contourArea(hull)
    if (
        hull_area < MIN_RECORDED_FRACTION * is_different.size
        or max(map(cv2.contourArea, contours)) < MIN_SOLIDITY * hull_area
    ):
        return None
    return cv2.fillPoly(np.zeros(is_different.shape, np.uint8), contours, 1).view(bool)
