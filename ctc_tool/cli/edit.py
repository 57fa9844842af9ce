"""The `edit` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RelinkModelOption = Annotated[
    str | None,
    Option(
        metavar="NAME|DIR",
        help="The model that relinks. Default: the result's if it is shipped, else general.",
    ),
]


def run_edit_command(
    result: Annotated[Path, Argument(metavar="RES", help="Result directory.")],
    edits: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Edits as JSON Lines; or corrected TrackMate XML, GEFF or label images. Default: "
            "only the masks that were repainted in RES, and its pending edits.",
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Output directory. Default: RES is updated.")
    ] = None,
    override: Annotated[
        bool, Option("--override", help="Supersede the earlier edits that these contradict.")
    ] = False,
    model: RelinkModelOption = None,
) -> None:
    """Correct a result, and relink the cells around each correction.

    \b
    Examples:
      ctc-tool edit result --edits corrections.jsonl
      ctc-tool edit result --edits tracks.xml --out corrected
    """
    from ctc_tool.pipeline.edit.corrections import edit_directory

    edit_directory(result, edits, out, override, model)
