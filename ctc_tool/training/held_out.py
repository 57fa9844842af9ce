"""The choice of the annotations that are held out from the network's training."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ctc_tool.core.mask import extract_masks
from ctc_tool.io.ctc.labelled_sequence import LabelledSequence
from ctc_tool.io.ctc.sequence_parts import crop_sequence
from ctc_tool.training.sources import TrainingSequence, sample_evenly
from ctc_tool.utils.hashing import fingerprint_frame

logger = logging.getLogger(__name__)

HELD_OUT_FRACTION = 0.22
MAX_HELD_OUT_FRAMES = 40
MIN_FRAMES_FOR_BLOCK = 3
# The largest part of a sequence's frames with masks that a block of frames may take.
MAX_SEGMENTED_FRACTION = 1 / 3
# With fewer labelled frames than this, a user's data gives up a strip of each frame instead.
MIN_FRAMES_WITHOUT_STRIP = 4
MIN_CELLS_FOR_STRIP = 4
# The range of the fraction of the cells that lie before the strip.
STRIP_QUANTILES = (0.65, 0.8)


def hold_out_block(source: TrainingSequence) -> TrainingSequence:
    """Hold out a contiguous central block: isolated frames would have near-duplicates in training.

    If masks are sparse and the block would take too many of them, their frames stay in training.
    """
    sequence = source.sequence
    frames = (
        sequence.labelled_frames if len(sequence.movie.shape) == 2 else sequence.segmented_frames
    )
    if len(frames) < MIN_FRAMES_FOR_BLOCK:
        return source
    block = set(_select_block(frames, _count_held_out(frames)))
    segmented = set(sequence.segmented_frames)
    if len(block & segmented) > MAX_SEGMENTED_FRACTION * len(segmented):
        block -= segmented
    return replace(source, held_out_frames=tuple(sorted(block)))


def hold_out_user_data(
    sources: list[TrainingSequence], parent_fingerprints: Collection[str]
) -> list[TrainingSequence]:
    """Hold out a block of frames, some stills or, if there are few images, a strip of each.

    Frames that the parent model was not trained on are preferred, so that its score is honest.

    Returns:
        The sources, each split in two if it has a strip. Nothing is held out if there are too few
        cells.
    """
    frames = [
        (index, t) for index, source in enumerate(sources) for t in source.sequence.segmented_frames
    ]
    unseen_frames = [
        (index, t)
        for index, t in frames
        if fingerprint_frame(sources[index].sequence.movie[t]) not in parent_fingerprints
    ]
    if not unseen_frames:
        logger.warning(
            "The parent model was trained on all of these frames, so its SEG on them overstates "
            "its accuracy on new data."
        )
    candidates = unseen_frames or frames
    if len(frames) < MIN_FRAMES_WITHOUT_STRIP or len(candidates) == 1:
        indices = {index for index, _ in candidates}
        return [
            part
            for index, source in enumerate(sources)
            for part in (_split_off_strip(source) if index in indices else [source])
        ]
    count = min(_count_held_out(frames), len(candidates) // 2)
    if len(sources) == 1:
        selected = _select_block(candidates, count)
    else:  # Stills are often sorted by experiment, so the held-out ones are spread out.
        selected = sample_evenly(candidates, 2 * count + 1)[1::2]
    return [
        replace(source, held_out_frames=tuple(t for owner, t in selected if owner == index))
        for index, source in enumerate(sources)
    ]


def _count_held_out(frames: Sequence[object]) -> int:
    return int(np.clip(round(HELD_OUT_FRACTION * len(frames)), 1, MAX_HELD_OUT_FRAMES))


def _select_block(items: list, count: int) -> list:
    return items[(len(items) - count + 1) // 2 :][:count]


def _split_off_strip(source: TrainingSequence) -> list[TrainingSequence]:
    """Return the training part and the held-out strip, or `source` if it has too few cells."""
    sequence = source.sequence
    axis = int(np.argmax(sequence.movie.shape[-2:]))
    if (position := _find_strip_start(sequence, axis)) is None:
        return [source]
    parts = []
    for interval in ((0, position), (position, sequence.movie.shape[axis - 2])):
        rows, columns = ((0, size) for size in sequence.movie.shape[-2:])
        parts.append(crop_sequence(sequence, (rows, interval) if axis else (interval, columns)))
    return [
        replace(source, sequence=parts[0]),
        replace(source, sequence=parts[1], held_out_frames=tuple(sequence.labelled_frames)),
    ]


def _find_strip_start(sequence: LabelledSequence, axis: int) -> int | None:
    """Return the line within `STRIP_QUANTILES` along y (0) or x (1) that cuts the fewest pixels."""
    positions, profile = [], np.zeros(sequence.movie.shape[axis - 2])
    for readers in (sequence.gold, sequence.silver, sequence.gold_slices):
        for read_masks in readers.values():
            labels = read_masks()
            positions += [mask.position[axis - 2] for mask in extract_masks(labels)]
            profile += (np.moveaxis(labels, axis - 2, 0) > 0).reshape(len(profile), -1).sum(1)
    if len(positions) < MIN_CELLS_FOR_STRIP:
        return None
    first, last = np.quantile(positions, STRIP_QUANTILES).round().astype(int)
    position = int(first + profile[first : last + 1].argmin())
    return position if min(positions) < position < max(positions) else None
