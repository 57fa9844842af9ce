"""Segmentation of a movie or of stills into a directory of masks, with an optional preview."""

import logging
from pathlib import Path

from ctc_tool.config.options import InputOptions, RunOptions
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.images.segmentation_input import StillSource, open_segmentation_input
from ctc_tool.io.mask_directory import (
    StillRecord,
    atomic_write_masks,
    check_mask_directory,
    write_movie_masks,
    write_still_masks,
    write_stills_file,
)
from ctc_tool.io.preview_file import check_preview_path, write_preview_file
from ctc_tool.pipeline.masks_only import Segmentation, segment_frames, segment_stills
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.parallel import count_usable_cores

logger = logging.getLogger(__name__)

# A title, a segmentation and the index of one of its frames.
_SegmentedImage = tuple[str, Segmentation, int]


def segment_to_directory(
    images: str,
    directory: Path,
    options: RunOptions,
    input_options: InputOptions,
    stills: bool | None = None,
    preview: Path | None = None,
) -> None:
    """Write the masks of `images` to `directory`.

    Args:
        stills: See `open_segmentation_input`.
        preview: A PNG file to write, with the outlines on a few images.

    Raises:
        InputError: An argument is invalid, or no image could be segmented. Nothing is written.
        CtcToolError: Some stills failed. The masks of the others are written.
    """
    check_mask_directory(directory)
    if preview:
        check_preview_path(preview)
    source = open_segmentation_input(images, input_options, stills)
    if isinstance(source, Movie):
        segmented_images, failure_count = _write_movie(source, directory, options), 0
    else:
        if len(source) > 1 and stills is None:
            logger.info(
                f"Reading {images} as {len(source)} unrelated stills. If they are the frames of a "
                f"movie, set {format_argument('movie', True)}."
            )
        segmented_images = _write_stills(source, directory, options)
        failure_count = len(source) - len(segmented_images)
    cell_count = sum(len(segmentation.masks[t]) for _, segmentation, t in segmented_images)
    noun = ("frame" if isinstance(source, Movie) else "still") + "s" * (len(segmented_images) > 1)
    logger.info(f"Wrote {directory}: {cell_count} masks in {len(segmented_images)} {noun}.")
    if preview:
        _write_preview(preview, segmented_images)
    if failure_count:
        raise CtcToolError(f"{failure_count} of {len(source)} stills failed; see the errors above.")


def _write_movie(movie: Movie, directory: Path, options: RunOptions) -> list[_SegmentedImage]:
    segmentation = segment_frames(movie, options)
    workers = options.workers or count_usable_cores()
    with atomic_write_masks(directory) as staging_directory:
        write_movie_masks(staging_directory, segmentation.masks, segmentation.metadata, workers)
    offset = segmentation.metadata.frame_offset
    return [(f"Frame {offset + t}", segmentation, t) for t in range(len(movie))]


def _write_stills(
    stills: list[StillSource], directory: Path, options: RunOptions
) -> list[_SegmentedImage]:
    """Write the masks of the valid stills and return those. Log one line per still."""
    records: list[StillRecord] = []
    segmented_images: list[_SegmentedImage] = []
    with atomic_write_masks(directory) as staging_directory:
        for name, outcome in segment_stills(stills, options):
            prefix = f"[{len(records) + 1}/{len(stills)}] {name}"
            if isinstance(outcome, InputError):
                if len(stills) == 1:
                    raise outcome
                records.append(StillRecord(name, error=str(outcome)))
                logger.warning(f"{prefix}: failed. {outcome}")
                continue
            [masks], shape, diameter = outcome.masks, outcome.movie.shape, outcome.diameter
            records.append(write_still_masks(staging_directory, name, masks, shape, diameter))
            segmented_images.append((name, outcome, 0))
            logger.info(
                f"{prefix}: {len(masks)} cell{'s' * (len(masks) != 1)}, diameter {diameter:g} px."
            )
        if not segmented_images:
            raise InputError(f"All {len(stills)} stills failed; see the errors above.")
        write_stills_file(staging_directory, records, segmented_images[0][1].metadata)
    return segmented_images


def _write_preview(path: Path, segmented_images: list[_SegmentedImage]) -> None:
    from ctc_tool.report.preview import Panel, arrange_panels, render_panel, select_panel_indices

    panels = []
    for index in select_panel_indices(len(segmented_images)):
        title, segmentation, t = segmented_images[index]
        image, masks = segmentation.movie[t], segmentation.masks[t]
        panels.append(render_panel(Panel(title, image, masks, segmentation.diameter)))
    write_preview_file(path, arrange_panels(panels))
    logger.info(f"Wrote {path}.")
