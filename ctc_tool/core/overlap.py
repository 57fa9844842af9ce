"""Overlap areas of many pairs of masks, computed on their packed bits."""

import numpy as np

from ctc_tool.core.mask import Mask
from ctc_tool.core.pixels import split_into_chunks

# A 64-bit load from any byte holds at least this many bits from any bit offset in that byte.
BITS_PER_WORD = 56
WORDS_PER_CHUNK = 2**17


class PackedMasks:
    """The bits of one or more masks in one buffer."""

    def __init__(self, masks: list[Mask]) -> None:
        self._origins = np.array([mask.origin for mask in masks])
        self._shapes = np.array([mask.shape for mask in masks])
        byte_counts = np.array([len(mask.packed_bits) for mask in masks])
        self._bit_offsets = 8 * (byte_counts.cumsum() - byte_counts)
        buffer = b"".join(mask.packed_bits for mask in masks) + bytes(8)
        self._words = np.ndarray((len(buffer) - 7,), ">u8", buffer, strides=(1,))

    def compute_overlap_areas(self, pairs: np.ndarray, shifts: np.ndarray | int = 0) -> np.ndarray:
        """Return the (n,) pixel counts that the masks of each pair share.

        Args:
            pairs: (n, 2) mask indices.
            shifts: (n, axes) integer translations of each pair's first mask, in pixels.
        """
        first, second = pairs.T
        first_origin, second_origin = self._origins[first] + shifts, self._origins[second]
        low = np.maximum(first_origin, second_origin)
        high = np.minimum(first_origin + self._shapes[first], second_origin + self._shapes[second])
        rows = np.flatnonzero((high > low).all(1))
        # The intersection of the boxes, counted in words along x.
        extent = (high - low)[rows]
        grid = extent.copy()
        grid[:, -1] = -(-extent[:, -1] // BITS_PER_WORD)
        corners = (low - first_origin)[rows], (low - second_origin)[rows]
        areas = np.zeros(len(pairs))
        for chunk in split_into_chunks(grid.prod(1), WORDS_PER_CHUNK):
            word_counts = grid[chunk].prod(1)
            starts = word_counts.cumsum() - word_counts
            remainder = np.arange(word_counts.sum()) - starts.repeat(word_counts)
            coordinates: list[np.ndarray] = []
            for size in grid[chunk].T[:0:-1]:
                remainder, coordinate = np.divmod(remainder, size.repeat(word_counts))
                coordinates.insert(0, coordinate)
            coordinates = [remainder, *coordinates[:-1], coordinates[-1] * BITS_PER_WORD]
            first_words, second_words = (
                self._read_words(masks[rows[chunk]], corner[chunk], word_counts, coordinates)
                for masks, corner in zip((first, second), corners, strict=True)
            )
            bit_count = (extent[chunk, -1].repeat(word_counts) - coordinates[-1]).clip(
                max=BITS_PER_WORD
            )
            shared = (first_words & second_words) >> (64 - bit_count).astype(np.uint64)
            areas[rows[chunk]] = np.add.reduceat(np.bitwise_count(shared), starts, dtype=float)
        return areas

    def _read_words(
        self,
        masks: np.ndarray,
        corners: np.ndarray,
        word_counts: np.ndarray,
        coordinates: list[np.ndarray],
    ) -> np.ndarray:
        """Return the uint64 words that start at `coordinates` from each mask's corner."""
        strides = np.ones_like(corners)
        strides[:, :-1] = self._shapes[masks, :0:-1].cumprod(1)[:, ::-1]
        offset = (self._bit_offsets[masks] + (corners * strides).sum(1)).repeat(word_counts)
        offset += coordinates[-1]
        for coordinate, stride in zip(coordinates[:-1], strides.T, strict=False):
            offset += coordinate * stride.repeat(word_counts)
        return self._words[offset >> 3].astype(np.uint64) << (offset & 7).astype(np.uint64)
