"""The inter-process lock of a staging directory."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

logger = logging.getLogger(__name__)

# Stored names: processes of different versions must use the same lock.
_NATIVE_LOCK_FILE, _SOFT_LOCK_FILE = "lock", "soft-lock"
# What `flock` returns on Lustre, on NFS without a lock daemon, and on SMB and FUSE mounts.
_UNSUPPORTED_ERRNOS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL}

LOCK_RETRY_SECONDS = 1


@contextmanager
def lock_staging_directory(staging_directory: Path) -> Iterator[None]:
    """Create and lock a staging directory. Afterwards, remove it if it is empty.

    The operating system releases the lock if the process is killed. Without `flock`, the lock is
    a file that names its holder, and is reclaimed if that process on the same host has exited.
    """
    from filelock import FileLock, SoftFileLock, UnixFileLock

    lock: BaseFileLock = FileLock(staging_directory / _NATIVE_LOCK_FILE, fallback_to_soft=False)
    try:
        try:
            _acquire_lock(lock)
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRNOS:
                raise
            Path(lock.lock_file).unlink(missing_ok=True)
            lock = SoftFileLock(staging_directory / _SOFT_LOCK_FILE)
            _acquire_lock(lock)
        yield
    finally:
        if lock.is_locked:
            # Before the release, so that no waiter acquires a file that is about to be removed.
            # The other lock classes remove their file themselves.
            if isinstance(lock, UnixFileLock):
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
            lock.release()
        with suppress(OSError):  # Fails if another run has created its lock file.
            staging_directory.rmdir()


def _acquire_lock(lock: "BaseFileLock") -> None:
    """Block until `lock` is acquired, and log once if another process holds it."""
    from filelock import SoftFileLock, Timeout

    has_waited = False
    while not lock.is_locked:
        try:
            lock.acquire(timeout=LOCK_RETRY_SECONDS if has_waited else 0)
        except FileNotFoundError:  # The previous holder has just removed the directory.
            continue
        except Timeout:
            if not has_waited:
                path = Path(lock.lock_file)
                hint = f" If that run was killed on another machine, delete {path}."
                logger.info(
                    f"Waiting for another run that writes to {path.parent.parent}."
                    + (hint if isinstance(lock, SoftFileLock) else "")
                )
            has_waited = True
