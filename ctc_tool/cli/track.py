"""The `track` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctc_tool.cli.options import MasksOption, add_options
from ctc_tool.config.options import InputOptions, RunOptions


@add_options()
def run_track_command(
    images: Annotated[
        str, Argument(metavar="IMAGES", help="A movie file, or a directory or pattern of frames.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Result directory.")],
    masks: MasksOption = None,
    *,
    options: RunOptions,
    input_options: InputOptions,
) -> None:
    """Segment and track a movie.

    \b
    Example:
      ctc-tool track movie.ome.tif --channel 1 --out result
    """
    from ctc_tool.io.images.inputs import open_inputs
    from ctc_tool.io.results import check_result_directory
    from ctc_tool.pipeline.save import save_result_and_log
    from ctc_tool.pipeline.track import track_movie

    check_result_directory(out)
    movie, label_movie = open_inputs(images, masks, input_options)
    save_result_and_log(track_movie(movie, options, label_movie), out, options.workers)
