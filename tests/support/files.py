"""Snapshots of directory trees, for comparison in assertions."""

from pathlib import Path


def snapshot_directory(directory):
    """Map each relative path below `directory` to the file's bytes, or to False for a directory."""
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes()
        for path in Path(directory).rglob("*")
        if "__pycache__" not in path.parts
    }


def snapshot_files(directory):
    """Return `snapshot_directory` without the directory entries."""
    return {
        name: content
        for name, content in snapshot_directory(directory).items()
        if content is not False
    }
