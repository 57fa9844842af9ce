"""`write_plate_report`: many results as one HTML page, with a page per movie beside it."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from urllib.parse import quote

from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_file, check_output_file
from ctc_tool.io.conditions import CONDITION_COLUMN, Conditions, ConditionsSource, match_conditions
from ctc_tool.io.result_list import NamedResult, ResultSources, list_results
from ctc_tool.measurement.movie_summary import summarize_movie
from ctc_tool.measurement.tables import Measurements
from ctc_tool.report.plate.document import SIGNATURE, PlateMovie, render_page
from ctc_tool.report.plate.metrics import select_units
from ctc_tool.report.writer import write_report
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

DEFAULT_CONDITION = "All movies"


def write_plate_report(
    results: ResultSources,
    out: str | Path,
    conditions: ConditionsSource | None = None,
    *,
    group_by: str | Sequence[str] | None = None,
    title: str | None = None,
    z: int | str = "max",
) -> None:
    """Compare growth, speed, MSD and cycle length between conditions, with movies as replicates.

    Args:
        results: A batch directory, a list of results or result directories, or a mapping from
            movie names to those.
        out: The page, `NAME.html`. Each movie whose images are at their recorded path gets its own
            page in the directory `NAME_movies`. Only previous reports are overwritten.
        conditions: A plate map as a CSV file, or a mapping from movie names to conditions. Its
            first row has the reference condition. By default, all movies form one group.
        group_by: The columns of the plate map whose values define a condition. Default:
            `condition`, or the only column.
        title: The page heading; by default the name of `out`.
        z: The slice that the pages of 3D movies show; see `write_report`.

    Raises:
        InputError: An input is invalid, or `out` exists and is not a plate report.
    """
    out, named_results = Path(out), list_results(results)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"{out} does not end in .html, the only format for several results. Try "
            f"{format_argument('out', 'plate.html')}."
        )
    check_output_file(out, _is_previous_output)
    condition_by_index = _assign_conditions(named_results, conditions, group_by)
    names = _shorten_names([result.name for result in named_results])
    file_names = _create_file_names(names)
    movies: list[PlateMovie] = []
    for index, condition in condition_by_index.items():
        logger.info(f"Movie {len(movies) + 1} of {len(names)}: {names[index]}")
        result, movie = named_results[index].load_with_movie()
        summary, page_url = summarize_movie(Measurements(result, movie, extended=False)), None
        if movie is not None:
            page = Path(f"{out.stem}_movies", file_names[index])
            page_title = names[index] + ("" if conditions is None else f" ({condition})")
            write_report(result, movie.source_path, out.parent / page, title=page_title, z=z)
            page_url = quote(os.fsencode(page.as_posix()))
        movies.append(PlateMovie(names[index], condition, summary, page_url))
    units = select_units([movie.name for movie in movies], [movie.summary for movie in movies])
    text = render_page(title or out.stem, movies, units)
    with atomic_write_file(out, _is_previous_output) as pending_path:
        pending_path.write_text(text, "utf-8", "replace")


def _assign_conditions(
    results: list[NamedResult],
    source: ConditionsSource | None,
    group_by: str | Sequence[str] | None,
) -> dict[int, str]:
    """Return the name of the condition by result index, in the order of the plate map."""
    if source is None:
        if group_by:
            raise InputError(
                f"{format_argument('group_by')} requires {format_argument('conditions')}."
            )
        return dict.fromkeys(range(len(results)), DEFAULT_CONDITION)
    rows = match_conditions(source, results)
    columns = _select_columns(next(iter(rows.values())), group_by)
    names = {
        index: ", ".join(row[column] for column in columns if row[column])
        for index, row in rows.items()
    }
    if unassigned := [results[index].name for index, name in names.items() if not name]:
        raise InputError(
            f"{format_argument('conditions')} has no value in {', '.join(columns)} for "
            f"{', '.join(unassigned)}. Fill in every row."
        )
    return names


def _select_columns(row: Conditions, group_by: str | Sequence[str] | None) -> list[str]:
    column_by_name = {column.casefold(): column for column in row}
    default_names = list(row) if len(row) == 1 else [CONDITION_COLUMN]
    names = [group_by] if isinstance(group_by, str) else group_by or default_names
    for name in names:
        if name.casefold() not in column_by_name:
            raise InputError(
                f"{format_argument('conditions')} has no column {name!r}. Set "
                f"{format_argument('group_by')} to one or more of {', '.join(row)}."
            )
    return [column_by_name[name.casefold()] for name in names]


def _shorten_names(names: list[str]) -> list[str]:
    """Remove the directories that all names share, so that the page discloses no local path."""
    paths = [PurePath(name).parts for name in names]
    shared_count = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071
    return ["/".join(parts[shared_count:]) for parts in paths] if shared_count else names


def _create_file_names(names: list[str]) -> list[str]:
    """Return portable file names that differ in more than letter case."""
    stems = [re.sub(r"[^\w+-]+", "_", name)[-60:] for name in names]
    if len({stem.casefold() for stem in stems}) < len(stems) or not all(stems):
        stems = [f"{index}_{stem}" for index, stem in enumerate(stems, 1)]
    return [f"{stem}.html" for stem in stems]


def _is_previous_output(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(2**10)
