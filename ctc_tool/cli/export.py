"""The `export` command."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

logger = logging.getLogger(__name__)

Format = Literal[
    "csv", "cycles", "tracks", "msd", "review", "geff", "trackmate", "rois", "newick", "svg", "pdf"
]
ConditionsOption = Annotated[
    Path | None,
    Option(metavar="FILE.csv", help="A plate map: a `movie` column, and others like `condition`."),
]


def run_export_command(
    results: Annotated[
        list[Path], Argument(metavar="RES...", help="Result directories or batch directories.")
    ],
    out: Annotated[Path, Option(metavar="PATH", help="Output file (a directory for GEFF).")],
    format: Annotated[
        Format | None,
        Option(
            metavar="NAME",
            help="Tables: csv (per detection), cycles, tracks (per cell), msd, review (likely "
            "errors). Other tools: geff, trackmate, rois (ImageJ). Lineage trees: newick, svg, "
            "pdf. Default: from the suffix of --out.",
        ),
    ] = None,
    images: Annotated[
        str | None,
        Option("--images", metavar="IMAGES", help="The tracked movie. Default: the recorded path."),
    ] = None,
    no_images: Annotated[
        bool, Option("--no-images", help="Skip intensities and the correction for stage motion.")
    ] = False,
    conditions: ConditionsOption = None,
    ring_width: Annotated[
        float | None,
        Option(metavar="PX", help="Width of the ring around a cell. Default: 1/4 cell diameter."),
    ] = None,
    lineages: Annotated[
        str | None,
        Option(metavar="ID,...", help="Trees: only the lineages of these cells. Default: all."),
    ] = None,
    color_by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="svg, pdf: colour by a column of csv, cycles or tracks."),
    ] = None,
) -> None:
    """Export results as tables, as lineage trees, or in the formats of other tools.

    \b
    Examples:
      ctc-tool export result --out cells.csv
      ctc-tool export results --format tracks --conditions plate.csv --out tracks.csv
      ctc-tool export result --lineages 1,2 --color-by area --out trees.svg
    """
    if no_images and images is not None:
        raise BadParameter("cannot be combined with --images.", param_hint="--no-images")
    try:
        lineage_ids = None if lineages is None else [int(text) for text in lineages.split(",")]
    except ValueError as error:
        message = f"expected cell IDs such as 1,5, got {lineages!r}."
        raise BadParameter(message, param_hint="--lineages") from error
    from ctc_tool.pipeline.export import export_results

    export_results(
        results,
        format,
        out,
        False if no_images else images,
        conditions=conditions,
        ring_width=ring_width,
        lineages=lineage_ids,
        color_by=color_by,
    )
    logger.info(f"Wrote {out}.")
