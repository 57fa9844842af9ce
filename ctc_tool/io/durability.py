"""Flushing of written files and directory entries to disk."""

import errno
import os
from pathlib import Path

from ctc_tool.utils.parallel import map_in_order

# Concurrent `fsync` calls share one journal commit. The threads wait for the disk, not the CPU.
SYNC_THREAD_COUNT = 16


def sync_tree(root: Path) -> None:
    """Flush a file, or a directory and everything below it, to disk."""
    paths = [path for path in (root, *root.rglob("*")) if not path.is_symlink()]
    for _ in map_in_order(sync_path, paths, min(SYNC_THREAD_COUNT, len(paths))):
        pass


def sync_path(path: Path) -> None:
    """Flush the content of a file, or the entries of a directory, to disk."""
    # Windows flushes only writable descriptors, and cannot open a directory.
    is_windows = os.name == "nt"
    try:
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    except PermissionError:
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # `fsync` is missing.
            raise
    finally:
        os.close(descriptor)
