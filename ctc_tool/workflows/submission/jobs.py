"""The results to compute for a submission, each with its checked input and its options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import (
    read_user_parameters,
    resolve_run_settings,
    resolve_training_settings,
)
from ctc_tool.config.settings import Settings
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.datasets import format_suggestions, match_case_insensitive
from ctc_tool.io.images.movie import open_movie
from ctc_tool.models.model import Model
from ctc_tool.pipeline.resolve_config import resolve_run_config
from ctc_tool.utils.arguments import build_option_words, format_argument
from ctc_tool.workflows.submission.generalizability import (
    CONFIGURATIONS,
    TRAINING_OPTIONS,
    TrainingRecipe,
    create_recipe,
)
from ctc_tool.workflows.submission.inputs import SequenceInput
from ctc_tool.workflows.submission.sequence import EntryFile
from ctc_tool.workflows.submission.software import (
    Files,
    bundle_model,
    bundle_options,
    render_entry_file,
)


@dataclass(frozen=True)
class Job:
    """One result to compute.

    Attributes:
        options: The run options. They hold a snapshot of the user's parameter file.
        files: The entry file and the files that it needs, apart from the software.
        model: The model; None while the training of `recipe` has not finished.
        recipe: The definition of the model in a generalizability configuration, else None.
    """

    source: SequenceInput
    entry_file: EntryFile
    options: RunOptions
    files: Files
    model: Model | None
    recipe: TrainingRecipe | None = None


def resolve_dataset_options(
    options: RunOptions, dataset_models: Mapping[str, str | Path], datasets: Sequence[str]
) -> dict[str, RunOptions]:
    """Return the options of each of `datasets`, with `dataset_models` overriding the model.

    Raises:
        InputError: A key of `dataset_models` is not submitted, or a model or option is invalid.
    """
    options_by_dataset = dict.fromkeys(datasets, options)
    for name, model in dataset_models.items():
        if (dataset := match_case_insensitive(name, datasets)) is None:
            raise InputError(
                f"{format_argument('dataset_model')} names {name}, which is not among the "
                f"submitted datasets.{format_suggestions(name, datasets)}"
            )
        options_by_dataset[dataset] = replace(options, model=model)
    return options_by_dataset


def create_regular_job(source: SequenceInput, options: RunOptions) -> Job:
    """Return the job that tracks `source` with the model of `options`."""
    config = resolve_run_config(options, source.dataset, source.directory.name)
    _check_method(source, config.settings)
    arguments, files = bundle_options(options)
    if options.model is not None:
        arguments["model"], model_files = bundle_model(config.model)
        files |= model_files
    entry_file = _create_entry_file(source, None, options, build_option_words(**arguments))
    files |= render_entry_file(entry_file)
    return Job(source, entry_file, _snapshot_parameters(options), files, config.model)


def create_generalizability_jobs(
    source: SequenceInput, options: RunOptions, pooled_datasets: tuple[str, ...]
) -> list[Job]:
    """Return one job per configuration. Their models are not loaded yet."""
    parameters = read_user_parameters(options)
    model_settings = resolve_training_settings(source.dataset, options.method, parameters, None)
    _check_method(source, resolve_run_settings(model_settings, options, source.dataset))
    arguments, parameter_files = bundle_options(options)
    training_options = build_option_words(**{name: arguments[name] for name in TRAINING_OPTIONS})
    jobs = []
    for configuration in CONFIGURATIONS:
        recipe = create_recipe(configuration, source.dataset, pooled_datasets, training_options)
        words = build_option_words(**arguments, model=recipe.model_directory)
        entry_file = _create_entry_file(source, configuration, options, words)
        files = parameter_files | recipe.render_script() | render_entry_file(entry_file)
        jobs.append(Job(source, entry_file, _snapshot_parameters(options), files, None, recipe))
    return jobs


def _create_entry_file(
    source: SequenceInput, configuration: str | None, options: RunOptions, arguments: list[str]
) -> EntryFile:
    return EntryFile(
        dataset=source.dataset,
        sequence=source.directory.name,
        configuration=configuration,
        mode=source.mode,
        device="cpu" if source.masks else options.device,
        arguments=tuple(arguments),
    )


def _snapshot_parameters(options: RunOptions) -> RunOptions:
    """Return equivalent options that a later edit of the parameter file does not affect."""
    return replace(options, parameters=read_user_parameters(options), set=None)


def _check_method(source: SequenceInput, settings: Settings) -> None:
    """Raise `InputError` if the sequence is 3D and `settings` need 2D images."""
    from ctc_tool.segmentation.volume_segmenter import check_volume_settings

    if len(open_movie(source.directory).shape) == 2:
        return
    if settings.tracking.linker == "siamese":
        raise InputError(
            f"{source.directory} is 3D, but the Siamese tracker requires 2D images. Submit it "
            "with the default method."
        )
    if not source.masks and settings.segmentation.detector == "network":
        check_volume_settings(settings, str(source.directory))
