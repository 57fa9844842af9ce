"""The input of a segmentation without tracking: one movie, or unrelated stills."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ctc_tool.config.options import InputOptions
from ctc_tool.config.ranges import parse_frame_range
from ctc_tool.errors import InputError
from ctc_tool.io.images.continuity import measure_continuity
from ctc_tool.io.images.discovery import find_image_files, find_position_directories
from ctc_tool.io.images.file_names import find_time_tags, group_by_signature, parse_frame_files
from ctc_tool.io.images.formats import open_positions
from ctc_tool.io.images.inputs import open_inputs
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.images.selection import select_region
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.io.images.stills import is_still_collection, name_stills, open_still
from ctc_tool.io.images.suffixes import strip_image_suffix
from ctc_tool.io.preview_file import is_preview_file
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.log_level import raise_log_level

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StillSource:
    """A still image that is not opened yet, so that an invalid one affects no other.

    Attributes:
        name: A unique name that can be part of a file name.
        open_image: Returns the image as a movie of one frame. Raises `InputError`.
    """

    name: str
    open_image: Callable[[], Movie]


def open_segmentation_input(
    source: ImageSource, options: InputOptions, stills: bool | None = None
) -> Movie | list[StillSource]:
    """Return a movie or, in the natural order of their names, stills.

    Several files are a movie if their names or headers declare a time axis, or if they are numbered
    consecutively and each continues the content of the previous one. A single image is a still.

    Args:
        source: A directory, a glob pattern, a file or an array.
        options: For stills, `frames` selects among the images.
        stills: True or False overrides the decision.
    """
    paths: list[Path] = []
    if isinstance(source, str | Path) and stills is not False:
        # The warnings of a trial reading as a movie are repeated below, or do not apply.
        with raise_log_level(__package__, logging.ERROR):
            files = [] if find_position_directories(source) else find_image_files(source, False)
            paths = [path for path in files if not is_preview_file(path)]
            if len(paths) > 1 and (stills or not _is_movie(source, paths, options)):
                return _list_still_files(paths, options)
        if len(paths) == 1 < len(files):
            source = paths[0]
    try:
        movie, _ = open_inputs(source, None, options)
    except InputError as error:
        if len(paths) > 1 and is_still_collection(str(source)):
            hint = f"If the files are unrelated images, set {format_argument('stills', True)}."
            raise InputError(f"{error} {hint}") from error
        raise
    is_single_image = len(movie) == 1 and not movie.selection.frames
    is_frame_directory = Path(movie.name).is_dir() and find_time_tags(movie.files)
    if stills or (stills is None and is_single_image and not is_frame_directory):
        name = strip_image_suffix(movie.files[0].name) if movie.files else "image"
        return [
            StillSource(
                name if is_single_image else f"{name}_{number:0{movie.digit_count}}",
                partial(select_region, movie, (t, t + 1)),
            )
            for t, number in enumerate(movie.frame_numbers)
        ]
    if stills is None and measure_continuity(movie).indicates_stills:
        logger.warning(
            f"Reading {movie.name} as a movie, although its consecutive frames do not resemble "
            f"each other. If they are unrelated images, set {format_argument('stills', True)}."
        )
    return movie


def _is_movie(source: str | Path, paths: list[Path], options: InputOptions) -> bool:
    """Return whether several files form a movie. It may still be incomplete."""
    if len(find_time_tags(paths)) > 1 or _spans_files(paths[0]):
        return True
    if is_still_collection(source):
        return False
    movie, _ = open_inputs(source, None, replace(options, frames=None, crop=None))
    # A single frame is one image whose channels or slices are separate files.
    return len(movie) == 1 or measure_continuity(movie).indicates_movie


def _spans_files(path: Path) -> bool:
    """Return whether the header of `path` refers to other files, as in an OME-TIFF dataset."""
    with suppress(InputError):
        return any({*position.files} - {path} for position in open_positions(path, False))
    return False


def _select_channel_files(paths: list[Path], channel: int | str) -> list[Path]:
    """Return the files of `channel` if the names distinguish channels, as `x_ch1.tif` does."""
    files = [file for group in group_by_signature(paths) for file in parse_frame_files("", group)]
    names = {file.path: file.channel_name or file.channel.lstrip("0") or "0" for file in files}
    if len({file.channel for file in files if file.channel}) < 2:
        return paths
    selected = {
        file.path
        for file in files
        if file.channel and str(channel).lower() in (names[file.path].lower(), file.channel)
    }
    if not selected:
        choices = ", ".join(sorted({names[file.path] for file in files if file.channel}))
        raise InputError(
            f"No file name has the channel {channel}. Set {format_argument('channel')} to one of: "
            f"{choices}."
        )
    return [path for path in paths if path in selected]


def _list_still_files(paths: list[Path], options: InputOptions) -> list[StillSource]:
    if options.channel is not None:
        paths = _select_channel_files(paths, options.channel)
    stills = [
        StillSource(name, partial(open_still, path, options))
        for name, path in zip(name_stills(paths), paths, strict=True)
    ]
    stills.sort(key=lambda still: re.sub(r"\d+", lambda digits: digits[0].zfill(20), still.name))
    if not (selected := stills[slice(*parse_frame_range(options.frames or ":"))]):
        raise InputError(
            f"{format_argument('frames')} selects none of the {len(stills)} stills. "
            f"Choose a range within 0:{len(stills)}."
        )
    return selected
