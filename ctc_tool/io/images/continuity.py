"""Whether the content of a series of images continues from one to the next, as in a movie."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import Movie

PAIR_COUNT = 5
THUMBNAIL_SIDE = 128
# Structure above this sigma, in thumbnail pixels, is shading, which unrelated images share.
SHADING_SIGMA = 6
# From this correlation on, images show the same cells whatever their order.
STATIC_CORRELATION = 0.95
# The part of the dissimilarity of distant frames that adjacent frames of a movie do not have.
MIN_ADJACENCY_GAIN = 0.2
MAX_UNRELATED_CORRELATION = 0.1


class Continuity(NamedTuple):
    """The correlations of sampled pairs of frames. Blank and unreadable frames have none."""

    adjacent: list[float]
    distant: list[float]

    @property
    def indicates_movie(self) -> bool:
        """Whether adjacent frames are more alike than a shared background explains."""
        if not self.adjacent:
            return False
        # With all pairs sampled, one may be a stage jump.
        adjacent = sorted(self.adjacent)[len(self.adjacent) // PAIR_COUNT]
        distant = max(0, float(np.median(self.distant or [1])))
        return adjacent >= STATIC_CORRELATION or (
            adjacent - distant > MIN_ADJACENCY_GAIN * (1 - distant)
        )

    @property
    def indicates_stills(self) -> bool:
        """Whether no adjacent frames have anything in common."""
        return max(self.adjacent, default=1) < MAX_UNRELATED_CORRELATION


def measure_continuity(movie: Movie) -> Continuity:
    """Correlate up to `PAIR_COUNT` pairs of adjacent frames, and pairs half the movie apart."""
    starts = np.unique(np.linspace(0, len(movie) - 2, PAIR_COUNT).astype(int)).tolist()
    thumbnails = {}
    for t in sorted({*starts, *(t + 1 for t in starts)}) if len(movie) > 1 else ():
        with suppress(InputError):
            if (thumbnail := _create_thumbnail(movie[t])).any():
                thumbnails[t] = thumbnail / np.linalg.norm(thumbnail)
    min_distance = max(2, len(movie) // 2)
    return Continuity(
        [float(thumbnails[t] @ thumbnails[t + 1]) for t in starts if {t, t + 1} <= {*thumbnails}],
        [
            float(thumbnails[first] @ thumbnails[second])
            for first in thumbnails
            for second in thumbnails
            if second - first >= min_distance
        ],
    )


def _create_thumbnail(frame: np.ndarray) -> np.ndarray:
    """Return the flattened, zero-mean structure of a frame. Bright objects do not dominate it."""
    plane = frame if frame.ndim == 2 else frame.max(0)
    stride = max(1, max(plane.shape) // (8 * THUMBNAIL_SIDE))
    image = plane[::stride, ::stride].astype(np.float32)
    scale = min(1, THUMBNAIL_SIDE / max(image.shape))
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    image = cv2.resize(image - image.flat[0], size, interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), SHADING_SIGMA)
    structure = np.tanh(image.ravel() / (2 * image.std() or 1))
    return structure - structure.mean()
