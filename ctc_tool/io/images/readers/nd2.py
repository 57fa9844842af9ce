"""Nikon ND2 files."""

import math
import threading
import warnings
import weakref
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.io.images.calibration import (
    TIMESTAMP_SAMPLE_COUNT,
    build_calibration,
    compute_median_step,
)
from ctc_tool.io.images.image_file import import_library
from ctc_tool.io.images.planes import build_plane_stack, limit_to_acquired_frames
from ctc_tool.io.images.positions import Position, build_named_positions
from ctc_tool.io.images.stack import Stack, check_frame_count

# The axes within one stored image. The others are the loops of the experiment.
IMAGE_AXES = "CYXS"
POSITION_AXIS = "P"
# The planned period is the frame interval if the timestamps deviate by less than this fraction.
PERIOD_TOLERANCE = 0.05


class _Nd2Reader:
    """An open ND2 file, which is closed when the reader is garbage collected."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.Lock()
        self.file = import_library("nd2", path).ND2File(path)
        weakref.finalize(self, self.file.close)
        sizes = dict(self.file.sizes)
        self.image_sizes = {axis: size for axis, size in sizes.items() if axis in IMAGE_AXES}
        self.loop_sizes = {axis: size for axis, size in sizes.items() if axis not in IMAGE_AXES}
        check_frame_count(max(self.loop_sizes.values(), default=1), path)

    def list_position_names(self) -> list[str | None]:
        """Return the name of each point of the XY loop; none if there is a single point."""
        loops = [loop for loop in self.file.experiment if loop.type == "XYPosLoop"]
        names = [point.name for loop in loops for point in loop.parameters.points]
        count = self.loop_sizes.get(POSITION_AXIS, 0)
        return names if len(names) == count else [None] * count

    def open_position(self, position_index: int) -> Stack:
        """Return the stack of one position, without the frames that were not acquired."""
        numbers = np.arange(math.prod(self.loop_sizes.values()))
        numbers = numbers.reshape(tuple(self.loop_sizes.values()))
        if POSITION_AXIS in self.loop_sizes:
            numbers = numbers.take(position_index, list(self.loop_sizes).index(POSITION_AXIS))
        loop_axes = "".join(self.loop_sizes).replace(POSITION_AXIS, "")
        # The library returns zeros for an image that the file lacks, and has no public index.
        stored_numbers = getattr(getattr(self.file, "_rdr", None), "_frame_offsets", None)
        is_acquired = np.isin(
            numbers, [*(stored_numbers or range(self.file.attributes.sequenceCount))]
        )

        def read_plane(indices: tuple[int, ...]) -> np.ndarray:
            with self.lock:
                image = self.file.read_frame(numbers[indices])
            return image[..., ::-1] if "S" in self.image_sizes else image  # Stored as BGR.

        channels = self.file.metadata.channels or []
        stack = build_plane_stack(
            str(self.path),
            loop_axes + "".join(self.image_sizes),
            (*numbers.shape, *self.image_sizes.values()),
            len(self.image_sizes),
            read_plane,
            calibration=self._read_calibration(channels, numbers, loop_axes),
            channel_names=[channel.channel.name for channel in channels],
            has_reliable_axes=True,
        )

        def read_region(index: Any) -> np.ndarray:
            # A view of the memory-mapped file would be invalid once the file is closed.
            return np.array(stack.read_region(index), order="C")

        return limit_to_acquired_frames(
            replace(stack, read_region=read_region), np.argwhere(is_acquired)
        )

    def _read_calibration(self, channels: list[Any], numbers: np.ndarray, axes: str) -> Calibration:
        """Return the calibration of the position whose images have the sequence `numbers`."""
        steps = {}
        for volume in [channel.volume for channel in channels[:1]]:
            sizes = zip("xyz", volume.axesCalibration, volume.axesCalibrated, strict=True)
            steps = {axis: (size, "um") for axis, size, is_calibrated in sizes if is_calibrated}
        if "T" in axes:
            first_images = numbers[tuple(slice(None) if axis == "T" else 0 for axis in axes)]
            steps["t"] = self._read_interval(first_images[:TIMESTAMP_SAMPLE_COUNT].tolist()), "ms"
        return build_calibration(**steps)

    def _read_interval(self, numbers: list[int]) -> float | None:
        """Return the milliseconds between the images `numbers`, one from each of some frames."""
        loops = [loop for loop in self.file.experiment if loop.type == "TimeLoop"]
        period = loops[0].parameters.periodMs if loops else None
        times = []
        # Legacy files, and files that were converted from other formats, have no timestamps.
        with warnings.catch_warnings(action="ignore"), suppress(AttributeError, IndexError):
            for number in numbers:
                if number < self.file.attributes.sequenceCount:
                    times.append(self.file.frame_metadata(number).channels[0].time.relativeTimeMs)
        measured = compute_median_step(times)
        if not measured or math.isclose(measured, period or 0, rel_tol=PERIOD_TOLERANCE):
            return period
        return measured


def open_nd2(path: Path) -> list[Position[Stack]]:
    """Return one position per point of the XY loop."""
    reader = _Nd2Reader(path)
    if names := reader.list_position_names():
        return build_named_positions(names, reader.open_position)
    return [Position("", lambda: reader.open_position(0))]
