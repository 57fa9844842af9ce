"""`LayerArray` behaves like the NumPy array of its frames."""

import numpy as np
import pytest

from ctc_tool.napari.arrays import LayerArray

INDICES = [
    2,
    -1,
    (1, 2, 3),
    (np.int64(3), slice(1, 3), slice(None)),
    (slice(1, 2), slice(0, 2), slice(2, 5)),
    (slice(None, None, -2), 1),
    slice(0, 0),
    (np.array([4, 1, 4]), np.array([0, 1, 2]), np.array([5, 5, 0])),
    (np.array([2, 2]), np.array([0, 1]), np.array([3, 4])),
    (Ellipsis, 2),
]


@pytest.fixture
def source():
    frames = np.arange(120, dtype=np.uint16).reshape(5, 4, 6)
    frames.flags.writeable = False
    return frames


@pytest.mark.parametrize("index", INDICES, ids=str)
def test_reads_and_writes_match_numpy(index, source):
    array, expected = LayerArray(source.__getitem__, len(source)), source.copy()
    assert np.array_equal(array[index], expected[index])
    array[index] = expected[index] = expected[index] + 1000
    assert np.array_equal(array[index], expected[index])
    assert np.array_equal(array, expected)


def test_only_indexed_frames_are_read(source):
    frame_indices = []
    array = LayerArray(lambda t: frame_indices.append(t) or source[t], len(source))
    array[np.array([3, 3]), np.array([0, 1]), np.array([1, 1])] = 7
    assert (array[3, 1, 1], array[4, 0, 0], array[4, 0, 1]) == (7, 96, 97)
    assert frame_indices == [0, 3, 4]


def test_modifying_returned_frame_leaves_array_unchanged(source):
    array = LayerArray(lambda t: source[t].copy(), len(source))
    array[1][:] = 0
    assert np.array_equal(array[1], source[1])
