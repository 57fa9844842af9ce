"""The `fetch` command."""

from pathlib import Path
from typing import Annotated

import typer


def run_fetch_command(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="Dataset name, such as DIC-C2DH-HeLa.")
    ],
    test: Annotated[
        bool, typer.Option("--test", help="Download the test sequences into DIR/test/DATASET.")
    ] = False,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Data directory. Default: $CTC_DATA, else the working directory."
        ),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Base URL of a mirror of the challenge's server."),
    ] = None,
) -> None:
    """Download and extract a challenge dataset.

    Example: ctc-tool fetch DIC-C2DH-HeLa --data ~/ctc-data
    """
    from ctc_tool.workflows.fetch import fetch_dataset

    fetch_dataset(dataset, data, test, mirror)
