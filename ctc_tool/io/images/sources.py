"""The stage positions of a path or an array, and the frames of one of them."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.io.images.discovery import find_image_files, find_position_directories
from ctc_tool.io.images.file_names import group_by_signature, parse_frame_files
from ctc_tool.io.images.formats import open_positions
from ctc_tool.io.images.frame_index import FrameIndex, IndexOptions, index_frame_files, index_stack
from ctc_tool.io.images.image_file import translate_decoder_errors
from ctc_tool.io.images.positions import Position, select_position, tokenize_name
from ctc_tool.io.images.stack import AxisHint, ContentKind, Stack, wrap_array
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

ImageSource = str | Path | np.ndarray
# Returns the positions of a file; see `open_positions`.
_FileOpener = Callable[[Path], list[Position[Stack]]]


def find_frames(
    source: ImageSource,
    position: str | None,
    content: ContentKind,
    hint: AxisHint = None,
    *,
    allow_gaps: bool = False,
    is_position_optional: bool = False,
) -> FrameIndex:
    """Index the frames of a movie or of its masks.

    Args:
        source: A path, a glob pattern or an array.
        position: The stage position to select. Ignored for masks that have no positions.
        content: Determines the file selection and the interpretation of unnamed axes.
        hint: See `Stack.resolve_axes`.
        allow_gaps: Whether the frame numbers in the file names may be non-consecutive.
        is_position_optional: Whether to ignore `position` if the source has only one.
    """
    options = IndexOptions(content, hint, allow_gaps)
    if isinstance(source, str | Path):
        name, positions = str(source), _find_positions(source, options)
    else:
        stack = wrap_array(source if hasattr(source, "shape") else np.asarray(source))
        name = stack.name
        positions = [Position("", partial(index_stack, name, stack, (), options))]
    is_optional = is_position_optional or (content == "labels" and not positions[0].key)
    key, selected = select_position(name, positions, position, is_optional)
    return replace(selected.open_content(), position=key or None)


def list_positions(source: str | Path) -> list[str]:
    """Return the stage positions of `source`; an empty list if it has only one.

    A file of a dataset with one file per position has only the positions that it holds.
    """
    positions = _find_positions(source, IndexOptions("images"))
    keys = [position.key for position in positions if position.is_listed]
    return keys if len(keys) > 1 else []


def _find_positions(source: str | Path, options: IndexOptions) -> list[Position[FrameIndex]]:
    name, is_label_image = str(source), options.content == "labels"
    if directories := find_position_directories(source):
        return [
            Position(path.name, partial(_index_directory, name, path, options), index=index)
            for index, path in enumerate(sorted(directories, key=lambda path: len(path.name)))
        ]
    paths = find_image_files(source, is_label_image)
    open_file = cache(partial(open_positions, is_label_image=is_label_image))
    first_path = group_by_signature(paths)[0][0]
    positions = open_file(first_path)
    if _spans_files(positions, first_path) or (len(paths) == 1 and positions[0].key):
        return [
            Position(
                position.key,
                partial(_index_position, name, position, options),
                position.alias,
                position.index,
                is_listed=position.is_listed,
            )
            for position in _collect_datasets(paths, first_path, open_file)
        ]
    files_by_position = defaultdict(list)
    for file in parse_frame_files(source, paths, accepts_timestamps=not options.allow_gaps):
        files_by_position[file.position].append(file)
    open_stack = partial(_open_single_stack, open_file)
    return [
        Position(key, partial(index_frame_files, name, files_by_position[key], open_stack, options))
        for key in sorted(files_by_position, key=lambda key: (len(key), key))
    ]


def _spans_files(positions: list[Position[Stack]], path: Path) -> bool:
    return any(file != path for position in positions for file in position.files)


def _collect_datasets(
    paths: list[Path], first_path: Path, open_file: _FileOpener
) -> list[Position[Stack]]:
    """Return the positions of all datasets that `paths` belong to, each dataset opened once."""
    datasets, given_paths = [], set(paths)
    covered_paths: set[Path] = set()
    for path in [first_path, *paths]:
        if path in covered_paths:
            continue
        positions = open_file(path)
        if path != first_path and not any(position.files for position in positions):
            logger.warning(f"Ignoring {path}: it is not part of an OME-TIFF dataset.")
            continue
        positions = [replace(position, files=position.files or (path,)) for position in positions]
        covered_paths.update([path], *(position.files for position in positions))
        datasets.append(
            [
                replace(position, is_listed=not given_paths.isdisjoint(position.files))
                for position in positions
            ]
        )
    if len(datasets) == 1:
        return datasets[0]
    datasets.sort(key=lambda positions: positions[0].files)
    return [
        replace(position, key=label, alias=alias, index=None)
        if len(positions) == 1
        else replace(position, key=f"{label}/{position.key}", index=None)
        for (label, alias), positions in zip(_label_datasets(datasets), datasets, strict=True)
        for position in positions
    ]


def _label_datasets(datasets: list[list[Position[Stack]]]) -> list[tuple[str, str]]:
    """Return the common start of each dataset's file names, and its part that no other shares."""
    labels = []
    for positions in datasets:
        names = [file.name for position in positions for file in position.files]
        prefix = os.path.commonprefix(names)  # noqa: RUF071 (names, not paths)
        # Without the suffix, or the incomplete token that numbers the files.
        pattern = r"\..*" if prefix == names[0] else r"(_MMStack.*|[\W_]+[^\W\d_]*\d*)$"
        labels.append(re.sub(pattern, "", prefix))
    if not all(labels) or len(set(labels)) < len(labels):
        labels = [positions[0].files[0].name for positions in datasets]
    token_lists = list(map(tokenize_name, labels))
    shared_count = len(os.path.commonprefix(token_lists))  # noqa: RUF071
    return [
        (label, "_".join(tokens[shared_count:]) if shared_count else "")
        for label, tokens in zip(labels, token_lists, strict=True)
    ]


def _index_position(name: str, position: Position[Stack], options: IndexOptions) -> FrameIndex:
    with translate_decoder_errors(position.files[0]):
        stack = position.open_content()
    return index_stack(name, stack, position.files, options)


def _index_directory(name: str, directory: Path, options: IndexOptions) -> FrameIndex:
    """Index the only position in `directory`, a subdirectory of the source `name`."""
    _, position = select_position(str(directory), _find_positions(directory, options), None)
    return replace(position.open_content(), name=name)


def _open_single_stack(open_file: _FileOpener, path: Path) -> Stack:
    """Open a file that must contain exactly one position, and must not refer to other files."""
    position, *others = open_file(path)
    if others or _spans_files([position], path):
        raise InputError(
            f"{path} contains several positions, or refers to other files. Give only that file "
            f"and, for several positions, set {format_argument('position')}."
        )
    with translate_decoder_errors(path):
        return position.open_content()
