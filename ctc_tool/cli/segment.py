"""The `segment` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctc_tool.cli.options import add_options
from ctc_tool.config.options import InputOptions, RunOptions


@add_options(descriptions={"frames": "The frames or stills from A to B - 1, counted from 0."})
def run_segment_command(
    images: Annotated[
        str,
        Argument(metavar="IMAGES", help="A movie, an image, or a directory or pattern of stills."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Mask directory.")],
    preview: Annotated[
        Path | None, Option(metavar="FILE.png", help="Also draw the outlines on a few images.")
    ] = None,
    stills: Annotated[
        bool | None,
        Option(
            "--stills/--movie",
            help="Whether the images are unrelated or a movie. Default: inferred from the files.",
            show_default=False,
        ),
    ] = None,
    *,
    options: RunOptions,
    input_options: InputOptions,
) -> None:
    """Segment a movie or still images, without tracks.

    \b
    Example:
      ctc-tool segment movie.tif --frames 0:5 --out masks --preview preview.png
    """
    from ctc_tool.workflows.segment import segment_to_directory

    segment_to_directory(images, out, options, input_options, stills, preview)
