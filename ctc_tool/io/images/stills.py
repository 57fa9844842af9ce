"""Unrelated still images: one single-frame movie per file, of any size and name."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from ctc_tool.config.options import InputOptions
from ctc_tool.errors import InputError
from ctc_tool.io.images.discovery import MASK_NAME_PATTERN, find_image_files
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import Movie, build_movie
from ctc_tool.io.images.selection import select_region
from ctc_tool.io.images.sources import find_frames, list_positions
from ctc_tool.io.images.suffixes import strip_image_suffix
from ctc_tool.utils.arguments import format_argument

# The part of a mask file's name that its image's name lacks.
MASK_AFFIX_PATTERN = re.compile(
    r"[-_. ]*(cp_)?(masks?|labels?|seg)$|^(masks?|labels?)[-_. ]*", re.IGNORECASE
)


@dataclass(frozen=True)
class Still:
    """One image file.

    Attributes:
        name: The file name without its suffix, with further parts of the path if it is not unique.
        path: The file.
        movie: Its image as a movie of one frame, (y, x) or (z, y, x).
    """

    name: str
    path: Path
    movie: Movie


def open_stills(source: str | Path, options: InputOptions | None = None) -> list[Still]:
    """Open each image of a directory or glob pattern by itself, in name order.

    The pages of a multi-page file are z slices. Files named like masks are excluded.

    Args:
        source: A directory, a glob pattern or a file.
        options: Applied to each file. `channel` is ignored for files that have only one.

    Raises:
        InputError: A file is invalid or declares several frames.
    """
    return [still for still, _ in _open_images(source, options or InputOptions())]


def open_still(path: Path, options: InputOptions) -> Movie:
    """Open one file as a movie of one frame. See `open_stills`."""
    return select_region(_open_image(path, options), crop=options.crop, z=options.z)


def open_labelled_stills(
    images: str | Path, masks: str | Path | None = None, options: InputOptions | None = None
) -> list[tuple[Still, Movie]]:
    """Pair images with masks by name: `x.tif` with `x_masks.tif`, or with `x.png` in `masks`.

    Args:
        images: See `open_stills`.
        masks: A directory or glob pattern of label images. Default: beside the images.
        options: See `open_stills`.

    Returns:
        Each image that has a mask file, and its labels as a movie of one frame.

    Raises:
        InputError: There is no pair, or a mask file matches no image or several.
    """
    image_paths = find_image_files(images, False)
    mask_sources = [masks] if masks else dict.fromkeys(path.parent for path in image_paths)
    mask_paths = [
        path
        for source in mask_sources
        for path in find_image_files(source, True)
        if (masks and path not in image_paths) or MASK_NAME_PATTERN.search(path.stem)
    ]
    mask_by_image = _pair_paths(image_paths, mask_paths, allows_unpaired_masks=not masks)
    if not mask_by_image:
        raise InputError(
            f"No image of {images} has a mask file. Name the labels of x.tif x_masks.tif, or set "
            f"{format_argument('masks')} to a directory of files with the names of the images."
        )
    return [
        (still, open_masks(mask_by_image[still.path], whole_image, still.movie))
        for still, whole_image in _open_images(
            images, options or InputOptions(), set(mask_by_image)
        )
    ]


def is_still_collection(source: str | Path) -> bool:
    """Return whether `source` has several files that do not form movies of one frame size."""
    if len(paths := find_image_files(source, False)) == 1:
        return False
    try:
        keys: list[str | None] = [*list_positions(source)] or [None]
        indices = [find_frames(source, key, "images") for key in keys]
    except InputError:
        return True
    is_single_frame = all(
        len(frames) == 1 for index in indices for frames in index.by_channel.values()
    )
    return (is_single_frame and len(indices) > 1) or len(paths) > sum(
        len(index.files) for index in indices
    ) + 1


def _open_images(
    source: str | Path, options: InputOptions, subset: set[Path] | None = None
) -> list[tuple[Still, Movie]]:
    """Return each still in `subset` (default: all), and its image before `select_region`."""
    paths = find_image_files(source, False)
    stills = []
    for name, path in zip(name_stills(paths), paths, strict=True):
        if subset is None or path in subset:
            movie = _open_image(path, options)
            selected = select_region(movie, crop=options.crop, z=options.z)
            stills.append((Still(name, path, selected), movie))
    return stills


def _open_image(path: Path, options: InputOptions) -> Movie:
    frame_index = find_frames(path, options.position, "images", "Z")
    movie = build_movie(frame_index, None, default_to_first_channel=True)
    if len(movie.channel_numbers) > 1:
        movie = build_movie(frame_index, options.channel)
    if len(movie) > 1:
        raise InputError(
            f"{path} is a movie of {len(movie)} frames, not a still image. Give that file alone."
        )
    return replace(movie, frame_numbers=[0], has_numbered_files=False, position=None)


def name_stills(paths: list[Path]) -> list[str]:
    """Return the shortest kind of name that is unique, also in a case-insensitive file system."""
    for names in (
        [strip_image_suffix(path.name) for path in paths],
        [f"{path.parent.name}_{strip_image_suffix(path.name)}" for path in paths],
        [path.name for path in paths],
    ):
        if len(set(map(str.casefold, names))) == len(paths):
            return names
    return [f"{strip_image_suffix(path.name)}_{index}" for index, path in enumerate(paths)]


def _pair_paths(
    image_paths: list[Path], mask_paths: list[Path], allows_unpaired_masks: bool
) -> dict[Path, Path]:
    """Return the mask file of each image that has one. An image in its directory has precedence."""
    images_by_stem: dict[str, list[Path]] = {}
    for path in image_paths:
        images_by_stem.setdefault(strip_image_suffix(path.name), []).append(path)
    mask_by_image: dict[Path, Path] = {}
    for mask_path in mask_paths:
        stem = strip_image_suffix(mask_path.name)
        matches = images_by_stem.get(stem) or images_by_stem.get(
            MASK_AFFIX_PATTERN.sub("", stem), []
        )
        matches = [path for path in matches if path.parent == mask_path.parent] or matches
        if not matches and allows_unpaired_masks:
            continue
        if len(matches) != 1 or matches[0] in mask_by_image:
            reason = (
                "has no image of the same name"
                if not matches
                else "is not the only match of its name"
            )
            raise InputError(f"{mask_path} {reason}. Give one mask file per image.")
        mask_by_image[matches[0]] = mask_path
    return mask_by_image
