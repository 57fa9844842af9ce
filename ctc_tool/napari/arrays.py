"""Lazy arrays for the data of napari layers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ctc_tool.core.frame_stack import FrameStack


class LayerArray(FrameStack):
    """A lazy, writable array. A frame is kept in memory once it has been written to.

    Args:
        read_source_frame: Returns frame `t` as (y, x) or (z, y, x). Its result is never modified.
        frame_count: The length of the first axis.
    """

    def __init__(self, read_source_frame: Callable[[int], np.ndarray], frame_count: int) -> None:
        # napari indexes the current frame again for each z slice and each cursor position.
        self._read_source_frame = lru_cache(maxsize=2)(read_source_frame)
        self._modified_frames: dict[int, np.ndarray] = {}
        first_frame = self._read_source_frame(0)
        self.shape, self._dtype = (frame_count, *first_frame.shape), first_frame.dtype

    @property
    def dtype(self) -> np.dtype:
        return self._dtype

    def read_frame(self, t: int) -> np.ndarray:
        frame = self._modified_frames.get(t)
        return self._read_source_frame(t) if frame is None else frame

    def __getitem__(self, index: Any) -> np.ndarray:
        frame_indices, block_index = self._split_index(index)
        if len(frame_indices) == 1:
            # napari paints into the arrays that it has read, so a view would alter the cache.
            return self.read_frame(frame_indices[0])[None][block_index].copy()
        return self._read_frames(frame_indices)[block_index]

    def __setitem__(self, index: Any, value: Any) -> None:
        frame_indices, block_index = self._split_index(index)
        frames = self._read_frames(frame_indices)
        frames[block_index] = value
        self._modified_frames.update(zip(frame_indices, frames, strict=True))

    def _split_index(self, index: Any) -> tuple[list[int], tuple[Any, ...]]:
        """Return the frames that `index` selects, and its equivalent in a stack of only those."""
        index = index if isinstance(index, tuple) else (index,)
        if not index or index[0] is Ellipsis or index[0] is None:
            return list(range(len(self))), index
        selected = np.arange(len(self))[index[0]]
        if isinstance(index[0], slice):
            return selected.tolist(), (slice(None), *index[1:])
        frame_indices = np.unique(selected)
        return frame_indices.tolist(), (np.searchsorted(frame_indices, selected), *index[1:])

    def _read_frames(self, frame_indices: list[int]) -> np.ndarray:
        frame_dtype = np.dtype((self.dtype, self.shape[1:]))
        return np.fromiter(map(self.read_frame, frame_indices), frame_dtype, len(frame_indices))
