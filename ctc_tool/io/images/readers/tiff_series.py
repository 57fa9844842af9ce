"""Page-wise reading of TIFF files that were parsed once.

A file descriptor is open only during a read, because a movie may have more files than the
descriptor limit. tifffile's Zarr interface is avoided: it requires a matching zarr version.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tifffile

from ctc_tool.io.images.image_file import check_frame_size, check_tiff_complete
from ctc_tool.io.images.planes import build_plane_stack, limit_to_acquired_frames
from ctc_tool.io.images.stack import Stack, check_frame_count

_OPEN_LOCK = threading.Lock()
# The number of active `keep_open` contexts, by the `id` of a file handle.
_user_counts: Counter[int] = Counter()


@contextmanager
def keep_open(tiff: tifffile.TiffFile) -> Iterator[Any]:
    """Reopen a closed file for the duration of the context, and yield its handle. Thread-safe."""
    handle = tiff.filehandle
    with _OPEN_LOCK:
        if not _user_counts[id(handle)]:
            handle.open()
            handle.set_lock(True)
        _user_counts[id(handle)] += 1
    try:
        yield handle
    finally:
        with _OPEN_LOCK:
            _user_counts[id(handle)] -= 1
            if not _user_counts[id(handle)]:
                del _user_counts[id(handle)]
                handle.close()


def read_page(page: Any) -> np.ndarray:
    """Decode a page of a closed file. Only file access is serialized."""
    with keep_open(page.parent):
        return page.asarray(maxworkers=1)


def read_contiguous_page(keyframe: Any, offset: int) -> np.ndarray:
    """Read uncompressed pixels at a byte offset, with the size and dtype of `keyframe`."""
    with keep_open(keyframe.parent) as handle, handle.lock:
        handle.seek(offset)
        return handle.read_array(keyframe.parent.byteorder + keyframe.dtype.char, keyframe.size)


def build_page_stack(
    name: str,
    axes: str,
    shape: tuple[int, ...],
    keyframe: Any,
    read_numbered_page: Callable[[int], np.ndarray],
    **attributes: Any,
) -> Stack:
    """Return a stack whose pages are numbered in row-major order; see `build_plane_stack`."""
    check_frame_size((keyframe.imagelength, keyframe.imagewidth), "YX", name)
    split = _count_page_axes(shape, keyframe)

    def read_plane(indices: tuple[int, ...]) -> np.ndarray:
        return read_numbered_page(int(np.ravel_multi_index(indices, shape[:split])) if split else 0)

    return build_plane_stack(name, axes, shape, len(shape) - split, read_plane, **attributes)


def build_series_stack(series: Any, name: str, remark: str = "", **attributes: Any) -> Stack:
    """Return a tifffile series as a stack.

    Args:
        series: A series of a closed file.
        name: The source, for messages.
        remark: See `limit_to_acquired_frames`.
        attributes: Further fields of `Stack`.
    """
    keyframe, shape = series.keyframe, tuple(series.shape)
    check_frame_size((keyframe.imagelength, keyframe.imagewidth), "YX", name)
    page_shape = shape[: _count_page_axes(shape, keyframe)]
    check_frame_count(max(page_shape, default=1), name)
    with keep_open(keyframe.parent):
        check_tiff_complete(series)
        offset = series.dataoffset
        pages = list(series) if offset is None else []

    def read_numbered_page(number: int) -> np.ndarray:
        if offset is None:
            return read_page(pages[number])
        return read_contiguous_page(keyframe, offset + number * keyframe.nbytes)

    stack = build_page_stack(name, series.axes, shape, keyframe, read_numbered_page, **attributes)
    if offset is not None or not page_shape:
        return stack
    if len(pages) < math.prod(page_shape):
        raise ValueError(f"it has {len(pages)} of {math.prod(page_shape)} pages")
    is_present = np.reshape([page is not None for page in pages], page_shape)
    return limit_to_acquired_frames(stack, np.argwhere(is_present), remark)


def _count_page_axes(shape: tuple[int, ...], keyframe: Any) -> int:
    """Return the number of leading axes of `shape` that index pages."""
    for split in reversed(range(len(shape) - 1)):
        if math.prod(shape[split:]) == keyframe.size:
            return split
    raise ValueError(f"its shape {shape} does not match its pages of {keyframe.shape}")
