"""The path of a source movie in `run.json`, and its relocation after a move."""

import glob
import os
from pathlib import Path

from ctc_tool.io.run_file import RUN_METADATA_FILE


def make_absolute_source(source: str | Path) -> str:
    """Return a path or glob pattern that is independent of the working directory."""
    return os.path.abspath(Path(source).expanduser())  # noqa: PTH100 (symlinks keep their names)


def match_paths(source: str | Path) -> list[Path]:
    """Return `[source]` if it exists, else its sorted matches as a glob pattern.

    The leading directories that exist match literally, even if their names contain `[`.
    """
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (no error for an unknown user)
    # Unlike `Path.exists`, this raises no error for an inaccessible directory.
    root = next(filter(os.path.exists, [path, *path.parents]), path.parent)
    if root == path:
        return [path]
    return sorted(root / name for name in glob.glob(str(path.relative_to(root)), root_dir=root))  # noqa: PTH207


def abbreviate_home(path: str) -> str:
    """Replace the home directory with `~`, so that a shared result omits the user name."""
    home = Path("~").expanduser()
    if home.name and Path(path).is_relative_to(home):
        return ("~" / Path(path).relative_to(home)).as_posix()
    return Path(path).as_posix()


def relocate_source(path: str, result_directory: Path) -> str:
    """Return the current path of a recorded movie; `path` itself if it exists or is not found.

    If a movie and its result were moved together, a suffix of `path` exists below an ancestor of
    `result_directory`. Longer suffixes and nearer ancestors take precedence. The caller verifies
    the match with the fingerprints.
    """
    if Path(os.path.expanduser(path)).is_absolute() and match_paths(path):  # noqa: PTH111
        return path
    parts = Path(path).relative_to(Path(path).anchor).parts
    ancestors = Path(os.path.abspath(result_directory)).parents  # noqa: PTH100
    for start in range(len(parts)):
        for ancestor in ancestors:
            candidate = ancestor.joinpath(*parts[start:])
            # A batch names each result directory after its movie.
            if match_paths(candidate) and not match_paths(candidate / RUN_METADATA_FILE):
                return abbreviate_home(str(candidate))
    return path
