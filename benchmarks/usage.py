"""Measurement of the time and memory of processes, and printing of Markdown tables."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

# A child inherits its parent's peak RSS, so a minimal intermediate process starts the command.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys
exit_code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(exit_code)
"""


class ResourceUsage(NamedTuple):
    """`megabytes` is the peak RSS of the largest process, not the sum over worker processes."""

    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds < 1 else 1}f} s, {self.megabytes:.0f} MB"


def measure_command(*command: object, runs: int = 1) -> ResourceUsage:
    """Return the usage of the fastest of `runs` runs. PATH starts with this Python's directory."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    argv, usages = [sys.executable, "-S", "-c", _MEASUREMENT_SCRIPT, *map(str, command)], []
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.run(
            argv, capture_output=True, text=True, env=os.environ | {"PATH": search_path}
        )
        if process.returncode:
            sys.exit(f"{command} failed:\n{process.stderr}")
        seconds = time.perf_counter() - start
        usages.append(ResourceUsage(seconds, *map(float, process.stdout.split())))
    return min(usages)


def print_table_header(title: str, columns: list[str]) -> None:
    print(f"\n## {title}\n")
    print_table_row(columns)
    print_table_row(["---"] * len(columns))


def print_table_row(values: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, values))} |", flush=True)
