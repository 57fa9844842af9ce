"""Masks as a ROI set for ImageJ's ROI Manager."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ctc_tool.core.result import Result
from ctc_tool.io.atomic import atomic_write_file, check_output_file
from ctc_tool.io.export.hyperstack import get_source_extent
from ctc_tool.utils.progress import track_progress

if TYPE_CHECKING:
    from roifile import ImagejRoi

ARCHIVE_COMMENT = b"rois-by-ctc-tool"
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4  # The segment types of a composite ROI's path.


def check_roi_path(path: Path) -> None:
    """Raise `InputError` unless `write_rois` may write to `path`."""
    check_output_file(path, _is_previous_output)


def write_rois(path: Path, result: Result) -> None:
    """Write one ROI per detection, or per slice of a 3D detection, in source coordinates."""
    with (
        atomic_write_file(path, _is_previous_output) as pending_path,
        zipfile.ZipFile(pending_path, "w") as archive,
    ):
        archive.comment = ARCHIVE_COMMENT
        for roi in _generate_rois(result):
            # A `ZipInfo` has a constant timestamp, so that equal results give equal files.
            archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes())


def _generate_rois(result: Result) -> Iterator["ImagejRoi"]:
    metadata = result.metadata
    is_3d, selected_z = len(metadata.shape) == 3, metadata.selection.z
    digit_count = max(4, len(str(max(get_source_extent(metadata)))))
    for track in track_progress(result.tracks, "Tracing outlines", len(result.tracks)):
        for t, node in enumerate(track.nodes, track.begin + metadata.frame_offset):
            attributes = result.lineage.nodes[node]
            mask = attributes["mask"]
            *_, top, left = np.add(mask.origin, metadata.coordinate_offset).tolist()
            planes = mask.pixels if is_3d else [mask.pixels]
            for z, plane in enumerate(planes, mask.origin[0] if is_3d else 0):
                if not plane.any():
                    continue
                roi = _create_roi(plane, left, top)
                # ImageJ counts from 1; position 0 shows a ROI in all channels or slices.
                roi.t_position = t + 1
                if is_3d or isinstance(selected_z, int):
                    roi.z_position = (selected_z if isinstance(selected_z, int) else z) + 1
                # On a plain stack, ImageJ reads the slice from a name that starts with N-Y-X.
                numbers = t + 1, (roi.top + roi.bottom) // 2, (roi.left + roi.right) // 2
                parts = [*(f"{number:0{digit_count}}" for number in numbers), f"track{track.label}"]
                parts += [f"z{z + 1}"] * is_3d + ["interpolated"] * bool(attributes["restored"])
                roi.name = "-".join(parts)
                yield roi


def _create_roi(pixels: np.ndarray, left: int, top: int) -> "ImagejRoi":
    """Return the ROI that encloses exactly the pixels of a 2D mask whose corner is (left, top)."""
    from roifile import ROI_TYPE, ImagejRoi

    # At twice the resolution, each contour pixel is next to one corner of the original grid.
    doubled = pixels.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    corners = [(contour[:, 0] + 1) // 2 + (left, top) for contour in contours]
    outlines = [
        points[(points != points[np.arange(-1, len(points) - 1)]).any(1)] for points in corners
    ]
    all_points = np.concatenate(outlines)
    roi = ImagejRoi()
    roi.left, roi.top = all_points.min(axis=0).tolist()
    roi.right, roi.bottom = all_points.max(axis=0).tolist()
    if len(outlines) == 1:
        roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(all_points)
        roi.integer_coordinates = (all_points - (roi.left, roi.top)).astype(np.int32)
        return roi
    path: list[int] = []
    for points in outlines:
        segments = np.column_stack([np.full(len(points), _LINE_TO), points])
        path += [_MOVE_TO, *segments.ravel()[1:].tolist(), _CLOSE]
    roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(path)
    roi.multi_coordinates = np.array(path, np.float32)
    return roi


def _is_previous_output(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == ARCHIVE_COMMENT
    except zipfile.BadZipFile:
        return False
