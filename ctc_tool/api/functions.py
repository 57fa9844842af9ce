"""The `track`, `link` and `segment` functions of the Python API."""

import numpy as np

from ctc_tool.config.options import InputOptions, RunOptions, expand_keyword_options
from ctc_tool.core.mask import render_label_image
from ctc_tool.core.result import Result
from ctc_tool.errors import InputError
from ctc_tool.io.images.inputs import open_inputs
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.images.segmentation_input import open_segmentation_input
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.pipeline.masks_only import segment_frames, segment_stills
from ctc_tool.pipeline.track import track_movie
from ctc_tool.utils.arguments import format_argument

# The second axis of a 4D array is ambiguous up to this size, and is z above it.
MAX_AMBIGUOUS_AXIS_SIZE = 4


@expand_keyword_options
def track(
    images: ImageSource,
    masks: ImageSource | None = None,
    *,
    input_options: InputOptions,
    options: RunOptions,
) -> Result:
    """Segment a movie and link the detections into a lineage.

    Args:
        images: A (t, y, x) array, a (t, c, y, x) array with `channel`, or the path of a movie in
            any supported format.
        masks: Label images of the same shape, linked unmodified instead of a segmentation.
            With `masks`, the movie may also be (t, z, y, x).

    Returns:
        The lineage graph, with its tracks and label images.

    Raises:
        InputError: An input or option is invalid.
    """
    _check_channel_axis(images, masks, input_options, options)
    movie, label_movie = open_inputs(images, masks, input_options)
    return track_movie(movie, options, label_movie)


@expand_keyword_options
def link(masks: ImageSource, *, options: RunOptions) -> Result:
    """Link masks by shape and motion. To use image intensities too, call `track` with `masks`.

    Args:
        masks: A (t, y, x) or (t, z, y, x) label array, or the path of label images.

    Returns:
        The lineage graph, with its tracks and label images.

    Raises:
        InputError: An input or option is invalid.
    """
    return track_movie(None, options, open_masks(masks))


@expand_keyword_options
def segment(
    images: ImageSource,
    *,
    stills: bool | None = None,
    input_options: InputOptions,
    options: RunOptions,
) -> np.ndarray | list[np.ndarray]:
    """Segment a movie or still images.

    Args:
        images: A (t, y, x) or (t, z, y, x) movie, a (t, c, y, x) movie with `channel`, a (y, x)
            still, or the path of a movie or of stills in any supported format.
        stills: Whether the images are unrelated, so that each is segmented by itself. By default,
            that is inferred for several files, and an array of several images is a movie.

    Returns:
        (t, y, x) or (t, z, y, x) int32 labels. 0 is background, and labels restart at 1 in each
        image. Stills are in the order of their names; if their shapes differ, they form a list.

    Raises:
        InputError: An input or option is invalid.
    """
    _check_channel_axis(images, None, input_options, options)
    source = open_segmentation_input(images, input_options, stills)
    if isinstance(source, Movie):
        segmentations = [segment_frames(source, options)]
    else:
        segmentations = []
        for _, outcome in segment_stills(source, options):
            if isinstance(outcome, InputError):
                raise outcome
            segmentations.append(outcome)
    frames = [(masks, item.movie.shape) for item in segmentations for masks in item.masks]
    label_images = (render_label_image(enumerate(masks, 1), shape) for masks, shape in frames)
    if len(shapes := {shape for _, shape in frames}) > 1:
        return list(label_images)
    return np.fromiter(label_images, np.dtype((np.int32, shapes.pop())), len(frames))


def _check_channel_axis(
    images: ImageSource, masks: ImageSource | None, input_options: InputOptions, options: RunOptions
) -> None:
    """Raise `InputError` for an array that may be (t, c, y, x), if no argument tells."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    is_ambiguous = (
        len(shape) == 4
        and 1 < shape[1] <= MAX_AMBIGUOUS_AXIS_SIZE < shape[-1]
        and not hasattr(images, "dims")
        and (masks is None or getattr(masks, "ndim", None) == 3)
    )
    if is_ambiguous and (input_options.channel, input_options.z, options.z_spacing) == (None,) * 3:
        raise InputError(
            f"The second axis of the array of shape {tuple(shape)} may hold channels or z slices. "
            f"For (t, c, y, x), set {format_argument('channel')} to one of 0 to {shape[1] - 1}. "
            f"For (t, z, y, x), set {format_argument('z')} or {format_argument('z_spacing')}."
        )
