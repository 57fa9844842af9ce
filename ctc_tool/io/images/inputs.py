"""The inputs of a run: a movie and, optionally, its masks."""

import logging
from pathlib import Path

from ctc_tool.config.options import InputOptions
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import Movie, build_movie
from ctc_tool.io.images.selection import select_region
from ctc_tool.io.images.sources import ImageSource, find_frames
from ctc_tool.io.images.stack import ContentKind

logger = logging.getLogger(__name__)


def open_inputs(
    images: ImageSource, masks: ImageSource | None, options: InputOptions
) -> tuple[Movie, Movie | None]:
    """Return the movie that `options` selects from `images`, and its label images if given."""
    content: ContentKind = (
        "unsegmented" if masks is None and isinstance(images, str | Path) else "images"
    )
    if options.channel is not None:
        content = "channels"
    frame_index = find_frames(images, options.position, content, None if options.z is None else "Z")
    movie = build_movie(frame_index, options.channel)
    selected = select_region(movie, options.frames, options.crop, options.z)
    if len(movie) == 1 and len(selected.shape) == 3 and not movie.has_numbered_files:
        logger.warning(
            f"{movie.name} is a single volume of {movie.shape[0]} z slices. If the slices are "
            "frames, save them along the time axis: in Fiji, with Re-order Hyperstack."
        )
    return selected, None if masks is None else open_masks(masks, movie, selected)
