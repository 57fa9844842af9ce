"""Parts of a labelled sequence: a subset of its annotations, a frame range, or a crop."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ctc_tool.core.selection import Interval, Selection
from ctc_tool.io.ctc.labelled_sequence import FRAME_ANNOTATIONS, LabelledSequence, LabelReader
from ctc_tool.io.ctc.track_file import clip_track_lines
from ctc_tool.io.images.selection import select_region


def select_annotations(sequence: LabelledSequence, frames: Collection[int]) -> LabelledSequence:
    """Return `sequence` with the annotations of `frames` only. All images and tracks remain."""
    annotations: dict[str, Any] = {
        name: {t: reader for t, reader in getattr(sequence, name).items() if t in frames}
        for name in FRAME_ANNOTATIONS
    }
    slices = {key: reader for key, reader in sequence.gold_slices.items() if key[0] in frames}
    return replace(sequence, **annotations, gold_slices=slices)


def select_frame_range(sequence: LabelledSequence, start: int, stop: int) -> LabelledSequence:
    """Return frames `start` to `stop - 1`, renumbered from 0, with the tracks clipped to them."""
    sequence = select_annotations(sequence, range(start, stop))
    annotations: dict[str, Any] = {
        name: {t - start: reader for t, reader in getattr(sequence, name).items()}
        for name in FRAME_ANNOTATIONS
    }
    return replace(
        sequence,
        **annotations,
        movie=select_region(replace(sequence.movie, selection=Selection()), (start, stop)),
        tracks=clip_track_lines(sequence.tracks or [], start, stop) or None,
        gold_slices={(t - start, z): reader for (t, z), reader in sequence.gold_slices.items()},
    )


def crop_sequence(sequence: LabelledSequence, crop: tuple[Interval, Interval]) -> LabelledSequence:
    """Return the images and annotations within `crop`: half-open intervals along y and x."""

    def read_crop(reader: LabelReader) -> np.ndarray:
        return np.ascontiguousarray(reader()[..., slice(*crop[0]), slice(*crop[1])])

    annotations: dict[str, Any] = {
        name: {key: partial(read_crop, reader) for key, reader in getattr(sequence, name).items()}
        for name in (*FRAME_ANNOTATIONS, "gold_slices")
    }
    movie = select_region(replace(sequence.movie, selection=Selection()), crop=crop)
    return replace(sequence, **annotations, movie=movie)
