"""The frames of one stage position, indexed from a stack or from one file per frame."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.images.file_names import FrameFile
from ctc_tool.io.images.image_file import format_shape, translate_decoder_errors
from ctc_tool.io.images.readers.micro_manager import read_summary_file
from ctc_tool.io.images.stack import ArrayIndex, AxisHint, ContentKind, Stack
from ctc_tool.io.images.timestamps import find_time_gap
from ctc_tool.utils.intervals import find_missing_intervals, format_intervals
from ctc_tool.utils.progress import track_progress

logger = logging.getLogger(__name__)

# A stack, and a time index in it.
FrameReference = tuple[Stack, int]


@dataclass(frozen=True)
class FrameIndex:
    """References to the frames of one stage position. No pixel data has been read.

    Attributes:
        name: The source, for messages.
        by_channel: The frames, by the channel in the file names; the key is "" if they have none.
        frame_numbers: The frame numbers in the file names; None for a stack or for timestamps.
        digit_count: The zero-padded width of the frame numbers, at least 3.
        position: The selected stage position; None if no selection was made.
        files: The source files.
        channel_names: The names of the channels in the file names, by key of `by_channel`.
    """

    name: str
    by_channel: dict[str, list[FrameReference]]
    frame_numbers: list[int] | None = None
    digit_count: int = 3
    position: str | None = None
    files: tuple[Path, ...] = ()
    channel_names: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class IndexOptions:
    """How to interpret a source. See `Stack.resolve_axes` for `content` and `hint`.

    Attributes:
        allow_gaps: Whether the frame numbers in the file names may be non-consecutive.
    """

    content: ContentKind
    hint: AxisHint = None
    allow_gaps: bool = False


def index_stack(
    name: str, stack: Stack, files: tuple[Path, ...], options: IndexOptions
) -> FrameIndex:
    """Index a stack that holds a whole movie."""
    frames = _list_frames(stack.resolve_axes(True, options.content, options.hint))
    return FrameIndex(name, {"": frames}, files=files)


def index_frame_files(
    name: str, files: list[FrameFile], open_stack: Callable[[Path], Stack], options: IndexOptions
) -> FrameIndex:
    """Index the `files` of one position by channel and frame number, and validate their headers."""
    files_by_channel = _group_files(files)
    frame_numbers = sorted({int(file.time or 0) for file in files})
    # A single file is the whole movie, unless it was found in a directory and has a frame number.
    is_movie = len(frame_numbers) == 1 and (not files[0].time or Path(name).is_file())
    summary_calibration, summary_names = read_summary_file(files[0].path)
    by_channel = {}
    for channel in sorted(files_by_channel, key=lambda channel: (len(channel), channel)):
        frame_files = files_by_channel[channel]
        if not options.allow_gaps or len(frame_files) < len(frame_numbers):
            first_paths = {number: slices[0].path for number, slices in frame_files.items()}
            _check_consecutive_numbers(name, "frame", frame_numbers, first_paths)
        stacks = []
        for number in track_progress(frame_numbers, "Checking files", len(frame_numbers)):
            stack = _join_slices(name, frame_files[number], open_stack)
            stack = replace(stack, calibration=summary_calibration.fill_missing(stack.calibration))
            stacks.append(stack.resolve_axes(is_movie, options.content, options.hint))
            if len(frame_numbers) > 1 and stacks[-1].get_axis_size("T") > 1:
                raise InputError(
                    f"{stack.name} is a whole movie, not a frame. "
                    "Give a single file, or use ctc-tool batch."
                )
        by_channel[channel] = [frame for stack in stacks for frame in _list_frames(stack)]
    _check_frame_shapes(name, by_channel)
    has_timestamps = files[0].timestamp is not None
    if has_timestamps:
        _warn_of_time_gap([frame_files[number][0] for number in frame_numbers])
    is_frame_per_file = len(next(iter(by_channel.values()))) == len(frame_numbers)
    names = {str(index): name for index, name in enumerate(summary_names)}
    return FrameIndex(
        name,
        by_channel,
        frame_numbers if is_frame_per_file and files[0].time and not has_timestamps else None,
        max(3, min(len(file.time) for file in files)),
        files=tuple(file.path for file in files),
        channel_names={
            file.channel: file.channel_name or names.get(file.channel.lstrip("0") or "0", "")
            for file in files
            if file.channel
        },
    )


def _group_files(files: list[FrameFile]) -> dict[str, dict[int, list[FrameFile]]]:
    """Return the files of each frame in slice order, by channel and frame number."""
    groups: dict[str, dict[int, list[FrameFile]]] = defaultdict(lambda: defaultdict(list))
    for file in sorted(files, key=lambda file: file.slice_number or 0):
        slices = groups[file.channel][int(file.time or 0)]
        if slices and slices[-1].slice_number == file.slice_number:
            raise InputError(
                f"{slices[-1].path} and {file.path} have the same frame number. "
                "Remove one of them, or select the frames with a glob pattern."
            )
        slices.append(file)
    return groups


def _join_slices(name: str, files: list[FrameFile], open_stack: Callable[[Path], Stack]) -> Stack:
    """Open the file of one frame, or join the files of its slices along a new z axis."""
    stacks = [open_stack(file.path) for file in files]
    first = stacks[0]
    if files[0].slice_number is None:
        return first
    paths = {file.slice_number or 0: file.path for file in files}
    _check_consecutive_numbers(name, "slice", list(paths), paths)
    for stack in stacks:
        if stack.shape != first.shape:
            raise _create_shape_error(stack.name, stack.shape, first.name, first.shape)

    def read_slice(stack: Stack, index: ArrayIndex) -> np.ndarray:
        with translate_decoder_errors(stack.name):
            return stack.read_region(index)

    def read_region(index: ArrayIndex) -> np.ndarray:
        if isinstance(index[0], slice):
            return np.stack([read_slice(stack, index[1:]) for stack in stacks])
        return read_slice(stacks[index[0]], index[1:])

    axes = "Z" + first.axes.replace("Z", "Q")
    return replace(first, axes=axes, shape=(len(stacks), *first.shape), read_region=read_region)


def _list_frames(stack: Stack) -> list[FrameReference]:
    return [(stack, t) for t in range(stack.get_axis_size("T"))]


def _check_consecutive_numbers(
    name: str, unit: str, numbers: list[int], paths: dict[int, Path]
) -> None:
    """Raise `InputError` if `paths` lacks a frame or slice in the range of the sorted `numbers`."""
    if gaps := find_missing_intervals(paths, numbers[0], numbers[-1]):
        first, last = gaps[0]
        neighbour = paths.get(first - 1) or paths[last + 1]
        raise InputError(
            f"{name} is missing {unit} {format_intervals(gaps)} (next to {neighbour.name}). "
            "Restore the missing files, or number the files without gaps."
        )


def _warn_of_time_gap(files: list[FrameFile]) -> None:
    if index := find_time_gap([file.timestamp or 0 for file in files]):
        logger.warning(
            f"The interval between {files[index - 1].path} and {files[index].path.name} is longer "
            "than the others. They are linked as consecutive frames."
        )


def _check_frame_shapes(name: str, by_channel: dict[str, list[FrameReference]]) -> None:
    """Raise `InputError` unless all channels have the same frame count and frame shape."""
    if len({len(frames) for frames in by_channel.values()}) > 1:
        raise InputError(
            f"The channels of {name} differ in frame count. Select one with a glob pattern."
        )
    stacks_by_shape = defaultdict(list)
    for frames in by_channel.values():
        for stack, _ in frames:
            stacks_by_shape[stack.frame_shape].append(stack)
    majority, *outliers = sorted(stacks_by_shape.values(), key=len, reverse=True)
    if outliers:
        outlier, other = outliers[0][0], majority[0]
        raise _create_shape_error(outlier.name, outlier.frame_shape, other.name, other.frame_shape)


def _create_shape_error(
    name: str, shape: tuple[int, ...], other_name: str, other_shape: tuple[int, ...]
) -> InputError:
    return InputError(
        f"{name} is {format_shape(shape)}, but {other_name} is {format_shape(other_shape)}. "
        "All frames must have the same size: replace the mismatched file."
    )
