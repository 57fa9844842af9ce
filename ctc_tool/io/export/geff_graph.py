"""GEFF, the graph exchange format of napari plug-ins, traccuracy, motile and others."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.core.calibration import AXES, Calibration
from ctc_tool.core.table import Table, stack_columns
from ctc_tool.io.atomic import atomic_write_directory, check_output_directory
from ctc_tool.utils.version import __version__

METADATA_FILE = ".zattrs"


def check_geff_path(path: Path) -> None:
    """Raise `InputError` unless `write_geff` may write to `path`."""
    check_output_directory(path, _is_previous_output)


def write_geff(path: Path, cells: Table, links: Table, calibration: Calibration) -> None:
    """Write a GEFF graph with one node per row of `cells` and one edge per row of `links`.

    Coordinates are in pixels and frames; `calibration` is stored as the scales of the axes.
    """
    from geff.core_io import write_arrays
    from geff_spec import Axis, GeffMetadata

    node_table = {name: column for name, column in cells.items() if name != "confidence"}
    edge_table = {name: links[name] for name in ("confidence", "kind")}
    node_table["t"] = node_table.pop("frame")

    def create_axis(
        name: str, axis_type: Any, unit: str, scale: float | None, scaled_unit: str
    ) -> Axis:
        return Axis(
            name=name, type=axis_type, unit=unit, scale=scale, scaled_unit=scale and scaled_unit
        )

    metadata = GeffMetadata(
        directed=True,
        axes=[
            create_axis("t", "time", "frame", calibration.frame_interval, "minute"),
            *(
                create_axis(name, "space", "pixel", calibration.get_spacing(name), "micrometer")
                for name in AXES
                if name in node_table
            ),
        ],
        node_props_metadata={},
        edge_props_metadata={},
        # A GEFF tracklet spans gaps, so it corresponds to the column `cell`, not `track`.
        track_node_props={"tracklet": "cell", "lineage": "lineage"},
        extra={"ctc_tool": __version__},
    )
    node_ids = np.arange(len(node_table["t"]), dtype=np.uint64)
    with atomic_write_directory(
        path, _is_previous_output, _is_foreign_file, completion_markers=METADATA_FILE
    ) as pending_directory:
        node_properties = _build_properties(node_table)
        edge_ids = stack_columns(links, ("source", "target")).astype(np.uint64)
        # Without `overwrite`, geff rejects even an empty existing directory.
        write_arrays(
            pending_directory,
            node_ids,
            node_properties,
            edge_ids,
            _build_properties(edge_table),
            metadata,
            overwrite=True,
        )


def _build_properties(table: Table) -> dict[str, Any]:
    """Convert columns to geff's property dictionaries, with NaN marked as missing."""
    properties = {}
    for name, values in table.items():
        is_missing = values != values
        properties[name] = {"values": values, "missing": is_missing if is_missing.any() else None}
    return properties


def _is_previous_output(path: Path) -> bool:
    try:
        return "ctc_tool" in json.loads((path / METADATA_FILE).read_bytes())["geff"]["extra"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def _is_foreign_file(entry: Path) -> bool:
    return entry.name not in ("nodes", "edges")
