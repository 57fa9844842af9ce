"""Hashes of a job's pixels and metadata. File sizes and modification times can miss changes.

Stored hashes identify moved movies, so a movie's hash must not change between versions.
"""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.io.images.movie import Movie
from ctc_tool.utils.parallel import map_in_order, max_concurrent_frames


class InputHasher:
    """Hashes frames as the tracker reads them, in any order, so that none is decoded twice.

    Attributes:
        movie: The images, which record the digest of each frame that is read.
        masks: The same for the masks; None if there are none.
    """

    def __init__(self, movie: Movie, masks: Movie | None) -> None:
        self._frame_digests: dict[tuple[int, int], bytes] = {}
        self.movie = self._record_digests(movie, 0)
        self.masks = masks and self._record_digests(masks, 1)
        self._sources = [self.movie, *([self.masks] if self.masks else [])]

    def compute_hash(self) -> str:
        """Return the hash of the input. Frames that were not read yet are read now."""
        digest = self._hash_metadata()
        for index, source in enumerate(self._sources):
            for t in range(len(source)):
                if (index, t) not in self._frame_digests:
                    source.read_frame(t)
                digest.update(self._frame_digests[index, t])
        return digest.hexdigest()

    def compute_sequential_hash(self, thread_count: int) -> str:
        """Read all frames, and return the hash that versions up to 0.3.0 stored."""
        digest = self._hash_metadata()
        thread_count = max_concurrent_frames(self.movie.shape, thread_count)
        for source in self._sources:
            for frame in map_in_order(source.read_frame, range(len(source)), thread_count):
                _update_digest(digest, frame)
        return digest.hexdigest()

    def _record_digests(self, source: Movie, index: int) -> Movie:
        def read_frame(t: int) -> np.ndarray:
            frame = source.read_frame(t)
            if (index, t) not in self._frame_digests:
                self._frame_digests[index, t] = _update_digest(hashlib.sha256(), frame).digest()
            return frame

        return replace(source, read_frame=read_frame)

    def _hash_metadata(self) -> Any:
        movie, calibration = self.movie, self.movie.calibration
        metadata: list[object] = [len(movie), movie.digit_count, movie.channel, movie.position]
        metadata += [calibration.pixel_size, calibration.frame_interval]
        if movie.selection:
            metadata.append(movie.selection)
        if calibration.spacing != Calibration.from_pixel_size(calibration.pixel_size).spacing:
            metadata.append(calibration.spacing)
        return hashlib.sha256(repr(metadata).encode())


def _update_digest(digest: Any, frame: np.ndarray) -> Any:
    """Add the shape, dtype and pixels of `frame` to a `hashlib` object, and return that."""
    digest.update(repr((frame.shape, frame.dtype.str)).encode())
    digest.update(np.ascontiguousarray(frame).data)
    return digest
