"""The assignment of a result directory to each movie of a batch."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ctc_tool.io.batch_manifest import read_job_records
from ctc_tool.workflows.batch.jobs import Job, expand_pattern, strip_suffix_and_wildcards
from ctc_tool.workflows.batch.summary import SUMMARY_FILE

MAX_NAME_LENGTH = 60
# Characters of position names that are invalid in a file name on Windows.
RESERVED_CHARACTER_PATTERN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')


def find_jobs_to_hash(jobs: list[Job], output_directory: Path) -> set[Job]:
    """Return the jobs that may have a result in `output_directory`, also under another path."""
    paths = {record.images for record in read_job_records(output_directory).values()}
    has_moved_movie = not all(map(expand_pattern, paths))
    return {job for job in jobs if has_moved_movie or job.images in paths}


def assign_directories(
    jobs: list[Job], input_hashes: dict[Job, tuple[str, ...]], output_directory: Path
) -> dict[Job, Path]:
    """Return a result directory for each job in `input_hashes`.

    A job keeps its previous directory, matched by path and position or, if the movie was moved
    or its position is spelled differently, by input hash. Other jobs get an unused name.

    Args:
        jobs: All jobs. New names consist of the path components that distinguish these.
        input_hashes: The input hashes of each job whose movie is readable. They may be omitted
            for the jobs that `find_jobs_to_hash` does not return.
        output_directory: The parent of the result directories.
    """
    records = read_job_records(output_directory)
    names_by_source = {(record.images, record.position): name for name, record in records.items()}
    # The path is None for a movie that no longer exists there.
    names_by_content = {
        (record.images if expand_pattern(record.images) else None, record.input_hash): name
        for name, record in records.items()
    }
    existing_names = [entry.name for entry in output_directory.iterdir()]
    # Some file systems are case-insensitive.
    used_names = {name.casefold() for name in (SUMMARY_FILE, *records, *existing_names)}
    # Nonexistent paths must not affect the names of other jobs.
    jobs = [job for job in jobs if job in input_hashes or expand_pattern(job.images)]
    paths = [
        [strip_suffix_and_wildcards(part) for part in Path(job.images).parts[1:]] for job in jobs
    ]
    directories = {}
    for job, parts, distinguishing_parts in zip(
        jobs, paths, _find_distinguishing_parts(paths), strict=True
    ):
        if job not in input_hashes:
            continue
        position = job.input_options.position
        name = names_by_source.get((job.images, position))
        for content in itertools.product((job.images, None), input_hashes[job]):
            name = name or names_by_content.pop(content, None)
        if name is None:
            candidates = _generate_directory_names(distinguishing_parts, parts, position)
            name = next(name for name in candidates if name.casefold() not in used_names)
            used_names.add(name.casefold())
        directories[job] = output_directory / name
    return directories


def _find_distinguishing_parts(paths: list[list[str]]) -> list[list[str]]:
    """Strip the common prefix and suffix of all paths. An emptied path keeps its last component."""
    prefix_length = _count_common_prefix(paths)
    suffix_length = _count_common_prefix([path[prefix_length:][::-1] for path in paths])
    return [
        path[prefix_length : len(path) - suffix_length] or [*filter(None, path)][-1:]
        for path in paths
    ]


def _count_common_prefix(paths: list[list[str]]) -> int:
    is_common = (len(set(parts)) == 1 for parts in zip(*paths, strict=False))
    return sum(itertools.takewhile(bool, is_common))


def _generate_directory_names(
    distinguishing_parts: list[str], all_parts: list[str], position: str | None
) -> Iterator[str]:
    """Yield an infinite sequence of candidate names, in order of preference."""

    def join_parts(parts: list[str]) -> str:
        name = "_".join(filter(None, [*parts, RESERVED_CHARACTER_PATTERN.sub("_", position or "")]))
        return name[-MAX_NAME_LENGTH:].lstrip(".") or "movie"

    yield join_parts(distinguishing_parts)
    yield join_parts(all_parts[-2:])
    yield from (f"{join_parts(distinguishing_parts)}-{number}" for number in itertools.count(2))
