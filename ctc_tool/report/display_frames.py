"""Conversion of a movie's frames to 8-bit display images, and their size-limited JPEG encoding."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.utils.arguments import format_argument

# A function from a frame index to a (y, x) uint8 image.
DisplayFrames = Callable[[int], np.ndarray]

CONTRAST_SAMPLE_FRAME_COUNT = 8
CONTRAST_PERCENTILES = (0.05, 99.95)
MAX_JPEG_SIDE = 2048  # pixels; browsers cannot decode larger frames at the playback rate


def parse_z_index(z: int | str, shape: tuple[int, ...]) -> int | None:
    """Return the index of slice `z` in frames of `shape`, or None for "max"."""
    text = str(z).strip().lower()
    if text == "max":
        return None
    if len(shape) == 2:
        raise InputError(
            f"{format_argument('z', text)} selects a slice, but the result is 2D. "
            f"Omit {format_argument('z')}."
        )
    if not text.isdecimal() or int(text) >= shape[0]:
        raise InputError(
            f"{format_argument('z')} must be max or a slice index from 0 to {shape[0] - 1}, "
            f"got {z}."
        )
    return int(text)


def create_display_frames(movie: Sequence[np.ndarray], z: int | None = None) -> DisplayFrames:
    """Return a function that converts frame `t` of `movie` to a (y, x) uint8 image.

    (z, y, x) frames are reduced to slice `z`, or by maximum intensity projection if `z` is None.
    All frames share one intensity range, which prevents flicker.
    """

    def read_plane(t: int) -> np.ndarray:
        frame = movie[t]
        if frame.ndim == 2:
            return frame
        return frame.max(0) if z is None else frame[z]

    def read_subsampled_frame(t: int) -> np.ndarray:
        frame = read_plane(t)
        stride = 1 + max(frame.shape) // 512
        return frame[::stride, ::stride].copy()

    frame_indices = np.linspace(0, len(movie) - 1, CONTRAST_SAMPLE_FRAME_COUNT, dtype=int)
    samples = [read_subsampled_frame(t) for t in np.unique(frame_indices).tolist()]
    black_level, white_level = np.percentile(samples, CONTRAST_PERCENTILES).tolist()
    gain = 255 / (white_level - black_level or 1)

    def read_display_frame(t: int) -> np.ndarray:
        frame = read_plane(t).astype(np.float32)
        return np.clip((frame - black_level) * gain, 0, 255).astype(np.uint8)

    return read_display_frame


def resize_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Return a (y, x) image with both sides multiplied by `scale`, and at least 1 pixel long."""
    height, width = (max(1, round(side * scale)) for side in image.shape)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)


def encode_jpeg(image: np.ndarray, max_bytes: float) -> bytes:
    """Encode a (y, x) uint8 image in at most `max_bytes`, reducing quality first, then resolution.

    The output exceeds `max_bytes` only if the longer side would have to be 8 pixels or less.
    """
    image = resize_image(image, min(1, MAX_JPEG_SIDE / max(image.shape)))
    jpeg, scale = _encode_at_quality(image, 90), 1.0
    while len(jpeg) > max_bytes and scale * max(image.shape) > 8:
        jpeg = _encode_at_quality(resize_image(image, scale), 70)
        # Downsampling also suppresses noise, so the byte count falls faster than the area.
        scale *= 0.95 * (max_bytes / len(jpeg)) ** (1 / 3)
    return jpeg


def _encode_at_quality(image: np.ndarray, quality: int) -> bytes:
    parameters = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", image, parameters)[1].tobytes()
