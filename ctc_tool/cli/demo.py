"""The `demo` command."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

logger = logging.getLogger(__name__)


def run_demo_command(
    out: Annotated[Path, Option(metavar="DIR", help="Output directory.")] = Path("demo"),
) -> None:
    """Simulate a movie, track it, score it and write the report.

    Example: ctc-tool demo --out demo
    """
    from ctc_tool.metrics.score_tables import format_scores
    from ctc_tool.workflows.demo import REPORT_FILE, run_demo

    print(format_scores(run_demo(out).scores), flush=True)
    logger.info(f"Open the report in a browser: {(out / REPORT_FILE).absolute()}")
