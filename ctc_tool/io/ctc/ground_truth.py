"""The files of a ground-truth directory: `NN_GT` (gold) or `NN_ST` (silver)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctc_tool.io.ctc.layout import (
    INSTANCE_MASK_DIRECTORY,
    INSTANCE_MASK_PREFIX,
    MARKER_DIRECTORY,
    MARKER_PREFIX,
    RESULT_MASK_PREFIX,
    TRUTH_TRACK_FILE,
    find_numbered_files,
    find_slice_files,
)
from ctc_tool.io.ctc.track_file import TrackLine, read_track_file
from ctc_tool.io.images.labels import write_labels


@dataclass(frozen=True)
class GroundTruthFiles:
    """Paths by frame number. An attribute is empty or None if its files are missing.

    Attributes:
        root: The parent directory of `TRA` and `SEG`.
        markers: `TRA/man_trackT.tif`.
        instance_masks: `SEG/man_segT.tif`.
        slice_masks: `SEG/man_seg_T_Z.tif`, by (frame, slice).
        track_file: `TRA/man_track.txt`.
    """

    root: Path
    markers: dict[int, Path]
    instance_masks: dict[int, Path]
    slice_masks: dict[tuple[int, int], Path]
    track_file: Path | None

    def read_tracks(self) -> list[TrackLine] | None:
        """Return the lines of the track file, or None if there is none."""
        return None if self.track_file is None else read_track_file(self.track_file)


def find_ground_truth_files(directory: Path) -> GroundTruthFiles:
    """List a ground-truth directory, given by itself or by its `TRA` or `SEG` subdirectory."""
    root = _find_root(directory)
    track_file = root / MARKER_DIRECTORY / TRUTH_TRACK_FILE
    return GroundTruthFiles(
        root,
        find_numbered_files(root / MARKER_DIRECTORY, MARKER_PREFIX),
        find_numbered_files(root / INSTANCE_MASK_DIRECTORY, INSTANCE_MASK_PREFIX),
        find_slice_files(root / INSTANCE_MASK_DIRECTORY),
        track_file if track_file.exists() else None,
    )


def write_ground_truth_frame(root: Path, frame_number: str, labels: np.ndarray) -> None:
    """Write `labels` as both the markers and the instance masks of a zero-padded frame number."""
    for name, prefix in (
        (MARKER_DIRECTORY, MARKER_PREFIX),
        (INSTANCE_MASK_DIRECTORY, INSTANCE_MASK_PREFIX),
    ):
        (root / name).mkdir(parents=True, exist_ok=True)
        write_labels(root / name / f"{prefix}{frame_number}.tif", labels)


def is_result_directory(directory: Path) -> bool:
    """Return whether the directory contains `maskT.tif` files."""
    return bool(find_numbered_files(directory, RESULT_MASK_PREFIX))


def is_truth_directory(directory: Path) -> bool:
    """Return whether the directory is a ground truth or one of its subdirectories."""
    root = _find_root(directory)
    has_subdirectory = (root / MARKER_DIRECTORY).is_dir() or (
        root / INSTANCE_MASK_DIRECTORY
    ).is_dir()
    return has_subdirectory and not is_result_directory(directory)


def _find_root(directory: Path) -> Path:
    """Return the parent of a `TRA` or `SEG` directory, else `directory` itself."""
    is_subdirectory = directory.absolute().name in (MARKER_DIRECTORY, INSTANCE_MASK_DIRECTORY)
    return directory.absolute().parent if is_subdirectory else directory
