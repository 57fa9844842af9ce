"""Tables as CSV files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ctc_tool.core.table import Table, count_rows
from ctc_tool.io.atomic import check_output_file
from ctc_tool.io.text import FileHeader, escape_formula, match_file_header, write_csv_rows

ROWS_PER_CHUNK = 2048  # Bounds the memory of formatted values.


def check_csv_path(path: Path, header_prefix: FileHeader) -> None:
    """Raise `InputError` if `path` is unwritable, or has content without `header_prefix`."""
    check_output_file(path, match_file_header(header_prefix))


def write_csv_tables(
    path: Path, header_prefix: FileHeader, tables: Sequence[tuple[str, Table, Mapping[str, str]]]
) -> None:
    """Concatenate tables into one CSV file. Missing columns are left empty.

    Args:
        path: An existing non-empty file is replaced only if it starts with `header_prefix`.
        header_prefix: The start of the header that is written.
        tables: (movie name, table, conditions). The name is the first column, and the conditions,
            which have the same keys for all movies, are the last ones.
    """
    column_names = list(dict.fromkeys(name for _, table, _ in tables for name in table))

    def generate_rows() -> Iterator[Iterable[str]]:
        yield ["movie", *column_names, *map(escape_formula, tables[0][2])]
        for movie_name, table, conditions in tables:
            unknown = np.full(count_rows(table), np.nan)
            name, *suffix = map(escape_formula, [movie_name, *conditions.values()])
            for row in format_rows([table.get(column, unknown) for column in column_names]):
                yield name, *row, *suffix

    write_csv_rows(path, match_file_header(header_prefix), generate_rows())


def format_rows(columns: Sequence[np.ndarray]) -> Iterator[tuple[str, ...]]:
    """Yield the rows of equally long columns, formatted by `format_column`."""
    for start in range(0, len(columns[0]), ROWS_PER_CHUNK):
        chunks = (format_column(column[start : start + ROWS_PER_CHUNK]) for column in columns)
        yield from zip(*chunks, strict=True)


def format_column(column: np.ndarray) -> list[str]:
    """Return the values as strings: NaN as "", and floats with at least 7 significant digits."""
    if column.dtype.kind != "f":
        return list(map(str, column.tolist()))
    texts = [f"{value:.7g}" if value == value else "" for value in column.tolist()]
    for index in np.flatnonzero(np.abs(column) >= 1e7).tolist():  # Sums and volumes stay exact.
        texts[index] = f"{column[index]:.0f}"
    return texts
