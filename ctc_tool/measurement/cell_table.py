"""The table with one row per cell per frame, and the table of links between its rows."""

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.spacing import get_spacing
from ctc_tool.core.table import Table
from ctc_tool.io.images.movie import Movie
from ctc_tool.measurement.frame_pass import measure_frames
from ctc_tool.measurement.motion import compute_speeds
from ctc_tool.measurement.tracklets import group_tracklets

# These columns come first, in this order, followed by the mean intensities.
LEADING_COLUMNS = (
    *("frame", "track", "parent", "cell", "lineage", "node", "z", "y", "x", "area"),
    *("major_axis", "minor_axis", "eccentricity", "speed", "restored", "confidence"),
    *("time_min", "z_um", "y_um", "x_um", "area_um2", "volume_um3"),
    *("major_axis_um", "minor_axis_um", "speed_um_per_min"),
)


def build_cell_table(
    result: Result,
    movie: Movie | None = None,
    *,
    extended: bool = True,
    ring_width: float | None = None,
) -> Table:
    """Return the rows sorted by frame, then track. Unknown values are NaN.

    `node` is the node in the lineage; docs/exports.md lists the other columns. Frames and
    positions are those of the result, without the offsets of its selection.

    Args:
        result: Its calibration determines the columns in physical units.
        movie: The result's images, for intensities and the correction for stage motion.
        extended: Whether to measure boundaries, solidity, and intensities other than the mean.
        ring_width: In pixels along x. Default: a quarter of the median cell diameter.
    """
    metadata = result.metadata
    table = _build_identifier_columns(result)
    nodes = [result.lineage.nodes[node] for node in table["node"].tolist()]
    masks = [node["mask"] for node in nodes]
    axes = AXES[-len(metadata.shape) :]
    positions = np.array([mask.position for mask in masks]).reshape(-1, len(axes))
    table |= dict(zip(axes, positions.T, strict=True))
    table["restored"] = np.array([node["restored"] for node in nodes], bool)

    links = build_link_table(result, table)
    table["confidence"] = np.full(len(nodes), np.nan)
    table["link_kind"] = np.full(len(nodes), "", "U8")
    table["confidence"][links["target"]] = links["confidence"]
    table["link_kind"][links["target"]] = links["kind"]

    measurements, stage_offsets = measure_frames(
        metadata, table["frame"], masks, movie, extended, ring_width
    )
    measurements["area"] = np.array([mask.area for mask in masks], float)
    for column in measurements.values():
        column[table["restored"]] = np.nan
    table |= measurements
    if movie is not None:
        table["stage_y"], table["stage_x"] = stage_offsets[table["frame"]].T

    table |= compute_speeds(table, links, metadata)
    if (spacing := get_spacing(metadata)) is not None:
        table["area_um2" if len(axes) == 2 else "volume_um3"] = table["area"] * spacing.prod()
    table |= compute_calibrated_coordinates(table, metadata)
    leading_names = [name for name in LEADING_COLUMNS if name in table]
    leading_names += [name for name in table if name.startswith("mean_intensity")]
    return {name: table[name] for name in leading_names} | table


def build_link_table(result: Result, cells: Table) -> Table:
    """Return the sorted links: `source` and `target` rows of `cells`, `confidence`, `kind`."""
    row_by_node = {node: row for row, node in enumerate(cells["node"].tolist())}
    dtype = np.dtype([("source", int), ("target", int), ("confidence", float), ("kind", "U8")])
    links = np.fromiter(
        (
            (row_by_node[source], row_by_node[target], link["confidence"], link["kind"])
            for source, target, link in result.lineage.edges(data=True)
        ),
        dtype,
    )
    order = np.lexsort([links["target"], links["source"]])
    return {name: links[name][order] for name in dtype.names or ()}


def compute_calibrated_coordinates(cells: Table, metadata: RunMetadata) -> Table:
    """Return `time_min` and the `_um` twins of the centroid, where they are calibrated."""
    calibration = metadata.calibration
    frame_interval = calibration.frame_interval
    columns = {"time_min": cells["frame"] * frame_interval} if frame_interval else {}
    for axis in AXES:
        if axis in cells and (spacing := calibration.get_spacing(axis)):
            columns[f"{axis}_um"] = cells[axis] * spacing
    return columns


def _build_identifier_columns(result: Result) -> Table:
    rows = np.fromiter(
        (
            (t, track.label, track.parent, tracklet.cell, tracklet.lineage, node)
            for tracklet in group_tracklets(result)
            for track in tracklet.tracks
            for t, node in enumerate(track.nodes, track.begin)
        ),
        np.dtype((np.int64, 6)),
    )
    columns = rows[np.lexsort([rows[:, 1], rows[:, 0]])].T
    return dict(zip(LEADING_COLUMNS[:6], columns, strict=True))
