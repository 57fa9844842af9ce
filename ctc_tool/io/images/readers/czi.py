"""Zeiss CZI files."""

import struct
import weakref
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.io.images.calibration import build_calibration, compute_median_step
from ctc_tool.io.images.image_file import import_library
from ctc_tool.io.images.planes import build_plane_stack, limit_to_acquired_frames
from ctc_tool.io.images.positions import Position, build_named_positions
from ctc_tool.io.images.stack import Stack

STACK_AXES = "TCZ"
SCENE_AXIS = "S"
IMAGE_ELEMENT = "Metadata/Information/Image"
# The layout of attachments in the CZI file format, in bytes.
ATTACHMENT_DIRECTORY_POINTER = 104
SEGMENT_HEADER_SIZE = 32
SEGMENT_DATA_OFFSET = SEGMENT_HEADER_SIZE + 256
ATTACHMENT_ENTRY = "<12xq28x80s"

# The coordinates of a position along the axes other than `STACK_AXES`: (letter, index) pairs.
_Coordinates = tuple[tuple[str, int], ...]


class _CziReader:
    """An open CZI file, which is closed when the reader is garbage collected.

    Attributes:
        planes: The indices along `STACK_AXES` of each position's full-resolution planes.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = import_library("pylibCZIrw.czi", path).CziReader(str(path))
        weakref.finalize(self, self.file.close)
        self.metadata = fromstring(self.file.raw_metadata)
        self.planes: dict[_Coordinates, set[tuple[int, ...]]] = defaultdict(set)
        self.file.enumerate_subblocks(self._add_subblock)
        if not self.planes:
            raise ValueError("it has no images")

    def _add_subblock(self, _: int, subblock: Any) -> bool:
        if subblock.physicalSize.w == subblock.logicalRect.w:
            coordinates = subblock.coordinate.to_dict()
            indices = tuple(coordinates.pop(axis, 0) for axis in STACK_AXES)
            self.planes[tuple(sorted(coordinates.items()))].add(indices)
        return True

    def get_scene_name(self, coordinates: _Coordinates) -> str | None:
        index = dict(coordinates).get(SCENE_AXIS, 0)
        scene = self.metadata.find(f"{IMAGE_ELEMENT}/Dimensions/S/Scenes/Scene[@Index='{index}']")
        return None if scene is None else scene.get("Name")

    def open_position(self, position: _Coordinates) -> Stack:
        """Return the stack of one position. The library stitches the tiles of a mosaic."""
        coordinates, rectangles = dict(position), self.file.scenes_bounding_rectangle_no_pyramid
        scene = coordinates.pop(SCENE_AXIS, None)
        rectangle = rectangles.get(scene, self.file.total_bounding_rectangle_no_pyramid)
        indices = np.array(list(self.planes[position]))
        # A subset of another file keeps that file's indices.
        origin = np.min([index for planes in self.planes.values() for index in planes], axis=0)
        pixel_type = self.file.get_channel_pixel_type(int(origin[1]))
        sample_count = 3 if pixel_type.startswith("Bgr") else 1

        def read_plane(index: tuple[int, ...]) -> np.ndarray:
            plane = dict(zip(STACK_AXES, (origin + index).tolist(), strict=True)) | coordinates
            return self.file.read(roi=tuple(rectangle), plane=plane, scene=scene)[..., ::-1]

        channels = self.metadata.iterfind(f"{IMAGE_ELEMENT}/Dimensions/Channels/Channel")
        sizes = (indices.max(axis=0) - origin + 1).tolist()
        timestamps = read_timestamps(self.path)
        is_per_frame = len(timestamps) in (sizes[0], sizes[0] + 1)  # The last frame may be missing.
        stack = build_plane_stack(
            str(self.path),
            STACK_AXES + "YXS",
            (*sizes, rectangle.h, rectangle.w, sample_count),
            3,
            read_plane,
            calibration=_read_calibration(
                self.metadata, timestamps if is_per_frame else timestamps[:0]
            ),
            channel_names=[channel.get("Name", "") for channel in channels],
            has_reliable_axes=True,
        )
        return limit_to_acquired_frames(stack, indices - origin)


def open_czi(path: Path) -> list[Position[Stack]]:
    """Return one position per scene, and per view, phase or block of a scene."""
    reader = _CziReader(path)
    positions = sorted(reader.planes)
    if len(positions) == 1:
        return [Position("", lambda: reader.open_position(positions[0]))]
    names = list(map(reader.get_scene_name, positions))
    return build_named_positions(names, lambda index: reader.open_position(positions[index]))


def _read_calibration(metadata: Element, timestamps: np.ndarray) -> Calibration:
    """Return the calibration, with the interval of the time axis or else of `timestamps`."""
    distance = "Metadata/Scaling/Items/Distance[@Id='{}']/Value"
    steps = {axis.lower(): (metadata.findtext(distance.format(axis)), "m") for axis in "ZYX"}
    increment = metadata.findtext(f"{IMAGE_ELEMENT}/Dimensions/T/Positions/Interval/Increment")
    measured = build_calibration(t=(compute_median_step(timestamps), "s"))
    return build_calibration(t=(increment, "s"), **steps).fill_missing(measured)


def read_timestamps(path: Path) -> np.ndarray:
    """Return the seconds in the `TimeStamps` attachment, which pylibCZIrw does not expose."""
    with path.open("rb") as file:

        def unpack(layout: str, offset: int) -> tuple[Any, ...]:
            file.seek(offset)
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        (directory,) = unpack("<q", ATTACHMENT_DIRECTORY_POINTER)
        entry_count = unpack("<i", directory + SEGMENT_HEADER_SIZE)[0] if directory else 0
        for index in range(entry_count):
            entry = directory + SEGMENT_DATA_OFFSET + index * struct.calcsize(ATTACHMENT_ENTRY)
            segment, name = unpack(ATTACHMENT_ENTRY, entry)
            if name.startswith(b"TimeStamps\0"):
                (count,) = unpack("<4xi", segment + SEGMENT_DATA_OFFSET)
                return np.frombuffer(file.read(8 * count), "<f8")
    return np.zeros(0)
