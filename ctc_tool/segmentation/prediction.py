"""Prediction of probability maps in batches of planes, tiles and flips.

A plane is a frame of a 2D movie, or a slice of a volume.
"""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, product
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.normalization import build_input_channels, resize_to_shape
from ctc_tool.segmentation.probability_maps import MAP_NAMES, ProbabilityMaps
from ctc_tool.segmentation.tiling import PADDING, TILE_SIZE, compute_tile_spans, extract_tile
from ctc_tool.utils.parallel import map_in_order

Item = TypeVar("Item")

# (y step, x step). With 8 flips, each is also applied with a transposition.
FLIPS = ((1, 1), (-1, -1), (1, -1), (-1, 1))
# Bounds the memory of the maps that one batch produces, if they are larger than its images.
MAX_GROUP_PIXELS = 2**23
# This many threads assemble and convert batches as fast as a GPU predicts them.
MAX_BATCH_WORKERS = 6


class Plane(NamedTuple):
    """The network's input for one set of maps.

    Attributes:
        window: Normalized (y, x) float32 images, from `build_context_window`.
        shape: The (y, x) shape to which the maps are resized.
        padded_shape: If given, the images are extended by reflection to this (y, x) shape. Planes
            of different shapes then have one tile shape, and share batches and a compilation.
    """

    window: list[np.ndarray]
    shape: tuple[int, ...]
    padded_shape: tuple[int, ...] | None = None


class _Tile(NamedTuple):
    """A part of a plane. `maps` is the plane's (names, y, x) output, in padded, zoomed pixels."""

    plane: Plane
    maps: np.ndarray
    output_box: tuple[slice, ...]
    input_box: tuple[slice, ...]


@dataclass(frozen=True)
class MapPredictor:
    """Predicts the probability maps of planes. Thread-safe; no result depends on `workers`.

    Attributes:
        flip_count: The number of flips over which the logits are averaged: 1, 2, 4 or 8.
        zoom: The (y, x) upsampling factors of the planes, applied per tile to limit memory use.
        target: The value of `segmentation.target`.
        tile_size: The maximum side of a tile without its overlap, in upsampled pixels.
    """

    predictor: Predictor
    network: NetworkSettings
    flip_count: int = 1
    zoom: tuple[float, float] = (1, 1)
    target: str = "cells"
    tile_size: int = TILE_SIZE

    def predict_plane(self, plane: Plane, workers: int = 1) -> ProbabilityMaps:
        """Return the maps of the central image of `plane.window`, with `workers` tile threads."""
        return self._predict_group([plane], 1, workers)[0]

    def predict_series(
        self, planes: Iterable[Plane], plane_count: int, workers: int = 1
    ) -> Generator[ProbabilityMaps, None, None]:
        """Yield the maps of `plane_count` planes in order. Consecutive planes share batches.

        `planes` is consumed at most `2 * workers + 1` groups ahead of the output.
        """
        if not plane_count:
            return
        planes = iter(planes)
        first_plane = next(planes)
        group_size = self.compute_group_size(first_plane, plane_count)
        groups = _split_into_lists(chain([first_plane], planes), group_size)
        workers = min(workers, MAX_BATCH_WORKERS) if group_size > 1 else workers
        predict_group = partial(self._predict_group, group_size=group_size)
        for group_maps in map_in_order(predict_group, groups, workers):
            yield from group_maps

    def compute_group_size(self, plane: Plane, plane_count: int) -> int:
        """Return how many of `plane_count` planes like `plane` fill a batch. It is 1 on a CPU."""
        boxes = self._compute_tile_boxes(plane)
        batch_size = self.predictor.get_batch_size(_get_box_shape(boxes[0][1]))
        max_group_size = min(plane_count, MAX_GROUP_PIXELS // math.prod(plane.shape))
        return max(1, min(max_group_size, batch_size // (len(boxes) * len(self._flips))))

    @property
    def _flips(self) -> Sequence[tuple[int, int]]:
        return FLIPS[: self.flip_count]

    @property
    def _map_names(self) -> list[str]:
        return [name for name in self.network.outputs if name in MAP_NAMES]

    def _compute_zoomed_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(
            max(1, round(size * zoom)) for size, zoom in zip(shape, self.zoom, strict=True)
        )

    def _compute_tile_boxes(self, plane: Plane) -> list[tuple[tuple[slice, ...], ...]]:
        """Return the output box and the input box of each tile."""
        spans_by_axis = [
            compute_tile_spans(size + 2 * PADDING, self.network.stride, self.tile_size)
            for size in self._compute_zoomed_shape(plane.padded_shape or plane.window[0].shape)
        ]
        return [tuple(zip(*spans, strict=True)) for spans in product(*spans_by_axis)]

    def _predict_group(
        self, planes: Sequence[Plane], group_size: int, workers: int = 1
    ) -> list[ProbabilityMaps]:
        """Return the maps of `planes`, from batches that are sized for `group_size` planes.

        A smaller group thus has the batch shape of the others, which avoids a compilation.
        """
        padded_maps = []
        tiles_by_batch_shape: dict[tuple, list[_Tile]] = defaultdict(list)
        for plane in planes:
            boxes = self._compute_tile_boxes(plane)
            maps = np.empty((len(self._map_names), *(span.stop for span in boxes[-1][0])), np.uint8)
            padded_maps.append(maps)
            if not plane.window[len(plane.window) // 2].any():
                maps.fill(0)
                continue
            tile_shape = _get_box_shape(boxes[0][1])
            image_count = group_size * len(boxes) * len(self._flips)
            batch_size = min(self.predictor.get_batch_size(tile_shape), image_count)
            tiles_by_batch_shape[batch_size, tile_shape] += [
                _Tile(plane, maps, *tile_boxes) for tile_boxes in boxes
            ]
        for (batch_size, _), tiles in tiles_by_batch_shape.items():
            tasks = _split_into_lists(tiles, max(1, batch_size // len(self._flips)))
            list(map_in_order(partial(self._predict_tiles, batch_size=batch_size), tasks, workers))
        return list(map(self._crop_and_resize_maps, planes, padded_maps))

    def _predict_tiles(self, tiles: Sequence[_Tile], batch_size: int) -> None:
        """Write the probabilities of `tiles` to their `maps`."""
        inputs = []
        for tile in tiles:
            zoomed_shape = self._compute_zoomed_shape(tile.plane.window[0].shape)
            window = [extract_tile(x, zoomed_shape, tile.input_box) for x in tile.plane.window]
            inputs.append(build_input_channels(window, self.network, self.target))
        totals = self._sum_flipped_logits(inputs, batch_size)
        if self.flip_count > len(FLIPS):
            transposed = [list(map(cv2.transpose, channels)) for channels in inputs]
            totals = [
                [a + cv2.transpose(b) for a, b in zip(*pair, strict=True)]
                for pair in zip(
                    totals, self._sum_flipped_logits(transposed, batch_size), strict=True
                )
            ]
        for tile, tile_totals in zip(tiles, totals, strict=True):
            valid_box = tuple(
                slice(output_span.start - input_span.start, output_span.stop - input_span.start)
                for output_span, input_span in zip(tile.output_box, tile.input_box, strict=True)
            )
            for image, total in zip(tile.maps, tile_totals, strict=True):
                image[tile.output_box] = convert_to_probability(total[valid_box], self.flip_count)

    def _sum_flipped_logits(
        self, inputs: list[list[np.ndarray]], batch_size: int
    ) -> list[list[np.ndarray]]:
        """Return the (y, x) logits of each map, summed over flips, for each list of channels."""
        totals: list[list[np.ndarray]] = []
        names, image_shape = self._map_names, (*inputs[0][0].shape, len(inputs[0]))
        for images in _split_into_lists(product(inputs, self._flips), batch_size):
            batch = np.empty((batch_size, *image_shape), np.float32)
            for index, (channels, flip) in enumerate(images):
                cv2.merge([_flip_image(channel, flip) for channel in channels], batch[index])
            batch[len(images) :] = 0
            outputs = self.predictor.predict(batch)
            for index, (_, flip) in enumerate(images):
                logits = [_flip_image(outputs[name][index, ..., 0], flip) for name in names]
                if flip == FLIPS[0]:
                    totals.append(logits)
                else:
                    totals[-1] = [np.add(x, y, x) for x, y in zip(logits, totals[-1], strict=True)]
        return totals

    def _crop_and_resize_maps(self, plane: Plane, padded_maps: np.ndarray) -> ProbabilityMaps:
        height, width = self._compute_zoomed_shape(plane.window[0].shape)
        images = padded_maps[:, PADDING : PADDING + height, PADDING : PADDING + width]
        return ProbabilityMaps(
            **{
                name: resize_to_shape(image, plane.shape)
                for name, image in zip(self._map_names, images, strict=True)
            }
        )


def _split_into_lists(items: Iterable[Item], length: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, length)), [])


def _get_box_shape(box: tuple[slice, ...]) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in box)


def _flip_image(image: np.ndarray, flip: tuple[int, int]) -> np.ndarray:
    """Return a (y, x) image itself or a flipped copy, several times faster than NumPy does."""
    flip_code = {(-1, -1): -1, (-1, 1): 0, (1, -1): 1}.get(flip)
    return image if flip_code is None else cv2.flip(image, flip_code)


def convert_to_probability(logit_sum: np.ndarray, term_count: int = 1) -> np.ndarray:
    """Return the sigmoid of the mean logit as uint8. OpenCV's `exp` is five times NumPy's speed."""
    values = logit_sum * (-1 / term_count)
    cv2.exp(values, values)
    values += 1
    return cv2.convertScaleAbs(np.divide(255, values, values))
