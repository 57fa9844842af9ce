"""Validation of a result directory against the challenge's format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.layout import MAX_LABEL, RESULT_MASK_PREFIX, RESULT_TRACK_FILE
from ctc_tool.io.ctc.track_file import read_track_file
from ctc_tool.io.ctc.track_rules import (
    Breach,
    find_missing_frames,
    find_track_breaches,
    format_frame_numbers,
)
from ctc_tool.io.images.image_file import format_shape
from ctc_tool.io.images.labels import read_labels
from ctc_tool.io.run_file import has_run_metadata
from ctc_tool.metrics.matching import list_labels
from ctc_tool.metrics.sources import find_result_masks
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress


@dataclass(frozen=True)
class ValidationReport:
    """The outcome of `check_result`.

    Attributes:
        breaches: The format violations.
        empty_frames: Frames without objects. They are valid, but abort the official Java scorer.
    """

    breaches: list[Breach]
    empty_frames: list[int]

    @property
    def warnings(self) -> list[str]:
        """Messages about valid properties of the result that affect the official scorers."""
        if not self.empty_frames:
            return []
        return [
            f"There is no object in {format_frame_numbers(self.empty_frames)}. That is valid, but "
            "by default the official Java scorer stops on an empty frame."
        ]


class _MaskSummary(NamedTuple):
    """The properties of one mask file. `labels` are its distinct nonzero values."""

    shape: tuple[int, ...]
    dtype: np.dtype
    labels: np.ndarray


class _ExpectedLayout(NamedTuple):
    """The required number of mask files, digits in their names, and image shape."""

    frame_count: int
    digit_count: int
    shape: tuple[int, ...]


def validate(
    result: str | PathLike[str], images: str | PathLike[str] | None = None
) -> list[Breach]:
    """Return the format violations of a result directory. See `check_result` for the arguments."""
    return check_result(result, images).breaches


def check_result(
    result: str | PathLike[str], images: str | PathLike[str] | None = None, masks_only: bool = False
) -> ValidationReport:
    """Return the format violations and the empty frames of a result directory.

    Args:
        result: A directory such as `01_RES`.
        images: The movie that determines the masks' count, shape and file name digits. If None,
            these are inferred from the masks.
        masks_only: If True, the track file is neither required nor checked.
    """
    directory = Path(result)
    paths = find_result_masks(directory)
    layout = None if images is None else _read_movie_layout(Path(images), directory)
    breaches: list[Breach] = []
    masks: dict[int, _MaskSummary] = {}
    summaries = map_in_order(_summarize_mask_file, paths.values())
    for t, summary in zip(paths, track_progress(summaries, "Validating", len(paths)), strict=True):
        if isinstance(summary, InputError):
            breaches.append(Breach("unreadable", str(summary), frame=t))
        else:
            masks[t] = summary
    breaches += _find_layout_breaches(paths, masks, layout or _infer_layout(paths, masks))
    breaches += _find_pixel_breaches(masks)
    if not masks_only:
        breaches += _find_track_file_breaches(directory / RESULT_TRACK_FILE, masks, max(paths))
    return ValidationReport(breaches, [t for t, mask in masks.items() if not len(mask.labels)])


def _summarize_mask_file(path: Path) -> _MaskSummary | InputError:
    """Return read errors instead of raising them, so that the other files are still checked."""
    try:
        image = read_labels(path)
    except InputError as error:
        return error
    return _MaskSummary(image.shape, image.dtype, list_labels(image))


def _read_movie_layout(images: Path, result_directory: Path) -> _ExpectedLayout:
    """Return the layout of the part of `images` that the result's `run.json` selects."""
    from ctc_tool.io.images.movie import open_movie
    from ctc_tool.io.images.result_movie import open_unverified_movie
    from ctc_tool.io.sidecar_files import read_run_metadata

    if has_run_metadata(result_directory) and (metadata := read_run_metadata(result_directory)):
        movie = open_unverified_movie(metadata, images)
    else:
        movie = open_movie(images, default_to_first_channel=True)
    return _ExpectedLayout(len(movie), movie.digit_count, movie.shape)


def _infer_layout(paths: Mapping[int, Path], masks: Mapping[int, _MaskSummary]) -> _ExpectedLayout:
    """Return the layout with the masks' most frequent digit count and shape."""
    digit_count = mode(len(path.stem.removeprefix(RESULT_MASK_PREFIX)) for path in paths.values())
    shape = mode([mask.shape for mask in masks.values()] or [()])
    return _ExpectedLayout(max(paths) + 1, digit_count, shape)


def _find_layout_breaches(
    paths: Mapping[int, Path], masks: Mapping[int, _MaskSummary], layout: _ExpectedLayout
) -> Iterator[Breach]:
    last_frame = layout.frame_count - 1
    if missing_frames := find_missing_frames(paths, 0, last_frame):
        t, frames_text = missing_frames
        yield Breach("mask-missing", f"There is no mask for {frames_text}.", frame=t)
    if surplus_frames := [t for t in paths if t > last_frame]:
        frames_text = format_frame_numbers(surplus_frames)
        message = f"There is a mask for {frames_text}, but the images end at frame {last_frame}."
        yield Breach("mask-surplus", message, frame=surplus_frames[0])
    digit_count = max(layout.digit_count, 3, len(str(last_frame)))
    expected_names = {t: f"{RESULT_MASK_PREFIX}{t:0{digit_count}}.tif" for t in paths}
    if misnamed_frames := [t for t in paths if paths[t].name != expected_names[t]]:
        t = misnamed_frames[0]
        message = (
            f"The name is wrong for {format_frame_numbers(misnamed_frames)}: "
            f"{paths[t].name} must be {expected_names[t]}."
        )
        yield Breach("name", message, frame=t)
    if wrong_shape_frames := [t for t, mask in masks.items() if mask.shape != layout.shape]:
        t = wrong_shape_frames[0]
        message = (
            f"The size is wrong in {format_frame_numbers(wrong_shape_frames)}: "
            f"{format_shape(masks[t].shape)}, not {format_shape(layout.shape)}."
        )
        yield Breach("shape", message, frame=t)


def _find_pixel_breaches(masks: Mapping[int, _MaskSummary]) -> Iterator[Breach]:
    if wrong_dtype_frames := [t for t, mask in masks.items() if mask.dtype != np.uint16]:
        message = f"The pixel type is not uint16 in {format_frame_numbers(wrong_dtype_frames)}."
        yield Breach("pixel-type", message, frame=wrong_dtype_frames[0])
    first_frames = {
        label: t
        for t, mask in sorted(masks.items(), reverse=True)
        for label in mask.labels[mask.labels > MAX_LABEL].tolist()
    }
    for label, t in sorted(first_frames.items()):
        message = f"Label {label}, first in frame {t}, is above {MAX_LABEL}."
        yield Breach("label-range", message, label, t)


def _find_track_file_breaches(
    path: Path, masks: Mapping[int, _MaskSummary], last_frame: int
) -> Iterator[Breach]:
    if not path.exists():
        argument = format_argument("masks_only", True)
        message = f"{path} is missing. For a segmentation-only result, pass {argument}."
        yield Breach("track-file", message)
        return
    try:
        tracks = read_track_file(path)
    except InputError as error:
        yield Breach("track-file", str(error))
        return
    for label, _, end, _ in sorted(tracks):
        if end > last_frame:
            message = f"Label {label} ends in frame {end}, but the masks end at frame {last_frame}."
            yield Breach("beyond-end", message, label, end)
    yield from find_track_breaches(tracks, {t: mask.labels.tolist() for t, mask in masks.items()})
