"""In-memory training examples: loading, pseudo-labelling and hard-example mining."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np

from ctc_tool.config.settings import Settings
from ctc_tool.core.mask import extract_masks
from ctc_tool.metrics.matching import find_covering_labels
from ctc_tool.segmentation.normalization import compute_scale, resize_to_shape
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.training.annotation import Annotation, count_labels
from ctc_tool.training.sources import TrainingSequence, map_source_items
from ctc_tool.training.targets import WEIGHT_CHANNELS, build_targets, has_division_outputs

MAX_POINTS_PER_FRAME = 256
# How much more often crops are centred on a mother or a daughter, if the network predicts those.
DIVISION_SAMPLING_FACTOR = 5


@dataclass(frozen=True)
class Example:
    """One labelled frame. Points are (n, 2) crop centres, (y, x), in the stored frames.

    Attributes:
        frames: The normalized (y, x) context window, downsampled if the network requires it.
        zoom: The upsampling factor, at least 1. It is applied per crop to save memory.
        targets: (y, x, channels) uint8; see `build_targets`.
        points: Points on the markers or, if there are none, on the instance masks.
        gold_points: Points on the gold masks.
        cell_count: The number of markers or, if there are none, of instance masks.
        mask_count: The number of instance masks, including pseudo-labels.
        is_fully_labelled: See `Annotation`.
        hard_example_points: Centroids of the markers that the last prediction missed or merged.
    """

    t: int
    frames: list[np.ndarray]
    zoom: float
    targets: np.ndarray
    points: np.ndarray
    gold_points: np.ndarray
    cell_count: int
    mask_count: int
    is_fully_labelled: bool
    hard_example_points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))


def load_examples(sources: Sequence[TrainingSequence], settings: Settings) -> list[list[Example]]:
    """Return each source's examples, one per labelled frame."""

    def create_loader(source: TrainingSequence) -> Callable[[int], Example]:
        read_window = source.create_window_reader(settings.network)
        return partial(_load_example, source, settings, read_window)

    frames = [source.sequence.labelled_frames for source in sources]
    return map_source_items(create_loader, sources, frames, "Reading frames")


def _load_example(
    source: TrainingSequence,
    settings: Settings,
    read_window: Callable[[int], list[np.ndarray]],
    t: int,
) -> Example:
    scale = compute_scale(source.diameter, settings.network)
    storage_scale, frames = min(1, scale), read_window(t)
    annotation, gold_masks = source.build_annotation(t), source.sequence.read_gold_masks(t)
    labels = annotation.instance_masks if annotation.markers is None else annotation.markers
    is_dividing = None
    if has_division_outputs(settings.network.outputs) and annotation.markers is not None:
        is_dividing = np.isin(labels, [*chain(*source.division_labels.get(t, ()))])
    gold_points = np.empty((0, 2)) if gold_masks is None else _sample_points(gold_masks)
    return Example(
        t=t,
        frames=frames,
        zoom=scale / storage_scale,
        targets=_build_quantized_targets(annotation, source, settings, frames[0].shape),
        points=_sample_points(labels, is_dividing) * storage_scale,
        gold_points=gold_points * storage_scale,
        cell_count=count_labels(labels),
        mask_count=count_labels(annotation.instance_masks),
        is_fully_labelled=annotation.is_fully_labelled,
    )


def add_pseudo_labels(
    example: Example,
    source: TrainingSequence,
    settings: Settings,
    maps: ProbabilityMaps,
    is_reliable: bool,
) -> Example:
    """Return `example` with pseudo-labels from its `maps` in the targets.

    Args:
        is_reliable: See `merge_annotations`. Reliable pseudo-labels are never updated again.
    """
    annotation = source.build_annotation(example.t, maps, is_reliable)
    return replace(
        example,
        targets=_build_quantized_targets(annotation, source, settings, example.targets.shape[:2]),
        mask_count=count_labels(annotation.instance_masks),
        is_fully_labelled=is_reliable,
    )


def mine_hard_examples(
    example: Example, source: TrainingSequence, maps: ProbabilityMaps
) -> Example:
    """Return `example` with the `hard_example_points` of its `maps`."""
    markers = source.sequence.read_markers(example.t)
    if markers is None:
        return example
    covering_labels = find_covering_labels(markers, source.create_pseudo_labels(maps))
    is_error = (covering_labels == 0) | (np.bincount(covering_labels)[covering_labels] > 1)
    centroids = [mask.position for mask in extract_masks(markers * is_error[markers])]
    storage_scale = len(example.targets) / len(markers)
    return replace(example, hard_example_points=np.reshape(centroids, (-1, 2)) * storage_scale)


def _build_quantized_targets(
    annotation: Annotation, source: TrainingSequence, settings: Settings, shape: tuple[int, ...]
) -> np.ndarray:
    """Return (*shape, channels) targets as uint8, to save memory. The loss normalizes weights."""
    training, scale = settings.training, compute_scale(source.diameter, settings.network)
    targets = build_targets(annotation, training, source.diameter, scale, settings.network.outputs)
    # OpenCV's area interpolation is limited to four channels.
    targets = np.dstack([resize_to_shape(plane, shape) for plane in np.moveaxis(targets, -1, 0)])
    weights = targets[..., WEIGHT_CHANNELS]
    weights /= max(weights.max(), 2 * (1 + training.weight_a * training.weight_d))
    return np.rint(255 * targets).astype(np.uint8)


def _sample_points(labels: np.ndarray, is_dividing: np.ndarray | None = None) -> np.ndarray:
    """Return (n, 2) foreground coordinates, evenly subsampled to `MAX_POINTS_PER_FRAME`."""
    points = np.argwhere(labels)
    if is_dividing is not None:
        points = points.repeat(np.where(is_dividing[labels > 0], DIVISION_SAMPLING_FACTOR, 1), 0)
    return points[:: len(points) // MAX_POINTS_PER_FRAME + 1].copy()
