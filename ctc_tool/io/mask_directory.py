"""Output directories that hold masks without tracks.

A movie's has the files of a result except its track and confidence files. That of stills has
`NAME_masks.tif` for each image, and `STILLS_FILE`.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.core.mask import Mask, render_label_image
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_directory, check_output_directory, is_commit_pending
from ctc_tool.io.ctc.layout import MAX_LABEL, RESULT_MASK_PREFIX
from ctc_tool.io.edit_detection import find_edit, write_checksum_file
from ctc_tool.io.images.labels import write_labels
from ctc_tool.io.result_files import (
    CHECKSUM_FILE,
    compute_result_checksums,
    find_result_layout,
    is_result_file,
)
from ctc_tool.io.run_file import RUN_METADATA_FILE, has_run_metadata
from ctc_tool.io.sidecar_files import CONFIDENCE_FILE, write_run_metadata
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.hashing import hash_file
from ctc_tool.utils.parallel import map_in_order, max_concurrent_frames
from ctc_tool.utils.progress import track_progress

STILLS_FILE = "stills.json"
STILLS_FORMAT_VERSION = 1
STILL_MASK_SUFFIX = "_masks.tif"
# The fields of `RunMetadata` that all stills of a run share.
_SHARED_FIELDS = {"version", "model", "model_checksum", "method", "device", "settings"}


@dataclass(frozen=True)
class StillRecord:
    """One image in `STILLS_FILE`, whose keys are the field names. A failed one has only `error`.

    Attributes:
        file: The name of its mask file.
        diameter: The cell diameter that was used, in pixels.
    """

    name: str
    file: str | None = None
    sha256: str | None = None
    cell_count: int | None = None
    diameter: float | None = None
    error: str | None = None


def check_mask_directory(directory: Path) -> None:
    """Raise `InputError`, before a run starts, unless masks may be written to `directory`."""
    check_output_directory(directory, _is_mask_directory)
    # If another run is committing, the check is repeated under the lock.
    with suppress(FileNotFoundError):
        if not is_commit_pending(directory):
            _check_unedited(directory)


@contextmanager
def atomic_write_masks(directory: Path) -> Iterator[Path]:
    """Yield a staging directory that replaces the previous masks. Other files are kept.

    Raises:
        InputError: `directory` contains unrelated files, tracks, or masks that were edited.
    """
    still_files: set[str] = set()

    def should_keep(entry: Path) -> bool:
        if still_files:
            return entry.name not in still_files
        return not is_result_file(entry.name)

    markers = RUN_METADATA_FILE, STILLS_FILE
    with atomic_write_directory(directory, _is_mask_directory, should_keep, markers) as staging:
        yield staging
        _check_unedited(directory)
        if (checksums := _read_still_checksums(directory)) is not None:
            still_files.update([STILLS_FILE, *checksums])


def write_movie_masks(
    directory: Path, masks: Sequence[list[Mask]], metadata: RunMetadata, workers: int
) -> None:
    """Write each frame's masks, `run.json` and the checksums into a staging directory."""
    digit_count = max(metadata.digits, len(str(len(masks) - 1)))

    def write_frame(t: int) -> None:
        path = directory / f"{RESULT_MASK_PREFIX}{t:0{digit_count}}.tif"
        _write_label_image(path, masks[t], metadata.shape)

    workers = max_concurrent_frames(metadata.shape, workers)
    writes = map_in_order(write_frame, range(len(masks)), workers)
    for _ in track_progress(writes, "Writing", len(masks)):
        pass
    write_run_metadata(metadata, directory)
    write_checksum_file(directory, compute_result_checksums(directory), is_edited=False)


def write_still_masks(
    directory: Path, name: str, masks: list[Mask], shape: tuple[int, ...], diameter: float
) -> StillRecord:
    """Write the label image of one still into a staging directory."""
    path = directory / f"{name}{STILL_MASK_SUFFIX}"
    _write_label_image(path, masks, shape)
    return StillRecord(name, path.name, hash_file(path), len(masks), diameter)


def write_stills_file(directory: Path, records: list[StillRecord], metadata: RunMetadata) -> None:
    """Write `STILLS_FILE`. `metadata` is that of any one still."""
    content: dict[str, Any] = {"format_version": STILLS_FORMAT_VERSION}
    content |= metadata.model_dump(include=_SHARED_FIELDS)
    del content["settings"]["dataset"]["diameter"]
    content["images"] = list(map(asdict, records))
    (directory / STILLS_FILE).write_text(json.dumps(content, indent=2) + "\n", "utf-8")


def _write_label_image(path: Path, masks: list[Mask], shape: tuple[int, ...]) -> None:
    dtype = np.uint16 if len(masks) <= MAX_LABEL else np.uint32
    write_labels(path, render_label_image(enumerate(masks, 1), shape, dtype))


def _is_mask_directory(directory: Path) -> bool:
    """Return whether `directory` is an earlier output of masks only. A tracking result is not."""
    if find_result_layout(directory) or (directory / CONFIDENCE_FILE).exists():
        return False
    return _read_still_checksums(directory) is not None or (
        has_run_metadata(directory) and (directory / CHECKSUM_FILE).exists()
    )


def _read_still_checksums(directory: Path) -> dict[str, str] | None:
    """Return the SHA-256 of each mask file by name; None without a valid `STILLS_FILE`."""
    try:
        images = json.loads((directory / STILLS_FILE).read_bytes())["images"]
        return {image["file"]: image["sha256"] for image in images if image["file"]}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def _check_unedited(directory: Path) -> None:
    """Raise `InputError` if a file changed after it was written. Deleting one is no change."""
    checksums = _read_still_checksums(directory) or {}
    changes = (
        f"{path.name} changed after it was written"
        for path in (sorted(directory.iterdir()) if checksums else ())
        if path.name in checksums and hash_file(path) != checksums[path.name]
    )
    if evidence := find_edit(directory) or next(changes, None):
        raise InputError(
            f"{directory} was not replaced, because it may contain manual edits: {evidence}. "
            f"Give {format_argument('out')} another directory, or delete this one to discard them."
        )
