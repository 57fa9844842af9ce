"""OME-Zarr 0.1 to 0.6, and plain Zarr arrays."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ctc_tool.errors import InputError
from ctc_tool.io.images.calibration import build_calibration
from ctc_tool.io.images.image_file import import_library
from ctc_tool.io.images.positions import Position
from ctc_tool.io.images.stack import Stack, wrap_array

AXIS_BY_TYPE = {"time": "T", "channel": "C"}


def is_zarr(path: Path) -> bool:
    """Return whether `path` is a Zarr v2 or v3 group or array."""
    names = "zarr.json", ".zgroup", ".zarray"
    return path.is_dir() and any((path / name).exists() for name in names)


def open_zarr(path: Path) -> list[Position[Stack]]:
    """Return the finest level of each image in a Zarr hierarchy. The keys are group paths."""
    root = import_library("zarr", path).open(path, mode="r")
    if not hasattr(root, "groups"):
        names = getattr(root.metadata, "dimension_names", None)
        names = names or root.attrs.get("_ARRAY_DIMENSIONS", ())
        return [Position("", partial(wrap_array, root, str(path), names))]
    images = sorted(_find_images(root), key=lambda group: (len(group.path), group.path))
    if not images:
        raise InputError(
            f"{path} contains no OME-Zarr image. Give the path of an image or an array."
        )
    return [Position(group.path, partial(_open_image, group, path)) for group in images]


def _get_ome_attributes(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _find_images(group: Any) -> Iterator[Any]:
    """Yield the image groups of an image, a plate, a well or a bioformats2raw root."""
    if _get_ome_attributes(group).get("multiscales"):
        yield group
    else:
        for _, child in group.groups():
            yield from _find_images(child)


def _open_image(group: Any, path: Path) -> Stack:
    attributes = _get_ome_attributes(group)
    multiscale = attributes["multiscales"][0]
    dataset = multiscale["datasets"][0]
    array, axes = group[dataset["path"]], _get_axes(multiscale)
    letters = "".join(AXIS_BY_TYPE.get(axis.get("type", ""), axis["name"][0]) for axis in axes)
    # Since 0.6, the entry's own transformations lead to further coordinate systems.
    entries = [dataset] if "coordinateSystems" in multiscale else [dataset, multiscale]
    scales = [
        scale for entry in entries for scale in _find_scales(entry.get("coordinateTransformations"))
    ]
    steps = {
        letter: (math.prod(scale[index] for scale in scales), axis.get("unit"))
        for index, (letter, axis) in enumerate(zip(letters.lower(), axes, strict=True))
        if scales and letter in "tzyx"
    }
    channels = (attributes.get("omero") or {}).get("channels", [])
    return Stack(
        str(path),
        letters.upper(),
        array.shape,
        array.__getitem__,
        build_calibration(**steps),
        [channel.get("label") or "" for channel in channels],
        has_reliable_axes=True,
    )


def _get_axes(multiscale: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the axes of the finest level, each with a name and optionally a type and a unit."""
    if systems := multiscale.get("coordinateSystems"):
        output = multiscale["datasets"][0]["coordinateTransformations"][0].get("output")
        name = output.get("name") if isinstance(output, dict) else output
        return next((system for system in systems if system["name"] == name), systems[0])["axes"]
    axes = multiscale.get("axes") or "tczyx"
    return [axis if isinstance(axis, dict) else {"name": axis} for axis in axes]


def _find_scales(transformations: list[dict[str, Any]] | None) -> Iterator[list[float]]:
    for transformation in transformations or []:
        if "scale" in transformation:
            yield transformation["scale"]
        yield from _find_scales(transformation.get("transformations"))
