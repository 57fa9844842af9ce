import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# Leaves one backend importable, as if no other were installed.
PYTEST_PROGRAM = """
import os, sys, pytest
from importlib.machinery import PathFinder
hidden_names = {"tensorflow", "jax", "jax_plugins", "torch"} - {os.environ["TESTED_BACKEND"]}
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *args: None if name in hidden_names else find_spec(name, *args)
sys.exit(pytest.main(["--quiet", "--noconftest", "-p", "no:cacheprovider", sys.argv[1]]))
"""
SKIP_WITHOUT_TORCH = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend", ["tensorflow", "jax", pytest.param("torch", marks=SKIP_WITHOUT_TORCH)]
)
def test_gpu_code_passes_on_cpu(backend):
    environment = os.environ | {"TESTED_BACKEND": backend, "CUDA_VISIBLE_DEVICES": ""}
    environment["TF_ENABLE_ONEDNN_OPTS"] = "0"  # oneDNN is 300 times slower on some batch shapes.
    environment.pop("KERAS_BACKEND", None)
    cases = Path(__file__).with_name("keras_backend_cases.py")
    process = subprocess.run(
        [sys.executable, "-c", PYTEST_PROGRAM, cases],
        capture_output=True,
        text=True,
        env=environment,
    )
    assert process.returncode == 0, process.stdout + process.stderr
