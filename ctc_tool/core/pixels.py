"""Vectorized pixel operations on many masks, which avoid a slow Python loop over masks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ctc_tool.core.mask import Mask

PIXELS_PER_CHUNK = 2**21


def split_into_chunks(
    areas: Sequence[int] | np.ndarray, chunk_area: int = PIXELS_PER_CHUNK
) -> list[slice]:
    """Partition the indices of `areas` into consecutive slices of about `chunk_area` pixels."""
    chunk_indices = (np.cumsum(areas) - areas) // chunk_area
    starts = np.flatnonzero(np.diff(chunk_indices, prepend=-1)).tolist()
    return [slice(*bounds) for bounds in pairwise([*starts, len(areas)])]


def compute_pixel_indices(masks: list[Mask], shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat indices, in a frame of `shape`, of the pixels of one or more masks."""
    origins = np.array([mask.origin for mask in masks])
    box_shapes = np.array([mask.shape for mask in masks])
    bit_counts = 8 * np.array([len(mask.packed_bits) for mask in masks])
    bits = np.unpackbits(np.frombuffer(b"".join(mask.packed_bits for mask in masks), np.uint8))
    # Within one row of a crop, the flat frame index is the index into `bits` plus a constant.
    row_counts = box_shapes[:, :-1].prod(1)
    mask_indices = np.repeat(np.arange(len(masks)), row_counts)
    row_indices = np.arange(len(mask_indices)) - (row_counts.cumsum() - row_counts)[mask_indices]
    mask_bit_starts = bit_counts.cumsum() - bit_counts
    row_bit_starts = mask_bit_starts[mask_indices] + row_indices * box_shapes[mask_indices, -1]
    row_origins = origins[mask_indices]
    for axis in range(len(shape) - 2, -1, -1):
        row_indices, axis_offsets = np.divmod(row_indices, box_shapes[mask_indices, axis])
        row_origins[:, axis] += axis_offsets
    indices = np.flatnonzero(bits.view(bool))
    row_areas = np.diff(np.searchsorted(indices, row_bit_starts), append=len(indices))
    indices += np.repeat(np.ravel_multi_index(row_origins.T, shape) - row_bit_starts, row_areas)
    return indices
