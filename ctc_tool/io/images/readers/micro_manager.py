"""Micro-Manager datasets: image stack files, and the summary beside separate image files."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from ctc_tool.core.calibration import Calibration
from ctc_tool.io.images.calibration import (
    TIMESTAMP_SAMPLE_COUNT,
    build_calibration,
    compute_median_step,
)
from ctc_tool.io.images.image_file import (
    TRUNCATION_MESSAGE,
    check_frame_size,
    translate_decoder_errors,
)
from ctc_tool.io.images.planes import build_plane_stack, limit_to_acquired_frames
from ctc_tool.io.images.positions import Position, build_named_positions
from ctc_tool.io.images.readers.tiff_series import keep_open, read_contiguous_page
from ctc_tool.io.images.stack import Stack

SUMMARY_FILE = "metadata.txt"
STACK_NAME_SEPARATOR = "_MMStack"
# The distance in bytes from an image file directory (IFD) other than the first to its pixels.
PIXEL_OFFSET = 162
# The keys of a plane's tags, in the order of the index map's columns.
INDEX_KEYS = ("ChannelIndex", "SliceIndex", "FrameIndex", "PositionIndex")


class _Plane(NamedTuple):
    path: Path
    tiff: tifffile.TiffFile
    ifd_offset: int


def open_micro_manager(tiff: tifffile.TiffFile, path: Path) -> list[Position[Stack]]:
    """Return the positions of the dataset that a stack file belongs to; none without a summary.

    Each file's index map locates its planes, so a position may span several 4 GB files.
    """
    header = _read_header(tiff)
    summary = header.get("Summary")
    if not summary:
        return []
    planes_by_position: dict[int, dict[tuple[int, ...], _Plane]] = defaultdict(dict)

    def add_planes(file_path: Path, file: tifffile.TiffFile, file_header: dict[str, Any]) -> None:
        for channel, z, t, position_index, offset in _read_index_map(file, file_header):
            planes_by_position[position_index][t, channel, z] = _Plane(file_path, file, offset)

    add_planes(path, tiff, header)
    for sibling_path in _find_sibling_files(path):
        with translate_decoder_errors(sibling_path), tifffile.TiffFile(sibling_path) as sibling:
            add_planes(sibling_path, sibling, _read_header(sibling))
    indices = sorted(planes_by_position)
    planes = [planes_by_position[index] for index in indices]
    names = [
        _get_position_name(summary, index, position_planes)
        for index, position_planes in zip(indices, planes, strict=True)
    ]
    return [
        replace(position, index=index, files=_list_files(position_planes))
        for position, index, position_planes in zip(
            build_named_positions(names, lambda row: _open_position(planes[row], summary)),
            indices,
            planes,
            strict=True,
        )
    ]


def read_summary_file(path: Path) -> tuple[Calibration, list[str]]:
    """Return the calibration and the channel names in the `SUMMARY_FILE` beside an image.

    Both are empty unless `path` is one of Micro-Manager's separate image files.
    """
    summary_path = path.with_name(SUMMARY_FILE)
    if not (path.name.startswith("img_") and summary_path.is_file()):
        return Calibration(), []
    # Only the summary is decoded: an interrupted acquisition leaves the rest incomplete.
    text = summary_path.read_text("utf-8", "replace")
    if not (match := re.match(r'\s*\{\s*"Summary"\s*:\s*', text)):
        return Calibration(), []
    with translate_decoder_errors(summary_path):
        summary = json.JSONDecoder().raw_decode(text, match.end())[0]
        return _read_calibration(summary), summary.get("ChNames") or []


def _read_header(tiff: tifffile.TiffFile) -> dict[str, Any]:
    return tifffile.read_micromanager_metadata(tiff.filehandle, {"Summary", "IndexMap"})


def _find_sibling_files(path: Path) -> list[Path]:
    prefix, separator, _ = path.name.partition(STACK_NAME_SEPARATOR)
    return [
        file
        for file in sorted(path.parent.iterdir() if separator else ())
        if file.name.startswith(prefix + separator)
        and file.suffixes[-1:] == path.suffixes[-1:]
        and file.name.endswith(".ome.tif") == path.name.endswith(".ome.tif")
        and file != path
    ]


def _read_index_map(tiff: tifffile.TiffFile, header: dict[str, Any]) -> list[list[int]]:
    """Return the `INDEX_KEYS` and the IFD offset of each plane of an open file."""
    rows = [row for row in np.asarray(header.get("IndexMap", [])).tolist() if row[-1]]
    if not rows:
        for page in tiff.pages:
            tags = _get_plane_tags(page)
            rows.append([*(int(tags.get(key, 0)) for key in INDEX_KEYS), page.offset])
    end_offset = max(row[-1] for row in rows) + PIXEL_OFFSET + tiff.pages.first.nbytes
    if end_offset > tiff.filehandle.size:
        raise ValueError(TRUNCATION_MESSAGE)
    return rows


def _get_plane_tags(page: Any) -> dict[str, Any]:
    tags = page.tags.valueof("MicroManagerMetadata")
    return tags if isinstance(tags, dict) else {}


def _read_plane_tags(plane: _Plane) -> dict[str, Any]:
    with keep_open(plane.tiff) as handle, handle.lock:
        handle.seek(plane.ifd_offset)
        return _get_plane_tags(tifffile.TiffPage(plane.tiff, index=1))


def _list_files(planes: dict[tuple[int, ...], _Plane]) -> tuple[Path, ...]:
    return tuple(sorted({plane.path for plane in planes.values()}))


def _get_position_name(
    summary: dict[str, Any], index: int, planes: dict[tuple[int, ...], _Plane]
) -> str:
    """Return the position's label from the summary (version 2 or 1.4), else from a file name."""
    entries = summary.get("StagePositions") or summary.get("InitialPositionList") or []
    if index < len(entries) and entries[index].get("Label"):
        return str(entries[index]["Label"])
    match = re.search(rf"{STACK_NAME_SEPARATOR}_(.+?)\.", planes[min(planes)].path.name)
    return match[1] if match else f"Pos{index}"


def _open_position(planes: dict[tuple[int, ...], _Plane], summary: dict[str, Any]) -> Stack:
    first_plane = planes[min(planes)]
    name, keyframe = str(first_plane.path), first_plane.tiff.pages.first
    check_frame_size(keyframe.shape, keyframe.axes, name)
    indices = np.array(list(planes))
    sizes = (indices.max(axis=0) + 1).tolist()
    sizes[0] = max(sizes[0], int(summary.get("Frames", 0)))

    def read_plane(index: tuple[int, ...]) -> np.ndarray:
        _, tiff, ifd_offset = planes[index]
        first_page = tiff.pages.first
        is_first = ifd_offset == first_page.offset
        offset = first_page.dataoffsets[0] if is_first else ifd_offset + PIXEL_OFFSET
        return read_contiguous_page(first_page, offset)

    # Version 2 stores the pixel size only in the tags of each plane.
    summary = {"PixelSize_um": _read_plane_tags(first_plane).get("PixelSizeUm"), **summary}
    if not float(summary.get("Interval_ms") or 0) or summary.get("CustomIntervals_ms"):
        samples = [planes[t, 0, 0] for t in range(TIMESTAMP_SAMPLE_COUNT) if (t, 0, 0) in planes]
        times = [float(_read_plane_tags(plane).get("ElapsedTime-ms", 0)) for plane in samples]
        summary["Interval_ms"] = compute_median_step(times)
    stack = build_plane_stack(
        name,
        "TCZ" + keyframe.axes,
        (*sizes, *keyframe.shape),
        len(keyframe.shape),
        read_plane,
        calibration=_read_calibration(summary),
        channel_names=summary.get("ChNames") or (),
        has_reliable_axes=True,
    )
    return limit_to_acquired_frames(stack, indices)


def _read_calibration(summary: dict[str, Any]) -> Calibration:
    return build_calibration(
        z=(abs(float(summary.get("z-step_um") or 0)), "um"),
        x=(summary.get("PixelSize_um"), "um"),
        t=(summary.get("Interval_ms"), "ms"),
    )
