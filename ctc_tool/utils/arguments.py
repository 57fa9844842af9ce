"""Formatting of argument names in messages, as Python keywords or as command-line options.

Library code builds a message with `format_argument`, and never hard-codes an option name. The
command line installs its own formatter for the duration of a command. Formatted messages are not
post-processed, so the file names in them are never altered.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Takes an argument's Python name, and its value or None.
ArgumentFormatter = Callable[[str, object], str]


def _format_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


_formatter: ContextVar[ArgumentFormatter] = ContextVar("formatter", default=_format_keyword)


def format_argument(name: str, value: object = None) -> str:
    """Return the argument `name`, with `value` if given, as the current caller would write it."""
    return get_argument_formatter()(name, value)


def get_argument_formatter() -> ArgumentFormatter:
    """Return the active formatter, to pass it to another process."""
    return _formatter.get()


@contextmanager
def use_argument_formatter(formatter: ArgumentFormatter) -> Iterator[None]:
    """Make `format_argument` call `formatter` in this context, `map_in_order` threads included."""
    token = _formatter.set(formatter)
    try:
        yield
    finally:
        _formatter.reset(token)


def build_option_words(**arguments: object) -> list[str]:
    """Return the command-line tokens for keyword arguments.

    True produces a flag without a value, and a tuple or list repeats the option. Arguments that
    are None or False are omitted.
    """
    tokens = []
    for name, values in arguments.items():
        for value in values if isinstance(values, tuple | list) else [values]:
            if value is not None and value is not False:
                tokens += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return tokens
