"""Tracking of the data of napari layers, independent of the GUI."""

from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.api import track
from ctc_tool.errors import InputError
from ctc_tool.io.results import check_result_directory
from ctc_tool.napari.layers import LayerData, LayerTransform, build_result_layers
from ctc_tool.pipeline.save import save_tracker_output


def track_layer(
    image_layer: Any, labels_layer: Any = None, output_directory: Path | None = None, **options: Any
) -> list[LayerData]:
    """Track a layer, and return labels and tracks layers that are aligned with it.

    Args:
        image_layer: A napari image layer of (t, y, x), (t, z, y, x), or (t, c, y, x) with the
            option `channel`. Of a multiscale layer, the full resolution is used.
        labels_layer: A napari labels layer to link instead of a segmentation.
        output_directory: The directory for the result. If None, nothing is written.
        **options: Keyword arguments of `ctc_tool.track`. The layer's calibration is their default.

    Raises:
        InputError: A layer, an option or `output_directory` is invalid.
    """
    if image_layer.ndim not in (3, 4):
        raise InputError(
            f"The layer {image_layer.name} has {image_layer.ndim} dimensions. Expected (t, y, x), "
            "(t, z, y, x) or (t, c, y, x)."
        )
    if output_directory is not None:
        check_result_directory(output_directory)
    masks = None if labels_layer is None else _get_full_resolution(labels_layer)
    is_3d = image_layer.ndim == 4 and options.get("channel") is None
    options = _read_calibration(image_layer, is_3d) | options
    result = track(_get_full_resolution(image_layer), masks, **options)
    if output_directory is not None:
        save_tracker_output(result, output_directory, None)
    scale, translate = tuple(image_layer.scale), np.array(image_layer.translate, float)
    has_channel_axis = image_layer.ndim > result.labels.ndim
    if has_channel_axis:
        translate[1] += (result.metadata.channel or 0) * scale[1]
    transform = LayerTransform(scale, tuple(translate), tuple(image_layer.units))
    layers = build_result_layers(result, image_layer.name, transform, has_channel_axis)
    for _, arguments, _ in layers:
        arguments |= {name: getattr(image_layer, name) for name in ("rotate", "shear", "affine")}
    return layers


def _get_full_resolution(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _read_calibration(layer: Any, is_3d: bool) -> dict[str, float]:
    """Return the calibration options for those axes of `layer` that have physical units."""

    def convert_scale(axis: int, unit: str) -> float | None:
        step = abs(float(layer.scale[axis])) * layer.units[axis]
        return step.m_as(unit) if step.is_compatible_with(unit) else None

    spacing_y, spacing_x = convert_scale(-2, "um"), convert_scale(-1, "um")
    options = {
        "frame_interval": convert_scale(0, "minute"),
        "pixel_size": spacing_x if spacing_y == spacing_x else None,
        "z_spacing": convert_scale(1, "um") if is_3d else None,
    }
    return {name: value for name, value in options.items() if value}
