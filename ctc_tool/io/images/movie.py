"""A movie in any supported format, as a lazy sequence of frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.selection import Selection
from ctc_tool.errors import InputError
from ctc_tool.io.images.channels import list_channels, read_channels, select_channel
from ctc_tool.io.images.frame_index import FrameIndex
from ctc_tool.io.images.sources import ImageSource, find_frames
from ctc_tool.io.source_paths import make_absolute_source


@dataclass(frozen=True, eq=False)
class Movie(Sequence[np.ndarray]):
    """A thread-safe sequence in which `movie[t]` reads one frame of the selected channel.

    Attributes:
        name: The source, for messages.
        shape: The shape of one frame: (y, x) or (z, y, x).
        frame_numbers: The frame numbers in the file names; 0, 1, ... for a stack.
        has_numbered_files: Whether `frame_numbers` were parsed from file names.
        digit_count: The zero-padded width of the frame number in output file names.
        calibration: The physical scale that the files declare.
        channel: The number of the requested channel; None if none was requested.
        channel_numbers: The numbers of all channels.
        position: The selected stage position; None if no selection was made.
        files: The source files, or the OME-Zarr directory.
        read_frame: Returns the selected channel of frame `t`, as `shape`.
        read_channels: Returns all channels of frame `t`, as (channels, *shape).
        format_frame_name: Returns the name of frame `t`, for messages.
        channel_names: The name of each of `channel_numbers`; "" if it has none.
        source_path: The absolute path or glob pattern of the source; None for an array.
        selection: The part of the source that this movie shows.
        read_slice: Takes `t` and `z`, and reads only that slice of `read_frame(t)`. May be None.
    """

    name: str
    shape: tuple[int, ...]
    frame_numbers: list[int] = field(repr=False)
    has_numbered_files: bool
    digit_count: int
    calibration: Calibration
    channel: int | None
    channel_numbers: list[int]
    position: str | None
    files: tuple[Path, ...] = field(repr=False)
    read_frame: Callable[[int], np.ndarray] = field(repr=False)
    read_channels: Callable[[int], np.ndarray] = field(repr=False)
    format_frame_name: Callable[[int], str] = field(repr=False)
    channel_names: list[str]
    source_path: str | None
    selection: Selection = field(default_factory=Selection)
    read_slice: Callable[[int, int], np.ndarray] | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.frame_numbers)

    def __getitem__(self, t: Any) -> Any:
        selection = range(len(self))[t]
        return (
            [self.read_frame(index) for index in selection]
            if isinstance(t, slice)
            else self.read_frame(selection)
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.read_frame, range(len(self)))


def open_movie(
    source: ImageSource,
    channel: int | str | None = None,
    position: str | None = None,
    *,
    default_to_first_channel: bool = False,
) -> Movie:
    """Open a directory or glob pattern of frames, a file, an OME-Zarr or an array.

    Args:
        source: A path, a glob pattern, or a (t, y, x) or (t, z, y, x) array.
        channel: A name, or the channel number in the file names, else the 0-based index. Required
            if there are several distinct channels.
        position: The stage position. Required if there are several.
        default_to_first_channel: Whether `channel=None` selects the first channel.

    Raises:
        InputError: The headers are invalid or the selection is ambiguous. Errors in the pixel
            data, such as NaN, are raised when the frame is read.
    """
    frame_index = find_frames(source, position, "images" if channel is None else "channels")
    return build_movie(frame_index, channel, default_to_first_channel)


def build_movie(
    frame_index: FrameIndex, channel: int | str | None, default_to_first_channel: bool = False
) -> Movie:
    """Return the movie of one channel of `frame_index`. See `open_movie` for the arguments."""
    all_channels = list_channels(frame_index)
    channels = [candidate for candidate in all_channels if not candidate.error]
    if channel is None and default_to_first_channel:
        selected = channels[0]
    else:
        selected = select_channel(frame_index.name, all_channels, channel)

    def read_frame(t: int, z: int | None = None) -> np.ndarray:
        frame = selected.read_frame(t, z)
        if frame.dtype.kind not in "buif" or (
            frame.dtype.kind == "f" and not np.isfinite(frame).all()
        ):
            raise InputError(
                f"{format_frame_name(t)} contains NaN, infinite or non-real values. "
                "Replace them, for example with the background intensity."
            )
        return np.ascontiguousarray(frame, np.uint8 if frame.dtype == bool else None)

    def format_frame_name(t: int) -> str:
        stack, index = selected.frames[t]
        return stack.format_frame_name(index)

    # 0 also selects a single channel that has another number, and is recorded as it was given.
    channel_number = 0 if channel == 0 else None if channel is None else selected.number
    first_stack, frame_count = selected.frames[0][0], len(selected.frames)
    calibration, is_3d = first_stack.calibration, len(first_stack.frame_shape) == 3
    return Movie(
        name=frame_index.name,
        shape=first_stack.frame_shape,
        frame_numbers=frame_index.frame_numbers or list(range(frame_count)),
        has_numbered_files=frame_index.frame_numbers is not None,
        digit_count=max(frame_index.digit_count, len(str(frame_count - 1))),
        calibration=calibration if is_3d else calibration.drop_z_spacing(),
        channel=channel_number,
        channel_numbers=[candidate.number for candidate in channels],
        position=frame_index.position,
        files=frame_index.files,
        read_frame=read_frame,
        read_channels=partial(read_channels, channels),
        format_frame_name=format_frame_name,
        channel_names=[candidate.name for candidate in channels],
        source_path=make_absolute_source(frame_index.name) if frame_index.files else None,
        read_slice=read_frame if is_3d else None,
    )
