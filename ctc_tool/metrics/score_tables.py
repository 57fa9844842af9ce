"""Formatting of scores as terminal tables and as CSV."""

from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.io.atomic import check_output_file
from ctc_tool.io.text import escape_formula, match_file_header, write_csv_rows
from ctc_tool.metrics.discovery import ScoreTable
from ctc_tool.metrics.graph_errors import ERROR_COSTS, ERROR_DESCRIPTIONS
from ctc_tool.metrics.measures import MEASURE_NAMES, Scores
from ctc_tool.utils.arguments import format_argument

_MEASURE_DESCRIPTIONS = {
    "SEG": "segmentation: mean Jaccard index of the masks",
    "DET": "detection accuracy",
    "TRA": "tracking accuracy: detections and links",
    "LNK": "linking accuracy",
    "CT": "complete tracks",
    "TF": "mean matched fraction of a track",
    "BC(0)": "F1 score of divisions, in the exact frame",
    "BC(1)": "F1 score of divisions, within 1 frame",
    "BC(2)": "F1 score of divisions, within 2 frames",
    "BC(3)": "F1 score of divisions, within 3 frames",
    "CCA": "accuracy of cell cycle lengths",
    "BIO(1)": "mean of CT, TF, BC(1) and CCA",
    "OP_CSB": "segmentation benchmark: mean of DET and SEG",
    "OP_CTB": "tracking benchmark: mean of SEG and TRA",
    "OP_CLB(1)": "linking benchmark: mean of LNK and BIO(1)",
}
_SUMMARY_MEASURES = ("SEG", "DET", "TRA", "LNK", "BIO(1)", "OP_CSB", "OP_CTB", "OP_CLB(1)")
_is_previous_output = match_file_header(b"dataset,sequence,SEG")


def format_scores(scores: Scores) -> str:
    """Return one result's measures and error counts, one per line, with their descriptions."""
    measure_lines = [
        f"{name:<10}{_format_score(scores[name]):>9}  {description}"
        for name, description in _MEASURE_DESCRIPTIONS.items()
    ]
    count_lines = [
        f"{kind:<10}{count:>9}  {ERROR_DESCRIPTIONS[kind]} (cost {cost:g} each)"
        for kind, cost in ERROR_COSTS.items()
        if (count := scores[f"AOGM_{kind}"]) is not None
    ]
    return "\n".join([*measure_lines, "", *count_lines]).rstrip()


def format_score_table(table: ScoreTable) -> str:
    """Return the `_SUMMARY_MEASURES` of each result as one row of a text table."""
    rows = [("Dataset", "Sequence", _SUMMARY_MEASURES)] + [
        (dataset, sequence, tuple(_format_score(scores[name]) for name in _SUMMARY_MEASURES))
        for dataset, sequences in table.items()
        for sequence, scores in sequences.items()
    ]
    dataset_width = max(len(dataset) for dataset, _, _ in rows)
    return "\n".join(
        f"{dataset:<{dataset_width}}  {sequence:<8}" + "".join(f"{value:>10}" for value in values)
        for dataset, sequence, values in rows
    )


def check_score_csv_path(path: Path) -> None:
    """Raise `InputError` unless `write_score_csv` may write `path`. Call it before scoring."""
    if not path.parent.is_dir():
        raise InputError(
            f"{path.parent} is not a directory. Give {format_argument('csv')} another path."
        )
    check_output_file(path, _is_previous_output, argument="csv")


def write_score_csv(table: ScoreTable, path: Path) -> None:
    """Write all `MEASURE_NAMES` of each row of `table`. Undefined values are empty fields."""
    rows = [
        [escape_formula(dataset), escape_formula(sequence), *map(scores.get, MEASURE_NAMES)]
        for dataset, sequences in table.items()
        for sequence, scores in sequences.items()
    ]
    write_csv_rows(path, _is_previous_output, [["dataset", "sequence", *MEASURE_NAMES], *rows])


def _format_score(value: float | None) -> str:
    return "-" if value is None else f"{value:.6f}"
