"""The detection stage: one pass over the frames, keeping only masks and features in memory."""

from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ctc_tool.config.key_usage import RunScope
from ctc_tool.config.settings import FilterSettings, Settings
from ctc_tool.core.detection_features import measure_masks
from ctc_tool.core.detections import Detections
from ctc_tool.core.mask import Mask, extract_masks
from ctc_tool.core.table import Table
from ctc_tool.io.images.movie import Movie
from ctc_tool.pipeline.filters import passes_bounds
from ctc_tool.pipeline.resolve_config import RunConfig, warn_of_estimated_anisotropy
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.utils.hashing import fingerprint_frame
from ctc_tool.utils.parallel import map_in_order, max_concurrent_frames
from ctc_tool.utils.progress import track_progress


@dataclass(frozen=True)
class DetectionOutput:
    """The output of the detection stage.

    Attributes:
        detections: The masks and features of all frames.
        frames_seen_in_training: The number of frames that are in the model's training data.
        diameter: The cell diameter in pixels that segmentation used. None for input masks.
        estimated_anisotropy: The z spacing in x pixels, if the calibration does not give it.
    """

    detections: Detections
    frames_seen_in_training: int
    diameter: float | None = None
    estimated_anisotropy: float | None = None


class _FrameDetections(NamedTuple):
    """One frame's masks, their features, and the image's fingerprint (None without an image)."""

    masks: list[Mask]
    features: Table
    fingerprint: str | None


def read_detections(masks: Movie, movie: Movie | None, config: RunConfig) -> DetectionOutput:
    """Extract detections from label images, with intensity features if `movie` is given."""

    def read_frame(t: int) -> _FrameDetections:
        frame_masks, image = extract_masks(masks[t]), None if movie is None else movie[t]
        return _measure_disjoint_masks(frame_masks, image, masks.shape, config.settings.filter)

    frames = _map_frames(read_frame, masks, config)
    output = _collect_detections(frames, movie or masks, config, "Reading masks")
    detections = output.detections
    if len(masks.shape) == 2 or detections.calibration.anisotropy or not len(detections):
        return output
    z_diameter, _, x_diameter = detections.pixels_per_diameter.tolist()
    anisotropy = round(x_diameter / z_diameter, 2)
    warn_of_estimated_anisotropy(anisotropy, detections.calibration)
    return replace(output, estimated_anisotropy=anisotropy)


def segment_movie(movie: Movie, config: RunConfig) -> DetectionOutput:
    """Segment a movie. If `RunScope.uses_hypotheses`, the masks overlap and must be selected."""
    if config.settings.segmentation.detector == "threshold":
        return _segment_by_threshold(movie, config)
    from ctc_tool.segmentation.frame_pipeline import process_frames

    # Reading a frame raises on NaN, so read all float frames first to fail early.
    if len(movie) > 1 and movie[0].dtype.kind == "f":
        for _ in track_progress(movie, "Checking frames", len(movie)):
            pass
    segmenter = config.create_segmenter(movie)
    convert_maps = partial(
        _convert_maps,
        settings=config.settings,
        diameter=segmenter.diameter,
        scale=segmenter.scale,
        feature_names=config.linker_model["hypothesis"].feature_names,
    )
    with closing(process_frames(segmenter, convert_maps, config.workers)) as frames:
        output = _collect_detections(frames, movie, config, "Segmenting")
    anisotropy = getattr(segmenter, "estimated_anisotropy", None)
    return replace(output, diameter=segmenter.diameter, estimated_anisotropy=anisotropy)


def _convert_maps(
    image: np.ndarray,
    maps: ProbabilityMaps,
    settings: Settings,
    diameter: float,
    scale: float,
    feature_names: Collection[str],
) -> _FrameDetections:
    """Return the detections in one frame's maps. A pure function: it can run in a subprocess."""
    if not RunScope(settings).uses_hypotheses:
        from ctc_tool.baselines.frame_segmentation import segment_maps

        masks = segment_maps(maps, settings.segmentation, diameter, scale)
        return _measure_disjoint_masks(masks, image, image.shape, settings.filter)
    from ctc_tool.segmentation.hypotheses import propose_hypotheses

    hypotheses = propose_hypotheses(maps, settings.segmentation, diameter, feature_names)
    features = measure_masks(hypotheses.masks, image, image.shape) | hypotheses.features
    return _FrameDetections(hypotheses.masks, features, fingerprint_frame(image))


def _segment_by_threshold(movie: Movie, config: RunConfig) -> DetectionOutput:
    from ctc_tool.segmentation.threshold_detector import create_threshold_detector

    detector = create_threshold_detector(movie, config.settings, movie.calibration.anisotropy)
    estimate = None
    if len(movie.shape) == 3 and movie.calibration.anisotropy is None:
        estimate = round(detector.anisotropy, 2)
        warn_of_estimated_anisotropy(estimate, movie.calibration)

    def segment_frame(t: int) -> _FrameDetections:
        masks, _ = detector.segment_frame(image := movie[t])
        return _measure_disjoint_masks(masks, image, movie.shape, config.settings.filter)

    frames = _map_frames(segment_frame, movie, config)
    output = _collect_detections(frames, movie, config, "Segmenting")
    return replace(output, diameter=detector.diameter, estimated_anisotropy=estimate)


def _measure_disjoint_masks(
    masks: list[Mask], image: np.ndarray | None, shape: tuple[int, ...], settings: FilterSettings
) -> _FrameDetections:
    """Measure the masks that pass the filter, so that the linker never sees the others.

    Hypotheses are not filtered here: the parts of a removed mask would be selected in its place.
    """
    masks = [mask for mask in masks if passes_bounds(mask, image, settings)]
    fingerprint = None if image is None else fingerprint_frame(image)
    return _FrameDetections(masks, measure_masks(masks, image, shape), fingerprint)


def _map_frames(
    detect_frame: Callable[[int], _FrameDetections], movie: Movie, config: RunConfig
) -> Iterable[_FrameDetections]:
    workers = max_concurrent_frames(movie.shape, min(config.workers, len(movie)))
    return map_in_order(detect_frame, range(len(movie)), workers)


def _collect_detections(
    frames: Iterable[_FrameDetections], movie: Movie, config: RunConfig, description: str
) -> DetectionOutput:
    """Concatenate `frames` under the progress label `description`, and count training frames."""
    frames = list(track_progress(frames, description, len(movie)) if len(movie) > 1 else frames)
    tables = [(frame.masks, frame.features) for frame in frames]
    training_fingerprints = config.model.fingerprints
    return DetectionOutput(
        Detections.from_frames(tables, movie.shape, movie.calibration),
        sum(frame.fingerprint in training_fingerprints for frame in frames),
    )
