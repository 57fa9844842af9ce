"""The `train` command."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from ctc_tool.cli.options import add_options
from ctc_tool.config.options import InputOptions, RunOptions

TRAINING_OPTIONS = {"method", "parameters", "set", "target", "channel", "position"}


class TrainCommand(TyperCommand):
    """Expands `--sequences 01 02` to repeated options, since Typer has no variadic options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded_args: list[str] = []
        for argument in args:
            if argument.isdecimal() and expanded_args[-2:-1] == ["--sequences"]:
                expanded_args.append("--sequences")
            expanded_args.append(argument)
        return super().parse_args(ctx, expanded_args)


@add_options(
    exclude={option.name for group in (RunOptions, InputOptions) for option in fields(group)}
    - TRAINING_OPTIONS,
    descriptions={
        "channel": "The channel of --images to train on: its number or name.",
        "position": "The stage position in --images: its number or name.",
        "target": "The structure that the masks outline. Default: that of the --from model.",
    },
)
def run_train_command(
    out: Annotated[Path, Option(metavar="DIR", help="Output model directory.")],
    datasets: Annotated[
        list[Path] | None, Argument(metavar="[DATASET_DIR]...", exists=True, file_okay=False)
    ] = None,
    images: Annotated[
        str | None, Option(metavar="PATH|PATTERN", help="A movie, or a directory of images.")
    ] = None,
    masks: Annotated[
        str | None,
        Option(
            metavar="PATH|PATTERN",
            help="Label images for some frames, or a corrected result. "
            "Default: x_masks.tif beside each x.tif.",
        ),
    ] = None,
    frame_list: Annotated[
        str | None,
        Option(
            "--frames",
            metavar="LIST",
            help="The frames whose masks to use, counted from 0, such as 0,10,20:30.",
        ),
    ] = None,
    sequences: Annotated[
        list[str] | None,
        Option(metavar="NN...", help="Sequences to train on. Default: all with instance masks."),
    ] = None,
    truth: Annotated[
        str, Option(metavar="GT|ST|GT+ST", help="Annotations: gold (GT), silver (ST) or both.")
    ] = "GT+ST",
    base_model: Annotated[
        str | None,
        Option(
            "--from",
            metavar="NAME|DIR",
            help="Fine-tune this model. Default with --images: general.",
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        Option(metavar="N", min=0.001, help="Network training time; overrides training.steps."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="Random seed.")] = 0,
    *,
    input_options: InputOptions,
    options: RunOptions,
) -> None:
    """Train a model on your images, or on datasets in the challenge's layout. Rerun to resume.

    \b
    Examples:
      ctc-tool train --images movie.tif --masks masks --out my-model
      ctc-tool train MyCells --from general --minutes 10 --out my-model
    """
    from ctc_tool.io.labelled_images import LabelledImages
    from ctc_tool.training.model_settings import read_training_parameters
    from ctc_tool.training.train import train_model

    report = train_model(
        datasets or (),
        out,
        sequences or (),
        truth,
        base_model,
        options.method,
        read_training_parameters(options),
        minutes,
        seed,
        LabelledImages(images, masks, input_options.channel, input_options.position, frame_list),
    )
    if report:
        print(report)
