"""Lineage trees as a vector figure: time runs to the right, and each cell is a horizontal line."""

import mmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ctc_tool.core.table import Table
from ctc_tool.core.tracks import Track
from ctc_tool.core.tree_layout import compute_tree_rows
from ctc_tool.io.atomic import atomic_write_file, check_output_file
from ctc_tool.io.figures import FIGURE_CREATOR, create_figure, encode_figure, get_category_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Inches. 200 is the maximum page size of a PDF file.
FIGURE_WIDTH, ROW_HEIGHT, MARGIN_HEIGHT, MAX_FIGURE_HEIGHT = 7.5, 0.2, 1.4, 200
LINE_COLOR, UNKNOWN_COLOR = "#333333", "#c8c8c8"
# The colour scale spans these percentiles, so that a few outliers do not compress it.
COLOR_PERCENTILES = (1, 99)
FATE_MARKERS = {"lost": ("x", "lost or died"), "left": (">", "left the field")}


def check_figure_path(path: Path) -> None:
    """Raise `InputError` unless `write_lineage_figure` may write to `path`."""
    check_output_file(path, _is_previous_output)


def write_lineage_figure(
    path: Path,
    format: str,
    cells: Table,
    cycles: Table,
    frame_interval: float | None,
    color_by: str | None,
) -> None:
    """Draw whole lineages.

    Args:
        path: The output file.
        format: "svg" or "pdf".
        cells: Their rows of the cell table.
        cycles: Their rows of the cycle table.
        frame_interval: Minutes between frames, or None.
        color_by: The column of `cells` that colours the lines, or None.
    """
    identifiers = (cycles[name].tolist() for name in ("cell", "birth", "mother", "cycle_length"))
    row_by_cell = compute_tree_rows(
        [
            Track(cell, birth, mother, [0] * length)
            for cell, birth, mother, length in zip(*identifiers, strict=True)
        ]
    )
    row_count = max(row_by_cell.values(), default=0) + 1
    row_height = min(ROW_HEIGHT, (MAX_FIGURE_HEIGHT - MARGIN_HEIGHT) / row_count)
    time_scale, time_label = 1.0, "Frame"
    if frame_interval:
        is_long = frame_interval * cycles["end"].max(initial=0) > 180
        time_scale = frame_interval / 60 if is_long else frame_interval
        time_label = "Time (h)" if is_long else "Time (min)"

    with create_figure(FIGURE_WIDTH, MARGIN_HEIGHT + row_height * row_count) as figure:
        axes = figure.subplots()
        rows = np.array([row_by_cell[cell] for cell in cycles["cell"].tolist()])
        row_points = 72 * row_height
        handles = _draw_skeleton(axes, cycles, rows, time_scale, row_points)
        colors, color_handles = _map_colors(axes, cells, color_by)
        _draw_detections(axes, cells, row_by_cell, colors, time_scale, row_points / 4)
        axes.set(xlabel=time_label, yticks=[], ylim=(row_count, -1))
        axes.margins(x=0.03)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x", color="#eeeeee")
        axes.set_axisbelow(True)
        axes.tick_params(labeltop=row_height * row_count > FIGURE_WIDTH)
        if handles := color_handles + handles:
            figure.legend(handles=handles, loc="outside upper center", ncols=4)
        content = encode_figure(figure, format)
    with atomic_write_file(path, _is_previous_output) as pending_path:
        pending_path.write_bytes(content)


def _draw_skeleton(
    axes: "Axes", cycles: Table, rows: np.ndarray, time_scale: float, row_points: float
) -> list[Any]:
    """Draw divisions, gaps, cell IDs and fates, and return the legend's handles."""
    index_by_cell = {cell: index for index, cell in enumerate(cycles["cell"].tolist())}
    births, ends = cycles["birth"] * time_scale, (cycles["end"] + 1) * time_scale
    daughters = np.flatnonzero(cycles["mother"])
    mothers = np.array([index_by_cell[cell] for cell in cycles["mother"][daughters].tolist()], int)
    starts = births.copy()
    starts[daughters] = ends[mothers]
    style: dict[str, Any] = {"colors": LINE_COLOR, "linewidths": row_points / 16, "zorder": 1}
    axes.vlines(ends[mothers], rows[mothers], rows[daughters], **style)
    has_gap = (cycles["missed_frames"] > 0) | (starts < births)
    axes.hlines(rows[has_gap], starts[has_gap], ends[has_gap], linestyles="dotted", **style)
    for cell, birth, row in zip(index_by_cell, births, rows, strict=True):
        font_size, offset = max(0.45 * row_points, 1), (0.12 * row_points, 0.2 * row_points)
        label = axes.annotate(
            str(cell), (birth, row), offset, "data", "offset points", size=font_size
        )
        label.set_in_layout(False)
    return [
        axes.scatter(
            ends[has_fate],
            rows[has_fate],
            row_points * 2,
            LINE_COLOR,
            marker=marker,
            label=text,
            linewidths=1,
            zorder=3,
        )
        for fate, (marker, text) in FATE_MARKERS.items()
        if (has_fate := cycles["fate"] == fate).any()
    ]


def _map_colors(axes: "Axes", cells: Table, column: str | None) -> tuple[np.ndarray, list[Any]]:
    """Return the (rows, 4) RGBA colours and the legend's handles. Numbers get a colour bar."""
    from matplotlib import cm, colormaps, colors, lines, ticker

    if column is None:
        return np.tile(colors.to_rgba(LINE_COLOR), (len(cells["cell"]), 1)), []
    values = cells[column]
    if values.dtype.kind in "bU":
        categories, indices = np.unique(values, return_inverse=True)
        palette = get_category_colors(len(categories))
        handles = [
            lines.Line2D([], [], color=color, linewidth=3, label=f"{column}: {category or 'none'}")
            for category, color in zip(categories.astype(str), palette, strict=True)
        ]
        return colors.to_rgba_array(palette)[indices], handles
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    is_integer = values.dtype.kind == "i"
    low, high = np.percentile(known, (0, 100) if is_integer else COLOR_PERCENTILES)
    colormap = colormaps["viridis"].with_extremes(bad=UNKNOWN_COLOR)
    mapping = cm.ScalarMappable(colors.Normalize(low, high), colormap)
    height = axes.figure.bbox.height / axes.figure.dpi
    axes.figure.colorbar(
        mapping,
        ax=axes,
        label=column,
        location="top",
        shrink=0.5,
        pad=0.1 / height,
        ticks=ticker.MaxNLocator(6, integer=is_integer),
        extend="both" if known.min() < low or known.max() > high else "neither",
    )
    return mapping.to_rgba(np.ma.masked_invalid(values)), []


def _draw_detections(
    axes: "Axes",
    cells: Table,
    row_by_cell: dict[int, float],
    colors: np.ndarray,
    time_scale: float,
    line_width: float,
) -> None:
    """Draw each detection from its frame to the next. Runs of one colour become one line."""
    order = np.lexsort([cells["frame"], cells["cell"]])
    cell_ids, frames, colors = cells["cell"][order], cells["frame"][order], colors[order]
    is_run_start = np.ones(len(order), bool)
    is_run_start[1:] = np.diff(cell_ids) | (np.diff(frames) > 1) | np.diff(colors, axis=0).any(1)
    axes.hlines(
        [row_by_cell[cell] for cell in cell_ids[is_run_start].tolist()],
        frames[is_run_start] * time_scale,
        (frames[np.roll(is_run_start, -1)] + 1) * time_scale,
        colors=colors[is_run_start].tolist(),
        linewidths=line_width,
    )


def _is_previous_output(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(FIGURE_CREATOR.encode()) >= 0
