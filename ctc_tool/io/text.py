"""Header matching and CSV writing for text outputs."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from ctc_tool.io.atomic import PathPredicate, atomic_write_file

# The first bytes of a file, or alternatives for them.
FileHeader = bytes | tuple[bytes, ...]
MAX_HEADER_LENGTH = 4096


def match_file_header(header: FileHeader) -> PathPredicate:
    """Return a predicate that recognises a previous output by its first bytes."""

    def has_header(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(MAX_HEADER_LENGTH).startswith(header)

    return has_header


def write_csv_rows(
    path: Path, is_previous_output: PathPredicate, rows: Iterable[Iterable[object]]
) -> None:
    """Write `rows` atomically as a UTF-8 CSV file."""
    with (
        atomic_write_file(path, is_previous_output) as pending_path,
        pending_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(rows)


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if re.fullmatch(r"-\d+(\.\d+)?", text):  # A negative number, such as a log dose.
        return text
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
