"""The six training configurations of a generalizability submission, and their models."""

import importlib.util
import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.ctc.datasets import CHALLENGE_DATASETS, match_case_insensitive
from ctc_tool.io.ctc.labelled_sequence import open_labelled_dataset
from ctc_tool.models.manifest import MANIFEST_FILE
from ctc_tool.models.model import Model, load_model
from ctc_tool.utils.arguments import build_option_words, format_argument
from ctc_tool.utils.hashing import hash_file
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY
from ctc_tool.workflows.submission.inputs import check_all
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY
from ctc_tool.workflows.submission.software import Files, encode_script

logger = logging.getLogger(__name__)

# `GT` and `ST` are gold and silver truth. `all` pools the datasets into one model.
CONFIGURATIONS = ("GT", "ST", "GT+ST", "allGT", "allST", "allGT+allST")
# The challenge datasets that have silver truth.
GENERALIZABILITY_DATASETS = (
    "BF-C2DL-HSC",
    "BF-C2DL-MuSC",
    "DIC-C2DH-HeLa",
    "Fluo-C2DL-MSC",
    "Fluo-C3DH-A549",
    "Fluo-C3DH-H157",
    "Fluo-C3DL-MDA231",
    "Fluo-N2DH-GOWT1",
    "Fluo-N2DL-HeLa",
    "Fluo-N3DH-CE",
    "Fluo-N3DH-CHO",
    "PhC-C2DH-U373",
    "PhC-C2DL-PSC",
)
# The run options that `train` also takes.
TRAINING_OPTIONS = ("method", "parameters", "set")
# Subdirectories of `SW/`.
TRAINING_SCRIPT_DIRECTORY = "training"
TRAINED_MODEL_DIRECTORY = "trained-models"

TRAINING_SCRIPT_TEMPLATE = """\
#!/usr/bin/env bash
# Trains one model from scratch, or resumes its training. See ../README.md.
set -euo pipefail
unset CDPATH
data=$(cd -- "${{1:?Pass the parent directory of the training datasets.}}" && pwd)
cd -- "$(dirname -- "$0")/.."
source ./environment.sh
exec bash run.sh train {datasets} \\
    {arguments}
"""


@dataclass(frozen=True)
class TrainingRecipe:
    """The definition of the model for a configuration.

    Attributes:
        name: `<Dataset>-<Config>`, or `<Config>` for a pooled model.
        datasets: The directory names of the training datasets.
        truth: `GT`, `ST` or `GT+ST`.
        options: Further command-line arguments of `train`.
    """

    name: str
    datasets: tuple[str, ...]
    truth: str
    options: tuple[str, ...]

    @property
    def model_directory(self) -> str:
        """The model's path relative to `SW/`."""
        return f"{TRAINED_MODEL_DIRECTORY}/{self.name}"

    @property
    def script_name(self) -> str:
        """The training script's path relative to the submission directory."""
        return f"{SOFTWARE_DIRECTORY}/{TRAINING_SCRIPT_DIRECTORY}/{self.name}.sh"

    @property
    def arguments(self) -> list[str]:
        """The arguments of `train` that follow the datasets."""
        return [*build_option_words(truth=self.truth, out=self.model_directory), *self.options]

    @property
    def command(self) -> list[str]:
        """All arguments of `train`, with dataset names in place of their paths."""
        return [*self.datasets, *self.arguments]

    def render_script(self) -> Files:
        """Return the script that trains the model."""
        datasets = " ".join(f'"$data"/{shlex.quote(name)}' for name in self.datasets)
        script = TRAINING_SCRIPT_TEMPLATE.format(
            datasets=datasets, arguments=shlex.join(self.arguments)
        )
        return {self.script_name: encode_script(script)}


def select_eligible_datasets(directories: list[Path], are_named: bool) -> list[Path]:
    """Return `directories` without the challenge datasets that have no silver truth.

    Raises:
        InputError: The user named such a dataset (`are_named`), or no other dataset remains.
    """
    excluded_names = set(CHALLENGE_DATASETS) - set(GENERALIZABILITY_DATASETS)
    excluded = [path for path in directories if match_case_insensitive(path.name, excluded_names)]
    if excluded:
        message = (
            "Generalizability submissions exclude the datasets without silver truth: "
            f"{', '.join(path.name for path in excluded)}."
        )
        if are_named or excluded == directories:
            raise InputError(
                f"{message} Submit them without {format_argument('generalizability')}."
            )
        logger.info(message)
    return [path for path in directories if path not in excluded]


def list_pooled_datasets(submitted_names: Sequence[str], is_trial_run: bool) -> tuple[str, ...]:
    """Return the datasets that the `all` configurations are trained on.

    The challenge prescribes `GENERALIZABILITY_DATASETS`, even if fewer are submitted.
    """
    if not is_trial_run and any(
        match_case_insensitive(name, GENERALIZABILITY_DATASETS) for name in submitted_names
    ):
        return GENERALIZABILITY_DATASETS
    return tuple(sorted(set(submitted_names)))


def create_recipe(
    configuration: str, dataset: str, pooled_datasets: tuple[str, ...], options: Sequence[str]
) -> TrainingRecipe:
    """Return the recipe of the model that produces the results of `dataset` in `configuration`."""
    truth = configuration.replace("all", "")
    if truth == configuration:
        return TrainingRecipe(f"{dataset}-{configuration}", (dataset,), truth, tuple(options))
    return TrainingRecipe(configuration, pooled_datasets, truth, tuple(options))


def load_trained_model(recipe: TrainingRecipe, submission_directory: Path) -> Model | None:
    """Return the model of `recipe`, or None if its training has not finished.

    Raises:
        InputError: The model is a shipped one, or its training data differ from the recipe's.
    """
    directory = submission_directory / SOFTWARE_DIRECTORY / recipe.model_directory
    if not (directory / MANIFEST_FILE).exists():
        return None
    model = load_model(directory)
    trained_on = model.manifest.trained_on
    datasets = sorted({sequence.name.rpartition("/")[0] for sequence in trained_on})
    truth = "+".join(sorted({kind for item in trained_on for kind in item.truth.split("+")}))
    if model.checksum in map(hash_file, WEIGHTS_DIRECTORY.glob(f"*/{MANIFEST_FILE}")):
        reason = "is a copy of a shipped model"
    elif (datasets, truth) != (sorted(recipe.datasets), recipe.truth):
        reason = f"was trained on {truth} of {', '.join(datasets)}"
    else:
        return model
    raise InputError(
        f"{directory} {reason}, but it must be trained from scratch on {recipe.truth} of "
        f"{', '.join(recipe.datasets)}. Move it elsewhere, and submit again."
    )


def check_training_data(recipes: Sequence[TrainingRecipe], data_directory: Path) -> None:
    """Raise `InputError` unless this installation can train `recipes` on `data_directory`."""
    names = dict.fromkeys(name for recipe in recipes for name in recipe.datasets)
    if missing_names := [name for name in names if not (data_directory / name).is_dir()]:
        raise InputError(
            f"{data_directory} lacks the training datasets {', '.join(missing_names)}. Download "
            f"each with `ctc-tool fetch DATASET`, or set {format_argument('training_data')}."
        )
    annotations = dict.fromkeys(
        (name, kind)
        for recipe in recipes
        for name in recipe.datasets
        for kind in recipe.truth.split("+")
    )
    check_all(
        lambda item: open_labelled_dataset(data_directory / item[0], (), item[1]), annotations
    )
    if importlib.util.find_spec("keras") is None:
        raise InputError("Training requires Keras. Install the `train` or `gpu` extra.")


def run_training_script(
    recipe: TrainingRecipe, submission_directory: Path, data_directory: Path
) -> None:
    """Run the submitted script of `recipe` with this interpreter, and check the model."""
    script = submission_directory.absolute() / recipe.script_name
    environment = os.environ | {"CTC_TOOL_PYTHON": sys.executable}
    exit_code = subprocess.call(["bash", script, data_directory.absolute()], env=environment)
    if exit_code or load_trained_model(recipe, submission_directory) is None:
        raise CtcToolError(
            f"{script} exited with code {exit_code} and wrote no model. Repeat the command to "
            "resume; finished models are kept."
        )
