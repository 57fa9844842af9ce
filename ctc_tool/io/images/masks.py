"""Reading of user-supplied masks, and their pairing with the frames of a movie."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.images.channels import list_channels
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.io.images.labels import (
    are_masks_binary,
    convert_to_labels,
    find_extreme_labels,
    label_binary_mask,
)
from ctc_tool.io.images.mask_checks import find_background_value
from ctc_tool.io.images.movie import Movie, build_movie
from ctc_tool.io.images.selection import select_region
from ctc_tool.io.images.sources import ImageSource, find_frames
from ctc_tool.io.images.stack import AxisHint
from ctc_tool.io.sidecar_files import read_run_metadata
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.intervals import format_intervals, group_into_intervals

RESULT_MASK_PATTERN = re.compile(r"(uint32_)?mask\d+\.tif")


def open_masks(
    source: ImageSource, movie: Movie | None = None, selected: Movie | None = None
) -> Movie:
    """Open label images from a directory, a glob pattern, a stack or an array.

    Masks with a single nonzero value across all frames are binary: each connected component
    becomes a cell. Diagonal neighbours are not connected.

    Args:
        source: The label images.
        movie: If given, the masks must match its shape and frame numbers, and its position and
            channel select among those of `source`.
        selected: A part of `movie` from `select_region`, to which the masks are restricted. Along
            each axis, they may have the size of `movie` or already that of `selected`.
    """
    masks = _open_label_frames(source, movie, _get_axis_hint(movie))
    if movie is not None:
        masks = _restore_source_numbers(masks, movie, selected or movie)
    region = {} if movie is None else _match_movie(masks, movie, selected or movie)
    return select_region(_convert_to_label_movie(masks), **region)


def open_partial_masks(source: ImageSource, movie: Movie) -> tuple[Movie, list[int]]:
    """Open label images for some frames of `movie`, as `open_masks` does, without pairing them.

    Returns:
        The label images that are not empty, and the frame numbers of all label images.
    """
    masks = _open_label_frames(source, movie, _get_axis_hint(movie), allow_gaps=True)
    if len(masks.shape) < len(movie.shape):  # A single volume.
        masks = _open_label_frames(source, movie, "Z", allow_gaps=True)
    if masks.shape != movie.shape:
        raise _create_size_error(masks, movie)
    indices = [index for index, labels in enumerate(masks) if labels.min() != labels.max()]
    annotated = replace(
        masks,
        frame_numbers=[masks.frame_numbers[index] for index in indices],
        read_frame=lambda t: masks[indices[t]],
        format_frame_name=lambda t: masks.format_frame_name(indices[t]),
    )
    return _convert_to_label_movie(annotated) if indices else annotated, masks.frame_numbers


def _open_label_frames(
    source: ImageSource, movie: Movie | None, hint: AxisHint, allow_gaps: bool = False
) -> Movie:
    """Return the raw values of the masks, for the position and the channel of `movie`."""
    position = movie.position if movie else None
    frame_index = find_frames(source, position, "labels", hint, allow_gaps=allow_gaps)
    channel = movie.channel if movie and len(frame_index.by_channel) > 1 else None
    if channel is None and len(list_channels(frame_index)) > 1:
        raise InputError(
            f"{frame_index.name} has several channels or colours, so it is not a label image. "
            "Give single-channel label images, or select one channel with a glob pattern."
        )
    return build_movie(frame_index, channel)


def _create_size_error(masks: Movie, movie: Movie) -> InputError:
    return InputError(
        f"{masks.format_frame_name(0)} is {format_shape(masks.shape)}, like all masks, "
        f"but the frames of {movie.name} are {format_shape(movie.shape)}. "
        "Give masks of the same size as the frames."
    )


def _get_axis_hint(movie: Movie | None) -> AxisHint:
    """Return what a stack of masks must have to match the images: depth, or several frames."""
    if movie is None:
        return None
    if len(movie) > 1:
        return "T"
    return "Z" if len(movie.shape) == 3 else None


def _restore_source_numbers(masks: Movie, movie: Movie, selected: Movie) -> Movie:
    """Give the masks of a result, which count from 0, the numbers of the frames they came from.

    Raises:
        InputError: The result was cropped to another rectangle than `selected`.
    """
    if not masks.has_numbered_files or not RESULT_MASK_PATTERN.fullmatch(masks.files[0].name):
        return masks
    if (metadata := read_run_metadata(masks.files[0].parent)) is None:
        return masks
    if (crop := metadata.selection.crop) not in (None, selected.selection.crop):
        bounds = ",".join(f"{start}:{stop}" for start, stop in crop or ())
        raise InputError(
            f"{masks.name} covers only a part of the frames. Set {format_argument('crop', bounds)}."
        )
    offset = movie.frame_numbers[0] + metadata.frame_offset
    return replace(masks, frame_numbers=[number + offset for number in masks.frame_numbers])


def _convert_to_label_movie(masks: Movie) -> Movie:
    """Return `masks` with integer labels and a background of 0."""

    def read_values(t: int) -> np.ndarray:
        return convert_to_labels(masks[t], masks.format_frame_name(t))

    samples = {t: read_values(t) for t in sorted({0, len(masks) // 2, len(masks) - 1})}
    background = find_background_value(list(samples.values()), masks.name)

    def read_raw_labels(t: int) -> np.ndarray:
        values = read_values(t)
        return np.where(values == background, 0, values) if background else values

    is_binary = are_masks_binary(find_extreme_labels(read_raw_labels(t)) for t in range(len(masks)))

    def read_frame(t: int) -> np.ndarray:
        labels = read_raw_labels(t)
        return label_binary_mask(labels) if is_binary else labels

    return replace(
        masks, read_frame=read_frame, read_channels=lambda t: read_frame(t)[None], read_slice=None
    )


def _match_movie(masks: Movie, movie: Movie, selected: Movie) -> dict[str, Any]:
    """Return the arguments of `select_region` that make `masks` match `selected`.

    Raises:
        InputError: The shape or the frame numbers of `masks` match neither movie.
    """
    selection = selected.selection
    z = selection.z if len(masks.shape) == 3 else None
    if z == "max":
        raise InputError(
            f"{masks.name} is 3D, and labels cannot be projected. Give 2D masks of the projection, "
            f"or omit {format_argument('z')}."
        )
    depth = movie.shape[:-2] if selection.z is None or z is not None else ()
    if masks.shape not in ((*depth, *movie.shape[-2:]), (*depth, *selected.shape[-2:])):
        raise _create_size_error(masks, movie)
    crop = selection.crop if masks.shape[-2:] == movie.shape[-2:] else None
    return {"frames": _match_frame_numbers(masks, movie, selected), "crop": crop, "z": z}


def _match_frame_numbers(masks: Movie, movie: Movie, selected: Movie) -> tuple[int, int]:
    """Return the interval of `masks` that has the frame numbers of `selected`."""
    # A stack has no frame numbers. A mask stack starts at the movie's first number; a movie stack
    # accepts mask files numbered from 0 or from 1.
    offset = 0
    if not masks.has_numbered_files:
        offset = (selected if len(masks) == len(selected) else movie).frame_numbers[0]
    elif not movie.has_numbered_files and masks.frame_numbers == [*range(1, len(movie) + 1)]:
        offset = -1
    elif not movie.has_numbered_files and len(masks) == len(movie) == 1:
        offset = -masks.frame_numbers[0]
    mask_numbers = [number + offset for number in masks.frame_numbers]
    # Without numbers, only the length shows that a stack belongs to the movie.
    is_partial_stack = not masks.has_numbered_files and len(masks) != len(selected)
    required_numbers = (movie if is_partial_stack else selected).frame_numbers
    mismatches = [
        f"{description} {format_intervals(group_into_intervals(numbers))}"
        for description, numbers in (
            ("no mask for frame", set(required_numbers) - set(mask_numbers)),
            ("a mask but no image for frame", set(mask_numbers) - set(movie.frame_numbers)),
        )
        if numbers
    ]
    if mismatches:
        raise InputError(
            f"{masks.name} has {' and '.join(mismatches)} of {movie.name}. "
            "Give one mask for each frame, with the frame's number."
        )
    start = mask_numbers.index(selected.frame_numbers[0])
    return start, start + len(selected)
