"""Download and extraction of a challenge dataset."""

import logging
import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.atomic import atomic_write_directory
from ctc_tool.io.ctc.datasets import (
    CHALLENGE_DATASETS,
    format_suggestions,
    get_data_directories,
    list_sequences,
    match_case_insensitive,
)
from ctc_tool.io.download import download_file
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.progress import track_progress

logger = logging.getLogger(__name__)

CHALLENGE_SERVER = "https://data.celltrackingchallenge.net"


def fetch_dataset(
    dataset: str, data_directory: Path | None = None, test: bool = False, mirror: str | None = None
) -> Path:
    """Download and extract a dataset atomically, unless it already exists.

    An incomplete archive stays in a hidden file beside the dataset directory, and the next call
    resumes it.

    Args:
        dataset: The dataset's name, case-insensitive.
        data_directory: The parent of the dataset directories. Default: see `get_data_directories`.
        test: Download the test sequences. They have the same directory names as the training
            sequences, so they are extracted into `data_directory/test`.
        mirror: A base URL to use instead of `CHALLENGE_SERVER`.

    Returns:
        The dataset directory.
    """
    requested_name = dataset.rstrip("/")
    name = match_case_insensitive(requested_name, CHALLENGE_DATASETS)
    if name is None:
        hint = (
            format_suggestions(requested_name, CHALLENGE_DATASETS)
            or f" Available datasets: {', '.join(CHALLENGE_DATASETS)}."
        )
        raise InputError(f"Unknown challenge dataset {requested_name}.{hint}")
    root = get_data_directories(data_directory)[0]
    directory = root / "test" / name if test else root / name
    if list_sequences(directory):
        logger.info(f"{directory} already exists. To download it again, move or delete it.")
        return directory

    url = f"{mirror or CHALLENGE_SERVER}/{'test' if test else 'training'}-datasets/{name}.zip"
    archive_path = directory.with_name(f".{name}.zip.part")

    def check_archive_size(total_bytes: int, remaining_bytes: int) -> None:
        # The extracted files need at least as much space as the archive.
        _check_free_space(directory, remaining_bytes + total_bytes)

    with atomic_write_directory(
        directory, is_previous_output=lambda _: False, argument="data"
    ) as staging_directory:
        logger.info(f"Downloading {url}")
        download_file(url, archive_path, check_archive_size)
        try:
            with zipfile.ZipFile(archive_path) as archive:
                _extract_dataset(archive, directory, staging_directory)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            archive_path.unlink()
            raise CtcToolError(
                f"{url} is not a valid ZIP archive of the dataset ({error}). Run the command "
                "again, or use another source."
            ) from error
        archive_path.unlink()
    logger.info(f"Extracted into {directory}. Its terms of use are at celltrackingchallenge.net.")
    return directory


def _extract_dataset(archive: zipfile.ZipFile, directory: Path, staging_directory: Path) -> None:
    """Extract the members below the name of the dataset's `directory` into `staging_directory`.

    Raises:
        zipfile.BadZipFile: A checksum is wrong, a path is unsafe, or the dataset is missing.
    """
    target_paths = {}
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # Splits at both kinds of slash.
        if path.anchor or ".." in path.parts or ":" in member.filename:
            raise zipfile.BadZipFile(f"it contains the unsafe path {member.filename}")
        if path.parts[:1] == (directory.name,) and not member.is_dir():
            target_paths[member] = staging_directory.joinpath(*path.parts[1:])
    if not target_paths:
        raise zipfile.BadZipFile(f"it contains no directory {directory.name}")
    _check_free_space(directory, sum(member.file_size for member in target_paths))
    for member, target in track_progress(target_paths.items(), "Extracting", len(target_paths)):
        target.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(member) as source_file, target.open("wb") as target_file:
            shutil.copyfileobj(source_file, target_file)


def _check_free_space(directory: Path, required_bytes: int) -> None:
    """Raise `CtcToolError` unless the disk of a dataset's `directory` has `required_bytes` free."""
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise CtcToolError(
            f"{directory.name} requires at least {required_bytes / 1e6:,.0f} MB, which exceeds the "
            f"free space of {free_bytes / 1e6:,.0f} MB in {directory.parent}. Free some space, or "
            f"set {format_argument('data')} to a directory on another disk."
        )
