"""The batch manifest: each movie's result directory, and the hashes of its inputs and result."""

import json
from dataclasses import dataclass
from pathlib import Path

from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.io.result_files import find_result_layout

MANIFEST_DIRECTORY = ".ctc-tool-batch"
# The JSON key of each field of `JobRecord`.
STORED_KEYS = {
    "images": "images",
    "position": "position",
    "input_hash": "content",
    "config_hash": "recipe",
    "diameter": "diameter",
    "result_hash": "result",
    "frame_count": "frames",
    "track_count": "tracks",
    "division_count": "divisions",
}


@dataclass(frozen=True)
class JobRecord:
    """One manifest entry. Stored outside the result directory, which equals `track`'s output.

    Attributes:
        images: The absolute path or glob pattern of the movie.
        position: The selected stage position.
        input_hash: The hash of the frames, masks and calibration. Empty until they are read.
        config_hash: The hash of the settings, model and version.
        diameter: The cell diameter used for segmentation, in pixels. None for input masks.
        result_hash: The value of `hash_result`. None until the result is written.
    """

    images: str
    position: str | None
    input_hash: str
    config_hash: str
    diameter: float | None = None
    result_hash: str | None = None
    frame_count: int = 0
    track_count: int = 0
    division_count: int = 0


@dataclass(frozen=True)
class BatchResult:
    """A finished result of a batch.

    Attributes:
        directory: The result directory.
        images: The absolute path or glob pattern of the movie.
        position: The stage position.
    """

    directory: Path
    images: str
    position: str | None


def is_batch_directory(directory: Path) -> bool:
    """Return whether `directory` is the output directory of a batch."""
    return (directory / MANIFEST_DIRECTORY).is_dir()


def list_batch_results(directory: Path) -> list[BatchResult]:
    """Return the finished results of all batches that wrote to `directory`, sorted by name."""
    return [
        BatchResult(directory / name, record.images, record.position)
        for name, record in read_job_records(directory).items()
        if find_result_layout(directory / name)
    ]


def read_job_records(directory: Path) -> dict[str, JobRecord]:
    """Return the valid records of a batch's output directory, by sorted result directory name."""
    names = sorted(path.stem for path in (directory / MANIFEST_DIRECTORY).glob("[!.]*.json"))
    return {name: record for name in names if (record := read_job_record(directory / name))}


def read_job_record(result_directory: Path) -> JobRecord | None:
    """Return the record of a result directory, or None if it is missing or malformed."""
    try:
        content = json.loads(_get_record_path(result_directory).read_bytes())
        return JobRecord(**{name: content[key] for name, key in STORED_KEYS.items()})
    except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        return None


def write_job_record(result_directory: Path, record: JobRecord) -> None:
    """Create or replace the record of a result directory atomically."""
    path = _get_record_path(result_directory)
    with atomic_write_file(path, is_previous_output=lambda _: True) as staging_path:
        content = {key: getattr(record, name) for name, key in STORED_KEYS.items()}
        staging_path.write_text(json.dumps(content, indent=1))


def _get_record_path(result_directory: Path) -> Path:
    return result_directory.parent / MANIFEST_DIRECTORY / f"{result_directory.name}.json"
