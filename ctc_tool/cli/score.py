"""The `score` command."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ctc_tool.errors import InputError

if TYPE_CHECKING:
    from ctc_tool.metrics.discovery import ScoringTarget

logger = logging.getLogger(__name__)


def run_score_command(
    result: Annotated[
        Path, Argument(metavar="RES", help="A result, a dataset, or a directory of datasets.")
    ],
    truth: Annotated[
        str | None, Argument(metavar="GT", help="Ground truth. Default: NN_GT next to NN_RES.")
    ] = None,
    digits: Annotated[
        int | None,
        Argument(
            metavar="DIGITS",
            help="Selects the official syntax, DIR SEQ DIGITS. The value is ignored.",
        ),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write a CSV file.")] = None,
    logs: Annotated[
        bool, Option("--logs", help="Write the official SEG, DET and TRA logs into the result.")
    ] = False,
    ignore_extra: Annotated[
        bool, Option("--ignore-extra", help="Do not penalize false positives in DET.")
    ] = False,
) -> None:
    """Score results against the ground truth with all challenge measures.

    \b
    Examples:
      ctc-tool score DIC-C2DH-HeLa/01_RES DIC-C2DH-HeLa/01_GT
      ctc-tool score DIC-C2DH-HeLa 01 3 --logs     syntax of the official programs
      ctc-tool score data --csv scores.csv         all datasets, with means
    """
    from ctc_tool import metrics
    from ctc_tool.metrics.discovery import ScoreTable, add_dataset_means
    from ctc_tool.metrics.logs import write_logs
    from ctc_tool.metrics.score_tables import (
        check_score_csv_path,
        format_score_table,
        format_scores,
        write_score_csv,
    )

    if csv:
        check_score_csv_path(csv)
    targets, is_collection = _resolve_scoring_targets(result, truth, digits)
    table: ScoreTable = {}
    for target in targets:
        evaluation = metrics.score(target.result, target.truth, penalize_extra=not ignore_extra)
        table.setdefault(target.dataset, {})[target.sequence] = evaluation.scores
        for note in evaluation.notes:
            logger.info(note)
        for path in write_logs(evaluation, target.result) if logs else ():
            logger.info(f"Wrote {path}")
    if is_collection:
        table = add_dataset_means(table)
        print(json.dumps(table) if as_json else format_score_table(table))
    else:
        print(json.dumps(evaluation.scores) if as_json else format_scores(evaluation.scores))
    if csv:
        write_score_csv(table, csv)


def _resolve_scoring_targets(
    result: Path, truth: str | None, digits: int | None
) -> tuple[list["ScoringTarget"], bool]:
    """Return the results to score, and whether `result` is a directory of several results.

    In the official syntax, `result` is a dataset directory and `truth` a sequence number.
    """
    from ctc_tool.metrics.discovery import create_scoring_target, find_scoring_targets

    sequence_result = result / f"{(truth or '').zfill(2)}_RES"
    if truth and (digits is not None or (truth.isdigit() and sequence_result.is_dir())):
        return [create_scoring_target(sequence_result)], False
    targets = find_scoring_targets(result, Path(truth or result))
    if not targets:
        return [create_scoring_target(result, Path(truth) if truth else None)], False
    annotated_targets = [target for target in targets if target.truth.is_dir()]
    if not annotated_targets:
        raise InputError(
            f"No result in {result} has a ground truth: for example, {targets[0].truth} does not "
            "exist. Pass the root directory of the ground truth as the second argument."
        )
    for target in sorted({*targets} - {*annotated_targets}):
        logger.info(f"Skipping {target.result}: {target.truth} does not exist.")
    return annotated_targets, True
