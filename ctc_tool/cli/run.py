"""The `run` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctc_tool.cli.options import DataOption, MasksOption, add_options
from ctc_tool.config.options import CALIBRATION_OPTIONS, RunOptions


@add_options(exclude=CALIBRATION_OPTIONS)
def run_sequence_command(
    dataset: Annotated[str, Argument(metavar="DATASET", help="Dataset name or directory.")],
    sequence: Annotated[str, Argument(metavar="NN", help="Sequence number, such as 01.")],
    data: DataOption = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Result directory. Default: DATASET/NN_RES.")
    ] = None,
    masks: MasksOption = None,
    markers: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="A label image of the first frame. Keep only the lineages of its objects.",
        ),
    ] = None,
    *,
    options: RunOptions,
) -> None:
    """Track a sequence of the Cell Tracking Challenge.

    \b
    Example:
      ctc-tool run DIC-C2DH-HeLa 01
    """
    from ctc_tool.workflows.challenge import run_sequence

    run_sequence(data, dataset, sequence, options, out, masks, markers)
