"""The `export` function of the Python API."""

from collections.abc import Sequence
from pathlib import Path

from ctc_tool.io.conditions import ConditionsSource
from ctc_tool.io.result_list import ImagesArgument, ResultSources


def export(
    results: ResultSources,
    out: str | Path,
    format: str | None = None,
    *,
    images: ImagesArgument = None,
    conditions: ConditionsSource | None = None,
    ring_width: float | None = None,
    lineages: Sequence[int] | None = None,
    color_by: str | None = None,
) -> None:
    """Export results as a table, as lineage trees, or in the format of another tool.

    Args:
        results: A result, a result directory or a batch directory. For a table, also a list of
            those, or a mapping from movie names to results or result directories.
        out: The output path. It must be new, or a previous export in the same format.
        format: A table ("csv", "cycles", "tracks", "msd", "review"), another tool's format
            ("geff", "trackmate", "rois") or lineage trees ("newick", "svg", "pdf"). Default: from
            the suffix of `out`.
        images: The movie of a single result, as an array or a path. It adds intensities and the
            correction for stage motion. Default: each result's recorded path, if the movie is
            there. False exports without images.
        conditions: For tables, a plate map whose columns are added: a CSV file with a `movie`
            column, or a mapping from movie names to conditions.
        ring_width: The width in pixels of the ring around each cell. Default: a quarter of the
            median cell diameter.
        lineages: For trees, the IDs of cells whose whole lineages are exported. Default: all.
        color_by: For "svg" and "pdf", a column of the "csv", "cycles" or "tracks" table.

    Raises:
        InputError: An argument is invalid, or `out` exists and is not such an export.
    """
    from ctc_tool.pipeline.export import export_results

    export_results(
        results,
        format,
        out,
        images,
        conditions=conditions,
        ring_width=ring_width,
        lineages=lineages,
        color_by=color_by,
    )
