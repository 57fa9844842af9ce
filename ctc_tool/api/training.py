"""The `train` function of the Python API."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ctc_tool.config.options import RunOptions, Target
from ctc_tool.core.result import Result
from ctc_tool.errors import InputError
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.pipeline.save import save_result
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)


def train(
    datasets: str | Path | Sequence[str | Path] = (),
    out: str | Path | None = None,
    *,
    images: ImageSource | None = None,
    masks: ImageSource | Result | None = None,
    channel: int | str | None = None,
    position: str | None = None,
    frames: str | int | slice | Iterable[int] | None = None,
    sequences: Sequence[str | int] = (),
    truth: str = "GT+ST",
    base_model: str | Path | None = None,
    method: str = "default",
    parameters: str | Path | Mapping[str, Any] | None = None,
    set: Sequence[str] | None = None,
    target: Target | None = None,
    minutes: float | None = None,
    seed: int = 0,
) -> Path:
    """Train or fine-tune a model on `images` and `masks`, or on `datasets`.

    SEG on held-out frames is logged, and written to the model's `README.md`. Repeating an
    interrupted call resumes it.

    Args:
        datasets: One or more directories in the challenge's layout.
        out: The model directory to write. Required.
        images: A (t, y, x) or (t, z, y, x) array, the path of a movie, or a directory of images.
        masks: Label images for some or all frames, as an array or a path; or a corrected result.
            Default: `x_masks.tif` beside each `x.tif`.
        channel: The channel of `images` to train on: its number or name.
        position: The stage position in `images`: its number or name.
        frames: The frames whose masks to use, such as `[0, 10]` or "0,10,20:30". If `masks` has
            one label image for each, they are the frames that those annotate.
        sequences: The sequences to train on, such as `["01"]`. Default: all with instance masks.
        truth: The annotations of `datasets` to use: "GT" (gold), "ST" (silver) or "GT+ST".
        base_model: The name or directory of a model to fine-tune. Default: "general" for `images`;
            `datasets` train from scratch.
        method: The preset of settings: "default", "lux", "g-tas", "i-tas" or "s-tas".
        parameters: A TOML file of settings, or a dictionary `{section: {key: value}}`.
        set: "SECTION.KEY=VALUE" strings, which override `parameters`.
        target: The structure that the masks outline. Default: that of `base_model`, or "cells".
        minutes: The network's training time; it overrides `training.steps`.
        seed: The seed of the random number generators.

    Returns:
        The model directory, for the `model` argument of `track`.

    Raises:
        InputError: An argument or the data is invalid, or `out` holds a finished model.
        CtcToolError: Keras is not installed.
    """
    from ctc_tool.io.labelled_images import LabelledImages
    from ctc_tool.training.model_settings import read_training_parameters
    from ctc_tool.training.train import train_model

    paths = [datasets] if isinstance(datasets, str | Path) else datasets
    if not all(isinstance(path, str | Path) for path in paths):
        raise InputError(
            f"{format_argument('datasets')} takes paths. Pass arrays as "
            f"{format_argument('images')} and {format_argument('masks')}."
        )
    if not all(Path(path).is_dir() for path in paths):
        raise InputError(f"{format_argument('datasets', datasets)} must be existing directories.")
    if out is None:
        raise InputError(f"Set {format_argument('out')} to the model directory to write.")
    if minutes is not None and not minutes > 0:
        raise InputError(f"{format_argument('minutes')} is {minutes}; it must be positive.")
    if seed < 0:
        raise InputError(f"{format_argument('seed')} is {seed}; it must be at least 0.")
    names = [sequences] if isinstance(sequences, str) else sequences
    with ExitStack() as stack:
        if isinstance(masks, Result):
            result, masks = masks, Path(stack.enter_context(TemporaryDirectory()))
            save_result(result, masks)
        report = train_model(
            list(map(Path, paths)),
            Path(out),
            [str(name).zfill(2) for name in names],
            truth,
            None if base_model is None else str(base_model),
            method,
            read_training_parameters(RunOptions(parameters=parameters, set=set, target=target)),
            minutes,
            seed,
            LabelledImages(images, masks, channel, position, frames),
        )
    if report:
        logger.log(logging.WARNING if report.kept_parent else logging.INFO, report)
    return Path(out)
