"""Plate maps: tables that assign experimental conditions to movies."""

import csv
import io
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.io.images.suffixes import strip_image_suffix
from ctc_tool.io.result_list import NamedResult
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

CONDITION_COLUMN = "condition"
KEY_COLUMNS = ("movie", "well")  # The first that exists names the movies.
DELIMITERS = ",;\t|"
_DECIMAL_COMMA_PATTERN = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?([eE][+-]?\d+)?")

# A CSV file, or the condition by movie name.
ConditionsSource = str | Path | Mapping[str, object]
# The values of one movie, by column name.
Conditions = dict[str, str]


def match_conditions(source: ConditionsSource, results: list[NamedResult]) -> dict[int, Conditions]:
    """Return the rows of a plate map in their order, by the index of their result in `results`.

    A name matches a result's name, its directory, or else its movie's file or position. If there
    is no exact match, letter case and leading zeros are ignored.

    Raises:
        InputError: The file is invalid, or the rows and the results do not match one to one.
    """
    if isinstance(source, Mapping):
        source_name = format_argument("conditions")
        rows = [(str(name), {CONDITION_COLUMN: str(value)}) for name, value in source.items()]
    else:
        source_name, rows = str(source), read_plate_map(Path(source))
    find_matches = _index_results(results)
    matched_rows: dict[int, Conditions] = {}
    unmatched_names = []
    for name, conditions in rows:
        indices = find_matches(name)
        if len(indices) > 1:
            raise InputError(
                f"{name!r} in {source_name} matches several movies: "
                f"{', '.join(results[index].name for index in indices)}. Use those names."
            )
        if not indices:
            unmatched_names.append(name)
        elif matched_rows.setdefault(indices[0], conditions) != conditions:
            raise InputError(
                f"{source_name} has conflicting rows for the movie {results[indices[0]].name!r}. "
                "Keep one."
            )
    missing_names = [item.name for index, item in enumerate(results) if index not in matched_rows]
    problems = [
        f"{description}: {', '.join(map(repr, names))}."
        for description, names in (
            ("Names that match no result", unmatched_names),
            ("Results without a row", missing_names),
        )
        if names
    ]
    if problems:
        raise InputError(
            f"{source_name} does not match the results. {' '.join(problems)} "
            "Give each movie exactly one row."
        )
    _warn_about_letter_case(source_name, list(matched_rows.values()))
    return matched_rows


def read_plate_map(path: Path) -> list[tuple[str, Conditions]]:
    """Return the (movie name, other columns) of each row below the header.

    The header is the first row with one of `KEY_COLUMNS` and another name. Values stay text.
    """
    try:
        text = path.read_text(encoding="utf-8").removeprefix("\ufeff")
        delimiter, header, rows = _find_table(path, text)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    folded_header = [name.casefold() for name in header]
    for name in filter(None, header):
        if folded_header.count(name.casefold()) > 1:
            raise InputError(f"{path} has the column {name!r} twice. Rename one.")
    key_index = next(folded_header.index(name) for name in KEY_COLUMNS if name in folded_header)
    plate_map = []
    for line_number, row in rows:
        if [value.casefold() for value in row] == folded_header:
            continue  # Concatenated files repeat the header.
        row += [""] * (len(header) - len(row))
        if not row[key_index]:
            raise InputError(f"{path}, line {line_number}: the movie name is empty. Fill it in.")
        conditions = {}
        for index, value in enumerate(row):
            name = header[index] if index < len(header) else ""
            if value and not name:
                raise InputError(
                    f"{path}, line {line_number}: {value!r} is in a column without a name. Name "
                    f"the column, or quote values that contain {delimiter!r}."
                )
            if name and index != key_index:
                conditions[CONDITION_COLUMN if name.casefold() == CONDITION_COLUMN else name] = (
                    value
                )
        plate_map.append((row[key_index], conditions))
    if delimiter == ";":
        _convert_decimal_commas([conditions for _, conditions in plate_map])
    return plate_map


def _convert_decimal_commas(rows: list[Conditions]) -> None:
    """Rewrite in place each column that has only numbers, some with a decimal comma."""
    for name in rows[0] if rows else ():
        values = [row[name] for row in rows if row[name]]
        if "," in "".join(values) and all(map(_DECIMAL_COMMA_PATTERN.fullmatch, values)):
            for row in rows:
                row[name] = re.sub(r"[.\s]", "", row[name]).replace(",", ".")


def _find_table(path: Path, text: str) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """Return the delimiter, the header, and the non-empty (line number, values) rows below it."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ([unicodedata.normalize("NFC", value).strip() for value in row] for row in reader)
        try:
            for header in rows:
                names = {name.casefold() for name in header if name}
                if len(names) > 1 and not names.isdisjoint(KEY_COLUMNS):
                    return delimiter, header, [(reader.line_num, row) for row in rows if any(row)]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from error
    raise InputError(
        f"{path} has no header with a `movie` (or `well`) column and at least one other. Start it "
        "with a row such as `movie,condition`, and give each movie one row."
    )


def _index_results(results: list[NamedResult]) -> Callable[[str], list[int]]:
    """Return a function from a name to the indices of the results that match it best."""
    lookups: list[tuple[Callable[[str], str], dict[str, list[int]]]] = []
    aliases = [_list_aliases(result) for result in results]
    for normalize in (str, _normalize_name):
        for aliases_of_one_rank in zip(*aliases, strict=True):
            indices_by_name = defaultdict(list)
            for index, names in enumerate(aliases_of_one_rank):
                for name in set(map(normalize, names)):
                    indices_by_name[name].append(index)
            lookups.append((normalize, indices_by_name))
    return lambda name: next(
        (indices[normalize(name)] for normalize, indices in lookups if normalize(name) in indices),
        [],
    )


def _list_aliases(result: NamedResult) -> list[list[str]]:
    """Return the names of a result, of its directory, and of its movie, in order of precedence."""
    metadata = result.read_metadata()
    images = metadata.source.path if metadata and metadata.source else result.get_batch_images()
    movie_names = _list_path_suffixes(Path(images)) if images else []
    movie_names += [strip_image_suffix(Path(images).name)] if images else []
    movie_names += [metadata.position] if metadata and metadata.position else []
    directory = result.source.absolute() if isinstance(result.source, Path) else None
    return [[result.name], _list_path_suffixes(directory) if directory else [], movie_names]


def _list_path_suffixes(path: Path) -> list[str]:
    return [Path(*path.parts[start:]).as_posix() for start in range(len(path.parts))]


def _normalize_name(name: str) -> str:
    """Remove what spreadsheets and file systems change: case, leading zeros and separators."""
    name = unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")
    return re.sub(r"(?<![\d.])0+(?=\d)", "", name.removeprefix("'").removeprefix("./").rstrip("/"))


def _warn_about_letter_case(source_name: str, rows: list[Conditions]) -> None:
    """Warn about values that differ only in case. They stay distinct, as genotypes must."""
    spellings: dict[tuple[str, str], str] = {}
    for column, value in dict.fromkeys(item for row in rows for item in row.items()):
        if (first := spellings.setdefault((column, value.casefold()), value)) != value:
            logger.warning(
                f"{source_name} has both {first!r} and {value!r} in the column {column!r}. They "
                "count as different values."
            )
