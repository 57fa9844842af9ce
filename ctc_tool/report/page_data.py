"""Conversion of a result to the JSON data that the page's scripts read."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ctc_tool.core.calibration import Calibration
from ctc_tool.core.mask import Mask, equivalent_diameter
from ctc_tool.core.result import Result
from ctc_tool.core.table import Table
from ctc_tool.core.tracks import Track, find_divisions, find_lineage_roots
from ctc_tool.core.tree_layout import compute_tree_rows
from ctc_tool.io.images.movie import Movie
from ctc_tool.measurement.cell_table import build_cell_table
from ctc_tool.measurement.cycles import build_cycle_table
from ctc_tool.measurement.survival import estimate_cycle_survival
from ctc_tool.report.review_items import ReviewList
from ctc_tool.report.style import TRAIL_FRAMES, extract_contours, get_lineage_color
from ctc_tool.report.units import DisplayUnits, format_frame_times, list_frame_numbers

# By track label, one [x, y, dx, dy, ...] per contour. Deltas compress better than vertices.
FrameContours = dict[int, list[list[int]]]

DEFAULT_DIAMETER = 20  # pixels, for a result without detections
SIGNIFICANT_DIGITS = 7


def build_page_data(
    result: Result, movie: Movie | None, review_lists: list[ReviewList], z: int | None = None
) -> dict[str, Any]:
    """Return the page's data, apart from its frames and contours.

    `time_axis`, `cycles` and `speed_quartiles` are in display units. All else is in pixels and
    frame indices of the result.

    Args:
        result: The result, with its calibration filled in.
        movie: Provides intensities and stage motion. With None, no frame is read.
        review_lists: At least one list, in the order of their tabs.
        z: The displayed slice of a 3D result; None for the projection.
    """
    metadata = result.metadata
    units = DisplayUnits.from_metadata(metadata)
    # With a frame interval of 1, `speed_um_per_min` is in micrometres per frame.
    timed_metadata = metadata.fill_calibration(Calibration(frame_interval=1))
    cell_table = build_cell_table(replace(result, metadata=timed_metadata), movie, extended=False)
    cycle_table = build_cycle_table(result)
    order = np.lexsort([cell_table["frame"], cell_table["track"]])
    cells_by_track = {name: column[order] for name, column in cell_table.items()}
    labels, first_rows = np.unique(cells_by_track["track"], return_index=True)
    fate_by_cell = dict(zip(cycle_table["cell"], cycle_table["fate"].tolist(), strict=True))
    track_fields = {
        label: {"first_detection": row, "fate": fate_by_cell[cells_by_track["cell"][row]]}
        for label, row in zip(labels.tolist(), first_rows.tolist(), strict=True)
    }
    return {
        **build_movie_data(result, z),
        **build_lineage_data(result.tracks, track_fields, cells_by_track),
        "channels": _serialize_channels(cells_by_track, movie) if movie else [],
        "cycles": _serialize_cycle_survival(cycle_table, units),
        "speed_quartiles": _compute_speed_quartiles(cell_table, units, timed_metadata.calibration),
        "review_lists": review_lists,
    }


def build_movie_data(result: Result, z: int | None) -> dict[str, Any]:
    """Return the part of `build_page_data` that describes the movie's size, times and units."""
    metadata = result.metadata
    units = DisplayUnits.from_metadata(metadata)
    return {
        "shape": metadata.shape[-2:],
        "z": z,
        "frame_numbers": list(list_frame_numbers(metadata)),
        "frame_times": format_frame_times(metadata),
        "time_axis": {
            "title": f"Time ({units.time_unit})" if units.time_unit else "Frame",
            "origin": metadata.frame_offset * units.frame_interval,
            "step": units.frame_interval,
        },
        "units": asdict(units),
        "diameter": _compute_median_diameter(result),
        "trail_frames": TRAIL_FRAMES,
    }


def build_lineage_data(
    tracks: list[Track], track_fields: dict[int, dict[str, Any]], cells: Table
) -> dict[str, Any]:
    """Return the `counts`, `tracks` and `detections` of `build_page_data`.

    Args:
        tracks: All tracks, sorted by first frame.
        track_fields: By label, the `fate` of the track's cell, and `first_detection`, which is the
            track's first row in `cells`.
        cells: The cell table's centroids, `area`, `restored` and `confidence`. The rows of a track
            are contiguous and sorted by frame.
    """
    roots, rows = find_lineage_roots(tracks), compute_tree_rows(tracks)
    return {
        "counts": {
            "Detections": sum(len(track.nodes) for track in tracks),
            "Tracks": len(tracks),
            "Divisions": len(find_divisions(tracks)),
        },
        "tracks": [
            {
                **{name: getattr(track, name) for name in ("label", "begin", "end", "parent")},
                "root": roots[track.label],
                "row": round(rows[track.label], 2),
                "color": f"#{bytes(get_lineage_color(roots[track.label])).hex()}",
                **track_fields[track.label],
            }
            for track in sorted(tracks, key=lambda track: track.label)
        ],
        "detections": _serialize_detections(cells),
    }


def group_masks_by_frame(result: Result) -> list[dict[int, Mask]]:
    """Return, for each frame, its masks by track label."""
    mask_by_node = dict(result.lineage.nodes(data="mask"))
    frames: list[dict[int, Mask]] = [{} for _ in range(result.metadata.frame_count)]
    for track in result.tracks:
        for t, node in enumerate(track.nodes, track.begin):
            frames[t][track.label] = mask_by_node[node]
    return frames


def encode_frame_contours(masks: dict[int, Mask], z: int | None = None) -> FrameContours:
    """Return the contours of one frame's `masks`. Masks outside slice `z` are omitted."""
    contours_by_label = {label: extract_contours(mask, z) for label, mask in masks.items()}
    return {
        label: [
            contour[0].tolist() + (contour[1:] - contour[:-1]).ravel().tolist()
            for contour in contours
        ]
        for label, contours in contours_by_label.items()
        if contours
    }


def _compute_median_diameter(result: Result) -> float:
    """Return the median diameter in pixels of the masks, projected along z."""
    areas = [
        mask.area if len(mask.shape) == 2 else mask.pixels.any(0).sum()
        for _, mask in result.lineage.nodes(data="mask")
    ]
    return float(equivalent_diameter(np.median(areas))) if areas else DEFAULT_DIAMETER


def _serialize_detections(cells: Table) -> dict[str, list[Any]]:
    return {
        **{axis: cells[axis].round(1).tolist() for axis in "zyx" if axis in cells},
        "area": _serialize_floats(cells["area"]),
        "interpolated": cells["restored"].astype(int).tolist(),
        "confidence": _serialize_floats(cells["confidence"].round(2)),
    }


def _serialize_channels(cells: Table, movie: Movie) -> list[dict[str, Any]]:
    return [
        {
            "name": name or f"channel {number}",
            "mean_intensity": _serialize_floats(cells[f"mean_intensity_c{number}"]),
        }
        for number, name in zip(movie.channel_numbers, movie.channel_names, strict=True)
    ]


def _serialize_cycle_survival(cycle_table: Table, units: DisplayUnits) -> dict[str, Any]:
    """Return the Kaplan-Meier curve as [time since birth, fraction undivided], with its median."""
    curve = estimate_cycle_survival(cycle_table)
    times = np.unique(np.r_[0, curve.times, curve.max_time])
    columns = map(_serialize_floats, (times * units.frame_interval, curve.evaluate_at(times)))
    return {
        "survival": list(zip(*columns, strict=True)),
        "median": None if math.isnan(curve.median) else curve.median * units.frame_interval,
        "complete_count": curve.event_count,
        "censored_count": curve.censored_count,
    }


def _compute_speed_quartiles(
    cell_table: Table, units: DisplayUnits, calibration: Calibration
) -> list[list[float | None]]:
    """Return [frame, Q1, median, Q3], in `units.speed_unit`, for each frame that has speeds.

    `cell_table` is sorted by frame, and was measured with `calibration`.
    """
    frame_speeds = cell_table["speed"]
    if "speed_um_per_min" in cell_table:
        frame_speeds = cell_table["speed_um_per_min"] * calibration.frame_interval
    has_speed = ~np.isnan(frame_speeds) & (cell_table["link_kind"] != "division")
    frames, starts = np.unique(cell_table["frame"][has_speed], return_index=True)
    speeds_by_frame = np.split(frame_speeds[has_speed] / units.frame_interval, starts)[1:]
    return [
        [t, *_serialize_floats(np.percentile(speeds, [25, 50, 75]))]
        for t, speeds in zip(frames.tolist(), speeds_by_frame, strict=True)
    ]


def _serialize_floats(values: np.ndarray) -> list[float | None]:
    """Return `values` with `SIGNIFICANT_DIGITS`, and None for values that JSON cannot express."""
    return [
        float(f"{value:.{SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else None
        for value in values.tolist()
    ]
