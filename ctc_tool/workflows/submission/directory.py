"""File-level transactions on a submission directory, which never overwrite the user's files.

`CHECKSUM_FILE` lists each file as `submit` wrote it. Any other content belongs to the user.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from ctc_tool.errors import InputError
from ctc_tool.io.atomic import check_output_directory, lock_directory
from ctc_tool.io.durability import sync_path, sync_tree
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.hashing import hash_file
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY

CHECKSUM_FILE = f"{SOFTWARE_DIRECTORY}/checksums.json"
# Stored names: a later version must be able to complete an interrupted commit.
_STAGING_DIRECTORY = ".ctc-tool-submit-staged"  # Incomplete, discarded on recovery.
_JOURNAL_DIRECTORY = ".ctc-tool-submit-ready"  # Complete, applied on recovery.
_REMOVAL_LIST_FILE = ".removed.json"
# ctc-tool 0.3.0 wrote this file, but omitted hidden files from `CHECKSUM_FILE`.
_UNLISTED_CHECKSUMS = {
    "SW/.dockerignore": "dda136cf1880421137e584faa558db842d0ff54da3f58643aa3a5b1d3435aed2"
}


class SubmissionDirectory:
    """A locked submission directory. Files are named by their POSIX path relative to `path`.

    Attributes:
        checksums: The SHA-256 of each file as `submit` wrote it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checksums = _read_checksums(path) or {}
        for name, checksum in _UNLISTED_CHECKSUMS.items():
            if (path / name).exists():
                self.checksums.setdefault(name, checksum)

    def list_files(self, directory: str) -> list[str]:
        """Return the names of the files that `submit` wrote below `directory`."""
        return [name for name in self.checksums if name.startswith(f"{directory}/")]

    def is_edited(self, name: str) -> bool:
        """Return whether `name` exists with content that `submit` did not write."""
        path = self.path / name
        if not os.path.lexists(path):
            return False
        return not path.is_file() or hash_file(path) != self.checksums.get(name)

    def check_unedited(self, names: Iterable[str]) -> None:
        """Raise `InputError` if replacing or removing `names` would lose an edit."""
        if edited_names := sorted(filter(self.is_edited, set(names))):
            others = f" and {len(edited_names) - 1} more" if len(edited_names) > 1 else ""
            raise InputError(
                f"This submission would overwrite edited files: {self.path / edited_names[0]}"
                f"{others}. Move them elsewhere, or give {format_argument('out')} a new directory."
            )

    def select_outdated(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return the `files` that are missing, or that were last written with other content."""
        return {
            name: content
            for name, content in files.items()
            if hash_content(content) != self.checksums.get(name)
            or not os.path.lexists(self.path / name)
        }

    @contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield an empty directory for `commit`. Uncommitted files are discarded afterwards."""
        staging_directory = self.path / _STAGING_DIRECTORY
        staging_directory.mkdir()
        try:
            yield staging_directory
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def commit(
        self, staging_directory: Path, removed_names: Iterable[str], checksums: Mapping[str, str]
    ) -> None:
        """Move the staged files into the submission. If interrupted, the next run completes it.

        Args:
            staging_directory: The directory from `stage_files`.
            removed_names: The files to delete, unless they are staged.
            checksums: Checksums to record for files that are not written.

        Raises:
            InputError: A file to replace or delete was edited. Nothing is changed.
        """
        staged_checksums = {
            name: hash_file(staging_directory / name) for name in list_tree(staging_directory)
        }
        removed_names = set(removed_names) - staged_checksums.keys()
        self.check_unedited([*staged_checksums, *removed_names])
        all_checksums = sorted({**self.checksums, **checksums, **staged_checksums}.items())
        new_checksums = {name: value for name, value in all_checksums if name not in removed_names}
        journal_files = {CHECKSUM_FILE: new_checksums, _REMOVAL_LIST_FILE: sorted(removed_names)}
        write_files(
            staging_directory, {name: encode_json(value) for name, value in journal_files.items()}
        )
        sync_tree(staging_directory)
        try:
            staging_directory.rename(self.path / _JOURNAL_DIRECTORY)
            sync_path(self.path)
        finally:
            _apply_journal(self.path)
        self.checksums = new_checksums


def check_submission_directory(path: Path) -> None:
    """Raise `InputError` unless `path` is new, empty or a submission. Writes nothing."""
    check_output_directory(
        path, lambda _: _read_checksums(path) is not None or (path / _JOURNAL_DIRECTORY).is_dir()
    )


@contextmanager
def open_submission_directory(path: Path) -> Iterator[SubmissionDirectory]:
    """Lock a submission directory, and recover from an interrupted run."""
    check_submission_directory(path)
    with lock_directory(path):
        shutil.rmtree(path / _STAGING_DIRECTORY, ignore_errors=True)
        _apply_journal(path)
        yield SubmissionDirectory(path)


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, given by relative path, below `directory`. Shell scripts are executable."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if path.suffix == ".sh":
            path.chmod(0o755)


def list_tree(directory: Path) -> list[str]:
    """Return the sorted relative POSIX paths of all files below `directory`."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def hash_content(content: bytes) -> str:
    """Return the hexadecimal SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()


def encode_json(value: object) -> bytes:
    """Return `value` as an indented JSON file. It is ASCII, so any file name can be stored."""
    return (json.dumps(value, indent=1) + "\n").encode()


def _apply_journal(path: Path) -> None:
    """Complete a commit, if there is one. Idempotent."""
    journal_directory = path / _JOURNAL_DIRECTORY
    if not journal_directory.exists():
        return
    if (removal_list := journal_directory / _REMOVAL_LIST_FILE).exists():
        for name in filter(_is_relative_name, json.loads(removal_list.read_bytes())):
            (path / name).unlink(missing_ok=True)
            with suppress(OSError):  # Stops at the first directory that is not empty.
                for parent in PurePosixPath(name).parents[:-1]:
                    (path / parent).rmdir()
        removal_list.unlink()
    for name in list_tree(journal_directory):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(journal_directory / name, path / name)
    shutil.rmtree(journal_directory)


def _read_checksums(path: Path) -> dict[str, str] | None:
    """Return the content of `CHECKSUM_FILE`, or None if it is missing or malformed."""
    try:
        checksums = json.loads((path / CHECKSUM_FILE).read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    is_valid = isinstance(checksums, dict) and all(map(_is_relative_name, checksums))
    return checksums if is_valid else None


def _is_relative_name(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
