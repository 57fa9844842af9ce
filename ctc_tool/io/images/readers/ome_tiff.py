"""OME-TIFF datasets: one or several files, with embedded metadata or a companion file."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import tifffile

from ctc_tool.core.calibration import Calibration
from ctc_tool.io.images.calibration import build_calibration, compute_median_step
from ctc_tool.io.images.image_file import ignore_decoder_messages
from ctc_tool.io.images.positions import Position
from ctc_tool.io.images.readers.tiff_series import build_series_stack
from ctc_tool.io.images.stack import Stack, check_frame_count
from ctc_tool.io.images.suffixes import TIFF_SUFFIXES

# `limit_to_acquired_frames` decides whether these are errors, for the selected position only.
MISSING_PLANE_PATTERN = re.compile(r"OME series (is missing|failed to read)")
DEFAULT_IMAGE_NAME_PATTERN = re.compile(r"Image:?\d+")


def open_ome_tiff(tiff: tifffile.TiffFile, path: Path) -> list[Position[Stack]]:
    """Return one position per image; none if the metadata describes no pixels.

    The keys are the image indices, and the aliases are the image names.
    """
    root = fromstring(tiff.ome_metadata or "")
    reference = root.find("{*}BinaryOnly")
    if reference is None:
        return _read_positions(tiff, root, path)
    metadata_path = path.parent / reference.attrib["MetadataFile"]
    if not metadata_path.exists():
        if tiff.is_imagej or len(tiff.pages) == 1:  # The axes are known without it.
            return []
        raise FileNotFoundError(f"its metadata file {metadata_path.name} does not exist")
    if metadata_path.suffix.lower() in TIFF_SUFFIXES:
        xml = str(tifffile.tiffcomment(metadata_path))
    else:
        xml = metadata_path.read_text("utf-8")
    # tifffile takes the root UUID for that of the opened file.
    xml = re.sub(r'(<(?:\w+:)?OME\b[^>]*?)\sUUID="[^"]*"', r"\1", xml, count=1)
    with tifffile.TiffFile(path, omexml=xml, is_uniform=False) as described_tiff:
        return _read_positions(described_tiff, fromstring(xml), path)


def list_companion_files(path: Path) -> list[Path]:
    """Return the existing TIFF files that the companion file `path` refers to."""
    files = _list_files(fromstring(path.read_bytes()), path)
    return [file for file in files if file.exists()]


def _read_positions(tiff: tifffile.TiffFile, root: Element, path: Path) -> list[Position[Stack]]:
    images = root.findall("{*}Image")
    for pixels in root.iterfind("{*}Image/{*}Pixels"):  # tifffile allocates a list of all planes.
        check_frame_count(max(int(pixels.get(f"Size{axis}", 1)) for axis in "TZC"), path)
    with ignore_decoder_messages(MISSING_PLANE_PATTERN):
        series_list = [series for series in tiff.series if series.kind == "ome"]
    positions = []
    for series, (index, image) in zip(
        series_list, _find_stored_images(images, series_list, path), strict=False
    ):
        name = image.get("Name", "")
        positions.append(
            Position(
                str(index) if len(images) > 1 else "",
                partial(_open_image, series, image, path),
                "" if DEFAULT_IMAGE_NAME_PATTERN.fullmatch(name) else name,
                files=_find_page_files(series, tiff, path),
            )
        )
    return positions


def _find_stored_images(
    images: list[Element], series_list: list[Any], path: Path
) -> list[tuple[int, Element]]:
    """Return the index and element of each series. tifffile omits the images without pixels."""
    stored_images = list(enumerate(images))
    if len(images) != len(series_list):
        stored_images = [
            (index, image)
            for index, image in stored_images
            if image.find("{*}Pixels/{*}TiffData") is not None
            and any(file.exists() for file in _list_files(image, path) or [path])
        ]
    return stored_images


def _find_page_files(series: Any, tiff: tifffile.TiffFile, path: Path) -> tuple[Path, ...]:
    """Return the files of a series of `tiff`, which was opened from `path`."""
    pages = series if series.is_multifile else [series.keyframe]
    files = dict.fromkeys(page.parent for page in pages if page is not None)
    # tifffile resolves symlinks.
    return tuple(
        path
        if file is tiff
        else path.parent / os.path.relpath(file.filehandle.path, tiff.filehandle.dirname)
        for file in files
    )


def _list_files(element: Element, path: Path) -> list[Path]:
    """Return the files that the `TiffData` elements below `element` name, in order."""
    names = (uuid.get("FileName") for uuid in element.iterfind(".//{*}TiffData/{*}UUID"))
    return [path.parent / name for name in dict.fromkeys(names) if name]


def _open_image(series: Any, image: Element, path: Path) -> Stack:
    missing_files = [file.name for file in _list_files(image, path) if not file.exists()]
    (pixels,) = image.findall("{*}Pixels")
    return build_series_stack(
        series,
        str(path),
        f"The file {missing_files[0]} does not exist. " if missing_files else "",
        calibration=_read_calibration(pixels),
        channel_names=[channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")],
    )


def _read_calibration(pixels: Element) -> Calibration:
    """Return the calibration. Without `TimeIncrement`, the interval is the median of `DeltaT`."""
    steps = {
        axis.lower(): (
            pixels.get(f"PhysicalSize{axis}"),
            pixels.get(f"PhysicalSize{axis}Unit", "µm"),
        )
        for axis in "ZYX"
    }
    interval = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    planes = [
        plane
        for plane in pixels.iterfind("{*}Plane[@DeltaT]")
        if plane.get("TheC", "0") == plane.get("TheZ", "0") == "0"
    ]
    measured_interval = (
        compute_median_step(sorted(float(plane.attrib["DeltaT"]) for plane in planes)),
        planes[0].get("DeltaTUnit", "s") if planes else None,
    )
    calibration = build_calibration(t=interval, **steps)
    return calibration.fill_missing(build_calibration(t=measured_interval))
