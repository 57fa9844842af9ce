"""A corrected result as training data."""

import logging
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.labelled_sequence import (
    LabelledSequence,
    LabelReader,
    compact_labels,
    read_sized_labels,
)
from ctc_tool.io.ctc.layout import find_numbered_files
from ctc_tool.io.ctc.track_file import read_track_file
from ctc_tool.io.ctc.track_rules import find_track_breaches
from ctc_tool.io.edit_file import list_pending_edits
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.result_files import CTC_LAYOUT, find_result_layout
from ctc_tool.io.sidecar_files import read_confidence
from ctc_tool.utils.parallel import map_in_order

logger = logging.getLogger(__name__)


def attach_result(name: str, movie: Movie, directory: Path) -> LabelledSequence:
    """Return `movie` with the masks and the lineage of the result in `directory`.

    Every cell counts as annotated, so the masks are also the markers. Interpolated masks are no
    truth: their regions are ignored. A lineage that contradicts the masks is left out.

    Raises:
        InputError: The result has pending edits, or more frames than `movie`.
    """
    if edits := list_pending_edits(directory):
        raise InputError(
            f"{directory} has {len(edits)} edit(s) that its masks do not contain yet. Save the "
            "review, or run `ctc-tool edit` on it."
        )
    layout = find_result_layout(directory)
    files = find_numbered_files(directory, (layout or CTC_LAYOUT).mask_prefix)
    if files and max(files) >= len(movie):
        raise InputError(
            f"{files[max(files)]} has no frame in {movie.name}. Give the movie that was tracked."
        )
    interpolated: dict[int, list[int]] = defaultdict(list)
    for (label, t), (_, is_interpolated) in read_confidence(directory).items():
        if is_interpolated and t in files:
            interpolated[t].append(label)

    def read_masks(t: int) -> np.ndarray:
        labels = read_sized_labels(files[t], movie.shape)
        labels = labels * ~np.isin(labels, interpolated.get(t, []))
        return labels if tracks else compact_labels(labels)

    def read_ignored_region(t: int) -> np.ndarray:
        return np.isin(read_sized_labels(files[t], movie.shape), interpolated[t])

    def list_labels(t: int) -> set[int]:
        labels = read_sized_labels(files[t], movie.shape)
        return set(np.unique(labels[labels > 0]).tolist())

    labels_by_frame = dict(zip(files, map_in_order(list_labels, files), strict=True))
    tracks = read_track_file(directory / layout.track_file) if layout else None
    if tracks is not None and (breaches := find_track_breaches(tracks, labels_by_frame)):
        logger.warning(
            f"Training on the masks of {directory} without its lineage, which does not match "
            f"them: {breaches[0].message}"
        )
        tracks = None
    # A frame without any mask may have been cleared to exclude it.
    masks: dict[int, LabelReader] = {
        t: partial(read_masks, t)
        for t, labels in labels_by_frame.items()
        if labels.difference(interpolated.get(t, ()))
    }
    ignored: dict[int, LabelReader] = {t: partial(read_ignored_region, t) for t in interpolated}
    return LabelledSequence(name, "", movie, masks, markers=masks, tracks=tracks, ignored=ignored)
