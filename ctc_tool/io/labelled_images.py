"""Users' own training data: a movie with masks for some frames, stills, or a corrected result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ctc_tool.config.options import InputOptions
from ctc_tool.config.ranges import parse_frame_list
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.ground_truth import (
    find_ground_truth_files,
    is_result_directory,
    is_truth_directory,
)
from ctc_tool.io.ctc.labelled_sequence import (
    LabelledSequence,
    LabelReader,
    attach_ground_truth,
    compact_labels,
    pad_frame_gaps,
)
from ctc_tool.io.ctc.sequence_parts import select_annotations
from ctc_tool.io.ctc.track_rules import format_frame_numbers
from ctc_tool.io.images.continuity import measure_continuity
from ctc_tool.io.images.discovery import find_image_files
from ctc_tool.io.images.masks import open_partial_masks
from ctc_tool.io.images.movie import Movie, build_movie
from ctc_tool.io.images.result_movie import open_result_movie
from ctc_tool.io.images.selection import select_region
from ctc_tool.io.images.sources import ImageSource, find_frames
from ctc_tool.io.images.stack import ContentKind
from ctc_tool.io.images.stills import MASK_AFFIX_PATTERN, is_still_collection, open_labelled_stills
from ctc_tool.io.images.suffixes import strip_image_suffix
from ctc_tool.io.labelled_result import attach_result
from ctc_tool.io.result_files import CTC_LAYOUT, UINT32_LAYOUT, find_result_layout
from ctc_tool.io.run_file import has_run_metadata
from ctc_tool.io.sidecar_files import read_run_metadata
from ctc_tool.utils.arguments import format_argument


@dataclass(frozen=True)
class LabelledImages:
    """The user's description of the training data.

    Attributes:
        images: A movie in any format, or a directory or glob pattern of stills. None takes the
            movie that the result `masks` records.
        masks: Label images for some or all frames, a result or a ground-truth directory. None
            takes `x_masks.tif` beside each `x.tif`.
        channel: The channel of `images` to train on.
        position: The stage position in `images`.
        frames: The indices of the frames or stills to use; see `parse_frame_list`. If `masks` is
            a stack with one page for each of them, they are the frames that its pages annotate.
    """

    images: ImageSource | None = None
    masks: ImageSource | None = None
    channel: int | str | None = None
    position: str | None = None
    frames: str | int | Iterable[int] | slice | None = None

    def __post_init__(self) -> None:
        if isinstance(self.frames, Iterator):  # It is read several times.
            object.__setattr__(self, "frames", list(self.frames))

    @property
    def options(self) -> InputOptions:
        return InputOptions(self.channel, self.position)


def open_labelled_images(data: LabelledImages) -> list[LabelledSequence]:
    """Return one sequence for a movie, or one sequence of a single frame for each still.

    Raises:
        InputError: The files are invalid or do not match, or no selected frame has a cell.
    """
    sequences = [sequence for sequence in _open_sequences(data) if sequence.segmented_frames]
    if not sequences:
        selection = "" if data.frames is None else f" in {format_argument('frames', data.frames)}"
        raise InputError(f"The masks contain no cell{selection}. Annotate some cells.")
    return sequences


def _open_sequences(data: LabelledImages) -> list[LabelledSequence]:
    images, masks = data.images, data.masks
    directory = Path(masks).expanduser() if isinstance(masks, str | Path) else None
    if directory and directory.is_dir() and _is_result(directory):
        return [_open_result(data, directory)]
    if images is None:
        raise InputError(
            f"Set {format_argument('images')}. It is optional only if {format_argument('masks')} "
            "is a result that records its movie."
        )
    if directory and directory.is_dir() and is_truth_directory(directory):
        movie, files = _open_movie(images, data), find_ground_truth_files(directory)
        sequence = attach_ground_truth(_get_name(movie), "", movie, {"GT": files})
        return [_select_frames(sequence, movie, data)]
    if not isinstance(images, str | Path) or not isinstance(masks, str | Path | None):
        return [_open_labelled_movie(images, masks, data)]
    paths = find_image_files(images, False)
    if len(paths) == 1:
        return [_open_labelled_movie(images, _find_mask_file(paths[0], masks) or masks, data)]
    return _open_several_files(images, masks, data)


def _open_several_files(
    images: str | Path, masks: str | Path | None, data: LabelledImages
) -> list[LabelledSequence]:
    """Open stills if masks have the names of the images, unless those are a movie's frames."""
    is_collection = is_still_collection(images)
    try:
        pairs = open_labelled_stills(images, masks, data.options)
    except InputError as stills_error:
        if masks is None:
            raise
        try:
            return [_open_labelled_movie(images, masks, data)]
        except InputError as movie_error:
            raise (stills_error if is_collection else movie_error) from None
    if not is_collection and _is_continuous(_open_movie(images, data)):
        return [_open_labelled_movie(images, masks or pairs[0][0].path.parent, data)]
    paths = find_image_files(images, False)
    if data.frames is not None:
        paths = [paths[index] for index in parse_frame_list(data.frames, len(paths))]
    name, selected_paths = _get_name(images), set(paths)
    return [
        LabelledSequence(name, "", still.movie, {0: partial(_read_masks, labels, 0)})
        for still, labels in pairs
        if still.path in selected_paths and labels[0].any()
    ]


def _is_continuous(movie: Movie) -> bool:
    """Return whether numbered files show one scene: stills are often numbered too.

    A single frame is one image whose channels or slices are separate files.
    """
    return len(movie) == 1 or measure_continuity(movie).indicates_movie


def _find_mask_file(image_path: Path, masks: str | Path | None) -> Path | None:
    """Return the only file that is named after `image_path`, in `masks` or else beside it."""
    stem = strip_image_suffix(image_path.name)
    matches = [
        path
        for path in find_image_files(masks or image_path.parent, True)
        if path != image_path
        and (name := strip_image_suffix(path.name)) != (None if masks else stem)
        and stem in (name, MASK_AFFIX_PATTERN.sub("", name))
    ]
    return matches[0] if len(matches) == 1 else None


def _open_labelled_movie(
    images: ImageSource, masks: ImageSource | None, data: LabelledImages
) -> LabelledSequence:
    if masks is None:
        raise InputError(
            f"Set {format_argument('masks')}, or name the labels of x.tif x_masks.tif."
        )
    movie = _open_movie(images, data)
    labels, all_numbers = open_partial_masks(masks, movie)
    frame_indices = _pair_masks(labels, all_numbers, movie, data)
    padded_movie, index_by_number = pad_frame_gaps(movie)
    gold: dict[int, LabelReader] = {
        index_by_number[movie.frame_numbers[t]]: partial(_read_masks, labels, index)
        for index, t in enumerate(frame_indices)
    }
    return _select_frames(LabelledSequence(_get_name(movie), "", padded_movie, gold), movie, data)


def _pair_masks(
    labels: Movie, all_numbers: list[int], movie: Movie, data: LabelledImages
) -> list[int]:
    """Return the frame index of each of `labels`. `all_numbers` includes the empty masks."""
    frames = None if data.frames is None else parse_frame_list(data.frames, len(movie))
    is_stack = not labels.has_numbered_files or (len(labels.files) == 1 and frames is not None)
    # Mask files for all frames of a stack may be numbered from 1.
    is_complete = not movie.has_numbered_files and all_numbers == [*range(1, len(movie) + 1)]
    if len(all_numbers) == len(movie) and (is_stack or is_complete or len(movie) == 1):
        index_by_number = {number: t for t, number in enumerate(all_numbers)}
    elif is_stack and frames is not None and len(frames) == len(all_numbers):
        index_by_number = dict(zip(all_numbers, frames, strict=True))
    elif labels.has_numbered_files:
        index_by_number = {number: t for t, number in enumerate(movie.frame_numbers)}
    else:
        raise InputError(
            f"{labels.name} has {len(all_numbers)} label images, but {movie.name} has {len(movie)} "
            f"frames. List the frame of each with {format_argument('frames')}, counted from 0."
        )
    if unmatched := set(labels.frame_numbers) - index_by_number.keys():
        raise InputError(
            f"{labels.name} has a mask but no image for {format_frame_numbers(unmatched)} of "
            f"{movie.name}. Give each mask file the number of its frame."
        )
    return [index_by_number[number] for number in labels.frame_numbers]


def _is_result(directory: Path) -> bool:
    layout = find_result_layout(directory)
    return layout in (CTC_LAYOUT, UINT32_LAYOUT) or (
        has_run_metadata(directory) and is_result_directory(directory)
    )


def _open_result(data: LabelledImages, directory: Path) -> LabelledSequence:
    metadata = read_run_metadata(directory)
    if metadata and data.channel is None:
        movie = open_result_movie(metadata, data.images)
    else:  # Another tool's result, or another channel than the tracked one.
        recorded_path = metadata.source.path if metadata and metadata.source else None
        if (images := recorded_path if data.images is None else data.images) is None:
            raise InputError(f"{directory} records no movie. Set {format_argument('images')}.")
        position = data.position or (metadata.position if metadata else None)
        selection = vars(metadata.selection) if metadata else {}
        movie = select_region(_open_movie(images, replace(data, position=position)), **selection)
    sequence = attach_result(_get_name(movie), movie, directory)
    if data.frames is None:
        return sequence
    offset = metadata.frame_offset if metadata else 0
    frames = parse_frame_list(data.frames, offset + len(movie))
    return select_annotations(sequence, {t - offset for t in frames})


def _open_movie(images: ImageSource, data: LabelledImages) -> Movie:
    options = data.options
    content: ContentKind = "images" if options.channel is None else "channels"
    frame_index = find_frames(images, options.position, content, allow_gaps=True)
    return build_movie(frame_index, options.channel)


def _select_frames(
    sequence: LabelledSequence, movie: Movie, data: LabelledImages
) -> LabelledSequence:
    """Apply `data.frames`, which are indices of `movie` before `pad_frame_gaps`."""
    if data.frames is None:
        return sequence
    padded_indices = list(pad_frame_gaps(movie)[1].values())
    frames = {padded_indices[t] for t in parse_frame_list(data.frames, len(movie))}
    return select_annotations(sequence, frames)


def _read_masks(labels: Movie, index: int) -> np.ndarray:
    return compact_labels(labels[index])


def _get_name(source: Movie | str | Path) -> str:
    """Return the last part of the source's path: a model must not reveal where its data lay."""
    path = source.source_path if isinstance(source, Movie) else source
    return Path(path).resolve().name if path else "array"
