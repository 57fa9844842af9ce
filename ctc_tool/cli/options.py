"""Options shared by several commands."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import Field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ctc_tool.config.options import expand_options
from ctc_tool.utils.arguments import build_option_words

MasksOption = Annotated[
    str | None, Option(metavar="PATH|PATTERN", help="Link these masks instead of segmenting.")
]
DataOption = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Data directory. Default: $CTC_DATA, else the working directory or its parent.",
    ),
]
# By option name, for the Python types that Typer does not support, such as unions.
_COMMAND_LINE_TYPES: dict[str, Any] = {
    **dict.fromkeys(("model", "channel", "frames", "crop", "z"), str | None),
    "parameters": Path | None,
    "set": list[str] | None,
}

Command = Callable[..., None]


def add_options(
    exclude: Collection[str] = (), descriptions: Mapping[str, str] | None = None
) -> Callable[[Command], Command]:
    """Return a decorator that turns a command's `RunOptions` and `InputOptions` into options.

    Args:
        exclude: Names of the fields for which the command has no option.
        descriptions: Help text overrides, by field name.
    """

    def get_annotation(option: Field) -> Any:
        declaration = Option(
            *build_option_words(**{option.name: True}),
            metavar=option.metadata["metavar"],
            min=option.metadata["minimum"],
            help=(descriptions or {}).get(option.name, option.metadata["description"]),
        )
        return Annotated[_COMMAND_LINE_TYPES.get(option.name, option.type), declaration]

    return partial(expand_options, exclude=exclude, get_annotation=get_annotation)
