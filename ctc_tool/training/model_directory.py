"""The output directory of a training run. A finished model in it is never replaced."""

import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_directory, check_output_directory
from ctc_tool.models.manifest import MANIFEST_FILE
from ctc_tool.utils.arguments import format_argument

CHECKPOINT_DIRECTORY = ".checkpoints"


def check_model_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is new, or holds only checkpoints. Writes nothing."""
    check_output_directory(directory, _reject_model)


def atomic_write_model(directory: Path) -> AbstractContextManager[Path]:
    """Return a context with a staging directory. The check is repeated under the write lock."""
    return atomic_write_directory(directory, _reject_model, lambda entry: True, MANIFEST_FILE)


def remove_checkpoints(run_directory: Path) -> None:
    """Remove one run's checkpoints, and `CHECKPOINT_DIRECTORY` if no other run has any."""
    shutil.rmtree(run_directory, ignore_errors=True)
    with suppress(OSError):
        run_directory.parent.rmdir()


def _reject_model(directory: Path) -> bool:
    """Serve as `is_previous_output`: nothing is replaceable, and a model has its own message."""
    path = directory / MANIFEST_FILE
    # Other tools' directories also use that file name.
    if path.is_file() and b'"trained_on"' in path.read_bytes():
        raise InputError(
            f"{directory} holds a finished model, which is never replaced. Give "
            f"{format_argument('out')} another directory, or delete that one."
        )
    return False
