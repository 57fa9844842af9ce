"""Conversion of a result and its movie to the arguments of napari layers."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ctc_tool.core.calibration import AXES
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.io.images.movie import Movie
from ctc_tool.napari.arrays import LayerArray

# (data, keyword arguments of the layer, layer type)
LayerData = tuple[Any, dict[str, Any], str]

CHANNEL_COLORMAPS = ("green", "magenta", "cyan", "yellow", "red", "blue")


class LayerTransform(NamedTuple):
    """The mapping from array indices to world coordinates, with one entry per axis."""

    scale: tuple[float, ...]
    translate: tuple[float, ...]
    units: tuple[Any, ...]


def compute_layer_transform(metadata: RunMetadata) -> LayerTransform:
    """Return the transform to the source movie's coordinates, in minutes and micrometres.

    An uncalibrated axis is in pixels. The spatial axes are calibrated either all or not at all.
    """
    calibration, dimensions = metadata.calibration, len(metadata.shape)
    spacing = [calibration.get_spacing(axis) or 0.0 for axis in AXES[-dimensions:]]
    length_unit = "um" if all(spacing) else "pixel"
    if not all(spacing):
        spacing = [metadata.estimated_anisotropy or 1.0, 1.0, 1.0][-dimensions:]
    scale = (calibration.frame_interval or 1.0, *spacing)
    offsets = (metadata.frame_offset, *metadata.coordinate_offset)
    return LayerTransform(
        scale,
        tuple(offset * step for offset, step in zip(offsets, scale, strict=True)),
        ("minute" if calibration.frame_interval else "pixel", *[length_unit] * dimensions),
    )


def build_image_layers(movie: Movie, name: str, transform: LayerTransform) -> list[LayerData]:
    """Return one lazy image layer for each channel of `movie`."""
    read_channels = lru_cache(maxsize=2)(movie.read_channels)

    def read_channel(index: int, t: int) -> np.ndarray:
        return read_channels(t)[index]

    layers = []
    for index, number in enumerate(movie.channel_numbers):
        data = LayerArray(partial(read_channel, index), len(movie))
        arguments = {"name": f"{name} image", **transform._asdict()}
        if len(movie.channel_numbers) > 1:
            arguments |= {
                "name": f"{name} {movie.channel_names[index] or f'channel {number}'}",
                "colormap": CHANNEL_COLORMAPS[index % len(CHANNEL_COLORMAPS)],
                "blending": "additive",
            }
        # Without limits, napari reads the whole movie or uses the range of the pixel type.
        minimum, maximum = float(data[0].min()), float(data[0].max())
        if minimum < maximum:
            arguments["contrast_limits"] = (minimum, maximum)
        layers.append((data, arguments, "image"))
    return layers


def build_result_layers(
    result: Result, name: str, transform: LayerTransform, has_channel_axis: bool = False
) -> list[LayerData]:
    """Return a lazy labels layer and, unless `result` is empty, a tracks layer.

    Args:
        result: The result. Painting in the labels layer does not modify it.
        name: The prefix of the layer names.
        transform: The transform of both layers.
        has_channel_axis: Whether to insert an axis of size 1 after the time axis.
    """
    labels = result.labels
    data = LayerArray(lambda t: labels[t][None] if has_channel_axis else labels[t], len(labels))
    layers: list[LayerData] = [(data, {"name": f"{name} labels", **transform._asdict()}, "labels")]
    if result.tracks:
        vertices, graph, table = result.napari_tracks(features=True, images=False)
        if has_channel_axis:
            vertices = np.insert(vertices, 2, 0, axis=1)
        # One NaN in a column would make napari's colours NaN for all vertices.
        table = table.astype(float).dropna(axis="columns", how="all")
        features = table.fillna(table.min())
        arguments = {"name": f"{name} tracks", "graph": graph, "features": features}
        layers.append((vertices, arguments | transform._asdict(), "tracks"))
    return layers
