"""Reading of the cell positions and links in TrackMate XML and GEFF files."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError, iterparse

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError

_PIXEL_UNITS = (None, "", "pixel", "pixels", "px")
_MICROMETER_UNITS = ("micron", "microns", "micrometer", "um", "µm", "μm")
_TRACKMATE_SPACING_KEYS = ("voxeldepth", "pixelheight", "pixelwidth")


@dataclass(frozen=True)
class TrackGraph:
    """The nodes and edges of another tool's file.

    Attributes:
        name: The file's path, for messages.
        points: The source point, in frames and pixels, by node ID.
        edges: Pairs of node IDs, in either order.
    """

    name: str
    points: dict[int, tuple[float, ...]]
    edges: list[tuple[int, int]]


def read_trackmate(path: Path, metadata: RunMetadata) -> TrackGraph:
    """Read all spots and edges, also those that TrackMate's filters hide.

    Args:
        metadata: That of the result, for the axes and for the spacing if the file has none.
    """
    axes = AXES[-len(metadata.shape) :]
    spots, edges, settings = {}, [], dict[str, str]()
    try:
        for _, element in iterparse(path):
            values = element.attrib
            if element.tag == "Spot":
                keys = ("FRAME", *(f"POSITION_{axis.upper()}" for axis in axes))
                spots[int(values["ID"])] = [float(values[key]) for key in keys]
            elif element.tag == "Edge":
                edges.append((int(values["SPOT_SOURCE_ID"]), int(values["SPOT_TARGET_ID"])))
            elif element.tag in ("Model", "ImageData"):
                settings |= values
            element.clear()
        unit = settings["spatialunits"]
        scales = [
            float(settings[key])
            if key in settings and unit not in _PIXEL_UNITS
            else _get_pixel_size(axis, unit, metadata)
            for axis, key in zip(axes, _TRACKMATE_SPACING_KEYS[-len(axes) :], strict=True)
        ]
    except (OSError, ParseError, KeyError, ValueError) as error:
        raise _create_read_error(path, "TrackMate XML", error) from error
    return _create_graph(path, list(spots), np.array(list(spots.values())), [1, *scales], edges)


def read_geff(path: Path, metadata: RunMetadata) -> TrackGraph:
    """Read a GEFF graph whose axes are in frames or minutes, and in pixels or micrometres."""
    from geff import GeffReader

    try:
        reader = GeffReader(path)
        axes = {axis.name.lower(): axis for axis in reader.metadata.axes or ()}
        time_axis = next((axis for axis in axes.values() if axis.type == "time"), None) or axes["t"]
        space_axes = [axes[name] for name in AXES[-len(metadata.shape) :]]
        names = [axis.name for axis in (time_axis, *space_axes)]
        reader.read_node_props(names)
        graph = reader.build()
        frame_length = {None: 1, "frame": 1, "minute": metadata.frame_interval}.get(time_axis.unit)
        if frame_length is None:
            raise ValueError(f"the time unit {time_axis.unit!r} cannot be converted to frames")
        scales = [_get_pixel_size(axis.name.lower(), axis.unit, metadata) for axis in space_axes]
    except (OSError, KeyError, ValueError) as error:
        raise _create_read_error(path, "GEFF", error) from error
    coordinates = np.column_stack([graph["node_props"][name]["values"] for name in names])
    edges = list(map(tuple, graph["edge_ids"].tolist()))
    return _create_graph(
        path, graph["node_ids"].tolist(), coordinates, [frame_length, *scales], edges
    )


def _get_pixel_size(axis: str, unit: str | None, metadata: RunMetadata) -> float:
    """Return the size of a pixel in `unit`."""
    if unit in _PIXEL_UNITS:
        return 1.0
    if unit in _MICROMETER_UNITS and (spacing := metadata.calibration.get_spacing(axis)):
        return spacing
    raise ValueError(f"the unit {unit!r} of {axis} cannot be converted to the result's pixels")


def _create_graph(
    path: Path,
    node_ids: list[int],
    coordinates: np.ndarray,
    scales: list[float],
    edges: list[tuple[int, int]],
) -> TrackGraph:
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = coordinates.reshape(-1, len(scales)) / scales
    if not np.isfinite(rows).all():
        raise InputError(f"{path} has a position that is not finite, or a pixel size of 0.")
    points = {
        node_id: (round(t), *position)
        for node_id, (t, *position) in zip(node_ids, rows.round(3).tolist(), strict=True)
    }
    if unknown_ids := {node_id for edge in edges for node_id in edge} - points.keys():
        raise InputError(f"{path} has an edge to the node {min(unknown_ids)}, which it lacks.")
    return TrackGraph(str(path), points, edges)


def _create_read_error(path: Path, format_name: str, error: Exception) -> InputError:
    reason = f"{error} is missing" if isinstance(error, KeyError) else error
    return InputError(f"{path} cannot be read as {format_name}: {reason}.")
