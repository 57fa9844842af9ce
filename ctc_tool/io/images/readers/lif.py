"""Leica LIF files."""

import threading
import weakref
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.io.images.calibration import build_calibration, compute_median_step
from ctc_tool.io.images.image_file import import_library
from ctc_tool.io.images.planes import build_plane_stack
from ctc_tool.io.images.positions import Position, build_named_positions
from ctc_tool.io.images.stack import Stack, check_frame_count

# Emission and excitation wavelengths.
WAVELENGTH_AXES = ("λ", "Λ")
STACK_AXES = ("T", "Z", "C", *WAVELENGTH_AXES)
UNIT_BY_AXIS = {"T": "s", "Z": "m", "Y": "m", "X": "m"}
CHANNEL_ELEMENT = "Data/Image/ImageDescription/Channels/ChannelDescription"


class _LifReader:
    """An open LIF file, which is closed when the reader is garbage collected."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.Lock()
        self.file = import_library("liffile", path).LifFile(path)
        weakref.finalize(self, self.file.close)

    def open_position(self, image: Any, coordinates: dict[str, int]) -> Stack:
        """Return the stack of `image` at `coordinates`. Wavelength sweeps become channels."""
        block = image.memory_block
        if block.offset + block.size > self.path.stat().st_size or block.size < image.nbytes:
            raise ValueError(f"the pixel data of {image.name} is incomplete")
        channel_axes = [axis for axis in image.dims if axis in ("C", *WAVELENGTH_AXES)]
        channels = list(product(*(range(image.sizes[axis]) for axis in channel_axes)))
        plane_sizes = image.frames.frame_sizes

        def read_plane(index: tuple[int, ...]) -> np.ndarray:
            indices = {"T": index[0], "Z": index[2], **coordinates}
            indices |= zip(channel_axes, channels[index[1]], strict=True)
            with self.lock:
                return image.frame(**{axis: indices[axis] for axis in indices.keys() & image.sizes})

        steps = {
            axis.lower(): (compute_median_step(image.coords.get(axis, [])), unit)
            for axis, unit in UNIT_BY_AXIS.items()
        }
        # A plane may also be a vertical section or a line scan.
        frame_count, slice_count = (
            1 if axis in plane_sizes else image.sizes.get(axis, 1) for axis in "TZ"
        )
        labels = [_list_channel_labels(image, axis) for axis in channel_axes]
        return build_plane_stack(
            str(self.path),
            "TCZ" + "".join(plane_sizes),
            (frame_count, len(channels), slice_count, *plane_sizes.values()),
            len(plane_sizes),
            read_plane,
            calibration=build_calibration(**steps),
            channel_names=[" ".join(parts) for parts in product(*labels)],
            has_reliable_axes=True,
        )


def open_lif(path: Path) -> list[Position[Stack]]:
    """Return one position per image, and per tile or loop of an image. FLIM data is omitted."""
    reader = _LifReader(path)
    names, entries = [], []
    for image in reader.file.images:
        if image.is_flim:
            continue
        check_frame_count(max(image.shape, default=1), path)
        axes = [axis for axis in image.dims if axis not in (*STACK_AXES, *image.frames.frame_sizes)]
        for indices in product(*(range(image.sizes[axis]) for axis in axes)):
            names.append("/".join([image.path, *map(str, indices)]))
            entries.append((image, dict(zip(axes, indices, strict=True))))
    if not entries:
        raise ValueError("it has no images")
    return build_named_positions(names, lambda index: reader.open_position(*entries[index]))


def _list_channel_labels(image: Any, axis: str) -> list[str]:
    """Return a wavelength, or a dye or lookup table name, for each index of `axis`."""
    if axis in WAVELENGTH_AXES:
        return [f"{wavelength * 1e9:.4g}nm" for wavelength in image.coords.get(axis, [])]
    return [
        channel.findtext("ChannelProperty[Key='DyeName']/Value") or channel.get("LUTName", "")
        for channel in image.xml_element.iterfind(CHANNEL_ELEMENT)
    ]
