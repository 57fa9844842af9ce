"""Segmentation without tracks: of a movie, or of stills that are processed independently."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctc_tool.config.key_usage import RunScope
from ctc_tool.config.options import RunOptions
from ctc_tool.core.mask import Mask
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.images.segmentation_input import StillSource
from ctc_tool.pipeline.resolve_config import RunConfig, resolve_run_config
from ctc_tool.pipeline.track import log_configuration, run_stages
from ctc_tool.utils.log_level import raise_log_level
from ctc_tool.utils.parallel import map_in_order, max_concurrent_frames


@dataclass(frozen=True)
class Segmentation:
    """The disjoint `masks` of each frame of `movie`, in raster order of their bounding boxes."""

    movie: Movie
    masks: list[list[Mask]]
    metadata: RunMetadata

    @property
    def diameter(self) -> float:
        """The cell diameter that was used, in pixels."""
        return self.metadata.settings["dataset"]["diameter"]


def segment_frames(movie: Movie, options: RunOptions) -> Segmentation:
    """Segment a movie. The linker selects among hypotheses, but no mask is interpolated."""
    config = resolve_run_config(options)
    is_3d, is_movie = len(movie.shape) == 3, len(movie) > 1
    scope = RunScope(config.settings, is_3d=is_3d, is_movie=is_movie, outputs_tracks=False)
    log_configuration(config, options, scope)
    return _run_segmentation(movie, config, scope)


def segment_stills(
    stills: list[StillSource], options: RunOptions
) -> Iterator[tuple[str, Segmentation | InputError]]:
    """Yield each still's name, and its segmentation or the reason why there is none.

    A still's masks do not depend on the other stills.

    Raises:
        InputError: `options` is invalid.
    """
    config = resolve_run_config(options)
    images = list(map(_open_still, stills))
    shapes = [image.shape for image in images if isinstance(image, Movie)]
    is_3d = any(len(shape) == 3 for shape in shapes)
    scope = RunScope(config.settings, is_3d=is_3d, is_movie=False, outputs_tracks=False)
    log_configuration(config, options, scope)
    largest_shape = max(shapes, key=math.prod, default=(1,))
    workers = max_concurrent_frames(largest_shape, min(config.workers, len(stills)))
    config = replace(config, workers=config.workers // workers)
    if scope.uses_network and shapes:
        _ = config.predictor  # Load it once, before the threads start.

    def segment_image(image: Movie | InputError) -> Segmentation | InputError:
        try:
            return _run_segmentation(image, config, scope) if isinstance(image, Movie) else image
        except InputError as error:
            return error
        except MemoryError:
            return InputError("Out of memory. Crop the image, or use fewer workers.")

    outcomes = map_in_order(segment_image, images, workers)
    # The estimates for many stills would be logged in any order, without the stills' names.
    level = logging.WARNING if len(stills) > 1 else logging.NOTSET
    with (
        raise_log_level("ctc_tool.pipeline", level),
        raise_log_level("ctc_tool.segmentation", level),
    ):
        yield from zip((still.name for still in stills), outcomes, strict=True)


def _open_still(still: StillSource) -> Movie | InputError:
    try:
        return still.open_image()
    except InputError as error:
        return error


def _run_segmentation(movie: Movie, config: RunConfig, scope: RunScope) -> Segmentation:
    result = run_stages(movie, None, config, scope)
    frames: list[list[Mask]] = [[] for _ in range(len(movie))]
    for _, attributes in result.lineage.nodes(data=True):
        frames[attributes["t"]].append(attributes["mask"])
    masks = [sorted(masks, key=lambda mask: mask.origin) for masks in frames]
    return Segmentation(movie, masks, result.metadata)
