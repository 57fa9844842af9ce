"""Run-length encoding of label images. There are far fewer runs than pixels."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

# Bounds the temporary arrays: the pixels encoded, and the mask bits packed, in one step.
PIXELS_PER_STEP = 2**22
# The fields of a `Mask`: origin, shape, packed bits, area and position.
MaskFields = tuple[tuple[int, ...], tuple[int, ...], bytes, int, tuple[float, ...]]


class LabelRuns:
    """The runs of equal nonzero labels along the last axis of a (y, x) or (z, y, x) image.

    A region is the set of pixels of one label. Regions are indexed in raster order of their first
    pixel, which does not depend on the label values.

    Attributes:
        labels: (regions,) the label of each region.
    """

    def __init__(self, image: np.ndarray) -> None:
        rows = image.reshape(-1, image.shape[-1])
        row_step = max(1, PIXELS_PER_STEP // rows.shape[1])
        blocks = [
            _encode_rows(rows[start : start + row_step], start * rows.shape[1])
            for start in range(0, len(rows), row_step)
        ]
        starts, lengths, labels = map(np.concatenate, zip(*blocks, strict=True))
        order = np.argsort(labels, kind="stable")
        unique_labels, first_runs, run_counts = np.unique(labels[order], True, False, True)
        region_order = np.argsort(order[first_runs])
        self.labels = unique_labels[region_order]
        self._first_runs, self._run_counts = first_runs[region_order], run_counts[region_order]
        self._starts, self._lengths, self._shape = starts[order], lengths[order], image.shape

    def encode_unions(self, groups: Sequence[Sequence[int]]) -> list[MaskFields]:
        """Return the mask fields of the union of each non-empty group of region indices."""
        if not groups:
            return []
        regions = np.fromiter(chain.from_iterable(groups), int)
        first_regions = _compute_offsets(np.fromiter(map(len, groups), int))
        run_counts = self._run_counts[regions]
        run_offsets = _compute_offsets(run_counts)
        runs = np.arange(run_counts.sum())
        runs += np.repeat(self._first_runs[regions] - run_offsets, run_counts)
        first_runs, lengths = run_offsets[first_regions], self._lengths[runs]
        run_counts = np.diff(first_runs, append=len(runs))
        areas = np.add.reduceat(lengths, first_runs)
        # Per axis: the bounding box, the centroid, and each run's offset within its box.
        origins, shapes, positions, bit_starts = [], [], [], np.zeros(len(runs), int)
        for axis, first in enumerate(np.unravel_index(self._starts[runs], self._shape), 1):
            last = first + lengths - 1 if axis == len(self._shape) else first
            origins.append(np.minimum.reduceat(first, first_runs))
            shapes.append(np.maximum.reduceat(last, first_runs) + 1 - origins[-1])
            positions.append(np.add.reduceat((first + last) * lengths, first_runs) / (2 * areas))
            bit_starts *= shapes[-1].repeat(run_counts)
            bit_starts += first - origins[-1].repeat(run_counts)
        byte_counts = (np.prod(shapes, 0) + 7) // 8
        bit_starts += 8 * _compute_offsets(byte_counts).repeat(run_counts)
        bits = _pack_runs(bit_starts, lengths, first_runs, byte_counts)
        origin_rows, shape_rows, position_rows = (
            zip(*(column.tolist() for column in columns), strict=True)
            for columns in (origins, shapes, positions)
        )
        return list(zip(origin_rows, shape_rows, bits, areas.tolist(), position_rows, strict=True))


def _encode_rows(rows: np.ndarray, offset: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the flat start index plus `offset`, the length and the label of each nonzero run."""
    flat, is_start = rows.ravel(), np.empty(rows.size, bool)
    np.not_equal(flat[1:], flat[:-1], out=is_start[1:])
    is_start[:: rows.shape[1]] = True
    starts = np.flatnonzero(is_start)
    labels = flat[starts]
    runs = np.flatnonzero(labels)
    return starts[runs] + offset, np.diff(starts, append=rows.size)[runs], labels[runs]


def _compute_offsets(counts: np.ndarray) -> np.ndarray:
    return counts.cumsum() - counts


def _pack_runs(
    bit_starts: np.ndarray, lengths: np.ndarray, first_runs: np.ndarray, byte_counts: np.ndarray
) -> list[bytes]:
    """Return each mask's packed bits. `bit_starts` index the concatenated bits of all masks."""
    byte_bounds = np.append(0, byte_counts.cumsum())
    run_bounds = np.append(first_runs, len(lengths))
    first_masks = np.flatnonzero(np.diff(8 * byte_bounds[:-1] // PIXELS_PER_STEP, prepend=-1))
    packed_masks = []
    for first, stop in pairwise([*first_masks, len(byte_counts)]):
        runs = slice(run_bounds[first], run_bounds[stop])
        bounds = byte_bounds[first : stop + 1] - byte_bounds[first]
        starts = bit_starts[runs] - 8 * byte_bounds[first]
        # The runs are disjoint, so the sorted endpoints alternate between starts and stops.
        endpoints = np.sort(np.concatenate([[0, 8 * bounds[-1]], starts, starts + lengths[runs]]))
        is_inside = np.zeros(len(endpoints) - 1, bool)
        is_inside[1::2] = True
        packed = np.packbits(is_inside.repeat(np.diff(endpoints))).tobytes()
        packed_masks += [packed[start:end] for start, end in pairwise(bounds.tolist())]
    return packed_masks
