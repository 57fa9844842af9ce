"""Tracking of one Cell Tracking Challenge sequence."""

from dataclasses import replace
from pathlib import Path

from ctc_tool.config.options import RunOptions
from ctc_tool.core.result import Result
from ctc_tool.io.ctc.datasets import find_sequence
from ctc_tool.io.images.masks import open_masks
from ctc_tool.io.images.movie import open_movie
from ctc_tool.io.results import check_result_directory
from ctc_tool.pipeline.save import save_result_and_log
from ctc_tool.pipeline.track import track_movie
from ctc_tool.workflows.lineage_selection import read_markers, select_marked_lineages


def run_sequence(
    data_directory: Path | None,
    dataset: str,
    sequence: str,
    options: RunOptions,
    output_directory: Path | None = None,
    masks: str | Path | None = None,
    markers: Path | None = None,
) -> Result:
    """Track one challenge sequence and save the result.

    Args:
        data_directory: The parent of the dataset directories. Default: see `find_sequence`.
        dataset: The dataset's name or directory.
        sequence: The sequence number, such as `01` or `1`.
        options: The run options.
        output_directory: Default: `NN_RES` in the dataset directory.
        masks: Path or glob pattern of label images to link instead of segmenting.
        markers: See `track_sequence`.
    """
    dataset_directory, sequence = find_sequence(dataset, sequence, data_directory)
    output_directory = output_directory or dataset_directory / f"{sequence}_RES"
    check_result_directory(output_directory)
    result = track_sequence(dataset_directory / sequence, options, masks, markers)
    if output_directory.resolve().parent == dataset_directory.resolve():
        # A relative path, which `load_result` resolves, keeps a submission's files reproducible.
        metadata = result.metadata.with_source_path(f"{dataset_directory.name}/{sequence}")
        result = replace(result, metadata=metadata)
    save_result_and_log(result, output_directory, options.workers)
    return result


def track_sequence(
    sequence_directory: Path,
    options: RunOptions,
    masks: str | Path | None = None,
    markers: Path | None = None,
) -> Result:
    """Track `<Dataset>/NN`. `markers`, a label image of frame 0, selects the lineages to keep."""
    movie = open_movie(sequence_directory)
    label_movie = None if masks is None else open_masks(masks, movie)
    marker_masks = None if markers is None else read_markers(markers, movie.shape)
    dataset, sequence = sequence_directory.parent.name, sequence_directory.name
    result = track_movie(movie, options, label_movie, dataset, sequence)
    return result if marker_masks is None else select_marked_lineages(result, marker_masks)
