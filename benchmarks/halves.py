"""Temporal splits of a dataset, for cross-validation when its sequences are too dissimilar."""

import shutil
from pathlib import Path

from ctc_tool.io.ctc.layout import find_numbered_files
from ctc_tool.io.ctc.track_file import TrackLine, format_track_file, read_track_file

FILE_PREFIX_BY_DIRECTORY_SUFFIX = {
    "": "t",
    "_GT/SEG": "man_seg",
    "_GT/TRA": "man_track",
    "_ERR_SEG": "mask",
}


def write_dataset_half(dataset: Path, half: str, destination: Path) -> Path:
    """Copy the `first` or `second` half of each sequence, renumbered from 0, with annotations."""
    output_directory = destination / half / dataset.name
    if output_directory.exists():
        return output_directory
    for sequence in sorted(path.name[:2] for path in dataset.glob("[0-9][0-9]_GT")):
        frame_count = len(find_numbered_files(dataset / f"{sequence}_GT/TRA", "man_track"))
        frames = (
            range(frame_count // 2) if half == "first" else range(frame_count // 2, frame_count)
        )
        for suffix, prefix in FILE_PREFIX_BY_DIRECTORY_SUFFIX.items():
            if not (dataset / f"{sequence}{suffix}").exists():
                continue
            directory = output_directory / f"{sequence}{suffix}"
            directory.mkdir(parents=True)
            for t, path in find_numbered_files(dataset / f"{sequence}{suffix}", prefix).items():
                if t in frames:
                    shutil.copyfile(path, directory / f"{prefix}{t - frames.start:03d}.tif")
        track_file = f"{sequence}_GT/TRA/man_track.txt"
        lines = _clip_tracks(read_track_file(dataset / track_file), frames)
        (output_directory / track_file).write_text(format_track_file(lines))
    return output_directory


def _clip_tracks(lines: list[TrackLine], frames: range) -> list[TrackLine]:
    """Restrict tracks to `frames`, renumbered from 0. Parents outside that range become 0."""
    retained_lines = [
        line for line in lines if line.begin < frames.stop and line.end >= frames.start
    ]
    labels = {line.label for line in retained_lines}
    return [
        TrackLine(
            line.label,
            max(line.begin, frames.start) - frames.start,
            min(line.end, frames[-1]) - frames.start,
            line.parent if line.parent in labels else 0,
        )
        for line in retained_lines
    ]
