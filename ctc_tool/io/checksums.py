"""Checksums of the files in a directory, and their storage in the format of `sha256sum`."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from ctc_tool.io.atomic import SYSTEM_FILE_NAMES
from ctc_tool.utils.hashing import hash_file

# The hexadecimal SHA-256 digest by relative path, with forward slashes.
Checksums = dict[str, str]


def compute_checksums(directory: Path, entries: Iterable[Path]) -> Checksums:
    """Hash the files among `entries` of `directory`, and the visible files below the others."""
    paths = (path for entry in entries for path in (entry, *entry.rglob("[!.]*")))
    return {
        path.relative_to(directory).as_posix(): hash_file(path)
        for path in sorted(paths)
        if path.is_file() and path.name not in SYSTEM_FILE_NAMES
    }


def combine_checksums(checksums: Checksums) -> str:
    """Return one SHA-256 digest of all names and digests. Batch manifests store this value."""
    return hashlib.sha256(repr(sorted(checksums.items())).encode()).hexdigest()


def format_checksums(checksums: Checksums) -> bytes:
    """Return the content of a checksum file."""
    return "".join(f"{digest}  {name}\n" for name, digest in checksums.items()).encode()


def find_changed_file(checksums: Checksums, checksum_file: Path) -> str | None:
    """Return the first name in `checksums` that `checksum_file` lacks or gives another digest."""
    stored_lines = set(checksum_file.read_text("utf-8", "replace").splitlines())
    return next(
        (name for name, digest in checksums.items() if f"{digest}  {name}" not in stored_lines),
        None,
    )
