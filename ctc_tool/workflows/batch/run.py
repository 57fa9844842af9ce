"""Batch execution: expand positions, hash the inputs and track the outdated movies."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctc_tool.config.options import InputOptions, RunOptions
from ctc_tool.errors import CtcToolError
from ctc_tool.io.atomic import atomic_write_file, lock_directory
from ctc_tool.io.batch_manifest import (
    MANIFEST_DIRECTORY,
    JobRecord,
    read_job_record,
    write_job_record,
)
from ctc_tool.io.result_files import hash_result
from ctc_tool.models.runtime.device import resolve_device
from ctc_tool.utils.parallel import count_usable_cores
from ctc_tool.workflows.batch.directories import assign_directories, find_jobs_to_hash
from ctc_tool.workflows.batch.jobs import Job, find_jobs
from ctc_tool.workflows.batch.process_pool import ProcessPool
from ctc_tool.workflows.batch.summary import SummaryRow, check_summary_path, write_summary
from ctc_tool.workflows.batch.task_runner import TaskFailure, TaskRunner
from ctc_tool.workflows.batch.tasks import (
    expand_positions,
    hash_config,
    read_inputs,
    resolve_batch_config,
    run_job,
)

logger = logging.getLogger(__name__)


def run_batch(
    images: Sequence[str | Path],
    output_directory: Path,
    options: RunOptions,
    mask_template: str | None = None,
    input_options: InputOptions | None = None,
    scheduler: str | None = None,
) -> list[SummaryRow]:
    """Track each movie whose result is missing or outdated, and write the summary file.

    Args:
        images: Paths or glob patterns of movies. Each stage position is a movie of its own.
        output_directory: Receives one result directory per movie, the summary and the manifest.
        options: The run options of all movies.
        mask_template: The masks to link instead of segmenting; see `find_jobs`.
        input_options: The channel, position and region to read from each movie.
        scheduler: The address of a Dask scheduler. If None, local processes are started.

    Returns:
        One row per movie, in input order. A failed movie has the status `failed`; it raises no
        exception.
    """
    output_directory = output_directory.absolute()
    sources = find_jobs(images, output_directory, mask_template, input_options or InputOptions())
    check_summary_path(output_directory)
    rows: dict[Job, SummaryRow] = {}

    def add_summary_row(job: Job, status: str, outcome: JobRecord | TaskFailure) -> None:
        directory_name = "" if isinstance(outcome, TaskFailure) else directories[job].name
        rows[job] = SummaryRow.from_outcome(job, status, outcome, directory_name)
        logger.info(f"[{len(rows)}/{len(jobs)}] {job}: {status}. {rows[job].error}".rstrip())

    with (
        _start_runner(scheduler, options, sources) as (runner, options, config_hash),
        lock_directory(output_directory),
    ):
        _create_manifest_directory(output_directory)
        jobs, failures = _expand_sources(runner, sources)
        for job, failure in failures.items():
            add_summary_row(job, "failed", failure)

        inputs, thread_count = {}, runner.get_thread_count(options.workers, len(jobs))
        jobs_to_hash = find_jobs_to_hash(jobs, output_directory)
        arguments = {
            job: (job, job in jobs_to_hash, thread_count) for job in jobs if job not in failures
        }
        for job, summary in runner.map_tasks(read_inputs, arguments, "Reading"):
            if isinstance(summary, TaskFailure):
                add_summary_row(job, "failed", summary)
            else:
                inputs[job] = summary
        if sum(summary.frame_count == 1 for summary in inputs.values()) > 1:
            logger.warning(
                "Several movies have only one frame. If each file is a frame, pass their directory."
            )

        input_hashes = {job: summary.hashes for job, summary in inputs.items()}
        directories = assign_directories(jobs, input_hashes, output_directory)
        pending_jobs = {}
        # The largest movies start first, so that the workers finish at about the same time.
        for job in sorted(directories, key=lambda job: -inputs[job].pixel_count):
            record = JobRecord(job.images, job.input_options.position, "", config_hash)
            if finished_record := _reuse_or_reserve_directory(
                directories[job], record, input_hashes[job]
            ):
                add_summary_row(job, "skipped", finished_record)
            else:
                pending_jobs[job] = (job, directories[job], record)

        thread_count = runner.get_thread_count(options.workers, len(pending_jobs))
        task = partial(run_job, replace(options, workers=thread_count))
        for job, outcome in runner.map_tasks(task, pending_jobs, "Tracking"):
            add_summary_row(job, "failed" if isinstance(outcome, TaskFailure) else "done", outcome)
        ordered_rows = [rows[job] for job in jobs]
        write_summary(output_directory, ordered_rows)
    return ordered_rows


@contextmanager
def _start_runner(
    scheduler: str | None, options: RunOptions, sources: list[Job]
) -> Iterator[tuple[TaskRunner, RunOptions, str]]:
    """Connect to a Dask scheduler, or start local processes: one per core, or one for a GPU.

    Yields:
        The runner, the options for its workers, and the hash of the configuration.
    """
    with ProcessPool(options.workers or count_usable_cores()) as pool:
        if not scheduler:  # The workers import their modules while this process does.
            pool.start_workers(len(sources), preloaded_module="ctc_tool.pipeline.track")
        config = resolve_batch_config(options)
        config_hash, options = hash_config(config), _make_paths_absolute(options)
        if sources[0].mask_pattern or config.settings.segmentation.detector != "network":
            options = replace(options, device="cpu")
        if scheduler:
            from ctc_tool.workflows.batch.cluster import connect_cluster

            with connect_cluster(scheduler) as cluster:
                yield cluster, options, config_hash
            return
        # In the worker that will use it, so that no other process allocates GPU memory.
        [(_, device)] = pool.map_tasks(resolve_device, {"Device": (options.device,)}, "Starting")
        if isinstance(device, TaskFailure):
            raise CtcToolError(device.reason)
        if device == "gpu":
            pool.process_count = 1
        yield pool, replace(options, device=device), config_hash


def _expand_sources(
    runner: TaskRunner, sources: list[Job]
) -> tuple[list[Job], dict[Job, TaskFailure]]:
    """Return one job per stage position or unreadable source, and the errors of the latter."""
    outcomes = dict(runner.map_tasks(expand_positions, {job: (job,) for job in sources}, "Opening"))
    jobs, failures = [], {}
    for source in sources:
        if isinstance(outcome := outcomes[source], TaskFailure):
            jobs.append(source)
            failures[source] = outcome
        else:
            jobs += outcome
    return jobs, failures


def _reuse_or_reserve_directory(
    directory: Path, record: JobRecord, input_hashes: tuple[str, ...]
) -> JobRecord | None:
    """Return the stored record if `directory` has an intact result of this input and config."""
    stored_record = read_job_record(directory)
    if stored_record is None:
        # Reserve the directory name in case this run is interrupted.
        write_job_record(directory, record)
        return None
    try:
        result_hash = hash_result(directory)
    except OSError:
        return None
    if (
        stored_record.input_hash not in input_hashes
        or stored_record.config_hash != record.config_hash
        or stored_record.result_hash != result_hash
    ):
        return None
    if stored_record.images != record.images:
        write_job_record(directory, replace(stored_record, images=record.images))
    return stored_record


def _make_paths_absolute(options: RunOptions) -> RunOptions:
    """Return `options` for workers that have another working directory."""
    model, parameters = options.model, options.parameters
    return replace(
        options,
        model=Path(model).absolute() if model and Path(model).is_dir() else model,
        parameters=Path(parameters).absolute()
        if isinstance(parameters, str | Path)
        else parameters,
    )


def _create_manifest_directory(output_directory: Path) -> None:
    """Create it through the atomic writer, which sets its owner when running as root."""
    path = output_directory / MANIFEST_DIRECTORY / "README"
    with atomic_write_file(path, is_previous_output=lambda _: True) as staging_path:
        staging_path.write_text(
            "State of ctc-tool batch: the hashes of each result and its inputs.\n"
        )
