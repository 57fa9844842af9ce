"""The per-movie tasks of a batch: listing positions, hashing and tracking.

The image readers and the pipeline are imported in the functions, because the process that
distributes the tasks needs neither.
"""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctc_tool.config.options import RunOptions
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.batch_manifest import JobRecord, write_job_record
from ctc_tool.io.result_files import hash_result
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.version import __version__
from ctc_tool.workflows.batch.jobs import POSITION_PLACEHOLDER, Job

if TYPE_CHECKING:
    from ctc_tool.pipeline.resolve_config import RunConfig


@dataclass(frozen=True)
class InputSummary:
    """Properties of a job's input. `hashes` has its hash in each stored format, or is empty."""

    hashes: tuple[str, ...]
    frame_count: int
    pixel_count: int


def expand_positions(job: Job) -> list[Job]:
    """Return one job per stage position of the movie; `[job]` if it has or selects only one."""
    from ctc_tool.io.images.sources import list_positions

    positions = [] if job.input_options.position is not None else list_positions(job.images)
    masks = job.mask_pattern
    if positions and masks and POSITION_PLACEHOLDER not in masks and not list_positions(masks):
        raise InputError(
            f"{job.name} has {len(positions)} positions, but {masks} has one. Put "
            f"{POSITION_PLACEHOLDER} in {format_argument('masks')}, or set "
            f"{format_argument('position')}."
        )
    options = [replace(job.input_options, position=position) for position in positions]
    return [replace(job, input_options=input_options) for input_options in options] or [job]


def resolve_batch_config(options: RunOptions) -> "RunConfig":
    """Resolve `options` without touching a GPU: this process may run on a login node."""
    from ctc_tool.pipeline.resolve_config import resolve_run_config

    return resolve_run_config(replace(options, device="cpu"))


def hash_config(config: "RunConfig") -> str:
    """Return the SHA-256 of the version, model, method and settings, without device or workers."""
    values = [__version__, config.model.checksum, config.method, config.settings.model_dump_json()]
    return hashlib.sha256(repr(values).encode()).hexdigest()


def read_inputs(job: Job, should_hash: bool, thread_count: int) -> InputSummary:
    """Check the headers of a job's input and, if `should_hash`, read and hash all its pixels."""
    from ctc_tool.io.images.inputs import open_inputs
    from ctc_tool.workflows.batch.input_hashing import InputHasher

    hasher = InputHasher(*open_inputs(job.images, job.masks, job.input_options))
    hashes = (
        (hasher.compute_sequential_hash(thread_count), hasher.compute_hash()) if should_hash else ()
    )
    frame_count = len(hasher.movie)
    return InputSummary(hashes, frame_count, frame_count * math.prod(hasher.movie.shape))


def run_job(options: RunOptions, job: Job, directory: Path, record: JobRecord) -> JobRecord:
    """Track one movie, save its result and return the completed record.

    Idempotent, because the task of a crashed worker is run again. The record is written last.

    Args:
        options: The per-movie run options.
        job: The movie.
        directory: The result directory.
        record: The job's source and configuration hash, without the other fields.
    """
    from ctc_tool.core.lineage import count_divisions
    from ctc_tool.io.images.inputs import open_inputs
    from ctc_tool.io.results import check_result_directory
    from ctc_tool.pipeline.save import save_tracker_output
    from ctc_tool.pipeline.track import track_movie
    from ctc_tool.workflows.batch.input_hashing import InputHasher

    if hash_config(resolve_batch_config(options)) != record.config_hash:
        raise CtcToolError(
            "The worker's ctc-tool version, model or parameter file differs from the client's. "
            "Use the same ones on all machines, and run the command again."
        )
    check_result_directory(directory)
    hasher = InputHasher(*open_inputs(job.images, job.masks, job.input_options))
    result = track_movie(hasher.movie, options, hasher.masks)
    save_tracker_output(result, directory, options.workers)
    record = replace(
        record,
        input_hash=hasher.compute_hash(),
        diameter=result.metadata.settings["dataset"]["diameter"],
        result_hash=hash_result(directory),
        frame_count=len(hasher.movie),
        track_count=len(result.tracks),
        division_count=count_divisions(result.lineage),
    )
    write_job_record(directory, record)
    return record
