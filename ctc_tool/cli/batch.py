"""The `batch` command."""

import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ctc_tool.cli.options import add_options
from ctc_tool.config.options import InputOptions, RunOptions

if TYPE_CHECKING:
    from ctc_tool.workflows.batch.summary import SummaryRow

logger = logging.getLogger(__name__)

WORKERS_DESCRIPTION = (
    "Total number of cores (default: all). With --scheduler, threads per movie (default: 1)."
)


@add_options(descriptions={"workers": WORKERS_DESCRIPTION})
def run_batch_command(
    images: Annotated[
        list[str], Argument(metavar="IMAGES...", help="Movies, in any format that track accepts.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="Output directory: one result per movie, and summary.csv.")
    ],
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Dask scheduler address. Default: local processes."),
    ] = None,
    masks: Annotated[
        str | None,
        Option(
            metavar="PATH|PATTERN",
            help="Link these masks instead of segmenting. For the movie plate/A1/img.tif, {path} "
            "expands to that path, {name} to img, {dir} to plate/A1 and {dirname} to A1. "
            "{position} expands to the stage position.",
        ),
    ] = None,
    *,
    options: RunOptions,
    input_options: InputOptions,
) -> None:
    """Track many movies, skipping those whose result is up to date.

    Each position of a multi-position file is a movie of its own.

    \b
    Examples:
      ctc-tool batch plate/*.ome.tif --channel 1 --out results
      ctc-tool batch plate/*/img --masks "{dir}/masks" --out results
    """
    from ctc_tool.workflows.batch.run import run_batch
    from ctc_tool.workflows.batch.summary import SUMMARY_FILE

    rows = run_batch(images, out, options, masks, input_options, scheduler)
    _print_summary(rows)
    status_counts = Counter(row.status for row in rows)
    totals = ", ".join(
        f"{status_counts[status]} {status}" for status in ("done", "skipped", "failed")
    )
    logger.info(f"Wrote {out / SUMMARY_FILE}: {totals}.")
    if status_counts["failed"]:
        if len(rows) == 1 and not Path(rows[0].movie).is_file():
            logger.info(
                "A directory or a quoted pattern is read as one movie. For one movie per file, "
                "pass an unquoted pattern such as plate/*.tif."
            )
        raise typer.Exit(1)


def _print_summary(rows: list["SummaryRow"]) -> None:
    """Print the summary table to stdout. Errors are omitted because they are already logged."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from ctc_tool.workflows.batch.summary import SUMMARY_COLUMNS

    column_count = SUMMARY_COLUMNS.index("error")
    table = Table(
        *(Column(name, overflow="fold") for name in SUMMARY_COLUMNS[:column_count]), box=None
    )
    for row in rows:
        texts = row.format_cells()[:column_count]
        cells = (text.encode(errors="backslashreplace").decode() for text in texts)
        table.add_row(*map(Text, cells), style="red" if row.error else None)
    console = Console()
    Console(width=None if console.is_terminal else 10_000).print(table)
