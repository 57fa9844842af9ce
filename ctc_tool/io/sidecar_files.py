"""`run.json` and `confidence.csv`: the result data that the CTC format cannot represent."""

import csv
import json
import math
from pathlib import Path

from pydantic import ValidationError

from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RUN_FORMAT_VERSION, RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.io.run_file import RUN_METADATA_FILE, has_run_metadata, read_run_fields
from ctc_tool.io.source_paths import relocate_source

CONFIDENCE_FILE = "confidence.csv"
CONFIDENCE_COLUMNS = ["label", "frame", "confidence", "restored"]


def write_sidecar_files(result: Result, directory: Path) -> None:
    """Write `run.json` and `confidence.csv` into an existing directory."""
    write_run_metadata(result.metadata, directory)
    _write_confidence(result, directory / CONFIDENCE_FILE)


def write_run_metadata(metadata: RunMetadata, directory: Path) -> None:
    """Write `run.json` into an existing directory."""
    # Unlike pydantic's encoder, `json` can escape a path whose bytes are not valid UTF-8.
    text = json.dumps(metadata.model_dump(), indent=2)
    (directory / RUN_METADATA_FILE).write_text(text + "\n", "utf-8")


def read_run_metadata(directory: Path) -> RunMetadata | None:
    """Return the metadata in `run.json`, or None if another tool wrote the result.

    The source path is updated if the movie was moved together with `directory`.

    Raises:
        InputError: The file is corrupt, or its format version exceeds `RUN_FORMAT_VERSION`.
    """
    path, fields = directory / RUN_METADATA_FILE, read_run_fields(directory)
    if fields is None:
        if path.exists() and (directory / CONFIDENCE_FILE).exists():
            raise InputError(f"{path} is corrupt. Restore it, or track again into a new directory.")
        return None
    if fields["format_version"] > RUN_FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {fields['format_version']}, from ctc-tool "
            f"{fields['version']}; this version reads up to {RUN_FORMAT_VERSION}. Upgrade ctc-tool."
        )
    try:
        metadata = RunMetadata.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(
            f"{path} is corrupt ({first_error['loc'][0]}: {first_error['msg']}). "
            "Restore it, or track again."
        ) from error
    if metadata.source and metadata.source.path:
        return metadata.with_source_path(relocate_source(metadata.source.path, directory))
    return metadata


def _write_confidence(result: Result, path: Path) -> None:
    """Write a row for each detection that has a link confidence or is interpolated."""
    confidence_by_node = {
        target: value for _, target, value in result.lineage.edges(data="confidence")
    }
    is_interpolated = dict(result.lineage.nodes(data="restored"))
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(CONFIDENCE_COLUMNS)
        for track in result.tracks:
            for t, node in enumerate(track.nodes, track.begin):
                value = float(confidence_by_node.get(node, math.nan))
                if not math.isnan(value) or is_interpolated[node]:
                    writer.writerow([track.label, t, value, int(is_interpolated[node])])


def read_confidence(directory: Path) -> dict[tuple[int, int], tuple[float, bool]]:
    """Return (confidence of the incoming link, is interpolated) by (label, frame)."""
    path = directory / CONFIDENCE_FILE
    if not (has_run_metadata(directory) and path.exists()):
        return {}
    try:
        _, *rows = csv.reader(path.read_text().splitlines())
        return {
            (int(label), int(t)): (float(confidence), bool(int(is_interpolated)))
            for label, t, confidence, is_interpolated in rows
        }
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} is corrupt ({error}). Restore it, or track again.") from error
