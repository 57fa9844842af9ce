"""Stacks that are read one plane at a time, including incomplete acquisitions."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.images.stack import ArrayIndex, Stack, check_frame_count
from ctc_tool.utils.intervals import format_intervals, group_into_intervals

logger = logging.getLogger(__name__)


def build_plane_stack(
    name: str,
    axes: str,
    shape: tuple[int, ...],
    plane_ndim: int,
    read_plane: Callable[[tuple[int, ...]], np.ndarray],
    **attributes: Any,
) -> Stack:
    """Return a stack whose last `plane_ndim` axes are read by one call of `read_plane`.

    Args:
        name: See `Stack`.
        axes: See `Stack`.
        shape: See `Stack`.
        plane_ndim: The number of trailing axes that form a plane.
        read_plane: Takes the indices along the other axes. Must be thread-safe.
        attributes: Further fields of `Stack`.
    """
    split = len(shape) - plane_ndim

    def read_region(index: ArrayIndex) -> np.ndarray:
        parts = list(zip(index[:split], shape[:split], strict=True))
        ranges = [range(size) if isinstance(part, slice) else [part] for part, size in parts]
        planes = [
            read_plane(indices).reshape(shape[split:])[index[split:]]
            for indices in product(*ranges)
        ]
        region = planes[0] if len(planes) == 1 else np.stack(planes)
        sizes = [size for part, size in parts if isinstance(part, slice)]
        return region.reshape(*sizes, *planes[0].shape)

    return Stack(name, axes, shape, read_region, **attributes)


def limit_to_acquired_frames(stack: Stack, plane_indices: np.ndarray, remark: str = "") -> Stack:
    """Drop the frames that a stopped acquisition did not complete, with a warning.

    A channel that lacks planes before the last frame gets an entry in `channel_errors`.

    Args:
        stack: A stack with the planned shape.
        plane_indices: (n, k) distinct indices, along the first k axes, of the planes that exist.
        remark: A sentence about the cause, for the messages.

    Raises:
        InputError: No channel is complete.
    """
    axes = stack.axes[: plane_indices.shape[1]]
    planned_count = stack.get_axis_size("T")
    check_frame_count(planned_count, stack.name)
    if len(plane_indices) == math.prod(stack.shape[: len(axes)]):
        return stack
    frames, channels = (
        plane_indices[:, axes.index(axis)] if axis in axes else np.zeros(len(plane_indices), int)
        for axis in "TC"
    )
    slice_count = math.prod(
        size for axis, size in zip(axes, stack.shape, strict=False) if axis not in "TC"
    )
    last_frame = int(frames.max(initial=0))
    missing_frames = [
        np.flatnonzero(np.bincount(frames[channels == c], minlength=last_frame + 1) < slice_count)
        for c in range(stack.get_axis_size("C") if "C" in axes else 1)
    ]
    # The acquisition may have stopped within its last frame.
    is_last_partial = last_frame > 0 and any(
        missing.tolist() == [last_frame] for missing in missing_frames
    )
    frame_count = last_frame + 1 - is_last_partial
    errors = {
        channel: (
            f"is missing planes of frame {format_intervals(group_into_intervals(missing))}. "
            f"{remark}Restore the missing data."
        )
        for channel, indices in enumerate(missing_frames)
        if (missing := indices[indices < frame_count].tolist())
    }
    if len(errors) == len(missing_frames):
        raise InputError(f"{stack.name} {errors[0]}")
    if frame_count < planned_count:
        logger.warning(
            f"{stack.name} has {frame_count} of {planned_count} planned frames, as when an "
            f"acquisition is stopped early. {remark}Reading those {frame_count} frames."
        )
    sizes = zip(stack.axes, stack.shape, strict=True)
    shape = tuple(frame_count if axis == "T" else size for axis, size in sizes)
    return replace(stack, shape=shape, channel_errors=errors)
