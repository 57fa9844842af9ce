"""The inputs of an evaluation: label images and track lines, from a directory or from memory."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.ground_truth import find_ground_truth_files, is_truth_directory
from ctc_tool.io.ctc.layout import (
    RESULT_MASK_PREFIX,
    RESULT_TRACK_FILE,
    find_numbered_files,
)
from ctc_tool.io.ctc.track_file import TrackLine, clip_track_lines, read_track_file
from ctc_tool.io.images.labels import convert_to_labels, read_labels
from ctc_tool.io.run_file import read_run_field, read_selected_frames

if TYPE_CHECKING:
    from ctc_tool.core.result import Result
    from ctc_tool.core.tracks import Track

# (frame number, z index), where a z index of None selects the whole frame.
FrameSlice = tuple[int, int | None]


class LazyLabelImage(NamedTuple):
    """A label image that `read` loads on demand. `name` identifies it in error messages."""

    name: str
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Source:
    """A result or a ground truth, as input to `score`.

    Attributes:
        name: Identifies the source in messages.
        frames: A result's label images or a ground truth's markers, by frame number.
        tracks: The track lines; None if there is no lineage, as in a segmentation-only result.
        instance_masks: A ground truth's SEG images, by (frame, z index or None).
        frames_seen_in_training: The number of the sequence's frames in the model's training set.
        selected_frames: The half-open interval of the movie's frames that this source covers,
            renumbered from 0. None for the whole movie.
    """

    name: str
    frames: Mapping[int, LazyLabelImage]
    tracks: list[TrackLine] | None
    instance_masks: Mapping[FrameSlice, LazyLabelImage] = field(default_factory=dict)
    frames_seen_in_training: int = 0
    selected_frames: tuple[int, int] | None = None

    @classmethod
    def from_arrays(
        cls, labels: Iterable[np.ndarray], tracks: Iterable[TrackLine] | None = None
    ) -> "Source":
        """Create a result, or a ground truth whose labels are both markers and instance masks.

        Args:
            labels: One (y, x) or (z, y, x) integer image per frame.
            tracks: Objects with the attributes `label`, `begin`, `end` and `parent`.
        """
        frames = {
            t: LazyLabelImage(f"frame {t}", partial(convert_to_labels, image, f"Frame {t}"))
            for t, image in enumerate(labels)
        }
        track_lines = (
            None if tracks is None else [_convert_to_track_line(track) for track in tracks]
        )
        return cls("the labels", frames, track_lines, {(t, None): frames[t] for t in frames})

    @classmethod
    def from_result(cls, result: "Result") -> "Source":
        """Create a source that renders the label images of `result` on demand."""
        frames = {
            t: LazyLabelImage(f"frame {t} of the result", partial(result.render_frame_labels, t))
            for t in range(result.metadata.frame_count)
        }
        track_lines = [_convert_to_track_line(track) for track in result.tracks]
        training_frame_count = result.metadata.frames_seen_in_training
        selected_frames = result.metadata.selection.frames
        return cls("the result", frames, track_lines, {}, training_frame_count, selected_frames)


def find_result_masks(directory: Path) -> dict[int, Path]:
    """Return the mask paths in `directory` by frame number. Raise `InputError` if none exist."""
    _require_directory(directory)
    masks = find_numbered_files(directory, RESULT_MASK_PREFIX)
    if not masks:
        raise InputError(
            f"{directory} contains no mask000.tif, mask001.tif, ... "
            "Pass a result directory, such as 01_RES."
        )
    return masks


def open_result(directory: Path) -> Source:
    """Open a result directory, or a ground-truth directory in order to compare two annotations."""
    if is_truth_directory(directory):
        truth = open_truth(directory)
        full_masks = {t: image for (t, z), image in truth.instance_masks.items() if z is None}
        return Source(truth.name, truth.frames or full_masks, truth.tracks, truth.instance_masks)
    masks = {t: _open_label_image(path) for t, path in find_result_masks(directory).items()}
    track_file = directory / RESULT_TRACK_FILE
    tracks = read_track_file(track_file) if track_file.exists() else None
    training_frame_count = read_run_field(directory, "frames_seen_in_training", 0)
    selected_frames = read_selected_frames(directory)
    return Source(str(directory), masks, tracks, {}, training_frame_count, selected_frames)


def open_truth(directory: Path) -> Source:
    """Open `NN_GT` or `NN_ST`, or the `TRA` or `SEG` directory in it."""
    _require_directory(directory)
    files = find_ground_truth_files(directory)
    instance_masks: dict[FrameSlice, Path] = {
        (t, None): path for t, path in files.instance_masks.items()
    }
    instance_masks.update(files.slice_masks.items())
    if not files.markers and not instance_masks:
        raise InputError(
            f"{directory} contains neither TRA/man_track000.tif, ... nor SEG/man_seg000.tif, ... "
            "Pass a ground-truth directory, such as 01_GT."
        )
    return Source(
        str(files.root),
        {t: _open_label_image(path) for t, path in files.markers.items()},
        files.read_tracks(),
        {frame_slice: _open_label_image(path) for frame_slice, path in instance_masks.items()},
    )


def select_truth_frames(truth: Source, result: Source) -> Source:
    """Return the annotations of `result.selected_frames`, renumbered like the result's frames.

    `truth` is returned unchanged if it already describes the selection: that is, if it records a
    selection, or has markers for exactly the result's frame numbers.

    Raises:
        InputError: No selected frame is annotated.
    """
    if result.selected_frames is None or truth.selected_frames is not None:
        return truth
    start, stop = result.selected_frames
    if truth.frames.keys() == result.frames.keys():
        return truth
    frames = {t - start: image for t, image in truth.frames.items() if start <= t < stop}
    instance_masks = {
        (t - start, z): image for (t, z), image in truth.instance_masks.items() if start <= t < stop
    }
    if not frames and not instance_masks:
        raise InputError(
            f"{result.name} covers frames {start} to {stop - 1} of its movie, but {truth.name} "
            "annotates none of them. Track a range that includes annotated frames."
        )
    return replace(
        truth,
        frames=frames,
        tracks=truth.tracks and clip_track_lines(truth.tracks, start, stop),
        instance_masks=instance_masks,
        selected_frames=result.selected_frames,
    )


def _require_directory(directory: Path) -> None:
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. Check the path.")


def _open_label_image(path: Path) -> LazyLabelImage:
    return LazyLabelImage(str(path), partial(read_labels, path))


def _convert_to_track_line(track: "TrackLine | Track") -> TrackLine:
    return TrackLine(track.label, track.begin, track.end, track.parent)
