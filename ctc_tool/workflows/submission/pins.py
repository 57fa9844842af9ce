"""The pinned requirements of a submission: wheel downloads and checks of installed versions."""

import logging
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from ctc_tool.errors import CtcToolError
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.resources import PROJECT_DIRECTORY

logger = logging.getLogger(__name__)

# Environment markers of the organisers' machines. pip requires each glibc tag to be listed.
TARGET_ENVIRONMENT = {"sys_platform": "linux", "platform_machine": "x86_64"}
GLIBC_TAGS = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, 29))]


def download_wheels(directory: Path, python_version: str, include_tensorflow: bool) -> None:
    """Download the pinned wheels for Linux x86-64, from which run.sh installs offline.

    Args:
        directory: The output directory, `wheels/` next to run.sh.
        python_version: The target version, such as "3.11".
        include_tensorflow: Whether to include TensorFlow and the CUDA libraries.
    """
    environment = TARGET_ENVIRONMENT | {
        "python_version": python_version,
        "python_full_version": f"{python_version}.0",
    }
    pins = _read_pins(["base", "train", "cuda"] if include_tensorflow else ["base"], environment)
    logger.info(f"Downloading {len(pins)} wheels for Python {python_version} on Linux x86-64.")
    command = [
        *(sys.executable, "-m", "pip", "download", "-qq", "--no-deps", "--only-binary=:all:"),
        *(f"--platform={tag}_x86_64" for tag in GLIBC_TAGS),
        *(f"--python-version={python_version}", f"--dest={directory}"),
        *(f"{pin.name}{pin.specifier}" for pin in pins),
    ]
    if subprocess.call(command, stdout=subprocess.DEVNULL):
        raise CtcToolError(
            f"{format_argument('wheels')} failed: `pip download` exited with an error. "
            "Check that pip is installed and the network is reachable."
        )
    (directory / "python-version").write_text(f"{python_version}\n")


def find_version_mismatches() -> list[str]:
    """Return the installed libraries that differ from their pins, such as "numpy 2.3.1"."""
    return [
        f"{pin.name} {installed.version}"
        for pin in _read_pins(["base"], {})
        if (installed := next(iter(metadata.distributions(name=pin.name)), None))
        and installed.version not in pin.specifier
    ]


def _read_pins(names: list[str], environment: dict[str, str]) -> list[Requirement]:
    """Return the pins of `requirements/<name>.txt` whose environment markers apply.

    Args:
        names: The requirement files, without suffix.
        environment: Marker values that override those of the current interpreter.
    """
    text = "".join(
        (PROJECT_DIRECTORY / "requirements" / f"{name}.txt").read_text() for name in names
    )
    pins = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    return [pin for pin in pins if not pin.marker or pin.marker.evaluate(environment)]
