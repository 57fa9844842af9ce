"""Small datasets for `submit`, and a runner for the scripts of a submission."""

import os
import shutil
import subprocess
import sys

from ctc_tool.config.options import RunOptions
from ctc_tool.simulate import simulate, write_simulation

FAST_OPTIONS = RunOptions(fast=True, diameter=24, device="cpu")


def run_bash(directory, *arguments, **variables):
    environment = os.environ | {"CTC_TOOL_PYTHON": sys.executable} | variables
    return subprocess.run(
        ["bash", *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )


def write_test_sequence(dataset_directory, sequence="01", seed=0):
    """Write three frames and their masks to link, without ground truth."""
    write_simulation(simulate(frames=3, size=96, cells=3, seed=seed), dataset_directory, sequence)
    shutil.rmtree(dataset_directory / f"{sequence}_GT")
