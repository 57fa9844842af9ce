"""Opening of the movie that a result was computed from, verified against `run.json`."""

import logging
from dataclasses import replace

import numpy as np

from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.io.images.fingerprints import fingerprint_values
from ctc_tool.io.images.frame_index import FrameIndex
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.io.images.movie import Movie, build_movie
from ctc_tool.io.images.selection import select_region
from ctc_tool.io.images.sources import ImageSource, find_frames
from ctc_tool.io.source_paths import match_paths
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)


def open_result_movie(metadata: RunMetadata, images: ImageSource | None = None) -> Movie:
    """Open the movie of a result, with the recorded position, channel and selection.

    Args:
        metadata: The result's metadata. Without fingerprints, only the movie's size is verified.
        images: The source movie, in any container. Default: the path in `metadata`.

    Raises:
        InputError: The movie is not found, or is not the one that was tracked. Three frames are
            verified at once, and the others when they are read.
    """
    if images is None:
        images = _get_recorded_path(metadata)
    fingerprints = metadata.source.fingerprints if metadata.source else []
    frame_index = _index_frames(metadata, images)

    def open_channel(channel: int | None) -> Movie:
        movie = build_movie(frame_index, channel, default_to_first_channel=True)
        return _apply_selection(movie, metadata)

    if not fingerprints:
        return open_channel(metadata.channel)
    # Another container may number the channels differently, or omit some.
    channels = open_channel(None).channel_numbers
    errors = []
    for channel in sorted(channels, key=lambda channel: channel != metadata.channel):
        try:
            return _verify_frames(open_channel(channel), channels.index(channel), fingerprints)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def find_result_movie(metadata: RunMetadata, images: ImageSource | None = None) -> Movie | None:
    """Call `open_result_movie` for a caller that also works without images.

    Returns:
        None if `images` is None and no path is recorded or, with a warning, if the recorded
        movie is missing or has changed.
    """
    if images is not None:
        return open_result_movie(metadata, images)
    if metadata.source is None or metadata.source.path is None:
        return None
    try:
        return open_result_movie(metadata)
    except InputError as error:
        logger.warning(f"Continuing without images. {error}")
        return None


def open_unverified_movie(metadata: RunMetadata, images: ImageSource) -> Movie:
    """Open the recorded position and selection of `images`, whatever its size and pixel values."""
    movie = build_movie(_index_frames(metadata, images), None, default_to_first_channel=True)
    selection = metadata.selection
    return select_region(movie, selection.frames, selection.crop, selection.z)


def _index_frames(metadata: RunMetadata, images: ImageSource) -> FrameIndex:
    """Index the recorded position of `images`, with its axes interpreted as in the run."""
    is_volume = metadata.frame_count == 1 and len(metadata.shape) == 3
    has_depth = is_volume or metadata.selection.z is not None
    return find_frames(
        images,
        metadata.position,
        "images" if metadata.channel is None and len(metadata.shape) == 3 else "channels",
        "Z" if has_depth else "T",
        is_position_optional=metadata.source is not None,
    )


def _get_recorded_path(metadata: RunMetadata) -> str:
    path = metadata.source.path if metadata.source else None
    if path is None or not match_paths(path):
        reason = (
            "records no movie path"
            if path is None
            else f"was computed from {path}, which does not exist"
        )
        raise InputError(f"The result {reason}. Set {format_argument('images')}.")
    return path


def _apply_selection(movie: Movie, metadata: RunMetadata) -> Movie:
    """Return the recorded part of `movie`; raise `InputError` unless it has the result's size."""
    selection = metadata.selection
    selected = select_region(movie, selection.frames, selection.crop, selection.z)
    if (len(selected), selected.shape) != (metadata.frame_count, metadata.shape):
        raise InputError(
            f"{movie.name} has {len(selected)} frames of {format_shape(selected.shape)}"
            f"{' within the selection' if selection else ''}, "
            f"but the result has {metadata.frame_count} of {format_shape(metadata.shape)}. "
            "Give the movie that was tracked."
        )
    return selected


def _verify_frames(movie: Movie, channel_index: int, fingerprints: list[str]) -> Movie:
    """Verify the first, middle and last frame, and return a view that verifies each read.

    `channel_index` is the index of the movie's channel in `read_channels`.
    """

    def verify_frame(t: int, frame: np.ndarray) -> np.ndarray:
        if fingerprint_values(frame) != fingerprints[t]:
            raise InputError(
                f"{movie.format_frame_name(t)} has other pixel values than the frame that was "
                f"tracked. Set {format_argument('images')} to the movie that was tracked."
            )
        return frame

    def read_channels(t: int) -> np.ndarray:
        channels = movie.read_channels(t)
        verify_frame(t, channels[channel_index])
        return channels

    for t in sorted({0, len(movie) // 2, len(movie) - 1}):
        verify_frame(t, movie[t])
    return replace(
        movie,
        read_frame=lambda t: verify_frame(t, movie[t]),
        read_channels=read_channels,
        read_slice=None,
    )
