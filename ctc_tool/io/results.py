"""Reading and writing of result directories in the Cell Tracking Challenge (CTC) layout."""

import logging
import math
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ctc_tool.core.edits import Edit
from ctc_tool.core.lineage import create_node_attributes
from ctc_tool.core.lineage_graph import STARTS_TRACK, LineageGraph
from ctc_tool.core.mask import Mask, extract_masks_by_label
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.tracks import find_divisions
from ctc_tool.errors import InputError
from ctc_tool.io.atomic import (
    PathPredicate,
    atomic_write_directory,
    check_output_directory,
    is_commit_pending,
    lock_directory,
)
from ctc_tool.io.checksums import combine_checksums
from ctc_tool.io.ctc.layout import MARKER_DIRECTORY, find_numbered_files
from ctc_tool.io.ctc.track_file import TrackLine, format_track_file, read_track_file
from ctc_tool.io.ctc.track_rules import find_track_breaches
from ctc_tool.io.edit_detection import find_edit, find_recorded_edit, write_checksum_file
from ctc_tool.io.edit_file import format_edit_file, read_result_edits, separate_pending_edits
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.io.images.labels import read_labels, write_labels
from ctc_tool.io.result_files import (
    CTC_LAYOUT,
    EDITS_FILE,
    TRUTH_LAYOUT,
    UINT32_LAYOUT,
    ResultLayout,
    compute_result_checksums,
    find_result_layout,
    hash_result,
    is_result_file,
)
from ctc_tool.io.run_file import has_run_metadata
from ctc_tool.io.sidecar_files import read_confidence, read_run_metadata, write_sidecar_files
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress

logger = logging.getLogger(__name__)

# Frames without a mask file are empty. Beyond this count, a file is assumed to be misnumbered.
MAX_MISSING_FRAMES = 100_000
# The name of the directory argument of `ctc_tool.save` and `ctc_tool.load`.
_DIRECTORY_ARGUMENT = "folder"
_COMPLETION_MARKERS = (CTC_LAYOUT.track_file, UINT32_LAYOUT.track_file)
# The graph attribute that holds a lineage's `_StoredState`.
_STATE_ATTRIBUTE = "ctc_tool_stored_state"
# (confidence, is interpolated) of a detection that has no row in `confidence.csv`.
_NO_CONFIDENCE = (math.nan, False)


class _StoredState(NamedTuple):
    """The files that a lineage was last loaded from or saved to."""

    result_hash: str
    is_edited: bool


def check_result_directory(directory: str | Path) -> None:
    """Raise `InputError`, before a run starts, unless its result may be written to `directory`."""
    directory = Path(directory)
    check_output_directory(directory, has_run_metadata, _DIRECTORY_ARGUMENT)
    try:
        evidence = find_edit(directory)
    except FileNotFoundError:  # Another run is committing. The check is repeated under the lock.
        return
    if evidence and not is_commit_pending(directory):
        raise _create_edited_result_error(directory, evidence)


@contextmanager
def atomic_write_result(directory: Path, lineage: LineageGraph | None = None) -> Iterator[Path]:
    """Yield a staging directory that replaces the previous result. Other files are kept.

    An edited result is replaced only if that loses no edit: the new files are identical, or
    `lineage` was loaded from or saved to the current files. The new `EDITS_FILE` must also
    contain all edits of the current one.

    Args:
        directory: The result directory.
        lineage: The lineage that is written, if the user had access to it. If it contains edits,
            the new result is marked as edited.

    Raises:
        InputError: `directory` contains unrelated files, or edits that would be lost.
    """
    state = lineage.graph.get(_STATE_ATTRIBUTE) if lineage is not None else None
    with _stage_result(directory, has_run_metadata) as staging_directory:
        yield staging_directory
        checksums = compute_result_checksums(staging_directory)
        result_hash, evidence = combine_checksums(checksums), find_edit(directory)
        if evidence and (
            _are_edits_lost(directory, staging_directory)
            or hash_result(directory) not in (result_hash, state and state.result_hash)
        ):
            raise _create_edited_result_error(directory, evidence)
        is_edited = bool(
            evidence or (lineage is not None and lineage.is_edited) or (state and state.is_edited)
        )
        write_checksum_file(staging_directory, checksums, is_edited)
    if lineage is not None:
        lineage.graph[_STATE_ATTRIBUTE] = _StoredState(result_hash, is_edited)


def _are_edits_lost(directory: Path, staging_directory: Path) -> bool:
    return (directory / EDITS_FILE).exists() and not (
        (staging_directory / EDITS_FILE).exists()
        and set(read_result_edits(directory)) <= set(read_result_edits(staging_directory))
    )


@contextmanager
def lock_result(directory: Path) -> Iterator[None]:
    """Hold the write lock of a result that can be edited, after completing a pending commit."""
    _require_editable_layout(directory)
    with lock_directory(directory, _COMPLETION_MARKERS):
        yield


def _require_editable_layout(directory: Path) -> None:
    if not is_commit_pending(directory) and (
        (directory / MARKER_DIRECTORY).is_dir() or _require_layout(directory) == TRUTH_LAYOUT
    ):
        raise InputError(
            f"{directory} is a ground truth, which is not edited in place. Write a corrected copy "
            "to another directory."
        )


@contextmanager
def atomic_edit_result(directory: Path) -> Iterator[Path]:
    """Lock an existing result, and yield a staging directory that replaces it, edited or not.

    The block loads the result and writes its edited version, so no other writer can intervene.
    The result may be another tool's. The new result is marked as edited. `EDITS_FILE` is replaced
    in the same commit if the block writes one, and is otherwise kept.
    """
    _require_editable_layout(directory)
    with _stage_result(
        directory, lambda directory: find_result_layout(directory) in (CTC_LAYOUT, UINT32_LAYOUT)
    ) as staging_directory:
        yield staging_directory
        if (directory / EDITS_FILE).exists() and not (staging_directory / EDITS_FILE).exists():
            shutil.copyfile(directory / EDITS_FILE, staging_directory / EDITS_FILE)
        checksums = compute_result_checksums(staging_directory)
        write_checksum_file(staging_directory, checksums, is_edited=True)


def _stage_result(
    directory: Path, is_previous_output: PathPredicate
) -> AbstractContextManager[Path]:
    return atomic_write_directory(
        directory,
        is_previous_output,
        lambda entry: not (entry.name == EDITS_FILE or is_result_file(entry.name)),
        completion_markers=_COMPLETION_MARKERS,
        argument=_DIRECTORY_ARGUMENT,
    )


def _create_edited_result_error(directory: Path, evidence: str) -> InputError:
    return InputError(
        f"{directory} was not replaced, because it may contain manual edits: {evidence}. Give "
        f"{format_argument(_DIRECTORY_ARGUMENT)} another directory, or delete this one to discard "
        "the edits."
    )


def get_result_layout(result: Result) -> ResultLayout:
    """Return the CTC layout if the labels fit uint16, else `UINT32_LAYOUT`."""
    return UINT32_LAYOUT if result.labels.dtype.itemsize > 2 else CTC_LAYOUT


def write_result_files(result: Result, directory: Path, workers: int | None = None) -> None:
    """Write the label images, the track file and the sidecar files into an existing directory."""
    labels, layout = result.labels, get_result_layout(result)
    digit_count = max(result.metadata.digits, len(str(len(labels) - 1)))

    def write_frame(t: int) -> None:
        write_labels(directory / f"{layout.mask_prefix}{t:0{digit_count}}.tif", labels[t])

    for _ in track_progress(
        map_in_order(write_frame, range(len(labels)), workers), "Writing", len(labels)
    ):
        pass
    lines = [
        TrackLine(track.label, track.begin, track.end, track.parent) for track in result.tracks
    ]
    (directory / layout.track_file).write_bytes(format_track_file(sorted(lines)).encode())
    write_sidecar_files(result, directory)
    if result.edits:
        (directory / EDITS_FILE).write_bytes(format_edit_file(result.edits))


def load_result(folder: str | Path, workers: int | None = None) -> Result:
    """Read a result, another tool's result, or a ground truth (`NN_GT` or `NN_GT/TRA`).

    Tracks keep the labels that they have in the files.
    """
    result, pending_edits = read_result(folder, workers=workers)
    if pending_edits:
        logger.warning(
            f"{folder} is read without its {len(pending_edits)} pending edits, from "
            f"{pending_edits[0].origin} on. To apply them, run `ctc-tool edit` on it."
        )
    return result


def read_result(
    folder: str | Path, rebuild: Callable[..., Result] | None = None, workers: int | None = None
) -> tuple[Result, list[Edit]]:
    """Return the result of `load_result`, and the edits that it does not contain yet.

    Args:
        rebuild: Replaces `_build_result` if the masks contradict the track file.
    """
    directory = Path(folder)
    if (directory / MARKER_DIRECTORY).is_dir():
        directory /= MARKER_DIRECTORY
    layout = _require_layout(directory)
    stored_metadata = read_run_metadata(directory)
    checksums = compute_result_checksums(directory)
    lines = read_track_file(directory / layout.track_file)
    files = find_numbered_files(directory, layout.mask_prefix)
    if not files:
        raise InputError(
            f"{directory} has no {layout.mask_prefix}T.tif files. Restore them, or track again."
        )
    first_file = files[min(files)]
    metadata = stored_metadata or RunMetadata(
        shape=read_labels(first_file).shape,
        frame_count=max(files) + 1,
        digits=len(first_file.stem) - len(layout.mask_prefix),
    )
    if metadata.frame_count > len(files) + MAX_MISSING_FRAMES:
        raise InputError(
            f"{directory} has {len(files)} masks for {metadata.frame_count:,} frames; the last is "
            f"{files[max(files)].name}. Rename or remove misnumbered files, or restore the others."
        )

    def read_masks(t: int) -> dict[int, Mask]:
        labels = read_labels(files[t])
        if labels.shape != metadata.shape or t >= metadata.frame_count:
            movie_size = f"{metadata.frame_count} frames of {format_shape(metadata.shape)}"
            raise _create_invalid_result_error(
                directory, f"{files[t].name} does not match a movie of {movie_size}."
            )
        return extract_masks_by_label(labels)

    frames = track_progress(map_in_order(read_masks, files, workers), "Reading masks", len(files))
    masks = dict(zip(files, frames, strict=True))
    build_result: Callable[..., Result] = _build_result
    if breaches := find_track_breaches(lines, masks):
        if rebuild is None or len(files) < metadata.frame_count:
            raise _create_invalid_result_error(directory, breaches[0].message)
        build_result = rebuild
    result = build_result(metadata, lines, masks, read_confidence(directory))
    edits, pending_edits = separate_pending_edits(read_result_edits(directory), metadata)
    is_edited = find_recorded_edit(directory, checksums) is not None
    result.lineage.graph[_STATE_ATTRIBUTE] = _StoredState(combine_checksums(checksums), is_edited)
    return replace(result, edits=tuple(edits)), pending_edits


def _require_layout(directory: Path) -> ResultLayout:
    """Return the layout whose track file exists in `directory`, or raise `InputError`."""
    if layout := find_result_layout(directory):
        return layout
    raise InputError(
        f"{directory} has no res_track.txt or man_track.txt, so it is no finished result. "
        "Give the output directory of a completed run."
    )


def _build_result(
    metadata: RunMetadata,
    lines: list[TrackLine],
    masks: dict[int, dict[int, Mask]],
    confidences: dict[tuple[int, int], tuple[float, bool]],
) -> Result:
    """Build the lineage from valid track lines and the masks by frame and label."""
    detections = [(label, t) for t, frame_masks in masks.items() for label in frame_masks]
    node_by_detection = {detection: node for node, detection in enumerate(detections)}
    lines_by_label, divisions = {line.label: line for line in lines}, find_divisions(lines)

    def generate_nodes() -> Iterator[tuple[int, dict[str, Any]]]:
        for (label, t), node in node_by_detection.items():
            _, is_interpolated = confidences.get((label, t), _NO_CONFIDENCE)
            yield node, create_node_attributes(t, masks[t][label], is_interpolated)

    def generate_links() -> Iterator[tuple[int, int, dict[str, Any]]]:
        for (label, t), node in node_by_detection.items():
            line = lines_by_label[label]
            attributes = {"confidence": confidences.get((label, t), _NO_CONFIDENCE)[0]}
            if t > line.begin:
                yield node_by_detection[label, t - 1], node, attributes
            elif line.parent:
                parent_end = lines_by_label[line.parent].end
                if parent_end == t - 1 and line.parent not in divisions:
                    attributes[STARTS_TRACK] = True
                yield node_by_detection[line.parent, parent_end], node, attributes

    lineage = LineageGraph.from_elements(generate_nodes(), generate_links())
    return Result(
        lineage, metadata, {node: label for (label, _), node in node_by_detection.items()}
    )


def _create_invalid_result_error(directory: Path, reason: str) -> InputError:
    return InputError(
        f"{directory} is not valid: {reason} `ctc-tool validate` lists all errors. If you have "
        "repainted its masks, run `ctc-tool edit` on it."
    )
