"""The `submit` command."""

import logging
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from ctc_tool.cli.options import DataOption, add_options
from ctc_tool.config.options import CALIBRATION_OPTIONS, RunOptions
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.datasets import get_data_directories

logger = logging.getLogger(__name__)


@add_options(exclude=CALIBRATION_OPTIONS)
def run_submit_command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory or a submission.")],
    datasets: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATASET...]", help="Dataset names. Default: all in --data."),
    ] = None,
    data: DataOption = None,
    allow_training_data: Annotated[
        bool, typer.Option("--rehearsal", help="Accept training sequences, for a trial run.")
    ] = False,
    linking: Annotated[
        bool, typer.Option("--linking", help="Submit to the linking benchmark: link NN_ERR_SEG.")
    ] = False,
    wheels: Annotated[
        Literal["3.11", "3.12", "3.13"] | None,
        typer.Option(
            help="Bundle wheels for this Python version, so that entry files run offline."
        ),
    ] = None,
    dataset_models: Annotated[
        list[str] | None,
        typer.Option(
            "--dataset-model",
            metavar="DATASET=MODEL",
            help="The model for one dataset; overrides --model. Repeatable.",
        ),
    ] = None,
    generalizability: Annotated[
        bool,
        typer.Option(
            "--generalizability",
            help="Train and submit the six configurations of a generalizability submission.",
        ),
    ] = False,
    training_data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Training datasets for --generalizability. Default: the parent of --data.",
        ),
    ] = None,
    *,
    options: RunOptions,
) -> None:
    """Build a challenge submission: validated results and the software to reproduce them.

    Rerun to resume, or to add datasets to the submission.

    Example: ctc-tool submit DIC-C2DH-HeLa --data ~/ctc-data/test --out entry
    """
    from ctc_tool.workflows.submission.build import build_submission
    from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY

    results = build_submission(
        datasets or [],
        data,
        out,
        options,
        allow_training_data=allow_training_data,
        linking=linking,
        wheel_python_version=wheels,
        dataset_models=_parse_dataset_models(dataset_models or []),
        generalizability=generalizability,
        training_data_directory=training_data,
    )
    for result in results:
        entry_file = result.entry_file
        print(f"{entry_file.result_directory}: valid; model {result.model}, {entry_file.device}")
    software_directory = out / SOFTWARE_DIRECTORY
    verify_command = shlex.join(
        ["bash", str(software_directory / "verify.sh"), str(get_data_directories(data)[0])]
    )
    logger.info(
        f"Wrote the submission to {out}. Complete {software_directory / 'METHOD.md'}, then verify "
        f"the submission: {verify_command}"
    )


def _parse_dataset_models(assignments: list[str]) -> dict[str, str | Path]:
    """Return the models by dataset name. The shell does not expand a `~` that follows `=`."""
    models: dict[str, str | Path] = {}
    for assignment in assignments:
        dataset, _, model = assignment.partition("=")
        if not (dataset and model):
            raise InputError(f"--dataset-model is {assignment!r}; expected DATASET=MODEL.")
        if dataset.casefold() in map(str.casefold, models):
            raise InputError(f"--dataset-model names {dataset} twice. Give one model per dataset.")
        models[dataset] = Path(model).expanduser() if model.startswith("~/") else model
    return models
