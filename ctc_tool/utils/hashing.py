"""Content hashes of files and frames."""

import hashlib
from pathlib import Path

import numpy as np


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint_frame(frame: np.ndarray) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 digest of the pixel data.

    Frames are identified by content because CTC training and test sequences have the same names.
    """
    return hashlib.sha256(np.ascontiguousarray(frame).data).hexdigest()[:12]
