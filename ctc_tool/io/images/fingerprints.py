"""Fingerprints that identify the frames of a result's movie in any container and pixel type."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ctc_tool.io.images.movie import Movie
from ctc_tool.utils.hashing import fingerprint_frame


def fingerprint_values(frame: np.ndarray) -> str:
    """Return a hash of the pixel values, computed in the narrowest dtype that represents them.

    The hashes are stored in `run.json`: do not change the algorithm.
    """
    for dtype in ("u1", "<u2", "<f4"):
        with np.errstate(invalid="ignore", over="ignore"):
            converted = frame.astype(dtype, copy=False)
        if converted is frame or np.array_equal(converted, frame):
            return fingerprint_frame(converted)
    return fingerprint_frame(frame.astype("<f8"))


def record_fingerprints(movie: Movie) -> tuple[Movie, Callable[[], list[str]]]:
    """Fingerprint frames as they are read, which avoids a second pass over the files.

    Returns:
        A view of `movie`, and a function that returns one fingerprint per frame. That function
        reads only the frames that were not read through the view.
    """
    fingerprints: dict[int, str] = {}

    def read_frame(t: int) -> np.ndarray:
        frame = movie.read_frame(t)
        if t not in fingerprints:
            fingerprints[t] = fingerprint_values(frame)
        return frame

    def get_fingerprints() -> list[str]:
        return [fingerprints.get(t) or fingerprint_values(movie[t]) for t in range(len(movie))]

    return replace(movie, read_frame=read_frame), get_fingerprints
