"""Division of a frame into overlapping tiles of one shape."""

import math

import cv2
import numpy as np

# The network needs about 180 bytes per tile pixel. Smaller tiles spend more time on their overlap.
TILE_SIZE = 1792

# The width in pixels of the reflection padding around a frame. Training also pads by reflection.
PADDING = 8


def compute_tile_spans(size: int, stride: int, tile_size: int) -> list[tuple[slice, slice]]:
    """Divide an axis of `size` pixels into tiles that are aligned to `stride`.

    Returns:
        Per tile, its output span and its input span, which adds the overlap on the inner sides.
        All input spans have the same length, so that tiles can share a batch and a compilation.
    """
    # The overlap covers the network's receptive field, so tiling does not change the output.
    overlap = 8 * stride
    size += -size % stride
    tile_count = math.ceil(size / tile_size)
    total_length = size + 2 * overlap * (tile_count - 1)
    length = stride * math.ceil(total_length / tile_count / stride)
    if length >= size:
        return [(slice(0, size), slice(0, size))]
    starts = [*range(0, size - length, length - 2 * overlap), size - length]
    edges = [0, *(start + overlap for start in starts[1:]), size]
    return [
        (slice(*edges[index : index + 2]), slice(start, start + length))
        for index, start in enumerate(starts)
    ]


def extract_tile(
    frame: np.ndarray, zoomed_shape: tuple[int, ...], box: tuple[slice, ...]
) -> np.ndarray:
    """Return `box` of a (y, x) frame after upsampling to `zoomed_shape` and reflection padding.

    The frame starts at index `PADDING` in the coordinates of `box`. Only the box is computed.
    """
    bounds = np.array([(span.start, span.stop) for span in box]) - PADDING
    if frame.shape == zoomed_shape and (tile := _crop_and_reflect(frame, bounds)) is not None:
        return tile
    step = np.divide(frame.shape, zoomed_shape)
    y, x = (bounds[:, 0] + 0.5) * step - 0.5
    return cv2.warpAffine(
        frame,
        np.array([[step[1], 0, x], [0, step[0], y]]),
        [span.stop - span.start for span in box[::-1]],
        flags=cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if step.min() < 1 else cv2.INTER_NEAREST),
        borderMode=cv2.BORDER_REFLECT,
    )


def _crop_and_reflect(frame: np.ndarray, bounds: np.ndarray) -> np.ndarray | None:
    """Return the (axes, 2) `bounds` of a frame, ten times faster than an affine warp does.

    Returns None if the reflected pixels do not all come from within `bounds`.
    """
    inner_bounds = bounds.clip(0, np.array(frame.shape)[:, None])
    crop, margins = frame[tuple(map(slice, *inner_bounds.T))], np.abs(bounds - inner_bounds)
    if (margins.max(1) > crop.shape).any():
        return None
    top, bottom, left, right = margins.ravel().tolist()
    return cv2.copyMakeBorder(crop, top, bottom, left, right, cv2.BORDER_REFLECT)
