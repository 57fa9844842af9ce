"""Expansion of paths and glob patterns into batch jobs, one per movie."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctc_tool.config.options import InputOptions
from ctc_tool.errors import InputError
from ctc_tool.io.images.suffixes import strip_image_suffix
from ctc_tool.utils.arguments import format_argument

PLACEHOLDER_PATTERN = re.compile(r"\{(path|name|dir|dirname)\}")
POSITION_PLACEHOLDER = "{position}"
WILDCARD_PATTERN = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Job:
    """One movie of a batch. Paths are absolute, because workers have other working directories.

    Attributes:
        images: The path or glob pattern of the movie.
        name: `images` as the user passed it, for messages and the summary.
        mask_pattern: The path or glob pattern of the masks to link, which may contain
            `POSITION_PLACEHOLDER`. None to segment the movie.
        input_options: The channel, position and region to read.
    """

    images: str
    name: str
    mask_pattern: str | None
    input_options: InputOptions

    def __str__(self) -> str:
        position = self.input_options.position
        return self.name if position is None else f"{self.name}, position {position}"

    @property
    def masks(self) -> str | None:
        """`mask_pattern` with the position substituted."""
        position = self.input_options.position or ""
        return self.mask_pattern and self.mask_pattern.replace(POSITION_PLACEHOLDER, position)


def find_jobs(
    images: Sequence[str | Path],
    output_directory: Path,
    mask_template: str | None,
    input_options: InputOptions,
) -> list[Job]:
    """Return one job per distinct path, in argument order.

    Args:
        images: Paths or glob patterns of movies.
        output_directory: Excluded from the movies, since a pattern like `plate/*` may match it.
        mask_template: A path or glob pattern, with the placeholders of `PLACEHOLDER_PATTERN`.
        input_options: Applied to all movies.

    Raises:
        InputError: There is no movie, or two movies resolve to the same masks.
    """
    names_by_path = {
        _make_absolute(name): name
        for argument in images
        for name in _expand_movie_argument(str(argument))
    }
    names_by_path.pop(_make_absolute(str(output_directory)), None)
    if not names_by_path:
        raise InputError(
            f"The only input is the output directory {output_directory}. Set "
            f"{format_argument('out')} to a separate directory."
        )
    jobs = []
    jobs_by_masks: dict[str, Job] = {}
    for path, name in names_by_path.items():
        masks = _expand_mask_template(mask_template, path) if mask_template else None
        job = Job(path, name, masks, input_options)
        if masks and (first_job := jobs_by_masks.setdefault(masks, job)) is not job:
            raise InputError(
                f"{format_argument('masks')} resolves to {masks} for both {first_job.name} and "
                f"{name}. Make it unique with {{path}}, {{name}}, {{dir}} or {{dirname}}, as in "
                f"{format_argument('masks', 'masks/{name}.tif')}."
            )
        jobs.append(job)
    return jobs


def strip_suffix_and_wildcards(part: str) -> str:
    """Remove the image suffix and wildcards from a path component: `A1_*.ome.tif` gives `A1`."""
    name = strip_image_suffix(part)
    return re.sub(r"\[[^]]*\]|[*?]", "", name).strip("_-. ") if re.search(r"[*?]", name) else name


def expand_pattern(pattern: str) -> list[str]:
    """Return `[pattern]` if it is an existing path, else its sorted glob matches."""
    return [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern))  # noqa: PTH207


def _expand_movie_argument(argument: str) -> Iterator[str]:
    """Yield one movie per matching directory. A wildcard in the file name selects frames."""
    path = Path(argument).expanduser()
    matches = expand_pattern(str(path))
    if len(matches) <= 1 or all(Path(match).is_dir() for match in matches):
        yield from matches or [argument]
    else:
        for directory in dict.fromkeys(Path(match).parent for match in matches):
            if WILDCARD_PATTERN.search(path.name):
                yield str(Path(glob.escape(str(directory)), path.name))
            else:
                yield str(directory / path.name)


def _expand_mask_template(template: str, images: str) -> str:
    """Substitute the components of the movie path `images` for the placeholders of `template`."""
    path = Path(images)
    values = {
        "path": images,
        "name": strip_suffix_and_wildcards(path.name),
        "dir": str(path.parent),
        "dirname": path.parent.name,
    }
    # In a glob pattern, a name such as `well[1]` must match literally.
    escape = glob.escape if WILDCARD_PATTERN.search(template) and path.exists() else str
    return _make_absolute(PLACEHOLDER_PATTERN.sub(lambda match: escape(values[match[1]]), template))


def _make_absolute(path: str) -> str:
    """Return an absolute path without resolving symlinks, whose names may identify the movies."""
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100
