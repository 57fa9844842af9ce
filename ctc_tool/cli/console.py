"""Command-line formatting of the library's log records and argument names."""

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ctc_tool.utils.arguments import build_option_words, use_argument_formatter

# Option name by library argument name, where the two differ.
OPTION_NAMES = {"folder": "out", "truth": "gt", "allow_training_data": "rehearsal"}


class _StderrHandler(logging.Handler):
    """Resolves `sys.stderr` per record, because an active progress bar replaces the stream."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def format_option(name: str, value: object) -> str:
    """Return a library argument as an option, such as `--device cpu`. See `format_argument`."""
    arguments = {OPTION_NAMES.get(name, name): True if value is None else value}
    return shlex.join(build_option_words(**arguments))


@contextmanager
def use_console() -> Iterator[None]:
    """Print the library's log to stderr, with argument names formatted as options."""
    logger, handler = logging.getLogger("ctc_tool"), _StderrHandler()
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.INFO)
    logger.propagate = False  # TensorFlow may add a handler to the root logger.
    logger.addHandler(handler)
    try:
        with use_argument_formatter(format_option):
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
