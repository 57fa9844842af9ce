"""A model applied to a movie, frame by frame."""

import math
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ctc_tool.config.settings import Settings
from ctc_tool.errors import InputError
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.normalization import (
    build_context_window,
    compute_scale,
    compute_scaled_shape,
    normalize_frame,
)
from ctc_tool.segmentation.padding import Bounds, remove_padding
from ctc_tool.segmentation.prediction import MapPredictor, Plane
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.tiling import TILE_SIZE
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.parallel import map_in_order, max_concurrent_frames

MAX_SCALED_SIDE = 32000
# Frames above this pixel count use much memory, so fewer and smaller tiles run concurrently.
LARGE_FRAME_PIXEL_COUNT = 2**25
LARGE_FRAME_TILE_SIZE = 1280
LARGE_FRAME_MAX_TILE_WORKERS = 2


class _FrameInput(NamedTuple):
    """A raw (y, x) frame, the bounds of its recorded part, and the network's input for that."""

    frame: np.ndarray
    bounds: Bounds
    plane: Plane


class Segmenter:
    """Predicts the probability maps of a movie's frames. Thread-safe.

    Raw and normalized frames are cached, so concurrent calls for nearby frames share them.

    Attributes:
        diameter: The cell diameter in frame pixels.
        scale: Network pixels per frame pixel.
        read_frame: Returns the raw (y, x) frame at an index, from the cache if possible.
    """

    def __init__(
        self,
        frames: Sequence[np.ndarray],
        predictor: Predictor,
        settings: Settings,
        diameter: float,
        workers: int = 1,
    ) -> None:
        self.settings, self.diameter = settings, diameter
        first_frame = frames[0]
        self.frame_count, self.shape = len(frames), first_frame.shape
        self._first_bounds = remove_padding(first_frame)[1]
        self.scale = compute_scale(diameter, settings.network)
        if max(self.shape) * self.scale > MAX_SCALED_SIDE:
            raise InputError(
                f"A cell diameter of {diameter:g} pixels requires upsampling by {self.scale:.1f}, "
                f"which exceeds the maximum frame side of {MAX_SCALED_SIDE} pixels. Check "
                f"{format_argument('diameter')}, or crop the movie."
            )
        self._frame_workers = frame_workers = max_concurrent_frames(self.shape, workers)
        self._tile_workers, tile_size = (
            (min(workers, LARGE_FRAME_MAX_TILE_WORKERS), LARGE_FRAME_TILE_SIZE)
            if math.prod(self.shape) > LARGE_FRAME_PIXEL_COUNT
            else (workers // frame_workers, TILE_SIZE)
        )
        zoom = max(1, self.scale)
        # To limit the cost of upsampling, halve the flips for each doubling of the pixel count.
        flip_count = max(1, settings.segmentation.flips >> int(2 * math.log2(zoom)))
        self._map_predictor = MapPredictor(
            predictor,
            settings.network,
            flip_count,
            (zoom, zoom),
            settings.segmentation.target,
            tile_size,
        )
        context = settings.network.context
        self.read_frame = lru_cache(context + 2 * frame_workers - 1)(frames.__getitem__)
        self._read_unpadded = lru_cache(2 * context + 2 * frame_workers - 1)(
            lambda t: remove_padding(self.read_frame(t))
        )
        self._get_normalized_frame = lru_cache(2 * context + 2 * frame_workers - 1)(
            self._normalize_frame
        )

    def predict_maps(self, t: int) -> ProbabilityMaps:
        """Return the maps of frame `t`, translated by `segmentation.offset`; 0 on any padding."""
        _, bounds, plane = self._prepare_input(t)
        return self._align_maps(
            self._map_predictor.predict_plane(plane, self._tile_workers), bounds
        )

    def has_multiframe_batches(self) -> bool:
        """Return whether several frames share a batch, so that `iterate_maps` is faster."""
        plane = self._prepare_input(0).plane
        return self._map_predictor.compute_group_size(plane, self.frame_count) > 1

    def iterate_maps(self) -> Generator[tuple[np.ndarray, ProbabilityMaps], None, None]:
        """Yield each raw frame and its `predict_maps`. Reading and prediction run ahead."""
        pending_inputs: deque[_FrameInput] = deque()

        def enqueue_input(frame_input: _FrameInput) -> Plane:
            pending_inputs.append(frame_input)
            return frame_input.plane

        frame_count, workers = self.frame_count, self._frame_workers
        inputs = map_in_order(self._prepare_input, range(frame_count), workers)
        series = self._map_predictor.predict_series(
            map(enqueue_input, inputs), frame_count, workers
        )
        with closing(inputs), closing(series):
            for maps in series:
                frame, bounds, _ = pending_inputs.popleft()
                yield frame, self._align_maps(maps, bounds)

    def _normalize_frame(self, t: int, bounds: Bounds) -> np.ndarray:
        top, bottom, left, right = bounds
        frame = self._read_unpadded(t)[0][top:bottom, left:right]
        return normalize_frame(frame, min(1, self.scale), self.settings.network)

    def _prepare_input(self, t: int) -> _FrameInput:
        frame = self.read_frame(t)
        top, bottom, left, right = bounds = self._read_unpadded(t)[1]
        get_frame = partial(self._get_normalized_frame, bounds=bounds)
        window = build_context_window(get_frame, t, self.frame_count, self.settings.network.context)
        # Bounds that move from frame to frame would each give the network another input shape.
        padded_shape = compute_scaled_shape(self.shape, min(1, self.scale))
        plane = Plane(
            window,
            (bottom - top, right - left),
            None if bounds == self._first_bounds else padded_shape,
        )
        return _FrameInput(frame, bounds, plane)

    def _align_maps(self, maps: ProbabilityMaps, bounds: Bounds) -> ProbabilityMaps:
        """Apply `segmentation.offset` to the maps of `bounds`, and pad them to the frame shape."""
        maps = maps.translate(self.settings.segmentation.offset)
        if maps.marker.shape == self.shape:
            return maps
        top, bottom, left, right = bounds
        margins = (top, self.shape[0] - bottom), (left, self.shape[1] - right)
        return maps.transform(partial(np.pad, pad_width=margins))
