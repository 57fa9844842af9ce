"""Detection of manual edits to a result directory, which a rerun must not overwrite."""

import io
import math
from pathlib import Path

import numpy as np
import tifffile

from ctc_tool.errors import InputError
from ctc_tool.io.batch_manifest import read_job_record
from ctc_tool.io.checksums import Checksums, find_changed_file, format_checksums
from ctc_tool.io.ctc.layout import find_numbered_files
from ctc_tool.io.ctc.track_file import TrackLine, format_track_file, read_track_file
from ctc_tool.io.ctc.track_rules import find_track_breaches
from ctc_tool.io.images.labels import read_labels, write_labels
from ctc_tool.io.result_files import (
    CHECKSUM_FILE,
    CTC_LAYOUT,
    EDITS_FILE,
    compute_result_checksums,
    find_result_layout,
    hash_result,
)
from ctc_tool.io.run_file import RUN_METADATA_FILE, has_run_metadata
from ctc_tool.io.sidecar_files import read_confidence
from ctc_tool.utils.parallel import map_in_order

# The first line of the checksum file of a result that already contained edits when it was saved.
_EDITED_HEADER = b"# edited\n"


def write_checksum_file(directory: Path, checksums: Checksums, is_edited: bool) -> None:
    """Record the state of a new result, and whether it differs from the tracker's output."""
    header = _EDITED_HEADER if is_edited else b""
    (directory / CHECKSUM_FILE).write_bytes(header + format_checksums(checksums))


def find_edit(directory: Path) -> str | None:
    """Return the evidence that the result in `directory` was edited, as a clause for a message.

    Returns:
        None if `directory` contains no result of ctc-tool, or one that is known to be unedited.
        Files that were only deleted are no edit, because replacing the result loses no data.
    """
    if not has_run_metadata(directory):
        return None
    if (directory / CHECKSUM_FILE).exists() or (directory / EDITS_FILE).exists():
        return find_recorded_edit(directory, compute_result_checksums(directory))
    record = read_job_record(directory.resolve())
    if record and record.result_hash:
        is_unchanged = record.result_hash == hash_result(directory)
        return None if is_unchanged else "its files differ from those that the batch wrote"
    try:
        return _find_edit_without_checksums(directory)
    except InputError as error:
        return f"it has no checksums and cannot be verified ({str(error).partition('. ')[0]})"


def find_recorded_edit(directory: Path, checksums: Checksums) -> str | None:
    """Like `find_edit`, but only from the result's current `checksums` and what it records."""
    checksum_file = directory / CHECKSUM_FILE
    if (directory / EDITS_FILE).exists():
        return f"it contains {EDITS_FILE}"
    if not checksum_file.exists():
        return None
    if checksum_file.read_bytes().startswith(_EDITED_HEADER):
        return "it was saved from an edited lineage"
    name = find_changed_file(checksums, checksum_file)
    return name and f"{name} changed after the result was written"


def _find_edit_without_checksums(directory: Path) -> str | None:
    """Check a result of version 0.3.0 or earlier for each property of an unedited one.

    Those versions wrote the masks and the track file before `run.json`, in a deterministic
    encoding, and numbered the tracks from 1 in the order of their first frames.
    """
    layout = find_result_layout(directory)
    if layout is None:
        return f"it has no checksums and no {CTC_LAYOUT.track_file}"
    track_path = directory / layout.track_file
    mask_paths = find_numbered_files(directory, layout.mask_prefix)
    completion_time = (directory / RUN_METADATA_FILE).stat().st_mtime_ns
    for path in (track_path, *mask_paths.values()):
        if path.stat().st_mtime_ns > completion_time:
            return f"it has no checksums, and {path.name} is newer than {RUN_METADATA_FILE}"

    lines = read_track_file(track_path)
    ordered_lines = sorted(lines, key=lambda line: line.begin)
    expected_lines = [line._replace(label=n) for n, line in enumerate(ordered_lines, 1)]
    if track_path.read_bytes() != format_track_file(expected_lines).encode():
        return f"{track_path.name} is not in the form that ctc-tool writes"
    dtype = np.uint16 if layout == CTC_LAYOUT else np.uint32

    def read_unedited_labels(path: Path) -> list[int] | None:
        labels, expected_file = read_labels(path), io.BytesIO()
        write_labels(expected_file, labels.astype(dtype))
        expected_file.seek(0)
        is_unedited = _read_encoding_tags(path) == _read_encoding_tags(expected_file)
        return np.unique(labels[labels > 0]).tolist() if is_unedited else None

    labels_by_frame = {}
    frames = map_in_order(read_unedited_labels, mask_paths.values())
    for t, labels in zip(mask_paths, frames, strict=True):
        if labels is None:
            return f"{mask_paths[t].name} is not in the encoding that ctc-tool writes"
        labels_by_frame[t] = labels
    if find_track_breaches(lines, labels_by_frame):
        return f"its masks do not match {track_path.name}"
    if not _do_confidences_match_links(directory, lines):
        return f"its link confidences do not match {track_path.name}"
    return None


def _read_encoding_tags(file: Path | io.BytesIO) -> dict[str, object]:
    """Return a TIFF's tags, except those that depend on the version of the LZW encoder."""
    with tifffile.TiffFile(file) as tiff:
        return {
            tag.name: tag.value
            for tag in tiff.pages.first.tags
            if tag.name not in ("StripOffsets", "StripByteCounts")
        }


def _do_confidences_match_links(directory: Path, lines: list[TrackLine]) -> bool:
    """Return whether exactly the linked detections have a confidence, or none has."""
    scored_detections = {
        detection
        for detection, (confidence, _) in read_confidence(directory).items()
        if not math.isnan(confidence)
    }
    return not scored_detections or scored_detections == {
        (line.label, t)
        for line in lines
        for t in range(line.begin if line.parent else line.begin + 1, line.end + 1)
    }
