"""The names and checksums of the files that make up a result directory."""

import re
from pathlib import Path
from typing import NamedTuple

from ctc_tool.io.checksums import Checksums, combine_checksums, compute_checksums
from ctc_tool.io.ctc.layout import (
    MARKER_PREFIX,
    RESULT_MASK_PREFIX,
    RESULT_TRACK_FILE,
    TRUTH_TRACK_FILE,
)


class ResultLayout(NamedTuple):
    """The name of a track file, and the prefix of the label images beside it."""

    track_file: str
    mask_prefix: str


CTC_LAYOUT = ResultLayout(RESULT_TRACK_FILE, RESULT_MASK_PREFIX)
TRUTH_LAYOUT = ResultLayout(TRUTH_TRACK_FILE, MARKER_PREFIX)
# For labels that exceed uint16. The names differ so that evaluation software ignores the files.
UINT32_LAYOUT = ResultLayout("uint32_track.txt", "uint32_mask")
UINT32_TABLE_FILE, UINT32_GRAPH_FILE = "uint32_tracks.csv", "uint32_tracks.geff"
CHECKSUM_FILE = "checksums.sha256"
EDITS_FILE = "edits.jsonl"

# The files that hold a result's data, and that `CHECKSUM_FILE` covers.
_DATA_FILE_PATTERN = re.compile(
    r"run\.json|confidence\.csv|res_track\.txt|(uint32_)?mask\d+\.(?i:tiff?)"
    r"|uint32_(track\.txt|tracks\.csv)"
)
_SCORE_LOG_PATTERN = re.compile(r"(SEG|DET|TRA|LNK|CT|TF|BC|BCi|CCA|BIO)_log\.txt")


def is_result_file(name: str) -> bool:
    """Return whether a directory entry is removed when the result is replaced."""
    return name in (CHECKSUM_FILE, UINT32_GRAPH_FILE) or any(
        pattern.fullmatch(name) for pattern in (_DATA_FILE_PATTERN, _SCORE_LOG_PATTERN)
    )


def find_result_layout(directory: Path) -> ResultLayout | None:
    """Return the layout whose track file exists in `directory`."""
    layouts = CTC_LAYOUT, TRUTH_LAYOUT, UINT32_LAYOUT
    return next((layout for layout in layouts if (directory / layout.track_file).is_file()), None)


def compute_result_checksums(directory: Path) -> Checksums:
    """Hash the data files of a result. Score logs and unrelated files are excluded."""
    entries = (entry for entry in directory.iterdir() if _DATA_FILE_PATTERN.fullmatch(entry.name))
    return compute_checksums(directory, entries)


def hash_result(directory: Path) -> str:
    """Return one digest of `compute_result_checksums`."""
    return combine_checksums(compute_result_checksums(directory))
