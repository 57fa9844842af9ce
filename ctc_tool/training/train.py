"""The entry point of training. It checks all input before it imports Keras."""

import importlib.util
import logging
from collections.abc import Sequence
from pathlib import Path

from ctc_tool.config.options import UserParameters
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.ctc.labelled_sequence import open_labelled_dataset
from ctc_tool.io.labelled_images import LabelledImages, open_labelled_images
from ctc_tool.models.registry import GENERAL_MODEL_NAME, find_model
from ctc_tool.training.model_directory import check_model_directory
from ctc_tool.training.model_settings import is_paper_method
from ctc_tool.training.training_data import prepare_training_data
from ctc_tool.training.validation import ValidationReport
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)


def train_model(
    datasets: Sequence[Path],
    output_directory: Path,
    sequences: Sequence[str] = (),
    truth: str = "GT+ST",
    parent: str | None = None,
    method: str = "default",
    parameters: UserParameters = None,
    minutes: float | None = None,
    seed: int = 0,
    labelled_images: LabelledImages | None = None,
) -> ValidationReport | None:
    """Train a network, tune its thresholds, fit the linker and write a model directory.

    Repeating an interrupted call resumes from its last checkpoint.

    Args:
        datasets: Directories in the challenge's layout; empty with `labelled_images`.
        sequences: The sequence numbers to use; all if empty.
        truth: The annotations to use: `GT`, `ST` or `GT+ST`.
        parent: The name or path of a model to fine-tune. None trains from scratch, but with
            `labelled_images` and the default method it selects `general`.
        method: The name of the settings preset.
        parameters: A parameter file or its content, which overrides the preset.
        minutes: The network's training time, which replaces `training.steps` if given.
        labelled_images: The user's own images and masks, in place of `datasets`.

    Returns:
        The scores on the held-out frames; None if `datasets` have too few frames to hold any out.
    """
    user_data = labelled_images or LabelledImages()
    is_user_data = user_data.images is not None or user_data.masks is not None
    _check_arguments(datasets, sequences, truth, user_data, is_user_data)
    check_model_directory(output_directory)
    if importlib.util.find_spec("keras") is None:
        raise CtcToolError(
            "Training requires Keras with TensorFlow, JAX or PyTorch. Install the `train` or `gpu` "
            "extra, or use the GPU image."
        )
    if parent is None and is_user_data and not is_paper_method(method):
        parent = GENERAL_MODEL_NAME
    parent_model = None if parent is None else find_model(parent)
    labelled_datasets = [open_labelled_dataset(path, sequences, truth) for path in datasets]
    data = prepare_training_data(
        labelled_datasets or [open_labelled_images(user_data)],
        is_user_data,
        method,
        parameters,
        parent_model,
    )
    from ctc_tool.training.stages import run_training_stages

    report = run_training_stages(data, parent_model, output_directory, minutes, seed)
    logger.info(f"Wrote the model {output_directory}.")
    return report


def _check_arguments(
    datasets: Sequence[Path],
    sequences: Sequence[str],
    truth: str,
    user_data: LabelledImages,
    is_user_data: bool,
) -> None:
    """Raise `InputError` unless the arguments describe exactly one of the two forms of data."""
    images_and_masks = f"{format_argument('images')} and {format_argument('masks')}"
    if bool(datasets) == is_user_data:
        raise InputError(
            f"Give either dataset directories in the challenge's layout, or {images_and_masks}."
        )
    if is_user_data and (sequences or truth != "GT+ST"):
        raise InputError(
            f"Sequences and the kind of truth are selected only in dataset directories, not in "
            f"{images_and_masks}."
        )
    for name, value in vars(user_data).items():
        if datasets and value is not None:
            raise InputError(
                f"{format_argument(name)} applies to {images_and_masks}, not to datasets."
            )
