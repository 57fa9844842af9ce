"""Suppression of native libraries' output on file descriptor 2."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_REDIRECT_LOCK = threading.Lock()


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Redirect file descriptor 2 to the null device. Native libraries bypass `sys.stderr`."""
    with _REDIRECT_LOCK, Path(os.devnull).open("w") as null_device:
        saved_descriptor = os.dup(2)
        os.dup2(null_device.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved_descriptor, 2)
            os.close(saved_descriptor)
