"""The full pipeline: frames → probability maps → detections → links → lineage → result."""

from dataclasses import replace

import numpy as np

from ctc_tool.config.key_usage import RunScope, warn_of_ignored_keys
from ctc_tool.config.options import RunOptions
from ctc_tool.config.settings import DatasetSettings
from ctc_tool.core.calibration import Calibration
from ctc_tool.core.lineage import restrict_to_field_of_interest
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata, SolverRecord, SourceRecord
from ctc_tool.errors import InputError
from ctc_tool.io.images.fingerprints import record_fingerprints
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.source_paths import abbreviate_home
from ctc_tool.pipeline.filters import filter_masks, filter_short_tracks
from ctc_tool.pipeline.link import link_detections
from ctc_tool.pipeline.resolve_config import RunConfig, resolve_run_config
from ctc_tool.pipeline.segment import read_detections, segment_movie
from ctc_tool.utils.parallel import max_concurrent_frames


def track_movie(
    movie: Movie | None,
    options: RunOptions,
    masks: Movie | None = None,
    dataset: str | None = None,
    sequence: str | None = None,
) -> Result:
    """Segment and link a movie, or link existing masks without modifying them.

    Args:
        movie: The images. If None, `masks` are linked by shape and motion only.
        options: The run options.
        masks: Label images to link instead of a segmentation of `movie`.
        dataset: A challenge dataset's name; see `resolve_run_config`.
        sequence: The sequence number in `dataset`, such as `01`.
    """
    if (source := movie or masks) is None:
        raise InputError("No input to track. Pass images, masks or both.")
    config = resolve_run_config(options, dataset, sequence)
    scope = RunScope(config.settings, masks is not None, movie is not None, len(source.shape) == 3)
    log_configuration(config, options, scope)
    return run_stages(movie, masks, config, scope)


def log_configuration(config: RunConfig, options: RunOptions, scope: RunScope) -> None:
    """Log the model, method and device of a run, and the user's settings that it ignores."""
    config.log_summary(_get_device(config, scope))
    warn_of_ignored_keys(options, scope)


def run_stages(
    movie: Movie | None, masks: Movie | None, config: RunConfig, scope: RunScope
) -> Result:
    """Detect, link and filter. At least one of `movie` and `masks` is given."""
    dataset_settings, filter_settings = config.settings.dataset, config.settings.filter
    if movie is not None:
        movie, get_fingerprints = record_fingerprints(_apply_calibration(movie, dataset_settings))
    if masks is not None:
        masks = _apply_calibration(masks, dataset_settings)
        source, detection_output = movie or masks, read_detections(masks, movie, config)
    else:
        assert movie is not None
        source, detection_output = movie, segment_movie(movie, config)
    lineage, linking = link_detections(detection_output.detections, movie, config, scope)
    if masks is None and dataset_settings.field_of_interest:
        lineage = restrict_to_field_of_interest(
            lineage, source.shape, dataset_settings.field_of_interest
        )
    workers = max_concurrent_frames(source.shape, config.workers)
    lineage = filter_masks(lineage, movie, filter_settings, workers)
    if scope.is_movie:
        lineage = filter_short_tracks(lineage, filter_settings.min_track_length, len(source))
    settings = config.settings.model_dump(mode="json", exclude={"training"})
    settings["dataset"]["diameter"] = detection_output.diameter
    metadata = RunMetadata(
        shape=source.shape,
        frame_count=len(source),
        digits=source.digit_count,
        model=config.model.name,
        model_checksum=config.model.checksum,
        frames_seen_in_training=detection_output.frames_seen_in_training,
        method=config.method,
        device=_get_device(config, scope),
        settings=settings,
        channel=source.channel,
        position=source.position,
        selection=source.selection,
        estimated_anisotropy=detection_output.estimated_anisotropy,
    )
    if linking is not None:
        metadata.solver = SolverRecord(status=linking.status, gap=round(linking.gap, 6))
        shifts = np.diff(linking.frame_offsets, axis=0, prepend=0).round(2) + 0.0
        metadata.frame_shifts = list(map(tuple, shifts.tolist()))
    if movie is not None:
        path = movie.source_path and abbreviate_home(movie.source_path)
        metadata.source = SourceRecord(path=path, fingerprints=get_fingerprints())
    return Result(lineage, metadata.fill_calibration(detection_output.detections.calibration))


def _get_device(config: RunConfig, scope: RunScope) -> str:
    return config.device if scope.uses_network else "cpu"


def _apply_calibration(movie: Movie, settings: DatasetSettings) -> Movie:
    """Return `movie` with the calibration of `settings`, which overrides that of its files."""
    spacing = (settings.z_spacing, settings.pixel_size, settings.pixel_size)
    calibration = Calibration(spacing, settings.frame_interval).fill_missing(movie.calibration)
    is_3d = len(movie.shape) == 3
    return replace(movie, calibration=calibration if is_3d else calibration.drop_z_spacing())
