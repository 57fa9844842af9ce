"""The `review` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ctc_tool.cli.edit import RelinkModelOption
from ctc_tool.cli.report import SliceOption, TrackedImagesOption

logger = logging.getLogger(__name__)


def run_review_command(
    result: Annotated[Path, Argument(metavar="RES", help="Result directory; edited in place.")],
    images: TrackedImagesOption = None,
    port: Annotated[
        int,
        Option(min=0, max=65535, metavar="N", show_default=False, help="Default: a free port."),
    ] = 0,
    z: SliceOption = "max",
    model: RelinkModelOption = None,
) -> None:
    """Proofread a result in a browser, starting with the likeliest errors.

    \b
    Examples:
      ctc-tool review result
      ctc-tool review 01_RES --images 01 --port 8765
    """
    from ctc_tool.review.server import open_review_server

    with open_review_server(result, images, port, z, model) as server:
        logger.info("Open this URL in a browser. Press Ctrl-C to write the result and quit.")
        print(server.url, flush=True)
        server.http_server.serve_forever()  # It returns on Ctrl-C.
