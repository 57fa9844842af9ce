"""Fitting on a trained network's predictions: mask offset and thresholds."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy import ndimage

from ctc_tool.baselines.frame_segmentation import segment_maps
from ctc_tool.config.settings import SegmentationSettings, Settings
from ctc_tool.core.mask import Mask, render_label_image
from ctc_tool.metrics.graph_errors import find_detection_errors
from ctc_tool.metrics.matching import ImageMatch, match_images
from ctc_tool.metrics.measures import compute_total_cost, get_detection_costs
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.normalization import compute_scale
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.training.annotation import Annotation
from ctc_tool.training.cell_maps import compute_distance_to
from ctc_tool.training.offset import estimate_common_offset, measure_displacements
from ctc_tool.training.sources import (
    PSEUDO_LABEL_SETTINGS,
    TrainingSequence,
    map_source_items,
    sample_evenly,
)
from ctc_tool.utils.parallel import map_in_order

FRAMES_PER_SEQUENCE = 32
MAX_SAMPLE_COUNT = 96
GRID_SEARCH_FRAME_COUNT = 16
# Candidates for `t_m` and `h`. On equal cost, the earlier value is selected.
MARKER_THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7)
DOME_HEIGHTS = (30, 15, 5)


@dataclass(frozen=True)
class PredictionSample:
    """A labelled frame with the network's probability maps.

    Attributes:
        frame: The raw (y, x) image.
        gold_masks: The (y, x) gold labels, or None.
        diameter: The cell diameter in frame pixels.
        scale: Network pixels per frame pixel.
    """

    frame: np.ndarray
    maps: ProbabilityMaps
    annotation: Annotation
    gold_masks: np.ndarray | None
    diameter: float
    scale: float

    @property
    def detection_truth(self) -> np.ndarray:
        """The (y, x) reference labels for DET: the markers if present, else the instance masks."""
        markers = self.annotation.markers
        return self.annotation.instance_masks if markers is None else markers


def predict_samples(
    sources: Sequence[TrainingSequence], predictor: Predictor, settings: Settings
) -> list[PredictionSample]:
    """Predict evenly spaced frames that are not held out, reserving a quarter for gold masks."""
    candidates = []
    for index, source in enumerate(sources):
        gold_frames, all_frames = (
            sorted(set(frames) - set(source.held_out_frames))
            for frames in (source.sequence.gold, source.sequence.segmented_frames)
        )
        gold_frames = sample_evenly(gold_frames, FRAMES_PER_SEQUENCE // 4)
        other_frames = sample_evenly(all_frames, FRAMES_PER_SEQUENCE - len(gold_frames))
        candidates += [(index, t) for t in sorted({*gold_frames, *other_frames})]
    frames_by_source: list[list[int]] = [[] for _ in sources]
    for index, t in sample_evenly(candidates, MAX_SAMPLE_COUNT):
        frames_by_source[index].append(t)
    create_function = partial(create_sample_predictor, predictor=predictor, settings=settings)
    return list(chain(*map_source_items(create_function, sources, frames_by_source, "Predicting")))


def create_sample_predictor(
    source: TrainingSequence, predictor: Predictor, settings: Settings
) -> Callable[[int], PredictionSample]:
    """Return a function from a frame index to its sample, whose annotation has pseudo-labels."""
    predict_maps, sequence = source.create_map_predictor(predictor, settings), source.sequence
    scale = compute_scale(source.diameter, settings.network)

    def predict_sample(t: int) -> PredictionSample:
        maps = predict_maps(t)
        annotation, gold_masks = source.build_annotation(t, maps), sequence.read_gold_masks(t)
        return PredictionSample(
            sequence.movie[t], maps, annotation, gold_masks, source.diameter, scale
        )

    return predict_sample


def align_samples(
    samples: list[PredictionSample], settings: Settings
) -> tuple[list[PredictionSample], Settings]:
    """Estimate `segmentation.offset` and translate the maps by it, unless it is set explicitly."""
    if "offset" in settings.segmentation.model_fields_set:
        return samples, settings

    def measure_sample(sample: PredictionSample) -> list[np.ndarray]:
        masks = segment_maps(sample.maps, PSEUDO_LABEL_SETTINGS, sample.diameter, sample.scale)
        truth = sample.annotation.instance_masks * (sample.annotation.loss_weight == 1)
        return measure_displacements(truth, render_label_image(enumerate(masks, 1), truth.shape))

    offset = estimate_common_offset(list(chain(*map_in_order(measure_sample, samples))))
    segmentation = settings.segmentation.model_copy(update={"offset": offset})
    aligned_samples = [replace(sample, maps=sample.maps.translate(offset)) for sample in samples]
    return aligned_samples, settings.model_copy(update={"segmentation": segmentation})


def tune_thresholds(samples: list[PredictionSample], settings: Settings) -> SegmentationSettings:
    """Fit those of `t_c`, `opening`, `t_m` and `h` that are not set explicitly."""
    tuned, explicit_keys = settings.segmentation, settings.segmentation.model_fields_set
    search_samples = sample_evenly(samples, GRID_SEARCH_FRAME_COUNT)

    def search_grid(key: str, values: tuple[float, ...], **overrides: object) -> float:
        candidates = [tuned.model_copy(update={**overrides, key: value}) for value in values]
        costs = [_compute_detection_cost(search_samples, candidate) for candidate in candidates]
        return values[int(np.argmin(costs))]

    if "t_c" not in explicit_keys:
        tuned = tuned.model_copy(update={"t_c": _fit_foreground_threshold(samples)})
    if "opening" not in explicit_keys:
        opening = round(settings.training.k * _estimate_min_diameter(search_samples), 1)
        tuned = tuned.model_copy(update={"opening": opening})
    if "t_m" not in explicit_keys:
        tuned = tuned.model_copy(update={"t_m": search_grid("t_m", MARKER_THRESHOLDS)})
    if "h" not in explicit_keys:
        h = search_grid("h", DOME_HEIGHTS, seeds="h-dome", t_m=0.6)
        tuned = tuned.model_copy(update={"h": h})
    return tuned


def _fit_foreground_threshold(samples: list[PredictionSample]) -> int:
    """Return the `t_c` that maximizes the Jaccard index of predicted and annotated foreground.

    If gold masks exist, only they and the background nearer to them than to other masks count.
    """
    foreground_histogram, background_histogram = np.zeros((2, 256))
    gold_samples = [
        sample for sample in samples if sample.gold_masks is not None and sample.gold_masks.any()
    ]
    for sample in gold_samples or samples:
        foreground = sample.annotation.instance_masks > 0
        background = ~foreground & sample.annotation.is_known
        if sample.gold_masks is not None and sample.gold_masks.any():
            other_masks, foreground = foreground & (sample.gold_masks == 0), sample.gold_masks > 0
            background &= compute_distance_to(foreground) < compute_distance_to(other_masks)
        weight, probabilities = sample.diameter**-2, sample.maps.foreground
        foreground_histogram += weight * np.bincount(probabilities[foreground], minlength=256)
        background_histogram += weight * np.bincount(probabilities[background], minlength=256)
    true_positives, false_positives = (
        histogram.sum() - histogram.cumsum()
        for histogram in (foreground_histogram, background_histogram)
    )
    return int(np.argmax(true_positives / (foreground_histogram.sum() + false_positives + 1e-9)))


def _estimate_min_diameter(samples: list[PredictionSample]) -> float:
    """Return Lux and Matula's d_inf in network pixels.

    It is the first percentile of the masks' inscribed diameters, which ignores mask fragments.
    """
    diameters = []
    for sample in samples:
        labels = sample.annotation.instance_masks
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            if box is not None:
                background = np.pad(labels[box] != label, 1, constant_values=True)
                diameters.append(2 * sample.scale * compute_distance_to(background).max())
    return float(np.percentile(diameters or [0], 1))


def _compute_detection_cost(
    samples: list[PredictionSample], settings: SegmentationSettings
) -> float:
    """Return the total DET cost. False positives count only where `Annotation.is_known`."""

    def compute_cost(sample: PredictionSample) -> float:
        masks = segment_maps(sample.maps, settings, sample.diameter, sample.scale)
        truth = sample.detection_truth
        match = match_images(truth, render_label_image(enumerate(masks, 1), truth.shape))
        counts = Counter(error.kind for error in find_detection_errors({0: match}))
        counts["FP"] = count_false_positives(masks, match, sample.annotation)
        return compute_total_cost(counts, get_detection_costs(penalize_extra=True))

    return sum(map_in_order(compute_cost, samples))


def count_false_positives(masks: list[Mask], match: ImageMatch, annotation: Annotation) -> int:
    """Return how many of `masks` match no cell, among those where `annotation.is_known`."""
    is_known = annotation.is_known
    known_count = sum(is_known[mask.box][mask.pixels].mean() > 0.5 for mask in masks)
    return max(0, known_count - int(np.count_nonzero(match.match_counts)))
