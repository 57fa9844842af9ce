"""Exceptions that the command line reports as one message, without a traceback."""


class CtcToolError(Exception):
    """Base class of expected failures. The message states the cause and the remedy."""

    exit_code = 1


class InputError(CtcToolError, ValueError):
    """An invalid file, option or parameter."""

    exit_code = 2
