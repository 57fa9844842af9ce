"""File names of the Cell Tracking Challenge (CTC) layout."""

import re
from pathlib import Path

from ctc_tool.errors import InputError

RESULT_TRACK_FILE = "res_track.txt"

TRUTH_TRACK_FILE = "man_track.txt"

MARKER_DIRECTORY = "TRA"
INSTANCE_MASK_DIRECTORY = "SEG"
# File name prefixes, which precede the frame number.
FRAME_PREFIX = "t"
RESULT_MASK_PREFIX = "mask"
MARKER_PREFIX = "man_track"
INSTANCE_MASK_PREFIX = "man_seg"
MAX_LABEL = 65535


def find_numbered_files(directory: Path, prefix: str) -> dict[int, Path]:
    """Return the `<prefix><frame>.tif` files by ascending frame; {} for a missing directory."""
    return {t: path for (t,), path in _find_matching_files(directory, f"{prefix}([0-9]+)").items()}


def find_slice_files(directory: Path) -> dict[tuple[int, int], Path]:
    """Return the single-slice masks, `man_seg_<frame>_<slice>.tif`, by (frame, slice)."""
    paths = _find_matching_files(directory, f"{INSTANCE_MASK_PREFIX}_([0-9]+)_([0-9]+)")
    return {(t, z): path for (t, z), path in paths.items()}


def _find_matching_files(directory: Path, stem_pattern: str) -> dict[tuple[int, ...], Path]:
    """Return the TIFF files that match `stem_pattern`, by the integers in its capture groups."""
    name_pattern = re.compile(stem_pattern + r"\.(?i:tiff?)")
    paths: dict[tuple[int, ...], Path] = {}
    for path in sorted(directory.iterdir()) if directory.is_dir() else ():
        if match := name_pattern.fullmatch(path.name):
            numbers = tuple(map(int, match.groups()))
            if numbers in paths:
                raise InputError(
                    f"{paths[numbers]} and {path.name} are both frame {numbers[0]}. "
                    "Remove one of them."
                )
            paths[numbers] = path
    return dict(sorted(paths.items()))
