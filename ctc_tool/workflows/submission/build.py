"""Building of a submission: the result of each sequence, and the software that reproduces it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ctc_tool.config.options import RunOptions
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.ctc.datasets import list_sequences
from ctc_tool.metrics import check_result
from ctc_tool.models.runtime.device import check_device_name, resolve_device
from ctc_tool.pipeline.resolve_config import resolve_run_config
from ctc_tool.pipeline.save import save_tracker_output
from ctc_tool.utils.arguments import format_argument
from ctc_tool.workflows.challenge import track_sequence
from ctc_tool.workflows.submission.directory import (
    check_submission_directory,
    open_submission_directory,
)
from ctc_tool.workflows.submission.generalizability import (
    TRAINING_SCRIPT_DIRECTORY,
    check_training_data,
    list_pooled_datasets,
    load_trained_model,
    run_training_script,
    select_eligible_datasets,
)
from ctc_tool.workflows.submission.inputs import (
    check_all,
    check_sequence,
    find_dataset_directories,
)
from ctc_tool.workflows.submission.jobs import (
    Job,
    create_generalizability_jobs,
    create_regular_job,
    resolve_dataset_options,
)
from ctc_tool.workflows.submission.pins import find_version_mismatches
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY, SubmittedResult
from ctc_tool.workflows.submission.update import Submission

logger = logging.getLogger(__name__)


def build_submission(
    datasets: Sequence[str],
    data_directory: Path | None,
    output_directory: Path,
    options: RunOptions,
    *,
    allow_training_data: bool = False,
    linking: bool = False,
    wheel_python_version: str | None = None,
    dataset_models: Mapping[str, str | Path] | None = None,
    generalizability: bool = False,
    training_data_directory: Path | None = None,
) -> list[SubmittedResult]:
    """Add `<Dataset>/NN_RES` for each sequence to a submission, and update its `SW/`.

    All inputs are checked first. Each result is then committed on its own, and a repeated call
    skips the results that are up to date.

    Args:
        datasets: Dataset names. If empty, all datasets in `data_directory`.
        data_directory: The parent of the dataset directories. Default: see `get_data_directories`.
        output_directory: New, empty, or a submission.
        options: The run options of all sequences.
        allow_training_data: Accept sequences that have a ground truth.
        linking: Link the masks in `NN_ERR_SEG` instead of segmenting.
        wheel_python_version: The Python version, such as "3.11", to bundle wheels for.
        dataset_models: Models that override `options.model`, by dataset name.
        generalizability: Train the models of the six configurations, and write `NN_RES-<Config>`.
        training_data_directory: The parent of the training datasets, for `generalizability`.
            Default: that of the sequences if they have a ground truth, else its parent.

    Returns:
        The results of `datasets`.

    Raises:
        InputError: An input, an option or the output directory is unsuitable.
        CtcToolError: A training run or a sequence failed. The other results are committed.
    """
    if generalizability and (linking or options.model or dataset_models):
        name = "linking" if linking else "model" if options.model else "dataset_model"
        raise InputError(
            f"{format_argument('generalizability')} segments with models that it trains from "
            f"scratch. Omit {format_argument(name)}."
        )
    if training_data_directory and not generalizability:
        raise InputError(
            f"{format_argument('training_data')} requires {format_argument('generalizability')}."
        )
    directories = find_dataset_directories(datasets, data_directory)
    if generalizability:
        directories = select_eligible_datasets(directories, are_named=bool(datasets))
    check_submission_directory(output_directory)
    names = [directory.name for directory in directories]
    check_device_name(options.device)
    options = replace(options, device="cpu" if linking else resolve_device(options.device))
    options_by_dataset = resolve_dataset_options(options, dataset_models or {}, names)
    if not generalizability:  # Reports invalid options before all frames are read.
        check_all(lambda name: resolve_run_config(options_by_dataset[name], name), names)

    def create_jobs(directory: Path) -> list[Job]:
        source = check_sequence(directory, allow_training_data, linking, options.workers)
        if generalizability:
            pooled_datasets = list_pooled_datasets(names, allow_training_data)
            return create_generalizability_jobs(source, options, pooled_datasets)
        return [create_regular_job(source, options_by_dataset[source.dataset])]

    sequence_directories = [path / name for path in directories for name in list_sequences(path)]
    jobs = [job for group in check_all(create_jobs, sequence_directories) for job in group]

    with open_submission_directory(output_directory) as directory:
        submission = Submission(directory, jobs)
        jobs = _load_trained_models(submission, jobs)
        submission.check_jobs(jobs)
        if generalizability or wheel_python_version or submission.manifest.wheel_python_version:
            submission.commit_software(jobs, wheel_python_version)
        _train_missing_models(jobs, output_directory, training_data_directory)
        try:
            _run_jobs(submission, _load_trained_models(submission, jobs))
        finally:
            for name, draft_name in submission.drafts.items():
                logger.warning(
                    f"{output_directory / name} was edited, so it was not updated. Merge the "
                    f"changes from {output_directory / draft_name}, and delete that file."
                )

    if mismatches := find_version_mismatches():
        logger.warning(
            "These installed libraries differ from the pinned versions that the entry files "
            f"install: {', '.join(mismatches)}. If verify.sh reports a difference, delete that "
            "result and submit again with run.sh."
        )
    return [submission.manifest.results[job.entry_file.result_directory] for job in jobs]


def _load_trained_models(submission: Submission, jobs: list[Job]) -> list[Job]:
    """Return `jobs` with the generalizability models that have been trained.

    Raises:
        InputError: A model has another recipe, or is not the one that a kept result needs.
    """
    path, manifest = submission.directory.path, submission.manifest
    requested_names = {job.entry_file.result_directory for job in jobs}
    models = {}
    for recipe in dict.fromkeys(job.recipe for job in jobs if job.recipe):
        model = models[recipe] = load_trained_model(recipe, path)
        if model and manifest.training_commands.get(recipe.name, recipe.command) != recipe.command:
            raise InputError(
                f"{model.directory} was trained with other datasets or options. Use those of "
                f"{path / recipe.script_name}, or delete the model to train it again."
            )
        for name, result in manifest.results.items():
            if (
                name not in requested_names
                and recipe.model_directory in result.entry_file.arguments
                and result.model_checksum != (model and model.checksum)
            ):
                raise InputError(
                    f"The model {recipe.name} that produced {path / name} was deleted or replaced. "
                    f"Submit {result.entry_file.dataset} again too."
                )
    return [replace(job, model=models[job.recipe]) if job.recipe else job for job in jobs]


def _train_missing_models(
    jobs: list[Job], output_directory: Path, data_directory: Path | None
) -> None:
    """Check the training data of all missing models, then run their training scripts."""
    recipes = list(dict.fromkeys(job.recipe for job in jobs if job.recipe and not job.model))
    if not recipes:
        return
    source = jobs[0].source
    # `fetch` puts the test datasets into a subdirectory of the training datasets' parent.
    root = source.directory.parent.parent
    data_directory = data_directory or (root if source.is_training_sequence else root.parent)
    try:
        check_training_data(recipes, data_directory)
    except InputError as error:
        raise InputError(
            f"{error}\nNo result was computed. To train on another machine, run the scripts in "
            f"{output_directory / SOFTWARE_DIRECTORY / TRAINING_SCRIPT_DIRECTORY}, then repeat "
            "this command."
        ) from error
    for number, recipe in enumerate(recipes, 1):
        logger.info(f"Training the model {recipe.name} ({number} of {len(recipes)}):")
        run_training_script(recipe, output_directory, data_directory)


def _run_jobs(submission: Submission, jobs: list[Job]) -> None:
    """Compute the results that are not up to date. A failure does not stop the other jobs."""
    up_to_date_jobs, messages = [], []
    for number, job in enumerate(jobs, 1):
        name = job.entry_file.result_directory
        is_up_to_date = submission.is_up_to_date(job)
        logger.info(f"{name} ({number} of {len(jobs)}):{' up to date.' if is_up_to_date else ''}")
        try:
            if is_up_to_date:
                up_to_date_jobs.append(job)
                _check_kept_result(submission, job)
            else:
                with submission.directory.stage_files() as staging_directory:
                    result = _compute_result(job, staging_directory / name)
                    submission.commit_result(staging_directory, job, result)
        except (CtcToolError, MemoryError) as error:
            messages.append(f"{name}: {str(error) or 'Out of memory.'}")
            logger.warning(f"{name} failed.")
    if up_to_date_jobs:
        submission.refresh_files(up_to_date_jobs)
    if messages:
        summary = f"{len(messages)} of {len(jobs)} results failed. Repeat the command to retry."
        raise CtcToolError("\n".join([summary, *messages]))


def _compute_result(job: Job, result_directory: Path) -> SubmittedResult:
    """Track the sequence of `job`, and write its result. Raises if the result is invalid."""
    source, model = job.source, job.model
    assert model is not None
    options = replace(job.options, model=model.directory)
    masks = str(source.masks) if source.masks else None
    result = track_sequence(source.directory, options, masks, source.markers)
    if result.metadata.model_checksum != model.checksum:
        raise CtcToolError(f"The model {model.directory} changed while the submission was built.")
    # The user's absolute paths must not be uploaded.
    metadata = result.metadata.with_source_path(f"{source.dataset}/{source.directory.name}")
    save_tracker_output(replace(result, metadata=metadata), result_directory, options.workers)
    _validate_result(result_directory, source.directory)
    return SubmittedResult(
        entry_file=job.entry_file,
        is_training_sequence=source.is_training_sequence,
        input_hash=source.input_hash,
        trained_on={sequence.name: sequence.truth for sequence in model.manifest.trained_on},
        **metadata.model_dump(include={"version", "model", "model_checksum", "method", "settings"}),
    )


def _check_kept_result(submission: Submission, job: Job) -> None:
    """Validate an up-to-date result again if the user has edited it."""
    directory, name = submission.directory, job.entry_file.result_directory
    if any(map(directory.is_edited, directory.list_files(name))):
        logger.warning(
            f"{directory.path / name} was edited and is kept. Its entry file does not reproduce it."
        )
        _validate_result(directory.path / name, job.source.directory)


def _validate_result(result_directory: Path, sequence_directory: Path) -> None:
    validation = check_result(result_directory, sequence_directory)
    if validation.breaches:
        violations = " ".join(violation.message for violation in validation.breaches)
        raise CtcToolError(f"The result is invalid. {violations}")
    for warning in validation.warnings:
        logger.warning(warning)
