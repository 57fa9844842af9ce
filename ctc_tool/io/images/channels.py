"""The channels of a frame index: their numbers, names, selection and pixel data."""

from dataclasses import dataclass, replace

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.images.frame_index import FrameIndex, FrameReference
from ctc_tool.io.images.positions import tokenize_name
from ctc_tool.utils.arguments import format_argument

COLOUR_NAMES = ("red", "green", "blue", "alpha")


@dataclass(frozen=True, eq=False)
class Channel:
    """One channel of a series of frames.

    Attributes:
        number: The number in the file names, else the 0-based index among all channels.
        name: The name in the metadata or the file names; "" if there is none.
        frames: The series.
        index: The index among the channels of the series.
        series_channel_count: The number of distinct channels of the series.
    """

    number: int
    name: str
    frames: list[FrameReference]
    index: int
    series_channel_count: int

    @property
    def error(self) -> str | None:
        """Why the channel cannot be read, as the predicate of a sentence."""
        return self.frames[0][0].channel_errors.get(self.index)

    def read_frame(self, t: int, z: int | None = None) -> np.ndarray:
        """Read (y, x) or (z, y, x) pixels; with `z`, only that slice."""
        stack, index = self.frames[t]
        if self.series_channel_count == stack.get_axis_size("C") and "S" not in stack.axes:
            return stack.read_frame(index, self.index, z)[0]
        return self.read_series_frame(t, z)[self.index]

    def read_series_frame(self, t: int, z: int | None = None) -> np.ndarray:
        """Read all distinct channels of the series, as (c, y, x) or (c, z, y, x)."""
        stack, index = self.frames[t]
        planes, count = stack.read_frame(index, z=z), self.series_channel_count
        if len(planes) < count or (
            count == 1 and _count_distinct_planes(self.frames[t], planes) > 1
        ):
            raise InputError(
                f"{stack.format_frame_name(index)} has a different channel count than the other "
                "frames. Save all frames with the same channels."
            )
        return planes[:count]


def list_channels(frame_index: FrameIndex) -> list[Channel]:
    """Return the channels of all series of `frame_index`, in order."""
    channels: list[Channel] = []
    for key, frames in frame_index.by_channel.items():
        count = _count_channels(frames)
        for index, name in enumerate(_get_channel_names(frames[0], count)):
            label = frame_index.channel_names.get(key, "")
            name = f"{label} {name}".strip() if count > 1 else label or name
            channels.append(Channel(len(channels), name, frames, index, count))
    keys = list(frame_index.by_channel)
    if len(channels) == len(keys) and all(key.isdecimal() for key in keys):
        return [
            replace(channel, number=int(key)) for channel, key in zip(channels, keys, strict=True)
        ]
    return channels


def select_channel(name: str, channels: list[Channel], requested: int | str | None) -> Channel:
    """Return the channel with a number, or with a name or a unique part of it, in any letter case.

    Args:
        name: The source, for messages.
        channels: The output of `list_channels`.
        requested: May be None or 0 if there is a single channel.
    """
    text = str(requested).casefold()
    candidates = [channels if not requested and len(channels) == 1 else []]
    if requested is not None:
        candidates += [
            [channel for channel in channels if channel.number == requested],
            [channel for channel in channels if channel.name.casefold() == text],
        ]
        # Small numbers within names, as in "Cy 5", must not pass for channel numbers.
        if not text.isdecimal() or len(text) > 2:
            candidates += [
                [channel for channel in channels if text in tokenize_name(channel.name.casefold())],
                [channel for channel in channels if channel.name.casefold().startswith(text)],
            ]
    for channel, *others in filter(None, candidates):
        if not others and channel.error:
            raise InputError(f"Channel {channel.number} of {name} {channel.error}")
        if not others:
            return channel
    reason = "has several channels" if requested is None else f"has no channel {requested}"
    choices = ", ".join(
        f"{channel.number} ({channel.name})" if channel.name else str(channel.number)
        for channel in channels
    )
    raise InputError(f"{name} {reason}. Choose one with {format_argument('channel')}: {choices}.")


def read_channels(channels: list[Channel], t: int) -> np.ndarray:
    """Read frame `t` of `channels` as (c, y, x) or (c, z, y, x), decoding each file once."""
    planes = []
    for channel in channels:
        if channel.frames[0][0].channel_errors:
            planes.append(channel.read_frame(t))
        elif channel.index == 0:
            planes.extend(channel.read_series_frame(t))
    return np.stack(planes)


def _get_channel_names(frame: FrameReference, count: int) -> list[str]:
    stack = frame[0]
    if count > 2 and stack.get_axis_size("C") == 1 and count <= len(COLOUR_NAMES):
        return list(COLOUR_NAMES[:count])
    names = list(stack.channel_names) if count <= stack.get_axis_size("C") else []
    return (names + [""] * count)[:count]


def _count_channels(frames: list[FrameReference]) -> int:
    """Return the channel count, estimated from the first, middle and last frame.

    Greyscale stored as RGB counts as one channel. `read_series_frame` validates the other frames.
    """
    sampled_frames = [frames[t] for t in sorted({0, len(frames) // 2, len(frames) - 1})]
    stack = frames[0][0]
    if (stack.has_reliable_axes or stack.channel_errors) and "S" not in stack.axes:
        return stack.get_axis_size("C")
    if all(stack.get_axis_size("C") * stack.get_axis_size("S") == 1 for stack, _ in sampled_frames):
        return 1
    return max(
        _count_distinct_planes(frame, frame[0].read_frame(frame[1])) for frame in sampled_frames
    )


def _count_distinct_planes(frame: FrameReference, planes: np.ndarray) -> int:
    """Return the number of `planes` without a constant alpha plane; 1 if they are all equal."""
    has_alpha = frame[0].get_axis_size("S") == len(planes) in (2, 4)
    if has_alpha and planes[-1].min() == planes[-1].max():
        planes = planes[:-1]
    is_greyscale = all(np.array_equal(planes[0], plane, equal_nan=True) for plane in planes[1:])
    return 1 if is_greyscale else len(planes)
