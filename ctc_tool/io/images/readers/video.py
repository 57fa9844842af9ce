"""AVI, MP4 and MOV files, decoded by the FFmpeg libraries that OpenCV bundles.

A video has no calibration: its frame rate is the playback speed, not the acquisition interval.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.io.images.image_file import check_frame_size, import_library
from ctc_tool.io.images.planes import build_plane_stack
from ctc_tool.io.images.positions import Position
from ctc_tool.io.images.stack import Stack
from ctc_tool.utils.stderr import suppress_stderr

GREY_16_BIT_FORMAT = int.from_bytes(b"Y1\x00\x10", "little")
# Threads request neighbouring frames slightly out of order.
CACHED_FRAME_COUNT = 64
MAX_CACHE_BYTES = 2**28
# Up to this many frames are decoded instead of seeking, which restarts at a key frame.
MAX_SKIPPED_FRAMES = 32
# A video is grey if its colour differences are below this fraction of its contrast.
MAX_CHROMA_NOISE = 0.1


class _VideoReader:
    """Thread-safe, frame-accurate random access to a video.

    Attributes:
        can_seek: Whether frames are evenly spaced in time. Only then does OpenCV seek exactly.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.cv2 = path, import_library("cv2", path)
        self.lock, self.resources = threading.Lock(), ExitStack()
        self.cache: dict[int, np.ndarray] = {}
        weakref.finalize(self, self.resources.close)
        self.frame_count, self.can_seek, self.is_16_bit = self._scan_packets()
        self._restart()
        if not (self.can_seek and self._decode_frame(self.frame_count - 1) is not None):
            # An edit list hides some packets of a trimmed file.
            self._restart()
            self.frame_count, self.can_seek = sum(1 for _ in iter(self.capture.grab, False)), False
            self.next_index = self.frame_count
        if not self.frame_count:
            raise ValueError("it has no decodable frames")

    @contextmanager
    def _open_capture(self, *properties: int) -> Iterator[Any]:
        # OpenCV crashes on a path that is not valid UTF-8, so it gets a stream.
        with self.path.open("rb") as file:
            with suppress_stderr():
                capture = self.cv2.VideoCapture(file, self.cv2.CAP_FFMPEG, list(properties))
            try:
                if not capture.isOpened():
                    raise ValueError("FFmpeg cannot decode it")
                yield capture
            finally:
                capture.release()

    def _scan_packets(self) -> tuple[int, bool, bool]:
        """Return the packet count, `can_seek`, and whether the pixels are 16-bit grey."""
        cv2 = self.cv2
        with self._open_capture(cv2.CAP_PROP_FORMAT, -1) as capture, suppress_stderr():
            size = capture.get(cv2.CAP_PROP_FRAME_HEIGHT), capture.get(cv2.CAP_PROP_FRAME_WIDTH)
            check_frame_size(tuple(map(int, size)), "YX", self.path)
            is_16_bit = capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == GREY_16_BIT_FORMAT
            declared_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
            rate = capture.get(cv2.CAP_PROP_FPS)
            times = [capture.get(cv2.CAP_PROP_POS_MSEC) for _ in iter(capture.grab, False)]
        indices = np.round(np.sort(times) * rate / 1000)
        # Dropped frames leave gaps between the timestamps, but not at their end.
        is_short = not times or max(len(times), indices[-1] + 1) < declared_count
        if is_short and not (times and _is_fragmented(self.path)):
            raise ValueError(f"it has {len(times)} of {declared_count:.0f} frames")
        return len(times), np.array_equal(indices, np.arange(len(times))), is_16_bit

    def _restart(self) -> None:
        self.resources.close()
        properties = (self.cv2.CAP_PROP_CONVERT_RGB, 0) if self.is_16_bit else ()
        self.capture = self.resources.enter_context(self._open_capture(*properties))
        self.next_index = 0

    def _decode_frame(self, t: int) -> np.ndarray | None:
        if self.can_seek and t and not 0 <= t - self.next_index <= MAX_SKIPPED_FRAMES:
            self.capture.set(self.cv2.CAP_PROP_POS_FRAMES, t)
            self.next_index = t
        elif t < self.next_index:
            self._restart()
        for index in range(self.next_index, t + 1):
            self.next_index = index + 1
            if not self.capture.grab():
                return None
            if t - index <= MAX_SKIPPED_FRAMES:
                self._cache_frame(index, self.capture.retrieve()[1])
        return self.cache.get(t)

    def _cache_frame(self, t: int, frame: np.ndarray) -> None:
        capacity = max(1, min(CACHED_FRAME_COUNT, MAX_CACHE_BYTES // frame.nbytes))
        self.cache.pop(t, None)
        while len(self.cache) >= capacity:
            del self.cache[next(iter(self.cache))]
        self.cache[t] = frame

    def read_frame(self, t: int) -> np.ndarray:
        """Return (y, x, 3) uint8 BGR or (y, x) uint16 pixels, which must not be modified."""
        with self.lock:
            frame = self.cache[t] if t in self.cache else self._decode_frame(t)
        if frame is None:
            raise ValueError("FFmpeg cannot decode it")
        return frame


def open_video(path: Path) -> list[Position[Stack]]:
    """Return the video as one channel if it is grey, and otherwise as red, green and blue."""
    reader = _VideoReader(path)
    indices = sorted({0, reader.frame_count // 2, reader.frame_count - 1})
    samples = [reader.read_frame(t) for t in indices]
    is_grey = reader.is_16_bit or all(map(_is_grey, samples))

    def read_plane(index: tuple[int, ...]) -> np.ndarray:
        frame, cv2 = reader.read_frame(index[0]), reader.cv2
        if reader.is_16_bit:
            return frame.copy()
        return cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY if is_grey else cv2.COLOR_BGR2RGB)

    shape = (reader.frame_count, *samples[0].shape[:2], 1 if is_grey else 3)
    stack = build_plane_stack(str(path), "TYXS", shape, 3, read_plane, has_reliable_axes=True)
    return [Position("", lambda: stack)]


def _is_fragmented(path: Path) -> bool:
    """Return whether a file is a fragmented MP4, whose frame count OpenCV only estimates."""
    with path.open("rb") as file:
        return b"mvex" in file.read(2**14)


def _is_grey(frame: np.ndarray) -> bool:
    """Return whether a (y, x, 3) frame is grey, up to a constant tint and compression noise."""
    pixels = frame[::2, ::2].reshape(-1, 3).astype(np.int16)
    deviations = pixels - np.median(pixels, axis=0)
    chroma = np.square(deviations - deviations.mean(axis=1, keepdims=True)).sum()
    return bool(chroma <= MAX_CHROMA_NOISE**2 * np.square(deviations).sum())
