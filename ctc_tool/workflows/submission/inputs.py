"""Discovery and checking of the sequences to submit."""

import logging
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.datasets import (
    find_dataset,
    get_data_directories,
    list_datasets,
    list_sequences,
    match_case_insensitive,
)
from ctc_tool.io.ctc.ground_truth import find_ground_truth_files
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import Movie, open_movie
from ctc_tool.utils.arguments import build_option_words, format_argument
from ctc_tool.utils.hashing import fingerprint_frame, hash_file
from ctc_tool.utils.parallel import count_usable_cores, map_in_order, max_concurrent_frames
from ctc_tool.utils.progress import track_progress
from ctc_tool.workflows.lineage_selection import read_markers
from ctc_tool.workflows.submission.directory import hash_content
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY, Mode

logger = logging.getLogger(__name__)

FETCH_COMMAND = shlex.join(["ctc-tool", "fetch", "DATASET", *build_option_words(test=True)])
# Only the lineages that start at the markers of frame 0 are annotated. The test sequences of these
# datasets include those markers.
PARTIALLY_ANNOTATED_DATASETS = ("Fluo-N3DL-DRO", "Fluo-N3DL-TRIC", "Fluo-N3DL-TRIF")
FIRST_MARKER_FILE = "TRA/man_track000.tif"

Item = TypeVar("Item")
ReturnValue = TypeVar("ReturnValue")


@dataclass(frozen=True)
class SequenceInput:
    """The checked input of one sequence.

    Attributes:
        directory: `<Dataset>/NN`.
        masks: `NN_ERR_SEG` for the linking benchmark, else None.
        markers: The label image that selects the lineages; None to keep all.
        input_hash: The hash of the frames, masks and markers.
    """

    directory: Path
    masks: Path | None
    markers: Path | None
    is_training_sequence: bool
    input_hash: str

    @property
    def dataset(self) -> str:
        return self.directory.parent.name

    @property
    def mode(self) -> Mode:
        return "linking" if self.masks else "marked-lineages" if self.markers else "tracking"


def find_dataset_directories(datasets: Sequence[str], data_directory: Path | None) -> list[Path]:
    """Return the directories of `datasets`, or of all datasets in `data_directory` if empty."""
    root = get_data_directories(data_directory)[0]
    directories = check_all(lambda name: find_dataset(name, data_directory), datasets)
    directories = list(dict.fromkeys(directories)) or list_datasets(root)
    if not directories:
        raise InputError(
            f"{root} contains no dataset. Set {format_argument('data')} to the parent directory "
            f"of the datasets, or download one: {FETCH_COMMAND}"
        )
    names = [SOFTWARE_DIRECTORY, *(directory.name for directory in directories)]
    for directory in directories:
        if not list_sequences(directory):
            raise InputError(
                f"{directory} contains no sequence. Put the frames into {directory / '01'}."
            )
        if names.count(directory.name) > 1:
            raise InputError(
                f"The submission would contain two directories named {directory.name}. "
                f"Rename {directory}."
            )
    return directories


def check_all(check: Callable[[Item], ReturnValue], items: Iterable[Item]) -> list[ReturnValue]:
    """Return `check(item)` for each item, or raise one `InputError` with the errors of all."""
    values, messages = [], []
    for item in items:
        try:
            values.append(check(item))
        except InputError as error:
            messages.append(str(error))
    if messages:
        raise InputError("\n".join(dict.fromkeys(messages)))
    return values


def check_sequence(
    directory: Path, allow_training_data: bool, linking: bool, workers: int | None
) -> SequenceInput:
    """Read every input of the sequence `<Dataset>/NN`. Raises `InputError` if one is unusable."""
    name = f"{directory.parent.name} {directory.name}"
    truth_directory = directory.with_name(f"{directory.name}_GT")
    is_partially_annotated = bool(
        match_case_insensitive(directory.parent.name, PARTIALLY_ANNOTATED_DATASETS)
    )
    is_training_sequence = _has_ground_truth(truth_directory, is_partially_annotated)
    if is_training_sequence and not allow_training_data:
        raise InputError(
            f"{directory} is a training sequence: {truth_directory.name} exists. The "
            f"challenge accepts results for the test sequences, which `{FETCH_COMMAND}` downloads "
            f"into DIR/test. Set {format_argument('data')} to that directory, or pass "
            f"{format_argument('allow_training_data', True)} for a trial run."
        )
    masks = directory.with_name(f"{directory.name}_ERR_SEG") if linking else None
    if masks and not masks.is_dir():
        raise InputError(
            f"{masks} is missing. It is the input of the linking benchmark: add it, or "
            f"omit {format_argument('linking')}."
        )
    markers = (
        truth_directory / FIRST_MARKER_FILE if is_partially_annotated and not linking else None
    )
    if markers and not markers.exists():
        logger.warning(
            f"{markers} is missing, so all lineages of {name} are submitted. The tracking "
            "benchmark evaluates only the lineages that this file marks."
        )
        markers = None

    movie = open_movie(directory)
    hashes = [_hash_movie(movie, f"Checking {name}", workers)]
    if masks:
        hashes.append(_hash_movie(open_masks(masks, movie), f"Checking {name} masks", workers))
    if markers:
        read_markers(markers, movie.shape)
        hashes.append(hash_file(markers))
    input_hash = hash_content(" ".join(hashes).encode())
    return SequenceInput(directory, masks, markers, is_training_sequence, input_hash)


def _has_ground_truth(truth_directory: Path, is_partially_annotated: bool) -> bool:
    """Return whether `NN_GT` has more than a test sequence includes. Reads file names only."""
    if not is_partially_annotated:
        return truth_directory.exists()
    files = find_ground_truth_files(truth_directory)
    return bool(files.markers.keys() - {0} or files.instance_masks or files.slice_masks)


def _hash_movie(movie: Movie, description: str, workers: int | None) -> str:
    """Decode all frames, which reveals damaged files, and return a hash of pixels and metadata."""

    def describe_frame(t: int) -> tuple[str, str]:
        frame = movie[t]
        return frame.dtype.str, fingerprint_frame(frame)

    thread_count = max_concurrent_frames(movie.shape, workers or count_usable_cores())
    frames = map_in_order(describe_frame, range(len(movie)), thread_count)
    values = [movie.shape, movie.digit_count, movie.calibration]
    return hash_content(repr([*values, *track_progress(frames, description, len(movie))]).encode())
