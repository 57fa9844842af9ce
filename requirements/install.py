"""Creates run.sh's virtual environment, using only the standard library.

Usage: install.py DIRECTORY REQUIREMENT_SET DIGEST

Each installation step writes a marker file, named with the digest of the requirement files, after
it completes. An interrupted or outdated step is therefore repeated. A file lock serializes
concurrent runs.
"""

import fcntl
import platform
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

REQUIREMENTS_DIRECTORY = Path(__file__).resolve().parent
WHEEL_DIRECTORY = REQUIREMENTS_DIRECTORY.parent / "wheels"

STEPS_BY_REQUIREMENT_SET = {
    "base": ["base"],
    "train": ["base", "train"],
    "cuda": ["base", "train", "cuda"],
    "test": ["base", "train", "test"],
}
STEP_DESCRIPTIONS = {
    "base": "the libraries for tracking (0.9 GB on disk)",
    "train": "TensorFlow (2 GB on disk)",
    "cuda": "the CUDA libraries (5 GB on disk; not needed with --device cpu)",
    "test": "the test tools",
}


def prepare_environment(directory: Path, requirement_set: str, digest: str) -> None:
    """Create the environment in `directory` if outdated, and run the set's incomplete steps."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    python = directory / "bin" / "python"
    with lock_environment(directory) as lock_descriptor:

        def run_or_exit(command: list, hint: str) -> None:
            if subprocess.call(command, stdout=sys.stderr, pass_fds=[lock_descriptor]):
                sys.exit(f"Error: {directory} could not be set up. {hint}")

        if not (python.exists() and (directory / f"base-{digest}.ready").exists()):
            for marker_file in directory.glob("*.ready"):
                marker_file.unlink()
            log_message(f"Creating a Python {platform.python_version()} environment in {directory}")
            # Resolve symlinks: `python3` may later point to another version.
            run_or_exit(
                [Path(sys.executable).resolve(), "-I", "-m", "venv", "--clear", directory],
                "On Debian or Ubuntu, install python3-venv.",
            )
        for step in STEPS_BY_REQUIREMENT_SET[requirement_set]:
            marker_file = directory / f"{step}-{digest}.ready"
            if not marker_file.exists():
                log_message(f"Installing {STEP_DESCRIPTIONS[step]}. This happens once.")
                run_or_exit(
                    [python, "-I", "-m", "pip", "install", *build_pip_options(step)],
                    "Check the network, the disk space and the platforms in docs/install.md, "
                    "then run the command again.",
                )
                marker_file.touch()


@contextmanager
def lock_environment(directory: Path) -> Iterator[int]:
    """Hold the lock of the environment in `directory`, and yield the lock file's descriptor."""
    # The kernel releases the lock once this process and its children have exited or been killed.
    with directory.with_name(f"{directory.name}.lock").open("w") as lock, ExitStack() as cleanup:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log_message(f"Waiting for another run that is setting up {directory}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        except OSError:  # The file system does not support `flock`.
            marker_file = directory.with_name(f"{directory.name}.installing")
            try:
                marker_file.touch(exist_ok=False)
            except FileExistsError:
                sys.exit(
                    f"Error: Another run is setting up {directory}. Try again when it has "
                    f"finished. If it was killed, delete {marker_file}."
                )
            cleanup.callback(marker_file.unlink)
        yield lock.fileno()


def build_pip_options(step: str) -> list:
    return [
        *("--requirement", REQUIREMENTS_DIRECTORY / f"{step}.txt"),
        *("--no-deps", "--only-binary", ":all:"),
        "--ignore-installed",  # An interrupted run may have left a partial installation.
        "--no-compile",  # Halves the installation time. Python compiles modules on import.
        *("--disable-pip-version-check", "--no-warn-script-location"),
        *([] if sys.stderr.isatty() else ["-qq"]),
        *(["--no-index", "--find-links", WHEEL_DIRECTORY] if WHEEL_DIRECTORY.is_dir() else []),
    ]


def log_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        prepare_environment(Path(sys.argv[1]), *sys.argv[2:])
    except OSError as error:
        sys.exit(f"Error: {error}. Set CTC_TOOL_HOME to a writable directory.")
    except KeyboardInterrupt:
        sys.exit(130)
