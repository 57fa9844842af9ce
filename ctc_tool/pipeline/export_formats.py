"""The export formats: how each checks its output path and writes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ctc_tool.core.table import Table, select_rows
from ctc_tool.errors import InputError
from ctc_tool.io.export.geff_graph import check_geff_path, write_geff
from ctc_tool.io.export.imagej_rois import check_roi_path, write_rois
from ctc_tool.io.export.lineage_figure import check_figure_path, write_lineage_figure
from ctc_tool.io.export.newick import check_newick_path, write_newick
from ctc_tool.io.export.trackmate import check_trackmate_path, write_trackmate
from ctc_tool.measurement.tables import TABLE_KINDS, Measurements
from ctc_tool.utils.arguments import format_argument

# The table of each CSV format. These formats accept many results.
TABLE_FORMATS = {"csv" if name == "cells" else name: kind for name, kind in TABLE_KINDS.items()}


@dataclass(frozen=True)
class TreeOptions:
    """The arguments `lineages` and `color_by` of `export_results`."""

    lineages: Sequence[int] | None = None
    color_by: str | None = None


@dataclass(frozen=True)
class FileFormat:
    """A format that holds one result.

    Attributes:
        suffixes: The file name suffixes that select the format.
        check_path: Raises `InputError` unless the output path may be written.
        write: Writes the output.
        uses_images: Whether the output depends on the movie's pixels, regardless of `color_by`.
        tree_options: The fields of `TreeOptions` that apply.
    """

    suffixes: tuple[str, ...]
    check_path: Callable[[Path], None]
    write: Callable[[Path, Measurements, TreeOptions], None]
    uses_images: bool = False
    tree_options: tuple[str, ...] = ()


def _export_geff(path: Path, tables: Measurements, _: TreeOptions) -> None:
    write_geff(path, tables.cells, tables.links, tables.result.metadata.calibration)


def _export_trackmate(path: Path, tables: Measurements, _: TreeOptions) -> None:
    metadata = tables.result.metadata
    write_trackmate(path, tables.cells, tables.links, tables.mask_areas, metadata, tables.movie)


def _export_rois(path: Path, tables: Measurements, _: TreeOptions) -> None:
    write_rois(path, tables.result)


def _export_newick(path: Path, tables: Measurements, options: TreeOptions) -> None:
    write_newick(path, _select_lineages(tables.cycles, options.lineages))


def _export_figure(format: str, path: Path, tables: Measurements, options: TreeOptions) -> None:
    cycles, cells = _select_lineages(tables.cycles, options.lineages), tables.cells
    if options.color_by is not None:
        cells = cells | {options.color_by: _get_color_column(tables, options.color_by)}
    cells = _select_lineages(cells, options.lineages)
    frame_interval = tables.result.metadata.calibration.frame_interval
    write_lineage_figure(path, format, cells, cycles, frame_interval, options.color_by)


def _select_lineages(table: Table, lineages: Sequence[int] | None) -> Table:
    """Return the rows of the lineages that contain one of the cells with the IDs `lineages`."""
    if lineages is None:
        return table
    if unknown_ids := np.setdiff1d(lineages, table["cell"]).tolist():
        raise InputError(
            f"{format_argument('lineages')} has IDs of no cell: {', '.join(map(str, unknown_ids))}."
            " Use values of the `lineage` or `cell` column of the cycles table."
        )
    roots = table["lineage"][np.isin(table["cell"], lineages)]
    return select_rows(table, np.isin(table["lineage"], roots))


def _get_color_column(tables: Measurements, name: str) -> np.ndarray:
    """Return a column of `cells`, `cycles` or `tracks`, with one value per row of `cells`."""
    if name in tables.cells:
        return tables.cells[name]
    for table in (tables.cycles, tables.tracks):
        if name in table:
            value_by_cell = dict(zip(table["cell"].tolist(), table[name].tolist(), strict=True))
            cell_ids = tables.cells["cell"].tolist()
            return np.array([value_by_cell.get(cell, np.nan) for cell in cell_ids])
    hint = f" Intensities require {format_argument('images')}." if tables.movie is None else ""
    raise InputError(
        f"{format_argument('color_by', name)} is not a column.{hint} Choose from "
        f"{', '.join(tables.cells | tables.cycles | tables.tracks)}."
    )


FILE_FORMATS = {
    "geff": FileFormat((".geff", ".zarr"), check_geff_path, _export_geff, uses_images=True),
    "trackmate": FileFormat((".xml",), check_trackmate_path, _export_trackmate, uses_images=True),
    "rois": FileFormat((".zip",), check_roi_path, _export_rois),
    "newick": FileFormat(
        (".nwk", ".newick"), check_newick_path, _export_newick, tree_options=("lineages",)
    ),
    **{
        name: FileFormat(
            (f".{name}",),
            check_figure_path,
            partial(_export_figure, name),
            tree_options=("lineages", "color_by"),
        )
        for name in ("svg", "pdf")
    },
}
EXPORT_FORMATS = (*TABLE_FORMATS, *FILE_FORMATS)
