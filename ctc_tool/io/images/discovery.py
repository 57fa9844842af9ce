"""Discovery of the image files in a directory or glob pattern."""

import logging
import os
import re
from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.io.images.image_file import translate_decoder_errors
from ctc_tool.io.images.readers.micro_manager import SUMMARY_FILE
from ctc_tool.io.images.readers.ome_tiff import list_companion_files
from ctc_tool.io.images.readers.zarr import is_zarr
from ctc_tool.io.images.suffixes import (
    IMAGE_FILE_SUFFIXES,
    MICROSCOPE_SUFFIXES,
    OME_COMPANION_SUFFIX,
    RASTER_IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
)
from ctc_tool.io.source_paths import match_paths

logger = logging.getLogger(__name__)

SUPPORTED_SUFFIXES = IMAGE_FILE_SUFFIXES | MICROSCOPE_SUFFIXES | VIDEO_SUFFIXES
CELLPOSE_OUTPUT_PATTERN = re.compile(r"_(cp_\w+|flows|dP|outlines)$")
MASK_NAME_PATTERN = re.compile(r"(?<![a-z])masks?(?![a-z])|^man_(track|seg)", re.IGNORECASE)


def find_image_files(source: str | Path, is_label_image: bool) -> list[Path]:
    """Return the sorted image files of a source.

    Args:
        source: A directory, a glob pattern, a file or a Zarr store.
        is_label_image: Whether to prefer files named like masks, instead of excluding them.
    """
    path = Path(source).expanduser()
    if is_zarr(path):
        return [path]
    with translate_decoder_errors(path):
        if path.is_dir():
            paths = sorted(path.iterdir())
        elif path.suffix.lower() == OME_COMPANION_SUFFIX and path.exists():
            paths = list_companion_files(path)
        elif not (paths := match_paths(path)):
            raise InputError(f"{source} does not exist and matches no file. Check the path.")
    paths = [file for file in paths if not file.name.startswith(".")]
    image_paths = [file for file in paths if file.suffix.lower() in SUPPORTED_SUFFIXES]
    if not is_label_image:
        image_paths = [
            file for file in image_paths if not CELLPOSE_OUTPUT_PATTERN.search(file.stem)
        ]
    image_paths = _select_format(
        [
            file
            for file in image_paths
            if bool(MASK_NAME_PATTERN.search(file.stem)) == is_label_image
        ]
        or image_paths
    )
    pickle_paths = [file for file in paths if file.name.endswith("_seg.npy")]
    if not image_paths or (
        is_label_image and pickle_paths and not MASK_NAME_PATTERN.search(image_paths[0].stem)
    ):
        raise _create_no_frames_error(source, pickle_paths if image_paths else paths)
    return image_paths


def find_position_directories(source: str | Path) -> list[Path]:
    """Return the subdirectories in which Micro-Manager saved each position's separate files."""
    path = Path(source).expanduser()
    if not path.is_dir() or is_zarr(path):
        return []
    with translate_decoder_errors(path):
        paths = sorted(path.iterdir())
        if any(file.suffix.lower() in IMAGE_FILE_SUFFIXES for file in paths):
            return []
        return [directory for directory in paths if os.path.isfile(directory / SUMMARY_FILE)]  # noqa: PTH113


def _select_format(paths: list[Path]) -> list[Path]:
    """Return the images among `paths`, else the microscope files, else the videos.

    A single PNG or JPEG beside a movie file is its preview.
    """
    images, microscope_files, videos = (
        [file for file in paths if file.suffix.lower() in suffixes]
        for suffixes in (IMAGE_FILE_SUFFIXES, MICROSCOPE_SUFFIXES, VIDEO_SUFFIXES)
    )
    is_preview = len(images) == 1 and images[0].suffix.lower() in RASTER_IMAGE_SUFFIXES
    selected = ([] if is_preview else images) or microscope_files or videos or images
    if len(selected) == 1 and len(paths) > 1:
        ignored_path = next(file for file in paths if file not in selected)
        logger.warning(f"Reading {selected[0]}, and ignoring {ignored_path.name} beside it.")
    return selected


def _create_no_frames_error(source: str | Path, paths: list[Path]) -> InputError:
    """Return the error for a source whose `paths` include no supported image."""
    for file in paths:
        if file.suffix.lower() == ".npy":
            return InputError(
                f"{file} is a NumPy file, and Cellpose's _seg.npy is a pickle, which can run code "
                "when loaded. Convert it to TIFF or PNG: Cellpose writes those with --save_tif or "
                "--save_png."
            )
    directories = [file for file in paths if file.is_dir()]
    example = f", such as {directories[0]}" if directories else ""
    return InputError(
        f"{source} contains no frames in a supported format. Give TIFF or PNG frames, a TIFF "
        f"stack, an OME-Zarr, or an ND2, CZI, LIF, AVI, MP4 or MOV file{example}."
    )
