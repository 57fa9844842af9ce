"""The `edit` function of the Python API."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctc_tool.core.result import Result

if TYPE_CHECKING:
    from ctc_tool.pipeline.edit.corrections import Corrections


def edit(
    result: Result | str | Path,
    edits: "Corrections | None",
    *,
    override: bool = False,
    model: str | Path | None = None,
) -> Result:
    """Apply corrections to a copy of a result, and relink the cells around each.

    Args:
        result: A result or its directory. Neither is modified.
        edits: Dictionaries with the keys of an edit file's lines; the path of an edit file, of
            corrected TrackMate XML or GEFF, or of repainted label images; or a repainted label
            array. None applies only a directory's repainted masks and pending edits.
        override: Whether the corrections supersede the earlier edits that they contradict.
        model: The model that relinks. Default: the result's if it is shipped, else `general`.

    Returns:
        The corrected result. Its `edits` include the earlier ones, and `save` stores them.

    Raises:
        InputError: An edit is invalid, names no cell, or contradicts another. The message gives
            its line, or its position in `edits` from 1.
    """
    from ctc_tool.pipeline.edit.corrections import edit_result

    return edit_result(result, edits, override, model)
