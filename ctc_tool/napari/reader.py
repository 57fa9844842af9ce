"""The reader contribution: a result directory as image, labels and tracks layers."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.layout import MARKER_DIRECTORY
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.images.result_movie import find_result_movie
from ctc_tool.io.result_files import find_result_layout
from ctc_tool.io.results import load_result
from ctc_tool.napari.layers import (
    LayerData,
    build_image_layers,
    build_result_layers,
    compute_layer_transform,
)

logger = logging.getLogger(__name__)

# The name of a result or ground-truth directory beside the challenge sequence `NN`.
SEQUENCE_OUTPUT_PATTERN = re.compile(r"(\d+)_(RES|GT).*")


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """Return `read_layers` if `path` is a result, a ground truth or the track file of either."""
    if isinstance(path, list):
        return None
    directory = _get_result_directory(path)
    layout = find_result_layout(directory) or find_result_layout(directory / MARKER_DIRECTORY)
    is_supported = layout and (Path(path).is_dir() or Path(path).name == layout.track_file)
    return read_layers if is_supported else None


def read_layers(path: str) -> list[LayerData]:
    """Return the layers of a result. The image layers are omitted if its movie is not found."""
    directory = _get_result_directory(path)
    result = load_result(directory)
    movie = _find_movie(directory, result.metadata)
    if movie is not None:
        result = replace(result, metadata=result.metadata.fill_calibration(movie.calibration))
    transform = compute_layer_transform(result.metadata)
    image_layers = [] if movie is None else build_image_layers(movie, directory.name, transform)
    return [*image_layers, *build_result_layers(result, directory.name, transform)]


def _get_result_directory(path: str) -> Path:
    """Return the directory that `path` is or is in; `NN_GT` for `NN_GT/TRA`."""
    directory = Path(path).resolve()
    if not directory.is_dir():
        directory = directory.parent
    is_truth = SEQUENCE_OUTPUT_PATTERN.fullmatch(directory.parent.name)
    return directory.parent if is_truth and directory.name == MARKER_DIRECTORY else directory


def _find_movie(directory: Path, metadata: RunMetadata) -> Movie | None:
    """Return the recorded movie or, if none is recorded, the sequence `NN` beside `NN_RES`."""
    match = SEQUENCE_OUTPUT_PATTERN.fullmatch(directory.name)
    if metadata.source is not None or not match or not directory.with_name(match[1]).is_dir():
        return find_result_movie(metadata)
    try:
        return find_result_movie(metadata, directory.with_name(match[1]))
    except InputError as error:
        logger.warning(f"Continuing without images. {error}")
        return None
