"""Reading of `run.json` as plain JSON, so that scoring avoids the import time of pydantic."""

import json
from pathlib import Path
from typing import Any, TypeVar

RUN_METADATA_FILE = "run.json"

FieldValue = TypeVar("FieldValue", int, str)


def read_run_fields(directory: Path) -> dict[str, Any] | None:
    """Return the content of `run.json`; None if it is missing, corrupt or another program's."""
    try:
        fields = json.loads((directory / RUN_METADATA_FILE).read_bytes())
        return fields if isinstance(fields["format_version"], int) and "version" in fields else None
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def has_run_metadata(directory: Path) -> bool:
    """Return whether ctc-tool wrote the result in `directory`."""
    return read_run_fields(directory) is not None


def read_selected_frames(directory: Path) -> tuple[int, int] | None:
    """Return the half-open interval of source frames in a result; None if it covers them all."""
    match read_run_fields(directory):
        case {"selection": {"frames": [int(start), int(stop)]}}:
            return start, stop
    return None


def read_run_field(directory: Path, key: str, default: FieldValue) -> FieldValue:
    """Return one value of `run.json`, or `default` if it is absent or of another type."""
    value = (read_run_fields(directory) or {}).get(key)
    return value if isinstance(value, type(default)) else default
