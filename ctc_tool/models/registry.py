"""Lookup of shipped and user-trained models."""

from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.models.manifest import MANIFEST_FILE
from ctc_tool.models.model import Model, load_model
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY

GENERAL_MODEL_NAME = "general"


def find_model(name_or_path: str | Path | None, dataset: str | None = None) -> Model:
    """Load a model directory, or a shipped model by its case-insensitive name.

    Args:
        name_or_path: None selects the shipped model of `dataset` if there is one, else `general`.
        dataset: The name of a challenge dataset.
    """
    shipped_models = {
        path.parent.name.lower(): path.parent
        for path in WEIGHTS_DIRECTORY.glob(f"*/{MANIFEST_FILE}")
    }
    if name_or_path is None:
        name_or_path = (
            dataset if dataset and dataset.lower() in shipped_models else GENERAL_MODEL_NAME
        )
    elif (Path(name_or_path) / MANIFEST_FILE).is_file():
        return load_model(Path(name_or_path))
    if str(name_or_path).lower() not in shipped_models:
        names = ", ".join(sorted(directory.name for directory in shipped_models.values()))
        raise InputError(
            f"{name_or_path} is neither a directory with a {MANIFEST_FILE} nor a shipped model "
            f"({names})."
        )
    return load_model(shipped_models[str(name_or_path).lower()])
