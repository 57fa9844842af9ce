"""The batch summary, with one row per movie, and its CSV file."""

from dataclasses import astuple, dataclass, fields
from pathlib import Path

from ctc_tool.io.atomic import check_output_file
from ctc_tool.io.batch_manifest import JobRecord
from ctc_tool.io.text import escape_formula, match_file_header, write_csv_rows
from ctc_tool.workflows.batch.jobs import Job
from ctc_tool.workflows.batch.task_runner import TaskFailure

SUMMARY_FILE = "summary.csv"


@dataclass(frozen=True)
class SummaryRow:
    """The outcome of one movie. The field names are the CSV columns.

    Attributes:
        movie: The movie's path as the user passed it.
        status: `done`, `skipped` or `failed`.
        result: The name of the result directory.
        diameter: The cell diameter used for segmentation, in pixels.
        error: The error message of a failed movie.
        position: The stage position, if one was selected or the file has several.
    """

    movie: str
    status: str
    result: str = ""
    frames: int | None = None
    tracks: int | None = None
    divisions: int | None = None
    diameter: float | None = None
    error: str = ""
    position: str | None = None

    @classmethod
    def from_outcome(
        cls, job: Job, status: str, outcome: JobRecord | TaskFailure, directory_name: str
    ) -> "SummaryRow":
        position = job.input_options.position
        if isinstance(outcome, TaskFailure):
            return cls(job.name, status, error=outcome.reason, position=position)
        counts = outcome.frame_count, outcome.track_count, outcome.division_count
        return cls(job.name, status, directory_name, *counts, outcome.diameter, position=position)

    def format_cells(self) -> list[str]:
        """Return the field values as strings, with an empty string for None."""
        return ["" if value is None else str(value) for value in astuple(self)]


SUMMARY_COLUMNS = [field.name for field in fields(SummaryRow)]
# The columns that the summaries of all versions start with.
_is_previous_output = match_file_header(
    b"movie,status,result,frames,tracks,divisions,diameter,error"
)


def check_summary_path(output_directory: Path) -> None:
    """Raise `InputError` if writing the summary would overwrite an unrelated file."""
    check_output_file(output_directory / SUMMARY_FILE, _is_previous_output)


def write_summary(output_directory: Path, rows: list[SummaryRow]) -> None:
    """Write `SUMMARY_FILE`, escaping values that spreadsheets would evaluate as formulas."""
    escaped_rows = (map(escape_formula, row.format_cells()) for row in rows)
    write_csv_rows(
        output_directory / SUMMARY_FILE, _is_previous_output, [SUMMARY_COLUMNS, *escaped_rows]
    )
