"""The export stage: load results, measure them and call a format's writer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ctc_tool.core.result import Result
from ctc_tool.errors import InputError
from ctc_tool.io.conditions import ConditionsSource, match_conditions
from ctc_tool.io.export.csv_tables import check_csv_path, write_csv_tables
from ctc_tool.io.result_list import ImagesArgument, NamedResult, ResultSources, list_results
from ctc_tool.measurement.tables import TABLE_KINDS, Measurements, TableKind
from ctc_tool.pipeline.export_formats import (
    EXPORT_FORMATS,
    FILE_FORMATS,
    TABLE_FORMATS,
    TreeOptions,
)
from ctc_tool.utils.arguments import format_argument

if TYPE_CHECKING:
    import pandas as pd


def export_results(
    results: ResultSources,
    format: str | None,
    out: str | Path,
    images: ImagesArgument = None,
    *,
    conditions: ConditionsSource | None = None,
    ring_width: float | None = None,
    lineages: Sequence[int] | None = None,
    color_by: str | None = None,
) -> None:
    """Export results. `ctc_tool.export` describes the arguments."""
    out, named_results = Path(out), list_results(results)
    format = _resolve_format(format, out)
    is_table = format in TABLE_FORMATS
    applicable_names = ("conditions",) if is_table else FILE_FORMATS[format].tree_options
    arguments = {"conditions": conditions, "lineages": lineages, "color_by": color_by}
    for name, value in arguments.items():
        if value is not None and name not in applicable_names:
            raise InputError(
                f"{format_argument(name)} does not apply to the {format} format. Omit it."
            )
    has_images = images is not None and images is not False
    if len(named_results) > 1 and (has_images or not is_table):
        argument = format_argument("images") if has_images else format_argument("format", format)
        raise InputError(
            f"{argument} requires exactly one result, got {len(named_results)}. "
            + ("Omit it to use each result's recorded movie." if is_table else "Export each one.")
        )
    if is_table:
        _export_tables(named_results, TABLE_FORMATS[format], out, images, conditions, ring_width)
        return
    file_format = FILE_FORMATS[format]
    file_format.check_path(out)
    uses_images = file_format.uses_images or color_by is not None
    tables = _measure_result(named_results[0], images, uses_images, uses_images, ring_width)
    file_format.write(out, tables, TreeOptions(lineages, color_by))


def build_dataframe(
    result: Result, table: str, images: ImagesArgument, *, ring_width: float | None
) -> "pd.DataFrame":
    """Implement `Result.to_dataframe`."""
    import pandas as pd

    if table not in TABLE_KINDS:
        raise InputError(
            f"{format_argument('table', table)} is unknown. Choose from {', '.join(TABLE_KINDS)}."
        )
    kind = TABLE_KINDS[table]
    tables = _measure_result(
        NamedResult("", result), images, kind.uses_images, kind.extended, ring_width
    )
    return pd.DataFrame(kind.get_table(tables))


def _resolve_format(format: str | None, out: Path) -> str:
    """Return `format`, or else the one that the name of `out` implies."""
    choices = ", ".join(EXPORT_FORMATS)
    suffix = out.suffix.lower()
    implied = next((name for name, item in FILE_FORMATS.items() if suffix in item.suffixes), None)
    if format is not None:
        if format not in EXPORT_FORMATS:
            raise InputError(f"Unknown format {format!r}. Choose from {choices}.")
        return implied if implied and {format, implied} == {"svg", "pdf"} else format
    if suffix == ".csv":
        # A name such as cycles.csv suggests another table than the default.
        words = re.findall("[a-z]+", out.stem.lower())
        if TABLE_FORMATS.keys().isdisjoint(words):
            return "csv"
        choices = ", ".join(TABLE_FORMATS)
    if implied is None:
        raise InputError(
            f"The name {out.name} does not determine the format. Set {format_argument('format')} "
            f"to one of {choices}."
        )
    return implied


def _export_tables(
    results: list[NamedResult],
    kind: TableKind,
    out: Path,
    images: ImagesArgument,
    conditions: ConditionsSource | None,
    ring_width: float | None,
) -> None:
    check_csv_path(out, kind.header)
    rows = {} if conditions is None else match_conditions(conditions, results)
    tables = []
    for index, result in enumerate(results):
        row = rows.get(index, {})
        table = kind.get_table(
            _measure_result(result, images, kind.uses_images, kind.extended, ring_width)
        )
        if duplicates := [name for name in row if name in table]:
            raise InputError(
                f"The column {duplicates[0]!r} of {format_argument('conditions')} is also a column "
                "of the export. Rename it."
            )
        tables.append((result.name, table, row))
    write_csv_tables(out, kind.header, tables)


def _measure_result(
    result: NamedResult,
    images: ImagesArgument,
    uses_images: bool,
    extended: bool,
    ring_width: float | None,
) -> Measurements:
    """Load a result. Unless `uses_images`, only explicit `images` are opened, for calibration."""
    loaded, movie = result.load_with_movie(False if images is None and not uses_images else images)
    return Measurements(loaded, movie if uses_images else None, extended, ring_width)
