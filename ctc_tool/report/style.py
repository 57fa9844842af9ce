"""Contours, colours and trail length, shared by the page and the video."""

import colorsys

import cv2
import numpy as np

from ctc_tool.core.mask import Mask

TRAIL_FRAMES = 12
HUE_STEP = (5**0.5 - 1) / 2  # the golden ratio conjugate, which separates consecutive hues


def extract_contours(mask: Mask, z: int | None = None) -> list[np.ndarray]:
    """Return the simplified outer contour of each connected component of `mask`.

    A contour is (vertices, 2), as (x, y) in frame pixels. A 3D mask is cut at slice `z`, which
    gives no contour outside the mask, or is projected along z if `z` is None.
    """
    if z is None:
        pixels = mask.pixels.any(0) if len(mask.shape) == 3 else mask.pixels
    elif 0 <= z - mask.origin[0] < mask.shape[0]:
        pixels = mask.pixels[z - mask.origin[0]]
    else:
        return []
    y, x = mask.origin[-2:]
    contours, _ = cv2.findContours(
        np.asarray(pixels, np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y)
    )
    tolerance = 0.75 if min(pixels.shape) > 8 else 0.4
    return [cv2.approxPolyDP(contour, tolerance, True)[:, 0] for contour in contours]


def get_lineage_color(root_label: int) -> tuple[int, ...]:
    """Return the lineage's (red, green, blue), 0 to 255. Consecutive labels get distant hues."""
    channels = colorsys.hls_to_rgb(root_label * HUE_STEP % 1, 0.63 + 0.05 * (root_label % 3), 0.9)
    return tuple(round(255 * channel) for channel in channels)
