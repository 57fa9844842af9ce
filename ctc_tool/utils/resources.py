"""Paths of the shipped files: beside the package in a checkout, inside it in a wheel."""

import shutil
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_WHEEL_PROJECT_DIRECTORY = PACKAGE_DIRECTORY / "project"

PROJECT_DIRECTORY = (
    _WHEEL_PROJECT_DIRECTORY if _WHEEL_PROJECT_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parent
)
WEIGHTS_DIRECTORY = PROJECT_DIRECTORY / "weights"
PARAMETERS_DIRECTORY = PROJECT_DIRECTORY / "parameters"

# What is required, besides the package, to run, install and containerise the tool.
PROJECT_DIRECTORIES = ("parameters", "requirements", "weights")
PROJECT_FILES = (
    ".dockerignore",
    "Dockerfile",
    "MANIFEST.in",
    "pyproject.toml",
    "run.sh",
    "setup.py",
)

_find_ignored_names = shutil.ignore_patterns(".*", "__pycache__", _WHEEL_PROJECT_DIRECTORY.name)


def copy_project(target: Path) -> None:
    """Copy `PROJECT_DIRECTORIES` and `PROJECT_FILES` into `target`, for a wheel or a submission."""
    for name in PROJECT_DIRECTORIES:
        copy_directory(PROJECT_DIRECTORY / name, target / name)
    for name in PROJECT_FILES:
        shutil.copyfile(PROJECT_DIRECTORY / name, target / name)


def copy_directory(source: Path, target: Path) -> None:
    """Copy a tree without hidden files and caches.

    Permissions are not copied, because `source` may be read-only.
    """
    target.mkdir(parents=True)
    names = {path.name for path in source.iterdir()}
    for name in names - _find_ignored_names(source, list(names)):
        copy_entry = copy_directory if (source / name).is_dir() else shutil.copyfile
        copy_entry(source / name, target / name)
