"""Subprocess runners for the command line. The `run_cli` fixture is the in-process equivalent."""

import subprocess
import sys


def start_cli_process(*arguments, python_arguments=("-m", "ctc_tool")):
    """Start `ctc-tool ARGUMENTS...` with text pipes for stdin, stdout and stderr."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, *python_arguments, *map(str, arguments)], text=True, **pipes
    )


def run_cli_process(*arguments, **options):
    """Run `start_cli_process` to completion, and return a `subprocess.CompletedProcess`."""
    with start_cli_process(*arguments, **options) as process:
        stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
