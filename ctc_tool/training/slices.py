"""3D annotations as 2D training data: xy slices and, where the z axis resolves cells, xz and yz."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from ctc_tool.config.settings import NetworkSettings, Settings
from ctc_tool.core.selection import Selection
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.labelled_sequence import LabelledSequence, LabelReader
from ctc_tool.metrics.matching import find_covering_labels
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.normalization import (
    build_context_window,
    compute_scale,
    compute_scaled_shape,
    resize_to_shape,
)
from ctc_tool.segmentation.prediction import MapPredictor, Plane
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.volume_normalization import normalize_volume
from ctc_tool.training.annotation import merge_annotations
from ctc_tool.training.cell_maps import compute_distance_to
from ctc_tool.training.sources import TrainingSequence, sample_evenly
from ctc_tool.utils.progress import track_progress

# Per sequence: the annotated volumes that are used, and the pixels of their xy slices. Single
# annotated slices are all used.
MAX_TRAINING_VOLUMES = 16
MAX_HELD_OUT_VOLUMES = 4
MAX_XY_PIXELS = 2**26
# The number of xz slices, and that of yz slices, per xy slice.
SIDE_SLICE_RATIO = 0.5
# The largest fraction of slices without cells.
EMPTY_SLICE_FRACTION = 0.25
# With fewer z slices per diameter, the masks' outlines in side views are too coarse.
MIN_SLICES_PER_DIAMETER = 4
# A volume is annotated in 3D if this fraction of its labelled voxels continues in the next slice.
MIN_CONTINUED_FRACTION = 0.3
# In diameters: how far a cell without a mask may extend from its marker.
UNSEGMENTED_RADIUS = 0.6


class _Slice(NamedTuple):
    """One slice with square pixels. `annotations` is keyed by field of `LabelledSequence`."""

    t: int
    image: np.ndarray
    window: list[np.ndarray]
    annotations: dict[str, np.ndarray]


@dataclass(frozen=True)
class SliceSequence(TrainingSequence):
    """The slices across one axis of a 3D movie, each as a frame.

    Attributes:
        windows: Each slice's context in time, normalized per volume as a run does.
    """

    windows: list[list[np.ndarray]] = field(default_factory=list, repr=False)

    def create_window_reader(self, network: NetworkSettings) -> Callable[[int], list[np.ndarray]]:
        return self.windows.__getitem__

    def create_map_predictor(
        self, predictor: Predictor, settings: Settings
    ) -> Callable[[int], ProbabilityMaps]:
        zoom = max(1, compute_scale(self.diameter, settings.network))
        map_predictor = MapPredictor(
            predictor, settings.network, zoom=(zoom, zoom), target=settings.segmentation.target
        )
        shape = self.sequence.movie.shape
        return lambda t: map_predictor.predict_plane(Plane(self.windows[t], shape))


def slice_volumes(source: TrainingSequence, network: NetworkSettings) -> list[TrainingSequence]:
    """Return a source for each usable axis of a 3D `source`. A 2D source is returned as it is."""
    sequence = source.sequence
    if len(sequence.movie.shape) == 2:
        return [source]
    if network.normalisation == "clahe":
        raise InputError(f"{sequence.name} is 3D, but network.normalisation clahe needs 2D images.")
    held_out, annotated = set(source.held_out_frames), {*sequence.gold, *sequence.silver}
    volume_frames = {
        *sample_evenly(sorted(annotated - held_out), MAX_TRAINING_VOLUMES),
        *sample_evenly(sorted(annotated & held_out), MAX_HELD_OUT_VOLUMES),
        *sample_evenly(sorted(sequence.gold.keys() - held_out), MAX_TRAINING_VOLUMES // 2),
    }
    depth, height, width = sequence.movie.shape
    xy_count = min(depth, max(2, MAX_XY_PIXELS // (height * width * max(1, len(volume_frames)))))
    slicer = _VolumeSlicer(source, network)
    frames = sorted({*volume_frames, *(t for t, _ in sequence.gold_slices)})
    slices_by_axis: list[list[_Slice]] = [[], [], []]
    for t in track_progress(frames, f"Slicing {sequence.name}", len(frames)):
        for axis, slices in slicer.extract_slices(t, xy_count * (t in volume_frames)).items():
            slices_by_axis[axis] += slices
    return [
        _create_slice_sequence(source, slices, source.field_of_interest * (axis == 0))
        for axis, slices in enumerate(slices_by_axis)
        if slices
    ]


class _VolumeSlicer:
    """Extracts the slices of a 3D source. It caches the volumes of one context window."""

    def __init__(self, source: TrainingSequence, network: NetworkSettings) -> None:
        self._source, self._context = source, network.context
        movie = source.sequence.movie
        z_spacing, _, x_spacing = movie.calibration.spacing
        # In x pixels.
        self._spacing = [s / x_spacing if s and x_spacing else 1 for s in movie.calibration.spacing]
        self._has_side_views = (
            bool(z_spacing and x_spacing)
            and min(movie.shape[0], source.diameter / self._spacing[0]) >= MIN_SLICES_PER_DIAMETER
        )
        self._scale = min(1, compute_scale(source.diameter, network))
        grid_shape = movie.shape[0], *compute_scaled_shape(movie.shape[1:], self._scale)
        self._get_normalized_volume = lru_cache(2 * network.context + 1)(
            lambda t: normalize_volume(movie[t], grid_shape, network).voxels
        )

    def extract_slices(self, t: int, xy_count: int) -> dict[int, list[_Slice]]:
        """Return frame `t`'s singly annotated slices and `xy_count` others, and side views."""
        sequence = self._source.sequence
        volumes = {
            name: readers[t]()
            for name in ("gold", "silver", "ignored")
            if t in (readers := getattr(sequence, name))
        }
        single_slices = {z: read for (u, z), read in sequence.gold_slices.items() if u == t}
        indices, unsegmented = {0: sorted(single_slices)}, None
        if (labels := volumes.get("silver", volumes.get("gold"))) is not None:
            is_dense = _is_annotated_in_3d(labels)
            indices[0] = sorted({*single_slices, *_select_slices(labels, 0, xy_count, is_dense)})
            for axis in (1, 2) if is_dense and self._has_side_views else ():
                count = math.ceil(SIDE_SLICE_RATIO * xy_count)
                indices[axis] = _select_slices(labels, axis, count, is_dense)
            if is_dense and (markers := sequence.read_markers(t)) is not None:
                unsegmented = (find_covering_labels(markers, labels) == 0)[markers] & (markers > 0)
        image = sequence.movie[t]
        window = build_context_window(
            self._get_normalized_volume, t, len(sequence.movie), self._context
        )

        def extract_slice(axis: int, index: int) -> _Slice:
            annotations = {name: volume.take(index, axis) for name, volume in volumes.items()}
            if axis == 0 and index in single_slices:
                annotations["gold"] = single_slices[index]()
            extent = np.delete(np.multiply(image.shape, self._spacing), axis)
            shape = tuple(np.rint(extent).clip(1).astype(int).tolist())
            annotations = {name: _resize_labels(x, shape) for name, x in annotations.items()}
            if unsegmented is not None:
                self._mark_complete(annotations, unsegmented, axis, index)
            grid_index = int((index + 0.5) * window[0].shape[axis] / image.shape[axis])
            planes = {
                id(volume): resize_to_shape(
                    volume.take(grid_index, axis).astype(np.float32),
                    compute_scaled_shape(shape, self._scale),
                )
                for volume in window
            }
            plane = image.take(index, axis)
            if plane.shape != shape:
                plane = resize_to_shape(plane.astype(np.float32), shape)
            return _Slice(t, plane, [planes[id(volume)] for volume in window], annotations)

        return {axis: [extract_slice(axis, index) for index in indices[axis]] for axis in indices}

    def _mark_complete(
        self, annotations: dict[str, np.ndarray], unsegmented: np.ndarray, axis: int, index: int
    ) -> None:
        """Make a slice's masks its markers, and ignore it near the `unsegmented` 3D markers."""
        diameter = self._source.diameter
        gold, silver = annotations.get("gold"), annotations.get("silver")
        masks = merge_annotations(gold, silver, None, diameter, 0, is_complete=True).instance_masks
        annotations["markers"] = masks
        reach = math.ceil(UNSEGMENTED_RADIUS * diameter / self._spacing[axis])
        nearby = np.moveaxis(unsegmented, axis, 0)[max(0, index - reach) : index + reach + 1]
        if (projection := _resize_labels(nearby.max(0), masks.shape)).any():
            is_near = compute_distance_to(projection) <= UNSEGMENTED_RADIUS * diameter / 2
            annotations["ignored"] = is_near | annotations.get("ignored", False)


def _is_annotated_in_3d(labels: np.ndarray) -> bool:
    """Return False if only separate slices of the volume have masks."""
    continued_count = np.count_nonzero((labels[1:] == labels[:-1]) & (labels[1:] > 0))
    return bool(continued_count >= MIN_CONTINUED_FRACTION * np.count_nonzero(labels))


def _select_slices(labels: np.ndarray, axis: int, count: int, allows_empty: bool) -> list[int]:
    """Return at most `count` evenly spaced indices along `axis`, most of them through cells."""
    has_cells = labels.max(tuple({0, 1, 2} - {axis})) > 0

    def select_indices(is_candidate: np.ndarray, count: int) -> list[int]:
        candidates = np.flatnonzero(is_candidate)
        positions = (np.arange(count) + 0.5) * len(candidates) / max(1, count)
        return np.unique(candidates[positions.astype(int)]).tolist() if len(candidates) else []

    max_empty_count = EMPTY_SLICE_FRACTION * min(count, has_cells.sum()) * allows_empty
    empty_indices = select_indices(~has_cells, int(max_empty_count))
    return sorted(empty_indices + select_indices(has_cells, count - len(empty_indices)))


def _resize_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if labels.shape == shape:
        return labels
    resized = cv2.resize(
        labels.astype(np.int32), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    return resized.astype(labels.dtype)


def _create_slice_sequence(
    source: TrainingSequence, slices: list[_Slice], field_of_interest: int
) -> SliceSequence:
    movie = replace(
        source.sequence.movie,
        shape=slices[0].image.shape,
        frame_numbers=list(range(len(slices))),
        read_frame=lambda index: slices[index].image,
        read_slice=None,
        selection=Selection(),
    )

    def create_readers(name: str) -> dict[int, LabelReader]:
        return {
            index: partial(np.asarray, item.annotations[name])
            for index, item in enumerate(slices)
            if name in item.annotations
        }

    gold, silver, markers, ignored = map(create_readers, ("gold", "silver", "markers", "ignored"))
    names = source.sequence.dataset, source.sequence.number
    return SliceSequence(
        LabelledSequence(*names, movie, gold, silver, markers, ignored=ignored),
        source.diameter,
        field_of_interest,
        source.is_complete,
        tuple(index for index, item in enumerate(slices) if item.t in source.held_out_frames),
        [item.window for item in slices],
    )
