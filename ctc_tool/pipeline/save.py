"""The saving stage: the CTC format, or fallback exports if labels exceed uint16."""

import logging
from pathlib import Path

from ctc_tool.core.lineage import count_divisions
from ctc_tool.core.result import Result
from ctc_tool.errors import CtcToolError
from ctc_tool.io.ctc.layout import MAX_LABEL
from ctc_tool.io.result_files import UINT32_GRAPH_FILE, UINT32_LAYOUT, UINT32_TABLE_FILE
from ctc_tool.io.results import atomic_write_result, get_result_layout, write_result_files

logger = logging.getLogger(__name__)


def save_result(result: Result, folder: str | Path, workers: int | None = None) -> None:
    """Write a result atomically in the Cell Tracking Challenge's layout.

    Args:
        result: The result to write.
        folder: Output directory: new, empty, or a previous result, which is replaced. Other
            files in a previous result's directory are kept. An edited result is replaced only
            by the one that was loaded from it or last saved to it.
        workers: The number of threads. Default: all cores.

    Raises:
        InputError: `folder` is not a valid output directory, or contains edits that would be
            lost. Nothing is written.
        CtcToolError: Labels exceed 65535. The result is saved as uint32 masks, CSV and GEFF.
    """
    with atomic_write_result(Path(folder), result.lineage) as staging_directory:
        write_result(result, staging_directory, workers)
    _check_label_range(result, folder)


def save_tracker_output(result: Result, directory: Path, workers: int | None) -> None:
    """Like `save_result`, for a result that the user cannot have edited."""
    with atomic_write_result(directory) as staging_directory:
        write_result(result, staging_directory, workers)
    _check_label_range(result, directory)


def save_result_and_log(result: Result, directory: Path, workers: int | None) -> None:
    """Call `save_tracker_output`, and log the numbers of tracks and divisions."""
    save_tracker_output(result, directory, workers)
    division_count = count_divisions(result.lineage)
    logger.info(f"Wrote {directory}: {len(result.tracks)} tracks, {division_count} divisions.")


def write_result(result: Result, staging_directory: Path, workers: int | None = None) -> None:
    """Write a result's files, with CSV and GEFF exports if its labels exceed uint16."""
    write_result_files(result, staging_directory, workers)
    if get_result_layout(result) == UINT32_LAYOUT:
        from ctc_tool.pipeline.export import export_results

        export_results(result, "csv", staging_directory / UINT32_TABLE_FILE, images=False)
        export_results(result, "geff", staging_directory / UINT32_GRAPH_FILE, images=False)


def _check_label_range(result: Result, directory: str | Path) -> None:
    """Raise `CtcToolError` if `result` was saved in `directory` with uint32 labels."""
    if get_result_layout(result) == UINT32_LAYOUT:
        max_label = max(track.label for track in result.tracks)
        raise CtcToolError(
            f"The challenge's format supports labels up to {MAX_LABEL}, but this result has "
            f"{len(result.tracks):,} tracks with labels up to {max_label:,}. They are saved in "
            f"{directory} as {UINT32_GRAPH_FILE}, {UINT32_TABLE_FILE} and uint32 masks instead. "
            "For the challenge's format, crop or shorten the movie."
        )
