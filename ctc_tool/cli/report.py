"""The `report` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from ctc_tool.cli.export import ConditionsOption

logger = logging.getLogger(__name__)

TrackedImagesOption = Annotated[
    str | None,
    Option("--images", metavar="IMAGES", help="The tracked movie. Default: the recorded path."),
]
SliceOption = Annotated[
    str,
    Option(
        "--z",
        metavar="N|max",
        help="Slice of a 3D result to show, from 0, or max for a maximum intensity projection.",
    ),
]


def run_report_command(
    results: Annotated[
        list[Path],
        Argument(
            metavar="RES...",
            help="A result directory; or several, or a batch directory, for a plate report.",
        ),
    ],
    out: Annotated[Path, Option(metavar="PATH", help="Output file: .html or .mp4.")],
    images: TrackedImagesOption = None,
    gt: Annotated[
        Path | None,
        Option("--gt", metavar="GT", help="Ground truth; adds scores and a list of errors."),
    ] = None,
    z: SliceOption = "max",
    conditions: ConditionsOption = None,
    group_by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="The plate map's column to compare by; repeatable. Default: condition.",
        ),
    ] = None,
) -> None:
    """Write a result as an offline HTML page or a video, or compare the movies of a plate.

    \b
    Examples:
      ctc-tool report result --out report.html
      ctc-tool report 01_RES --images 01 --gt 01_GT --out report.html
      ctc-tool report result --out movie.mp4
      ctc-tool report results --conditions plate.csv --out plate.html
    """
    from ctc_tool.io.batch_manifest import is_batch_directory

    if len(results) > 1 or is_batch_directory(results[0]) or conditions or group_by:
        for option, value in (("--images", images), ("--gt", gt)):
            if value is not None:
                message = "applies to the page of one result, not to a plate report."
                raise BadParameter(message, param_hint=option)
        from ctc_tool.report.plate import write_plate_report

        write_plate_report(results, out, conditions, group_by=group_by, z=z)
    else:
        from ctc_tool.report import write_report

        write_report(results[0], images, out, gt, z=z)
    logger.info(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).")
