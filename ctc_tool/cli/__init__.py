"""The command-line interface, with one module per command."""

from ctc_tool.cli.application import main

__all__ = ["main"]
