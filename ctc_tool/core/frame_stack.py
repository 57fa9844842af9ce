"""A lazy array whose frames are produced one at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np


class FrameStack(ABC):
    """A lazy (t, ...) array. An integer or a slice on the first axis reads only those frames."""

    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: shape {self.shape}>"

    @abstractmethod
    def read_frame(self, t: int) -> np.ndarray:
        """Return frame `t`, as `shape[1:]`."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype: ...

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.read_frame, range(len(self)))

    def __getitem__(self, index: Any) -> np.ndarray:
        time_index, *spatial_index = index if isinstance(index, tuple) and index else (index,)
        if isinstance(time_index, int | np.integer):
            return self.read_frame(range(len(self))[time_index])[tuple(spatial_index)]
        if not isinstance(time_index, slice):
            return self[:][index]
        frame_indices = range(len(self))[time_index]
        frames = np.empty((len(frame_indices), *self.shape[1:]), self.dtype)
        for output_index, t in enumerate(frame_indices):
            frames[output_index] = self.read_frame(t)
        return frames[:, *spatial_index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
