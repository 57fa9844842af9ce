"""The `validate` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

logger = logging.getLogger(__name__)


def run_validate_command(
    result: Annotated[Path, Argument(metavar="RES", help="Result directory.")],
    images: Annotated[
        Path | None,
        Option(
            "--images",
            metavar="IMAGES",
            help="Also check the masks' count, shape and names against this movie.",
        ),
    ] = None,
    masks_only: Annotated[
        bool, Option("--masks-only", help="Validate a segmentation result, without tracks.")
    ] = False,
) -> None:
    """List all violations of the challenge's format. The exit code is 1 if there are any.

    \b
    Example:
      ctc-tool validate DIC-C2DH-HeLa/01_RES --images DIC-C2DH-HeLa/01
    """
    from ctc_tool import metrics

    validation = metrics.check_result(result, images, masks_only=masks_only)
    for warning in validation.warnings:
        logger.info(f"Warning: {warning}")
    for violation in validation.breaches:
        print(violation)
    if violation_count := len(validation.breaches):
        noun = "violation" if violation_count == 1 else "violations"
        print(f"{result} is not valid: {violation_count} {noun}.")
        raise typer.Exit(1)
    print(f"{result} is valid.")
