"""Edit files: JSON Lines with one `Edit` per line."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ctc_tool.core.edits import Edit, EditError, parse_edit
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.io.result_files import EDITS_FILE
from ctc_tool.io.sidecar_files import read_run_metadata


def read_edit_file(path: Path) -> list[Edit]:
    """Return the edits of a file. Blank lines are skipped.

    Raises:
        InputError: The file is missing, or a line is no valid edit. The message names the line.
    """
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as a UTF-8 edit file: {error}.") from error
    edits = []
    for line_number, line in enumerate(text.encode().splitlines(), 1):
        origin = f"line {line_number} of {path}"
        if line.strip():
            try:
                fields = json.loads(line)
            except (ValueError, RecursionError) as error:
                reason = f"invalid JSON ({getattr(error, 'msg', error)})."
                raise EditError(origin, f"{reason} Write one object per line.") from None
            edits.append(parse_edit(fields, origin))
    return edits


def format_edit_file(edits: Iterable[Edit]) -> bytes:
    """Return the content of an edit file."""
    return "".join(f"{json.dumps(edit.to_dict())}\n" for edit in edits).encode()


def read_result_edits(directory: Path) -> list[Edit]:
    """Return the edits in a result directory's `EDITS_FILE`, which may be absent."""
    path = directory / EDITS_FILE
    return read_edit_file(path) if path.exists() else []


def separate_pending_edits(
    edits: Iterable[Edit], metadata: RunMetadata | None
) -> tuple[list[Edit], list[Edit]]:
    """Return the edits that a result's masks and tracks contain, and the pending ones."""
    digest_counts = Counter(metadata.applied_edits if metadata else ())
    applied: list[Edit] = []
    pending: list[Edit] = []
    for edit in edits:
        digest = edit.compute_digest()
        (applied if digest_counts[digest] > 0 else pending).append(edit)
        digest_counts[digest] -= 1
    return applied, pending


def list_pending_edits(directory: Path) -> list[Edit]:
    """Return the edits of a result directory that its masks and tracks do not contain yet."""
    edits = read_result_edits(directory)
    return separate_pending_edits(edits, read_run_metadata(directory))[1] if edits else []
