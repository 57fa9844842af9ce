"""The HTML page of the plate report. It has no scripts; downloads are data URLs."""

import csv
import io
import math
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ctc_tool.io.figures import get_category_colors
from ctc_tool.io.text import escape_formula
from ctc_tool.measurement.comparison import compare_conditions
from ctc_tool.measurement.movie_summary import MovieSummary
from ctc_tool.report.plate.metrics import Metric, PlateUnits, build_metrics
from ctc_tool.report.plate.plots import Condition, plot_curves, plot_values
from ctc_tool.utils.version import __version__

# Not a superstring of the signature of a movie page, so that neither replaces the other.
SIGNATURE = "plate-by-ctc-tool"
MEDIA_TYPES = {
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
    "png": "image/png",
    "csv": "text/csv",
}


@dataclass(frozen=True)
class PlateMovie:
    """One movie of the report. `page_url` is relative, or None if the movie has no page."""

    name: str
    condition: str
    summary: MovieSummary
    page_url: str | None


def render_page(title: str, movies: list[PlateMovie], units: PlateUnits) -> str:
    """Return the page. The condition of the first movie is the reference."""
    names = list(dict.fromkeys(movie.condition for movie in movies))
    conditions = [
        Condition(name, color, [i for i, movie in enumerate(movies) if movie.condition == name])
        for name, color in zip(names, get_category_colors(len(names)), strict=True)
    ]
    metrics = build_metrics([movie.summary for movie in movies], units)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["number"] = _format_number
    template = environment.from_string(Path(__file__).with_name("plate.html").read_text("utf-8"))
    movie_rows = [
        [movie.name, movie.condition, *(metric.values[index] for metric in metrics)]
        for index, movie in enumerate(movies)
    ]
    header = ["movie", "condition", *(metric.value_label for metric in metrics)]
    return template.render(
        signature=SIGNATURE,
        version=__version__,
        title=title,
        movies=movies,
        conditions=conditions,
        notes=_list_notes(movies, conditions, units),
        sections=[_build_section(metric, movies, conditions) for metric in metrics],
        movie_table_url=_encode_url("csv", _encode_csv([header, *movie_rows])),
    )


def _build_section(
    metric: Metric, movies: list[PlateMovie], conditions: list[Condition]
) -> dict[str, Any]:
    censored_counts = [
        len(metric.lower_bounds.keys() & condition.movie_indices) for condition in conditions
    ]
    # A mean without the censored values would be too low.
    statistics = compare_conditions(
        [
            np.empty(0) if censored_count else metric.values[condition.movie_indices]
            for condition, censored_count in zip(conditions, censored_counts, strict=True)
        ]
    )
    curve_rows: list[list[object]] = [["movie", "condition", metric.x_label, metric.y_label]]
    value_rows: list[list[object]] = [["movie", "condition", metric.value_label]]
    for movie, curve, value in zip(movies, metric.curves, metric.values, strict=True):
        curve_rows += [[movie.name, movie.condition, *point] for point in zip(*curve, strict=True)]
        value_rows.append([movie.name, movie.condition, value])
    plots = [
        ("curves", metric.y_label, plot_curves(metric, conditions), curve_rows),
        ("movies", metric.value_label, plot_values(metric, conditions, statistics), value_rows),
    ]
    return {
        "metric": metric,
        "rows": list(zip(conditions, statistics, censored_counts, strict=True)),
        "plots": [
            {
                "name": f"{metric.key}-{name}",
                "description": description,
                "urls": {
                    format: _encode_url(format, content)
                    for format, content in (files | {"csv": _encode_csv(rows)}).items()
                },
            }
            for name, description, files, rows in plots
        ],
    }


def _list_notes(
    movies: list[PlateMovie], conditions: list[Condition], units: PlateUnits
) -> list[str]:
    """Return the caveats that apply to this experiment."""
    intervals = [movie.summary.calibration.frame_interval for movie in movies]
    names_by_note = {
        "No images, so no page and no correction for stage motion": [
            movie.name for movie in movies if math.isnan(movie.summary.stage_excursion)
        ],
        "Lengths are in pixels, because the pixel size is unknown for": [
            movie.name for movie in movies if movie.summary.physical_motion is None
        ],
        "Times are in frames, because the frame interval is unknown for": [
            movie.name for movie, interval in zip(movies, intervals, strict=True) if not interval
        ],
        "A single movie, so no spread and no test": [
            condition.name for condition in conditions if len(condition.movie_indices) == 1
        ],
    }
    all_names = [movie.name for movie in movies]
    notes = [
        f"{note}: {'all movies' if names == all_names else ', '.join(names)}."
        for note, names in names_by_note.items()
        if names
    ]
    if max(units.frame_intervals) > 1.05 * min(units.frame_intervals):
        notes.append(
            "The frame intervals differ. Longer ones give lower speeds, because they cut corners "
            "of a path; compare the MSD instead."
        )
    return notes


def _format_number(value: float, sign: bool = False) -> str:
    """Return three significant digits without an exponent, or a dash for NaN."""
    if math.isnan(value):
        return "–"
    decimals = min(max(2 - math.floor(math.log10(abs(value))), 0), 6) if value else 0
    return f"{value:{'+' if sign else ''}z,.{decimals}f}".replace("-", "−")


def _encode_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    def format_value(value: Any) -> str:
        if isinstance(value, str):
            return escape_formula(value)
        return "" if math.isnan(value) else f"{value:.7g}"

    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(format_value, row) for row in rows)
    return buffer.getvalue().encode("utf-8-sig")  # Without the BOM, Excel garbles "µm".


def _encode_url(format: str, content: bytes) -> str:
    return f"data:{MEDIA_TYPES[format]};base64,{b64encode(content).decode()}"
