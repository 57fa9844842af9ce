"""Atomic writes of files and directories that never overwrite files of other origin.

A directory's output is staged in its subdirectory `STAGING_DIRECTORY_NAME`, not in a sibling: it
may be the working directory or a mount point, which cannot be renamed, and its parent may be
read-only. The commit consists of renames that a later run can resume after the process is killed.
The new output is flushed to disk before the previous output is touched.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.durability import sync_path, sync_tree
from ctc_tool.io.locking import lock_staging_directory
from ctc_tool.utils.arguments import format_argument

STAGING_DIRECTORY_NAME = ".ctc-tool-draft"
# Entries of the staging directory. They are stored names: a later version must be able to resume
# an interrupted commit.
_PENDING_NAME = "draft"  # Incomplete output, discarded on recovery.
_READY_NAME = "ready"  # Complete output, committed on recovery.
_REPLACED_NAME = "old"  # Entries of the previous output, until they are deleted.
_STALE_LIST_FILE = "stale.json"  # The names of the entries to replace.

# Created by operating systems; a directory with only these counts as empty.
SYSTEM_FILE_NAMES = {"lost+found", "Thumbs.db", "desktop.ini"}

PathPredicate = Callable[[Path], bool]


def check_output_directory(
    directory: Path, is_previous_output: PathPredicate, argument: str = "out"
) -> None:
    """Raise `InputError` if `atomic_write_directory` would reject `directory`. Writes nothing.

    `argument` is the name of the user's argument, for the error message.
    """
    _check_writable(directory, argument)
    entries = _list_visible_entries(directory)
    if entries and not is_previous_output(directory) and not is_commit_pending(directory):
        raise InputError(
            f"{directory} holds files that are not an earlier output of this kind, such as "
            f"{entries[0].name}. Give {format_argument(argument)} a new or empty directory."
        )


def is_commit_pending(directory: Path) -> bool:
    """Return whether a commit into `directory` is in progress, or was interrupted."""
    return (directory / STAGING_DIRECTORY_NAME / _READY_NAME).exists()


@contextmanager
def atomic_write_directory(
    directory: Path,
    is_previous_output: PathPredicate,
    should_keep: PathPredicate = lambda entry: False,
    completion_markers: str | tuple[str, ...] = (),
    argument: str = "out",
) -> Iterator[Path]:
    """Yield an empty directory whose content replaces that of `directory` if the block succeeds.

    Concurrent writers of the same directory are serialized by a file lock.

    Args:
        directory: The output directory. It is created if it does not exist.
        is_previous_output: Returns whether a non-empty `directory` may be replaced.
        should_keep: Returns whether an entry of the previous output is kept. Hidden entries are
            kept unless the new output has one of the same name.
        completion_markers: The names of the files that indicate a complete output. They are
            removed first and committed last.
        argument: The name of the user's argument for `directory`, for error messages.
    """
    check_output_directory(directory, is_previous_output, argument)
    staging_directory = directory / STAGING_DIRECTORY_NAME
    if isinstance(completion_markers, str):
        completion_markers = (completion_markers,)
    with (
        _create_output_directory(directory) as set_owner,
        lock_staging_directory(staging_directory),
    ):
        _commit_staged_files(directory, completion_markers)
        check_output_directory(directory, is_previous_output, argument)
        try:
            pending_directory = staging_directory / _PENDING_NAME
            pending_directory.mkdir()
            set_owner(staging_directory)
            yield pending_directory
            set_owner(pending_directory)
            stale_names = [
                entry.name for entry in _list_visible_entries(directory) if not should_keep(entry)
            ]
            for name in {entry.name for entry in pending_directory.iterdir()} - set(stale_names):
                if os.path.lexists(directory / name):
                    if not (name.startswith(".") and is_previous_output(directory)):
                        raise InputError(
                            f"{directory / name} already exists and would be overwritten. "
                            "Move it elsewhere."
                        )
                    stale_names.append(name)
            (staging_directory / _STALE_LIST_FILE).write_text(json.dumps(stale_names))
            # The last step that allocates disk space, so a full disk cannot interrupt the commit.
            (staging_directory / _REPLACED_NAME).mkdir()
            sync_tree(pending_directory)
            sync_path(staging_directory / _STALE_LIST_FILE)
            pending_directory.rename(staging_directory / _READY_NAME)
            _commit_staged_files(directory, completion_markers)
        except BaseException:
            _commit_staged_files(directory, completion_markers)
            raise


def check_output_file(path: Path, is_previous_output: PathPredicate, argument: str = "out") -> None:
    """Raise `InputError` if `atomic_write_file` would reject `path`. Writes nothing.

    `argument` is the name of the user's argument, for the error message.
    """
    _check_writable(path.parent, argument)
    if path.exists() and not (
        path.is_file() and (path.stat().st_size == 0 or is_previous_output(path))
    ):
        raise InputError(
            f"{path} exists and is not an earlier output of this kind. Give "
            f"{format_argument(argument)} another name."
        )


@contextmanager
def atomic_write_file(path: Path, is_previous_output: PathPredicate) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    check_output_file(path, is_previous_output)
    path = path.resolve()
    # The name is deterministic, so that the next run removes the files of a killed run.
    staging_directory = path.with_name(
        f"{STAGING_DIRECTORY_NAME}-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"
    )
    pending_path = staging_directory / f"{_PENDING_NAME}{path.suffix}"
    with (
        _create_output_directory(path.parent) as set_owner,
        lock_staging_directory(staging_directory),
    ):
        try:
            pending_path.unlink(missing_ok=True)
            set_owner(staging_directory)
            yield pending_path
            set_owner(pending_path)
            sync_path(pending_path)
            pending_path.replace(path)
            sync_path(path.parent)
        finally:
            pending_path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path, completion_markers: tuple[str, ...] = ()) -> Iterator[None]:
    """Hold the write lock of `directory`, for an operation that spans several writes.

    The lock is not reentrant, so the block must not call `atomic_write_directory(directory)`.
    With the directory's `completion_markers`, an interrupted commit is completed first.
    """
    with lock_staging_directory(directory / STAGING_DIRECTORY_NAME):
        with _create_output_directory(directory) as set_owner:
            set_owner(directory / STAGING_DIRECTORY_NAME)
            if completion_markers:
                _commit_staged_files(directory, completion_markers)
        yield


def _commit_staged_files(directory: Path, completion_markers: tuple[str, ...]) -> None:
    """Move complete staged output into `directory`, and delete incomplete output.

    Idempotent: a second call completes a commit that was interrupted.
    """
    staging_directory = directory / STAGING_DIRECTORY_NAME
    ready_directory = staging_directory / _READY_NAME
    stale_list_path = staging_directory / _STALE_LIST_FILE
    replaced_directory = staging_directory / _REPLACED_NAME
    if ready_directory.exists():
        if stale_list_path.exists():
            replaced_directory.mkdir(exist_ok=True)
            sync_path(staging_directory)
            for name in sorted(
                json.loads(stale_list_path.read_text()),
                key=lambda name: name not in completion_markers,
            ):
                with suppress(FileNotFoundError):
                    (directory / Path(name).name).rename(replaced_directory / Path(name).name)
            sync_path(directory)
            stale_list_path.unlink()
            # A stale list that survived a power failure would remove the new files.
            sync_path(staging_directory)
        for entry in sorted(
            ready_directory.iterdir(), key=lambda entry: entry.name in completion_markers
        ):
            entry.rename(directory / entry.name)
        sync_path(directory)
    stale_list_path.unlink(missing_ok=True)
    for temporary_directory in (
        ready_directory,
        replaced_directory,
        staging_directory / _PENDING_NAME,
    ):
        if temporary_directory.exists():
            shutil.rmtree(temporary_directory)


@contextmanager
def _create_output_directory(directory: Path) -> Iterator[Callable[[Path], None]]:
    """Create `directory`; on failure, remove the created directories if they are empty.

    Yields:
        A function that assigns a tree to the owner of the nearest pre-existing directory. It has
        an effect only if the process runs as root, as in a container.

    Raises:
        CtcToolError: The directory creation or the block raised `OSError`.
    """
    created_directories = _find_missing_directories(directory)
    owner_stat = (created_directories[-1].parent if created_directories else directory).stat()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0

    def set_owner(*paths: Path) -> None:
        for path in paths if is_root else ():
            with suppress(OSError):  # Some file systems do not support ownership, or remap it.
                os.chown(path, owner_stat.st_uid, owner_stat.st_gid, follow_symlinks=False)

    try:
        directory.mkdir(parents=True, exist_ok=True)
        set_owner(*created_directories)
        yield lambda tree: set_owner(tree, *tree.rglob("*"))
    except BaseException as error:
        with suppress(OSError):
            for path in created_directories:
                path.rmdir()
        if isinstance(error, OSError):
            raise CtcToolError(
                f"Could not write to {directory}: {error}. Check its free space and permissions."
            ) from error
        raise


def _check_writable(directory: Path, argument: str) -> None:
    """Raise `InputError` unless `directory`, or its nearest existing ancestor, is writable."""
    missing_directories = _find_missing_directories(directory)
    existing_ancestor = missing_directories[-1].parent if missing_directories else directory
    if not existing_ancestor.is_dir():
        raise InputError(
            f"{existing_ancestor} is not a directory. "
            f"Give {format_argument(argument)} another path."
        )
    if not os.access(existing_ancestor, os.W_OK | os.X_OK):
        raise InputError(
            f"{existing_ancestor} is read-only. Give {format_argument(argument)} a writable path."
        )


def _find_missing_directories(directory: Path) -> list[Path]:
    """Return the nonexistent paths among `directory` and its ancestors, innermost first."""
    return [path for path in (directory, *directory.parents) if not os.path.lexists(path)]


def _list_visible_entries(directory: Path) -> list[Path]:
    """Return the sorted entries of `directory`, without hidden files and `SYSTEM_FILE_NAMES`."""
    entries = sorted(directory.iterdir()) if directory.exists() else []
    return [
        entry
        for entry in entries
        if not entry.name.startswith(".") and entry.name not in SYSTEM_FILE_NAMES
    ]
