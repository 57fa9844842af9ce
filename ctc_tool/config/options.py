"""The options of a run, declared once for the command line, Python, batches and submissions."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Any, Literal, TypeVar

from ctc_tool.config.ranges import parse_crop, parse_frame_range
from ctc_tool.errors import InputError
from ctc_tool.utils.arguments import format_argument

Device = Literal["auto", "cpu", "gpu"]
Target = Literal["cells", "nuclei"]
# The path of a TOML file, or its parsed content: {section: {key: value}}.
UserParameters = str | Path | Mapping[str, Any] | None
ReturnValue = TypeVar("ReturnValue")


def _declare_option(
    default: Any,
    description: str,
    metavar: str | None = None,
    minimum: int | None = None,
    parse: Callable[[Any], Any] | None = None,
) -> Any:
    """Return a dataclass field. `parse` converts a value other than None to its canonical form."""
    metadata = {"description": description, "metavar": metavar, "minimum": minimum, "parse": parse}
    return field(default=default, metadata=metadata)


def _parse_fields(options: Any) -> None:
    """Apply the `parse` functions to the fields of a frozen dataclass, in place."""
    for option in fields(options):
        value = getattr(options, option.name)
        if value is not None and option.metadata["parse"]:
            object.__setattr__(options, option.name, option.metadata["parse"](value))


def _parse_assignments(value: str | Sequence[str]) -> tuple[str, ...] | None:
    return ((value,) if isinstance(value, str) else tuple(value)) or None


def _parse_number_or_name(value: object) -> int | str:
    return int(str(value)) if re.fullmatch(r"\d{1,9}", str(value)) else str(value)


def _parse_z(value: object) -> int | str:
    z = _parse_number_or_name(str(value).lower())
    if isinstance(z, str) and z != "max":
        raise InputError(
            f"{format_argument('z')} is {value!r}. Expected a slice index from 0, or max."
        )
    return z


@dataclass(frozen=True)
class RunOptions:
    """Segmentation and linking options. Each field's metadata contains its description."""

    model: str | Path | None = _declare_option(
        None, "A shipped model or a model directory.", "NAME|DIR"
    )
    method: str = _declare_option(
        "default", "default, threshold, lux, g-tas, i-tas or s-tas.", "NAME"
    )
    parameters: UserParameters = _declare_option(None, "A TOML file of settings.", "FILE")
    diameter: float | None = _declare_option(None, "The typical cell diameter, in pixels.", "PX")
    fast: bool = _declare_option(False, "Skip test-time flips.")
    device: Device = _declare_option("auto", "Where the network runs.")
    workers: int | None = _declare_option(None, "Threads. Default: all cores.", "N", minimum=1)
    pixel_size: float | None = _declare_option(None, "Micrometres per pixel.", "UM")
    frame_interval: float | None = _declare_option(None, "Minutes between frames.", "MIN")
    z_spacing: float | None = _declare_option(None, "Micrometres between z slices.", "UM")
    target: Target | None = _declare_option(None, "The structure to segment. Default: cells.")
    set: Sequence[str] | None = _declare_option(
        None,
        "Override one key of the parameter file. Repeatable.",
        "SECTION.KEY=VALUE",
        parse=_parse_assignments,
    )

    def __post_init__(self) -> None:
        _parse_fields(self)


# Fields of `RunOptions` that challenge sequences take from their dataset's parameter file.
CALIBRATION_OPTIONS = ("pixel_size", "frame_interval", "z_spacing")
# Fields of `RunOptions` that describe the machine rather than the result.
EXECUTION_OPTIONS = ("device", "workers")


@dataclass(frozen=True)
class InputOptions:
    """Options that select one movie, or a part of it, from an image source.

    Values are converted to hashable forms on construction: see `config.ranges`.
    """

    channel: int | str | None = _declare_option(
        None, "The channel to segment: its number or name.", "C", parse=_parse_number_or_name
    )
    position: str | None = _declare_option(
        None, "The stage position to track: its number or name.", "P", parse=str
    )
    frames: str | slice | range | tuple | None = _declare_option(
        None, "The frames from A to B - 1, counted from 0.", "A:B", parse=parse_frame_range
    )
    crop: str | tuple | None = _declare_option(
        None, "A rectangle in pixels; Y1 and X1 are exclusive.", "Y0:Y1,X0:X1", parse=parse_crop
    )
    z: int | str | None = _declare_option(
        None, "One z slice, counted from 0, or the maximum projection.", "N|max", parse=_parse_z
    )

    def __post_init__(self) -> None:
        _parse_fields(self)


def expand_options(
    function: Callable[..., ReturnValue],
    exclude: Collection[str] = (),
    get_annotation: Callable[[Field], Any] = lambda option: option.type,
) -> Callable[..., ReturnValue]:
    """Replace each keyword-only dataclass parameter of a function with that dataclass's fields.

    The returned function has one keyword parameter per field, visible to `help`, `inspect` and
    Typer. It builds the dataclasses and passes them to `function`.

    Args:
        function: Takes options as in `def track(images, *, options: RunOptions)`.
        exclude: Fields that get no parameter and keep their default.
        get_annotation: Returns the annotation of a field's parameter.
    """
    signature = inspect.signature(function)
    groups = _find_option_groups(function)
    parameters = [value for name, value in signature.parameters.items() if name not in groups]
    parameters += [
        inspect.Parameter(
            option.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=option.default,
            annotation=get_annotation(option),
        )
        for group in groups.values()
        for option in fields(group)
        if option.name not in exclude
    ]
    expanded_signature = signature.replace(parameters=parameters)

    @wraps(function)
    def call_with_options(*args: Any, **kwargs: Any) -> ReturnValue:
        arguments = expanded_signature.bind(*args, **kwargs).arguments
        for name, group in groups.items():
            passed_names = [option.name for option in fields(group) if option.name in arguments]
            arguments[name] = group(**{key: arguments.pop(key) for key in passed_names})
        return function(**arguments)

    call_with_options.__signature__ = expanded_signature  # type: ignore[attr-defined]
    call_with_options.__annotations__ = {value.name: value.annotation for value in parameters}
    return call_with_options


def expand_keyword_options(function: Callable[..., ReturnValue]) -> Callable[..., ReturnValue]:
    """Apply `expand_options`, and describe the options at the end of the docstring."""
    expanded = expand_options(function)
    lines = [
        f"    {option.name}: {option.metadata['description']}"
        for group in _find_option_groups(function).values()
        for option in fields(group)
    ]
    expanded.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
    return expanded


def _find_option_groups(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the types of the keyword-only dataclass parameters of `function`, by name."""
    return {
        name: parameter.annotation
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY and is_dataclass(parameter.annotation)
    }
