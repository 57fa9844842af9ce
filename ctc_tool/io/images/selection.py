"""Restriction of a movie to a frame range, a crop and a z slice or projection."""

from dataclasses import replace
from typing import Any

import numpy as np

from ctc_tool.core.selection import Interval, Selection
from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import Movie
from ctc_tool.utils.arguments import format_argument


def select_region(movie: Movie, frames: Any = None, crop: Any = None, z: Any = None) -> Movie:
    """Return a lazy view of a part of `movie`, with the resolved bounds in its `selection`.

    Args:
        movie: A movie without a selection.
        frames: A (start, stop) pair of frame indices. As in a slice, `stop` may be None or exceed
            the length.
        crop: Two such pairs in pixels, for y and x.
        z: A slice index, or "max" for the maximum intensity projection.

    Raises:
        InputError: The selection is empty, or `z` is set for a 2D movie.
    """
    height, width = movie.shape[-2:]
    frame_interval = _clip_range(frames, len(movie), "frames", "frames", movie.name)
    rows = _clip_range(crop and crop[0], height, "crop", "rows", movie.name)
    columns = _clip_range(crop and crop[1], width, "crop", "columns", movie.name)
    _check_slice_index(movie, z)
    selection = Selection(
        None if frame_interval == (0, len(movie)) else frame_interval,
        None if (rows, columns) == ((0, height), (0, width)) else (rows, columns),
        z,
    )
    if not selection:
        return movie

    window = ..., slice(*rows), slice(*columns)

    def select_pixels(pixels: np.ndarray) -> np.ndarray:
        pixels = pixels[window]
        if z is not None:
            pixels = pixels.max(axis=-3) if z == "max" else pixels[..., z, :, :]
        return np.ascontiguousarray(pixels)

    start, is_3d = frame_interval[0], len(movie.shape) == 3 and z is None

    def read_frame(t: int) -> np.ndarray:
        if movie.read_slice and isinstance(z, int):
            return np.ascontiguousarray(movie.read_slice(start + t, z)[window])
        return select_pixels(movie.read_frame(start + t))

    return replace(
        movie,
        shape=(*movie.shape[:is_3d], rows[1] - rows[0], columns[1] - columns[0]),
        frame_numbers=movie.frame_numbers[slice(*frame_interval)],
        calibration=movie.calibration if is_3d else movie.calibration.drop_z_spacing(),
        selection=selection,
        read_frame=read_frame,
        read_slice=None,
        read_channels=lambda t: select_pixels(movie.read_channels(start + t)),
        format_frame_name=lambda t: movie.format_frame_name(start + t),
    )


def _clip_range(bounds: Any, size: int, argument: str, unit: str, name: str) -> Interval:
    """Return `bounds` limited to `size`; the other arguments are for the error message."""
    start, stop = bounds or (0, None)
    if start >= size:
        raise InputError(
            f"{format_argument(argument)} starts at {start}, but {name} has {size} {unit}. "
            f"Choose a range within 0:{size}."
        )
    return start, min(stop or size, size)


def _check_slice_index(movie: Movie, z: int | str | None) -> None:
    if z is not None and len(movie.shape) == 2:
        raise InputError(f"{movie.name} has no z axis. Omit {format_argument('z')}.")
    if isinstance(z, int) and z >= movie.shape[0]:
        raise InputError(
            f"{format_argument('z')} is {z}, but {movie.name} has {movie.shape[0]} slices. "
            f"Choose 0 to {movie.shape[0] - 1}, or max."
        )
