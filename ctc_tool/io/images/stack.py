"""A lazily read image array with named axes."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.errors import InputError
from ctc_tool.io.images.image_file import check_frame_size, format_shape, translate_decoder_errors

MAX_CHANNELS = 6
MAX_FRAMES = 1_000_000
COLOUR_SAMPLE_COUNTS = (3, 4)
AXIS_BY_NAME = {"time": "T", "channel": "C", **{axis.lower(): axis for axis in "TZCYXS"}}

ArrayIndex = tuple[int | slice, ...]
# The expected content of a source. "channels" means images for which a channel was requested, and
# "unsegmented" files without masks, whose dimensionality nothing else confirms.
ContentKind = Literal["images", "unsegmented", "channels", "labels"]
# The size up to which an unknown axis of a movie is channels rather than depth.
MAX_IMPLIED_CHANNELS = {"unsegmented": 4, "channels": MAX_CHANNELS}
# What the caller knows about a stack: "Z" that it has depth, and "T" that it has several frames.
AxisHint = Literal["T", "Z"] | None


@dataclass(frozen=True)
class Stack:
    """An array whose pixel data is read on demand.

    Attributes:
        name: The source, for messages.
        axes: One letter per axis: T, Z, Y, X, C (channel), S (colour sample); others are unknown.
        read_region: Returns the subarray at an index of integers and full slices.
        channel_names: One name per channel, or none.
        has_reliable_axes: Whether a microscope wrote the axes, so that C is never reinterpreted.
        channel_errors: Why a channel cannot be read, by channel index.
    """

    name: str
    axes: str
    shape: tuple[int, ...]
    read_region: Callable[[ArrayIndex], np.ndarray]
    calibration: Calibration = field(default_factory=Calibration)
    channel_names: Sequence[str] = ()
    has_reliable_axes: bool = False
    channel_errors: dict[int, str] = field(default_factory=dict)

    def get_axis_size(self, axis: str) -> int:
        """Return the size of `axis`, or 1 if the stack does not have it."""
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """(y, x) or (z, y, x)."""
        return tuple(self.get_axis_size(axis) for axis in "ZYX" if axis in self.axes)

    def read_frame(self, t: int, channel: int | None = None, z: int | None = None) -> np.ndarray:
        """Read frame `t` as (c, y, x) or (c, z, y, x). Requires a stack from `resolve_axes`.

        Args:
            t: The frame index.
            channel: The only index to read along C. Colour samples are always read.
            z: The only slice to read. The result then has no z axis.
        """
        indices = {"T": t, "-": 0, "C": channel, "Z": z}
        fixed_indices = {axis: index for axis, index in indices.items() if index is not None}
        with translate_decoder_errors(self.format_frame_name(t)):
            frame = np.asarray(
                self.read_region(tuple(fixed_indices.get(axis, slice(None)) for axis in self.axes))
            )
        remaining_axes = [axis for axis in self.axes if axis not in fixed_indices]
        frame = frame.transpose(
            [remaining_axes.index(axis) for axis in "CSZYX" if axis in remaining_axes]
        )
        shape = self.frame_shape if z is None else self.frame_shape[-2:]
        return frame.reshape(-1, *shape).astype(frame.dtype.newbyteorder("="), copy=False)

    def format_frame_name(self, t: int) -> str:
        """Return the name of frame `t`, for messages."""
        return f"Frame {t} of {self.name}" if "T" in self.axes else self.name

    def resolve_axes(self, is_movie: bool, content: ContentKind, hint: AxisHint = None) -> "Stack":
        """Return a copy with each axis assigned to time, depth or channels; "-" marks size 1.

        Args:
            is_movie: Whether the stack is a whole movie rather than one frame.
            content: Determines whether an unknown axis may be a channel axis.
            hint: With "Z", the last unknown axis is depth. With "T", a movie without a time axis
                may have stored its frames as slices.
        """
        axes = self._assign_axes(is_movie, content, hint)
        used_axes = axes.replace("-", "")
        if (
            not {*"YX"} <= {*used_axes} <= {*"TZCSYX"}
            or len({*used_axes}) < len(used_axes)
            or 0 in self.shape
        ):
            raise InputError(
                f"{self.name} has shape {format_shape(self.shape)}, which is not a movie. "
                "Give (t, y, x) or (t, z, y, x), or an OME-TIFF that names its axes."
            )
        sizes = zip(axes, self.shape, strict=True)
        frame_shape = tuple(size for axis, size in sizes if axis not in "T-")
        check_frame_size(frame_shape, used_axes.replace("T", ""), self.name)
        stack = dataclasses.replace(self, axes=axes)
        check_frame_count(stack.get_axis_size("T"), self.name)
        return stack

    def _assign_axes(self, is_movie: bool, content: ContentKind, hint: AxisHint) -> str:
        """Return the axes for `resolve_axes`, without validation."""
        names = self.axes
        # A colour image whose samples were taken for its columns.
        is_narrow = names.endswith("QYX") and self.shape[-1] in COLOUR_SAMPLE_COUNTS
        if is_narrow and min(self.shape[-3:-1]) > max(COLOUR_SAMPLE_COUNTS):
            names = names[:-3] + "YXS"
        axis_sizes = zip(names, self.shape, strict=True)
        axes = [axis if size > 1 or axis in "TYX" else "-" for axis, size in axis_sizes]
        leading = [index for index, axis in enumerate(axes[: names.find("Y")]) if axis != "-"]
        is_label_image = content == "labels"

        def is_unknown(index: int) -> bool:
            # Given no axes, tifffile declares channels or, for 3 or 4 planes, colour samples.
            axis = axes[index]
            if axis not in "TZCS" or "T" in axes:
                return axis not in "TZCS"
            if axis == "Z":
                return is_movie and (hint == "T" or (is_label_image and "C" in axes))
            is_sole_axis = is_movie and len(leading) == 1 and not self.has_reliable_axes
            return is_label_image or (
                is_sole_axis and (axis == "S" or self.shape[index] > MAX_CHANNELS)
            )

        unknown_indices = list(filter(is_unknown, leading))
        if hint == "Z" and "Z" not in axes and unknown_indices:
            axes[unknown_indices.pop()] = "Z"
        if is_movie and "T" not in axes and unknown_indices:
            axes[unknown_indices.pop(0)] = "T"
        for index in unknown_indices:
            is_short = is_movie and self.shape[index] <= MAX_IMPLIED_CHANNELS.get(content, 0)
            axes[index] = "C" if is_short and not {*"CS"} & {*axes} else "Z"
        return "".join(axes)


def check_frame_count(frame_count: int, name: object) -> None:
    """Raise `InputError` if the header of `name` declares more than `MAX_FRAMES` frames."""
    if frame_count > MAX_FRAMES:
        raise InputError(f"{name} declares over {MAX_FRAMES:,} frames. Split the movie.")


def wrap_array(array: Any, name: str = "the array", axis_names: Sequence[Any] = ()) -> Stack:
    """Wrap any array that supports NumPy indexing.

    The axes are `axis_names` or the `dims` of an xarray, if all are in `AXIS_BY_NAME`. Otherwise
    they are (y, x), (t, y, x) or (t, z, y, x), and a last axis of 3 or 4 holds colour samples.
    """
    shape = tuple(array.shape)
    names = axis_names or getattr(array, "dims", ())
    axes = "".join(AXIS_BY_NAME.get(str(name).lower(), "") for name in names)
    if len(axes) != len(shape):
        is_colour = shape[-1:] in [(3,), (4,)]
        axes_by_ndim = {2: "YX", 3: "QYX", 4: "TYXS" if is_colour else "TQYX"}
        axes = axes_by_ndim.get(len(shape), "Q" * len(shape))
    return Stack(name, axes, shape, array.__getitem__)
