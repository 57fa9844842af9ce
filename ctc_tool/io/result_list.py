"""The results that an export or a plate report covers, each with its name and its movie."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.errors import InputError
from ctc_tool.io.batch_manifest import is_batch_directory, list_batch_results, read_job_record
from ctc_tool.io.images.movie import Movie
from ctc_tool.io.images.result_movie import find_result_movie
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.io.results import load_result
from ctc_tool.io.sidecar_files import read_run_metadata

logger = logging.getLogger(__name__)

ResultSource = Result | str | Path
ResultSources = ResultSource | Sequence[ResultSource] | Mapping[str, ResultSource]
# None stands for the recorded movie, and False for none.
ImagesArgument = ImageSource | Literal[False] | None


@dataclass(frozen=True)
class NamedResult:
    """A result or its directory. `name` is the value of the `movie` column."""

    name: str
    source: Result | Path

    def read_metadata(self) -> RunMetadata | None:
        """Return the metadata without loading the masks; None for another tool's result."""
        source = self.source
        return source.metadata if isinstance(source, Result) else read_run_metadata(source)

    def get_batch_images(self) -> str | None:
        """Return the movie's path in the manifest of the result's batch, if there is one."""
        record = None if isinstance(self.source, Result) else read_job_record(self.source)
        return record.images if record else None

    def load_with_movie(self, images: ImagesArgument = None) -> tuple[Result, Movie | None]:
        """Return the result and its movie, which fills in missing calibration values."""
        result = self.source if isinstance(self.source, Result) else load_result(self.source)
        movie = None if images is False else self._find_movie(result.metadata, images)
        if movie is not None:
            metadata = result.metadata.fill_calibration(movie.calibration)
            if metadata != result.metadata:
                result = replace(result, metadata=metadata)
        return result, movie

    def _find_movie(self, metadata: RunMetadata, images: ImageSource | None) -> Movie | None:
        # The results of ctc-tool 0.3.0 do not record their movie, but its batch manifests do.
        if images is None and metadata.source is None and (path := self.get_batch_images()):
            try:
                return find_result_movie(metadata, path)
            except InputError as error:
                logger.warning(f"Continuing without images. {error}")
        return find_result_movie(metadata, images)


def list_results(sources: ResultSources) -> list[NamedResult]:
    """Name the results, and expand batch directories.

    A result's name is its key in a mapping, its path as given, or its index. The results of a
    single batch directory are named by their subdirectory.

    Raises:
        InputError: There is no result, or a batch directory has no finished result.
    """
    if isinstance(sources, Mapping):
        results = [
            NamedResult(str(name), source if isinstance(source, Result) else Path(source))
            for name, source in sources.items()
        ]
    else:
        items = [sources] if isinstance(sources, ResultSource) else list(sources)
        results = []
        for index, source in enumerate(items):
            if isinstance(source, Result):
                results.append(NamedResult(str(index), source))
            elif is_batch_directory(Path(source)):
                results += _list_batch(Path(source), is_only_source=len(items) == 1)
            else:
                results.append(NamedResult(str(source), Path(source)))
    if not results:
        raise InputError("No result was given.")
    return results


def _list_batch(batch_directory: Path, is_only_source: bool) -> list[NamedResult]:
    directories = [entry.directory for entry in list_batch_results(batch_directory)]
    if not directories:
        raise InputError(
            f"The batch directory {batch_directory} has no finished result. See its summary.csv."
        )
    return [NamedResult(path.name if is_only_source else str(path), path) for path in directories]
