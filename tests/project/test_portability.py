"""The commands work without the modules and functions that Windows lacks."""

import ast
import os
import subprocess
import sys

import pytest

from ctc_tool.utils.resources import PACKAGE_DIRECTORY

POSIX_MODULES = ["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]
POSIX_NAMES = {
    "os": [
        *("chown", "fchown", "fdatasync", "fork", "getegid", "geteuid", "getgid", "getloadavg"),
        *("getpgid", "getuid", "killpg", "lchown", "lockf", "mkfifo", "nice", "O_DIRECTORY"),
        *("O_NOFOLLOW", "sched_getaffinity", "sched_setaffinity", "setsid", "sync", "uname"),
    ],
    "signal": ["alarm", "SIGALRM", "SIGHUP", "SIGKILL", "SIGQUIT", "SIGUSR1"],
}
# As `sitecustomize`, it also runs in the worker processes of a batch. The standard library's own
# POSIX code and NumPy, which test `sys.platform`, are imported first.
SITE_CUSTOMIZATION = f"""
import multiprocessing.popen_spawn_posix, multiprocessing.resource_tracker, platform, tempfile
import numpy, os, signal, sys, types
platform.uname()
multiprocessing.popen_fork.signal = types.SimpleNamespace(**vars(signal))
sys.modules.update(dict.fromkeys({POSIX_MODULES}))
for module, names in {POSIX_NAMES}.items():
    for name in names:
        vars(sys.modules[module]).pop(name, None)
"""
COMMANDS = """
import sys
from ctc_tool.cli import main
for command_line in sys.argv[1:]:
    sys.argv = ["ctc-tool", *command_line.split()]
    try:
        main()
    except SystemExit as error:
        assert not error.code, command_line
"""


@pytest.mark.slow
def test_commands_run_without_posix_interfaces(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZATION)
    command_lines = [
        "simulate --out cells --frames 3 --size 64 --cells 2",
        *["track cells/01 --out result --diameter 24 --fast"] * 2,
        "batch cells/01 --masks cells/01_ERR_SEG --out batch",
        "validate result",
        "score result cells/01_GT --logs",
        "export result --format csv --out cells.csv",
        "report result --images cells/01 --out report.html",
    ]
    search_path = os.pathsep.join(map(str, (tmp_path, PACKAGE_DIRECTORY.parent)))
    process = subprocess.run(
        [
            sys.executable,
            "-c",
            f"import os; assert not hasattr(os, 'geteuid'){COMMANDS}",
            *command_lines,
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "batch" / "01" / "res_track.txt").read_text()


def test_library_uses_posix_interfaces_only_after_checking_for_them():
    uses = set()
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names=aliases):
                    uses |= {(path.name, a.name) for a in aliases if a.name in POSIX_MODULES}
                case ast.ImportFrom(module=module) if module in POSIX_MODULES:
                    uses.add((path.name, module))
                case ast.Attribute(value=ast.Name(id=module), attr=name):
                    if name in POSIX_NAMES.get(module, ()):
                        uses.add((path.name, name))
    # The test above runs each of these with the function removed.
    assert uses == {
        ("atomic.py", "chown"),
        ("atomic.py", "geteuid"),
        ("parallel.py", "sched_getaffinity"),
    }
