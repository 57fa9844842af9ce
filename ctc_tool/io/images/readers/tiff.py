"""TIFF files: plain and ImageJ stacks here, and dispatch to OME-TIFF and Micro-Manager."""

import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ctc_tool.core.calibration import Calibration
from ctc_tool.errors import InputError
from ctc_tool.io.images.calibration import build_calibration
from ctc_tool.io.images.image_file import check_pages_complete, format_shape
from ctc_tool.io.images.positions import Position, build_named_positions
from ctc_tool.io.images.readers.micro_manager import open_micro_manager
from ctc_tool.io.images.readers.ome_tiff import open_ome_tiff
from ctc_tool.io.images.readers.tiff_series import (
    build_page_stack,
    build_series_stack,
    keep_open,
    read_page,
)
from ctc_tool.io.images.stack import ArrayIndex, Stack

# The formats whose metadata, rather than whose page sequence, defines the series.
SERIES_FORMATS = ("imagej", "lsm", "stk", "fluoview", "scanimage", "ndtiff", "sis", "nih")
MAX_PYRAMID_LEVELS = 16
# A resolution up to this many pixels per inch describes a screen or printer, not a microscope.
MAX_PRINT_DPI = 1200
POSITION_AXIS = "R"


def open_tiff(path: Path) -> list[Position[Stack]]:
    """Return the positions of a TIFF file, or of the dataset that it belongs to."""
    # By default, tifffile samples three pages and assumes that all others have the same layout.
    with tifffile.TiffFile(path, is_uniform=False) as tiff:
        if not tiff.pages:
            raise ValueError("it has no pages")
        is_micro_manager = tiff.is_micromanager and not tiff.is_ndtiff
        if is_micro_manager and (positions := open_micro_manager(tiff, path)):
            return positions
        if tiff.is_ome and not tiff.is_shaped and (positions := open_ome_tiff(tiff, path)):
            return positions
        has_format = any(getattr(tiff, f"is_{name}") for name in SERIES_FORMATS)
        stack = None if has_format else _open_page_sequence(tiff, path)
        if stack is None:
            series, *others = tiff.series
            if tiff.is_imagej and series.kind == "generic":
                raise ValueError("its pages do not match its ImageJ metadata")
            if other := next((other for other in others if not other.keyframe.is_reduced), None):
                raise _create_page_shape_error(
                    path, other.keyframe.index, other.shape, series.shape
                )
    stack = stack or build_series_stack(series, str(path))
    if tiff.is_imagej:
        with keep_open(tiff):
            stack = _apply_imagej_metadata(stack, tiff)
    if POSITION_AXIS in stack.axes:
        names = [None] * stack.get_axis_size(POSITION_AXIS)
        return build_named_positions(names, partial(_select_position_index, stack))
    return [Position("", lambda: stack)]


def _open_page_sequence(tiff: tifffile.TiffFile, path: Path) -> Stack | None:
    """Join the pages of a file that was written image by image, in linear time.

    tifffile takes quadratic time for these files, because it compares all pairs of pages.

    Returns:
        None if the file holds a single series, possibly with its pyramid levels.
    """
    first_page = tiff.pages.first
    description = first_page.shaped_description or ""
    declared = json.loads(description) if description.startswith("{") else {}
    image_shape = declared.get("shape", first_page.shape)
    pages_per_image = max(1, math.prod(image_shape) // first_page.size)
    if pages_per_image >= len(tiff.pages):
        return None
    page_indices = []
    for index in range(len(tiff.pages)):
        page: Any = tiff.pages.get(index, aspage=True)
        if index and page.is_reduced:
            continue
        if page.shape != first_page.shape:
            if len(tiff.pages) <= MAX_PYRAMID_LEVELS and len(tiff.series) == 1:
                return None
            raise _create_page_shape_error(path, index, page.shape, first_page.shape)
        if declared and page.shaped_description not in (None, description):
            shape = json.loads(page.shaped_description)["shape"]
            if shape != image_shape:
                raise _create_page_shape_error(path, index, shape, image_shape)
        check_pages_complete([page])
        page_indices.append(index)
    image_count, remainder = divmod(len(page_indices), pages_per_image)
    if remainder:
        raise ValueError(f"its last image has {remainder} of {pages_per_image} pages")

    def read_numbered_page(number: int) -> np.ndarray:
        with keep_open(tiff) as handle:
            with handle.lock:
                page = tiff.pages.get(page_indices[number], aspage=True)
            return read_page(page)

    axis_sizes = zip(declared.get("axes", "Q" * len(image_shape)), image_shape, strict=True)
    page_ndim = sum(size > 1 for size in first_page.shape)
    leading = [(axis, size) for axis, size in axis_sizes if size > 1][:-page_ndim]
    if leading and leading[0][0] == "T":  # Consecutive parts of a time series.
        leading[0] = "T", image_count * leading[0][1]
    elif image_count > 1:
        leading.insert(0, ("T" if leading else "Q", image_count))
    axes = "".join(axis for axis, _ in leading) + first_page.axes
    shape = (*(size for _, size in leading), *first_page.shape)
    return build_page_stack(str(path), axes, shape, first_page, read_numbered_page)


def _create_page_shape_error(path: Path, index: int, shape: Any, expected: Any) -> InputError:
    return InputError(
        f"Page {index} of {path} starts an image of {format_shape(shape)}, "
        f"after one of {format_shape(expected)}. Save frames of one size."
    )


def _apply_imagej_metadata(stack: Stack, tiff: tifffile.TiffFile) -> Stack:
    """Add the calibration, and mark slices that may be frames as an unknown axis.

    ImageJ calls the images of every plain stack slices. They declare a volume only in a
    hyperstack without a frame interval, or together with a z spacing.
    """
    metadata: dict[str, Any] = tiff.imagej_metadata or {}
    is_volume = "spacing" in metadata or (
        metadata.get("hyperstack") and "finterval" not in metadata
    )
    axes = stack.axes if is_volume or "T" in stack.axes else stack.axes.replace("Z", "Q")
    calibration = _read_imagej_calibration(metadata, tiff.pages.first.tags)
    return replace(stack, axes=axes, calibration=calibration)


def _read_imagej_calibration(metadata: dict[str, Any], tags: Any) -> Calibration:
    """Return the calibration that ImageJ reads."""
    unit = metadata.get("unit")
    # Micro-Manager declares "um" and stores pixels per centimetre.
    is_centimetre = unit == "um" and tags.valueof("ResolutionUnit") == tifffile.RESUNIT.CENTIMETER
    steps = {}
    for axis in "xy":
        pixel_count, length = tags.valueof(f"{axis.upper()}Resolution", (0, 0))
        if pixel_count and not (unit == "inch" and pixel_count <= MAX_PRINT_DPI * length):
            axis_unit = "cm" if is_centimetre else metadata.get(f"{axis}unit", unit)
            steps[axis] = length / pixel_count, axis_unit
    # ImageJ omits a spacing of 1.
    default_spacing = 1 if steps and metadata.get("slices", 1) > 1 else None
    return build_calibration(
        z=(metadata.get("spacing", default_spacing), metadata.get("zunit", unit)),
        t=(metadata.get("finterval"), metadata.get("tunit", "sec")),
        **steps,
    )


def _select_position_index(stack: Stack, position_index: int) -> Stack:
    """Return `stack` at one index of its position axis."""
    axis = stack.axes.index(POSITION_AXIS)

    def read_region(index: ArrayIndex) -> np.ndarray:
        return stack.read_region((*index[:axis], position_index, *index[axis:]))

    axes, shape = (
        stack.axes.replace(POSITION_AXIS, ""),
        stack.shape[:axis] + stack.shape[axis + 1 :],
    )
    return replace(stack, axes=axes, shape=shape, read_region=read_region)
