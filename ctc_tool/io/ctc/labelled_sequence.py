"""Training sequences with their ground truth, in the CTC layout. Inference never reads them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.datasets import find_sequence, list_sequences
from ctc_tool.io.ctc.ground_truth import GroundTruthFiles, find_ground_truth_files
from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.io.images.labels import (
    are_masks_binary,
    find_extreme_labels,
    label_binary_mask,
    read_labels,
)
from ctc_tool.io.images.movie import Movie, build_movie
from ctc_tool.io.images.sources import find_frames
from ctc_tool.utils.parallel import count_usable_cores, map_in_order, max_concurrent_frames

TRUTH_KINDS = ("GT", "ST", "GT+ST")
# The upper bound of `network.context`, in frames.
MAX_PADDING_FRAMES = 4
# The fields of `LabelledSequence` that map a frame index to a reader.
FRAME_ANNOTATIONS = ("gold", "silver", "markers", "ignored")

LabelReader = Callable[[], np.ndarray]


@dataclass(frozen=True)
class LabelledSequence:
    """A 2D or 3D movie and its ground truth. `read_*` methods return None for an unlabelled frame.

    Attributes:
        dataset: The name of the dataset, or of the user's images. It is never a path.
        number: The sequence name, such as "01"; "" outside the CTC layout.
        gold: Readers of the instance masks in `NN_GT/SEG`, by frame index.
        silver: Readers of the instance masks in `NN_ST/SEG`, by frame index.
        markers: Readers of the tracking markers in `NN_GT/TRA`, by frame index.
        tracks: The true tracks; None without markers or a track file, or if frames are missing.
        ignored: Readers of boolean images of the cells whose outline is unknown, by frame index.
        gold_slices: Readers of the (y, x) masks of single slices, by frame and slice index.
    """

    dataset: str
    number: str
    movie: Movie
    gold: dict[int, LabelReader]
    silver: dict[int, LabelReader] = field(default_factory=dict)
    markers: dict[int, LabelReader] = field(default_factory=dict)
    tracks: list[TrackLine] | None = None
    ignored: dict[int, LabelReader] = field(default_factory=dict)
    gold_slices: dict[tuple[int, int], LabelReader] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.number}" if self.number else self.dataset

    @property
    def truth(self) -> str:
        """The available kinds of ground truth, as in `TRUTH_KINDS`."""
        has_kind = {"GT": self.gold or self.gold_slices or self.markers, "ST": self.silver}
        return "+".join(kind for kind, readers in has_kind.items() if readers)

    @property
    def segmented_frames(self) -> list[int]:
        """The indices of the frames with instance masks, also on single slices."""
        return sorted({*self.gold, *self.silver, *(t for t, _ in self.gold_slices)})

    @property
    def labelled_frames(self) -> list[int]:
        """The indices of the frames with instance masks or markers."""
        return sorted({*self.segmented_frames, *self.markers})

    def read_gold_masks(self, t: int) -> np.ndarray | None:
        return self.gold[t]() if t in self.gold else None

    def read_silver_masks(self, t: int) -> np.ndarray | None:
        return self.silver[t]() if t in self.silver else None

    def read_instance_masks(self, t: int) -> np.ndarray | None:
        """Return the silver masks of frame `t`, which are more complete, else the gold masks."""
        return self.silver[t]() if t in self.silver else self.read_gold_masks(t)

    def read_markers(self, t: int) -> np.ndarray | None:
        return self.markers[t]() if t in self.markers else None

    def read_ignored_region(self, t: int) -> np.ndarray | None:
        return self.ignored[t]() if t in self.ignored else None


def open_labelled_dataset(
    directory: Path, numbers: Sequence[str], truth: str
) -> list[LabelledSequence]:
    """Open the 2D or 3D sequences of a dataset that have non-empty instance masks.

    Args:
        directory: The dataset directory.
        numbers: The sequence names; if empty, all sequences with instance masks.
        truth: One of `TRUTH_KINDS`.
    """
    if truth not in TRUTH_KINDS:
        raise InputError(f"Unknown truth kind {truth!r}. Choose from: {', '.join(TRUTH_KINDS)}.")
    directory = directory.absolute()
    names = [find_sequence(str(directory), number)[1] for number in numbers] or list_sequences(
        directory
    )
    files_by_name = {
        name: {
            kind: find_ground_truth_files(directory / f"{name}_{kind}") for kind in truth.split("+")
        }
        for name in names
    }
    annotated_names = [
        name
        for name in names
        if any(files.instance_masks or files.slice_masks for files in files_by_name[name].values())
    ]
    if not annotated_names or (numbers and annotated_names != names):
        name = next((name for name in names if name not in annotated_names), "01")
        raise InputError(
            f"{directory / name} has no instance masks of kind {truth}. Training requires frames "
            f"such as {name}/t000.tif and label images such as "
            f"{name}_{truth[:2]}/SEG/man_seg000.tif."
        )
    sequences = []
    for name in annotated_names:
        movie = build_movie(find_frames(directory / name, None, "images", allow_gaps=True), None)
        sequences.append(attach_ground_truth(directory.name, name, movie, files_by_name[name]))
    if not any(sequence.segmented_frames for sequence in sequences):
        raise InputError(f"The label images of {directory} are empty. Annotate some cells.")
    return [sequence for sequence in sequences if sequence.segmented_frames]


def attach_ground_truth(
    dataset: str, number: str, movie: Movie, files_by_kind: dict[str, GroundTruthFiles]
) -> LabelledSequence:
    """Pair `movie` by frame number with the files of "GT" and "ST". Empty masks are skipped."""
    movie, index_by_number = pad_frame_gaps(movie)
    gold_files, silver_files = (
        files_by_kind.get(kind) or GroundTruthFiles(Path(), {}, {}, {}, None)
        for kind in ("GT", "ST")
    )
    mask_files: list[dict[Any, Path]] = [
        gold_files.instance_masks,
        silver_files.instance_masks,
        gold_files.slice_masks,
    ]
    paths = [path for files in mask_files for path in files.values()]
    workers = max_concurrent_frames(movie.shape, count_usable_cores())
    extremes = map_in_order(lambda path: find_extreme_labels(read_labels(path)), paths, workers)
    extremes_by_path = dict(zip(paths, extremes, strict=True))
    convert = label_binary_mask if are_masks_binary(extremes_by_path.values()) else compact_labels

    def get_index(frame_number: int, path: Path) -> int:
        if frame_number not in index_by_number:
            raise InputError(f"{path} has no frame in {movie.name}. Remove it.")
        return index_by_number[frame_number]

    def read_masks(path: Path, shape: tuple[int, ...]) -> np.ndarray:
        return convert(read_sized_labels(path, shape))

    # Label editors save an empty image for every unannotated frame.
    gold_paths, silver_paths, slice_paths = (
        {key: path for key, path in files.items() if extremes_by_path[path]} for files in mask_files
    )
    gold, silver = (
        {get_index(t, path): partial(read_masks, path, movie.shape) for t, path in files.items()}
        for files in (gold_paths, silver_paths)
    )
    gold_slices: dict[tuple[int, int], LabelReader] = {}
    for (t, z), path in slice_paths.items():
        if len(movie.shape) == 2 or z >= movie.shape[0]:
            raise InputError(
                f"{path} annotates slice {z}, but the frames are {format_shape(movie.shape)}."
            )
        gold_slices[get_index(t, path), z] = partial(read_masks, path, movie.shape[1:])
    markers: dict[int, LabelReader] = {
        get_index(t, path): partial(read_sized_labels, path, movie.shape)
        for t, path in gold_files.markers.items()
    }
    tracks = gold_files.read_tracks() if markers and len(index_by_number) == len(movie) else None
    if tracks:
        start = min(index_by_number)
        tracks = [line._replace(begin=line.begin - start, end=line.end - start) for line in tracks]
    return LabelledSequence(
        dataset, number, movie, {**gold}, {**silver}, markers, tracks, gold_slices=gold_slices
    )


def read_sized_labels(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Read a label image, and raise `InputError` unless it has the frames' `shape`."""
    labels = read_labels(path)
    if labels.shape != shape:
        raise InputError(
            f"{path} is {format_shape(labels.shape)}, but the frames are "
            f"{format_shape(shape)}. Resize it to match the frames."
        )
    return labels


def compact_labels(labels: np.ndarray) -> np.ndarray:
    """Renumber labels above 16 bits consecutively, because training indexes arrays by label."""
    if labels.max() <= np.iinfo(np.uint16).max:
        return labels.astype(np.uint16, copy=False)
    return np.searchsorted(np.union1d(labels, np.zeros(1, labels.dtype)), labels)


def pad_frame_gaps(movie: Movie) -> tuple[Movie, dict[int, int]]:
    """Insert up to `MAX_PADDING_FRAMES` zero frames at each gap in `movie.frame_numbers`.

    This keeps non-consecutive frames out of each other's temporal context.

    Returns:
        The padded movie, and a map from frame number to index in it.
    """
    padded_indices = np.r_[
        0, np.diff(movie.frame_numbers).clip(max=MAX_PADDING_FRAMES + 1).cumsum()
    ].tolist()
    source_by_index = {index: t for t, index in enumerate(padded_indices)}

    def read_frame(t: int) -> np.ndarray:
        return (
            movie[source_by_index[t]] if t in source_by_index else np.zeros(movie.shape, np.uint8)
        )

    padded_movie = replace(
        movie,
        frame_numbers=list(range(padded_indices[-1] + 1)),
        read_frame=read_frame,
        read_slice=None,
    )
    return padded_movie, dict(zip(movie.frame_numbers, padded_indices, strict=True))
