"""Messages refer to Python arguments or command-line options, depending on the caller."""

import ast
import logging
import re

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.cli.console import format_option
from ctc_tool.errors import InputError
from ctc_tool.utils.arguments import format_argument, use_argument_formatter
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.resources import PACKAGE_DIRECTORY

# Modules that contain the options of external programs.
EXTERNAL_OPTION_FILES = {"workflows/submission/pins.py", "io/images/discovery.py"}


def test_message_uses_caller_argument_syntax_and_preserves_file_name(run_cli):
    name = "`channel` --channel.ome.tif"
    channels = np.arange(2 * 2 * 8 * 8, dtype=np.uint8).reshape(2, 2, 8, 8)
    tifffile.imwrite(name, channels, metadata={"axes": "TCYX"})
    template = f"{name} has several channels. Choose one with {{}}: 0, 1."
    assert run_cli("track", name, "--out", "out") == (
        2,
        "",
        f"Error: {template.format('--channel')}\n",
    )
    with pytest.raises(InputError) as error:
        ctc_tool.track(name)
    assert str(error.value) == template.format("`channel`")


def test_worker_threads_inherit_argument_formatter():
    with use_argument_formatter(format_option):
        names = list(map_in_order(format_argument, ["pixel_size", "folder"], workers=2))
    assert names == ["--pixel-size", "--out"]


def test_library_logs_without_printing(caplog, capfd):
    caplog.set_level(logging.INFO, "ctc_tool")
    ctc_tool.link(np.ones((2, 8, 8), np.uint8))
    assert caplog.messages == ["Model general, method default, device cpu."]
    assert capfd.readouterr() == ("", "")


def test_option_literals_occur_only_in_cli_package():
    offending_strings = [
        (name, node.value)
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        for name in [path.relative_to(PACKAGE_DIRECTORY).as_posix()]
        if not name.startswith("cli/") and name not in EXTERNAL_OPTION_FILES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and re.search(r"--[a-z]", str(node.value))
    ]
    assert offending_strings == []
