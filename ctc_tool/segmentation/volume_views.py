"""The xy, xz and yz slices of a volume as the 2D network's input, and the fusion of their maps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ctc_tool.segmentation.prediction import MapPredictor, Plane
from ctc_tool.segmentation.probability_maps import MAP_NAMES
from ctc_tool.segmentation.superpixels import MIN_PEAK

# Side views, xz and yz, need this many z slices in the stack and per cell diameter,
MIN_SLICE_COUNT = 7
MIN_SLICES_PER_DIAMETER = 2.25
# and a stack of at least this depth in diameters.
MIN_DEPTH = 0.75
# From this many z slices per diameter on, a side view has the weight of the xy view.
FULL_WEIGHT_SLICES_PER_DIAMETER = 8
# Finer slices are averaged to slabs: about this many per diameter.
XY_SLABS_PER_DIAMETER = 12
SIDE_SLABS_PER_DIAMETER = 8
# Bounds the network's memory use, independently of the core count.
MAX_CONCURRENT_NETWORK_PIXELS = 2**22


class View(NamedTuple):
    """The slices across one axis.

    Attributes:
        axis: 0 for xy, 1 for xz and 2 for yz.
        slab_size: The number of consecutive slices that are averaged to one network input.
        zoom: The upsampling factors of a slice's two axes to the network's resolution.
        weight: The view's weight in the fused maps.
    """

    axis: int
    slab_size: int
    zoom: tuple[float, float]
    weight: float


def select_views(
    shape: Sequence[int], spacing: Sequence[float], diameter: float, scale: float
) -> list[View]:
    """Return the xy view, then the side views if the z axis resolves the cells.

    Args:
        shape: The (z, y, x) shape of the normalized volume.
        spacing: The size of its voxels per axis, in the unit of `diameter`.
        scale: Network pixels per unit of `diameter`.
    """
    slices_per_diameter = diameter / spacing[0]
    has_side_views = slices_per_diameter >= MIN_SLICES_PER_DIAMETER and shape[0] >= max(
        MIN_SLICE_COUNT, MIN_DEPTH * slices_per_diameter
    )
    side_weight = min(1, slices_per_diameter / FULL_WEIGHT_SLICES_PER_DIAMETER)
    views = []
    for axis in range(3 if has_side_views else 1):
        # Side slabs are at least as far apart as xy slices, so no view costs more than xy.
        slab_count = SIDE_SLABS_PER_DIAMETER if axis else XY_SLABS_PER_DIAMETER
        slab_size = max(1, round(max(spacing[0], diameter / slab_count) / spacing[axis]))
        first, second = (max(1, step * scale) for step in np.delete(spacing, axis).tolist())
        views.append(View(axis, slab_size, (first, second), side_weight if axis else 1))
    return views


def predict_fused_maps(
    window: list[np.ndarray], views: list[View], predictor: MapPredictor, workers: int
) -> dict[str, np.ndarray]:
    """Return the weighted mean of the views' uint8 maps, by name.

    Args:
        window: Normalized (z, y, x) volumes, from `build_context_window`.
        views: From `select_views`.
        workers: The number of slices to predict concurrently.
    """
    shape, total_weight = window[0].shape, 0.0
    names: list[str] = [name for name in predictor.network.outputs if name in MAP_NAMES]
    fused = {name: np.zeros(shape, np.uint8) for name in names}
    is_occupied = [np.ones(size, bool) for size in shape]
    for view in views:
        stacks = _predict_view(window, view, is_occupied[view.axis], predictor, names, workers)
        total_weight += view.weight
        for name in names:
            _blend_view(fused[name], stacks.pop(name), view, view.weight / total_weight)
        if view.axis == 0:
            projection = fused["marker"].max(0) >= MIN_PEAK
            is_occupied[1:] = projection.any(1), projection.any(0)
    if "contact" in fused and len(views) == 3:
        # The view that is parallel to a contact surface cannot see it.
        for image in fused["contact"]:
            cv2.convertScaleAbs(image, image, 1.5)
    return fused


def _predict_view(
    window: list[np.ndarray],
    view: View,
    is_occupied: np.ndarray,
    predictor: MapPredictor,
    names: Sequence[str],
    workers: int,
) -> dict[str, np.ndarray]:
    """Return (slabs, rows, columns) maps. They are 0 for slabs without an occupied slice."""
    volumes = [np.moveaxis(volume, view.axis, 0) for volume in window]
    slice_count, *plane_shape = volumes[0].shape
    slabs = [slice(n, n + view.slab_size) for n in range(0, slice_count, view.slab_size)]
    indices = [index for index, slab in enumerate(slabs) if is_occupied[slab].any()]
    planes = (
        Plane([_average_slices(volume[slabs[index]]) for volume in volumes], tuple(plane_shape))
        for index in indices
    )
    max_workers = MAX_CONCURRENT_NETWORK_PIXELS // math.prod([*plane_shape, *view.zoom])
    workers = max(1, min(workers, int(max_workers)))
    series = replace(predictor, zoom=view.zoom).predict_series(planes, len(indices), workers)
    stacks = {name: np.zeros((len(slabs), *plane_shape), np.uint8) for name in names}
    for index, maps in zip(indices, series, strict=True):
        for name, stack in stacks.items():
            stack[index] = getattr(maps, name)
    return stacks


def _average_slices(slab: np.ndarray) -> np.ndarray:
    return slab.astype(np.float32, order="C").mean(0)


def _blend_view(fused: np.ndarray, stack: np.ndarray, view: View, fraction: float) -> None:
    """Interpolate a view's slabs to slices, and give them this `fraction` of `fused`, in place."""
    target = np.moveaxis(fused, view.axis, 0)
    size = stack.shape[2], len(stack) * view.slab_size
    for row in range(stack.shape[1]):
        image = cv2.resize(stack[:, row], size, interpolation=cv2.INTER_LINEAR)[: len(target)]
        target[:, row] = cv2.addWeighted(target[:, row], 1 - fraction, image, fraction, 0)
