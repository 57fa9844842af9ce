"""Export to TrackMate XML, for Fiji. A TrackMate track corresponds to a whole lineage."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from ctc_tool.core.mask import equivalent_diameter
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.spacing import get_spacing
from ctc_tool.core.table import Table, select_rows
from ctc_tool.io.atomic import atomic_write_file, check_output_file
from ctc_tool.io.export.csv_tables import format_rows
from ctc_tool.io.export.hyperstack import get_source_extent, provide_hyperstack
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.text import match_file_header

XML_HEADER = '<?xml version="1.0" encoding="UTF-8"?>\n<!-- Written by ctc-tool -->\n'
# The quality and link cost that TrackMate gives to manually created spots and links.
UNKNOWN_SCORE = -1.0
FEATURE_DIMENSIONS = {
    **dict.fromkeys(("POSITION_X", "POSITION_Y", "POSITION_Z"), "POSITION"),
    **dict.fromkeys(("POSITION_T", "EDGE_TIME"), "TIME"),
    **dict.fromkeys(("RADIUS", "MAJOR_AXIS", "MINOR_AXIS", "PERIMETER"), "LENGTH"),
    **dict.fromkeys(("AREA", "SURFACE_AREA"), "AREA"),
    "QUALITY": "QUALITY",
    "LINK_COST": "COST",
    "SPEED": "VELOCITY",
}
_INTENSITY_COLUMN_PATTERN = re.compile(r"(\w+)_intensity_c(\d+)")

_is_previous_output = match_file_header(XML_HEADER.encode())


def check_trackmate_path(path: Path) -> None:
    """Raise `InputError` unless `write_trackmate` may write to `path`."""
    check_output_file(path, _is_previous_output)


def write_trackmate(
    path: Path,
    cells: Table,
    links: Table,
    mask_areas: np.ndarray,
    metadata: RunMetadata,
    movie: Movie | None,
) -> None:
    """Write one spot per row of `cells` and one edge per row of `links`.

    Lengths are in micrometres if the spacing of every axis is known, else in pixels. Times are in
    minutes if the frame interval is known, else in frames.

    Args:
        path: The XML file. A hyperstack may be written beside it; see `provide_hyperstack`.
        cells: The cell table, sorted by frame, in source coordinates.
        links: The link table, with the distances.
        mask_areas: (rows,) the pixel counts that size the spots, also the interpolated ones.
        metadata: The result's metadata.
        movie: The result's images, or None.
    """
    spacing, frame_interval = get_spacing(metadata), metadata.calibration.frame_interval
    spots = _build_spot_table(cells, mask_areas, spacing, frame_interval or 1.0)
    edge_lineages = cells["lineage"][links["target"]]
    edge_order = np.argsort(edge_lineages, kind="stable")
    edges = select_rows(_build_edge_table(links, spots, spacing is not None), edge_order)
    lineage_ids, edge_counts = np.unique(edge_lineages, return_counts=True)
    tracks = {"TRACK_ID": lineage_ids, "TRACK_INDEX": np.arange(len(lineage_ids))}
    image_path, image_shape = None, get_source_extent(metadata)
    if movie is not None:
        image_path, image_shape = provide_hyperstack(path, movie, metadata, spacing)

    # Spots and edges are streamed as text, because an element tree needs kilobytes for each.
    def generate_lines() -> Iterator[str]:
        spatial_unit = "pixel" if spacing is None else "micron"
        time_unit = "min" if frame_interval else "frame"
        yield f'{XML_HEADER}<TrackMate version="7.0.0">\n  <Log>Tracked by ctc-tool.</Log>'
        yield f'  <Model spatialunits="{spatial_unit}" timeunits="{time_unit}">'
        yield _format_element(_declare_features({"Spot": spots, "Edge": edges, "Track": tracks}), 2)
        yield f'    <AllSpots nspots="{len(mask_areas)}">'
        spot_ids = {"ID": np.arange(len(mask_areas)), "name": cells["track"]}
        spot_rows = _format_attributes(spot_ids | spots)
        for t, spot_count in zip(*np.unique(cells["frame"], return_counts=True), strict=True):
            yield f'      <SpotsInFrame frame="{t}">'
            yield from (f"        <Spot {row} />" for row in islice(spot_rows, spot_count))
            yield "      </SpotsInFrame>"
        yield "    </AllSpots>\n    <AllTracks>"
        edge_rows, track_rows = _format_attributes(edges), _format_attributes(tracks)
        for lineage_id, edge_count in zip(lineage_ids, edge_counts, strict=True):
            yield f'      <Track name="Lineage {lineage_id}" {next(track_rows)}>'
            yield from (f"        <Edge {row} />" for row in islice(edge_rows, edge_count))
            yield "      </Track>"
        yield "    </AllTracks>\n    <FilteredTracks>"
        yield from (f'      <TrackID TRACK_ID="{lineage_id}" />' for lineage_id in lineage_ids)
        yield "    </FilteredTracks>\n  </Model>"
        radius = np.median(spots["RADIUS"]) if len(mask_areas) else 1.0
        yield _format_element(_build_settings(metadata, image_path, image_shape, radius), 1)
        yield '  <GUIState state="ConfigureViews" />'
        yield '  <DisplaySettings>{"name": "ctc-tool"}</DisplaySettings>\n</TrackMate>'

    with (
        atomic_write_file(path, _is_previous_output) as pending_path,
        pending_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(f"{line}\n" for line in generate_lines())


def _build_spot_table(
    cells: Table, mask_areas: np.ndarray, spacing: np.ndarray | None, time_scale: float
) -> Table:
    """Return the spot features: in micrometres with `spacing`, else in pixels."""
    spot_count, is_3d = len(mask_areas), "z" in cells
    suffix, pixel_volume = ("", 1.0) if spacing is None else ("_um", spacing.prod())
    spots = {
        "FRAME": cells["frame"],
        "POSITION_T": cells["frame"] * time_scale,
        **{
            f"POSITION_{axis}": cells.get(axis.lower() + suffix, np.zeros(spot_count))
            for axis in "XYZ"
        },
        "RADIUS": equivalent_diameter(mask_areas * pixel_volume, 2 + is_3d) / 2,
        "QUALITY": np.nan_to_num(cells["confidence"], nan=UNKNOWN_SCORE),
        "VISIBILITY": np.ones(spot_count, int),
        "LABEL": cells["track"],
        "RESTORED": cells["restored"].astype(int),
        "VOLUME" if is_3d else "AREA": cells["area"] * pixel_volume,
        "MAJOR_AXIS": cells[f"major_axis{suffix}"],
        "MINOR_AXIS": cells[f"minor_axis{suffix}"],
        "SOLIDITY": cells["solidity"],
    }
    if is_3d:
        spots["SURFACE_AREA"] = cells["surface_area" if spacing is None else "surface_area_um2"]
    else:
        spots["PERIMETER"] = cells[f"perimeter{suffix}"]
    channel_indices: dict[str, int] = {}
    for name, column in cells.items():
        if match := _INTENSITY_COLUMN_PATTERN.fullmatch(name):
            channel = channel_indices.setdefault(match[2], len(channel_indices) + 1)
            statistic = "TOTAL" if match[1] == "sum" else match[1].upper()
            spots[f"{statistic}_INTENSITY_CH{channel}"] = column
    return spots


def _build_edge_table(links: Table, spots: Table, is_calibrated: bool) -> Table:
    """Return the edge features. `is_calibrated` tells whether `spots` are in micrometres."""
    sources, targets = links["source"], links["target"]
    times = spots["POSITION_T"]
    return {
        "SPOT_SOURCE_ID": sources,
        "SPOT_TARGET_ID": targets,
        "LINK_COST": np.nan_to_num(1 - links["confidence"], nan=UNKNOWN_SCORE),
        "EDGE_TIME": (times[sources] + times[targets]) / 2,
        "SPEED": links["distance_um" if is_calibrated else "distance"]
        / (times[targets] - times[sources]),
    }


def _format_attributes(table: Table) -> Iterator[str]:
    """Yield the XML attributes of each row of a numeric table, without the NaN values."""
    for row in format_rows(list(table.values())):
        yield " ".join([f'{name}="{text}"' for name, text in zip(table, row, strict=True) if text])


def _format_element(element: Element, level: int) -> str:
    indent(element, level=level)
    return "  " * level + tostring(element, "unicode")


def _declare_features(tables: dict[str, Table]) -> Element:
    """Return `FeatureDeclarations` for the columns of `tables`, which is keyed by element kind."""
    declarations = Element("FeatureDeclarations")
    for kind, table in tables.items():
        features = SubElement(declarations, f"{kind}Features")
        for feature, column in table.items():
            name = feature.replace("_", " ").capitalize()
            dimension = (
                "INTENSITY" if "INTENSITY" in feature else FEATURE_DIMENSIONS.get(feature, "NONE")
            )
            is_int = str(column.dtype.kind == "i").lower()
            attributes = {"name": name, "shortname": name, "dimension": dimension, "isint": is_int}
            SubElement(features, "Feature", feature=feature, attrib=attributes)
    return declarations


def _build_settings(
    metadata: RunMetadata, image_path: Path | None, image_shape: tuple[int, ...], radius: float
) -> Element:
    """Return the `Settings` that Fiji's loader requires. `image_shape` is (t, z, y, x)."""
    frame_count, depth, height, width = image_shape
    spacing = get_spacing(metadata)
    scale_z, scale_y, scale_x = [1.0, 1.0, 1.0, *([] if spacing is None else spacing)][-3:]
    settings = Element("Settings")

    def add_element(tag: str, **attributes: Any) -> Element:
        return SubElement(settings, tag, {name: str(value) for name, value in attributes.items()})

    add_element(
        "ImageData",
        filename=image_path.name if image_path else "",
        folder=image_path.absolute().parent if image_path else "",
        width=width,
        height=height,
        nslices=depth,
        nframes=frame_count,
        pixelwidth=scale_x,
        pixelheight=scale_y,
        voxeldepth=scale_z,
        timeinterval=metadata.calibration.frame_interval or 1.0,
    )
    bounds: dict[str, int] = {}
    for axis, size in zip("tzyx", image_shape, strict=True):
        bounds |= {f"{axis}start": 0, f"{axis}end": size - 1}
    add_element("BasicSettings", **bounds)
    add_element("DetectorSettings", DETECTOR_NAME="MANUAL_DETECTOR", RADIUS=f"{radius:.7g}")
    add_element("InitialSpotFilter", feature="QUALITY", value=UNKNOWN_SCORE, isabove="true")
    add_element("SpotFilterCollection")
    add_element("TrackerSettings", TRACKER_NAME="MANUAL_TRACKER")
    add_element("TrackFilterCollection")
    analyzers = add_element("AnalyzerCollection")
    for kind in ("Spot", "Edge", "Track"):
        SubElement(analyzers, f"{kind}Analyzers")
    return settings
