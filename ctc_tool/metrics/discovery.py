"""Discovery of result and ground-truth directories in one dataset or a directory of datasets."""

import re
from pathlib import Path
from typing import NamedTuple

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.ground_truth import is_result_directory, is_truth_directory
from ctc_tool.metrics.measures import MEASURE_NAMES, Scores, average_defined_values

MEAN_ROW_NAME = "mean"

# Scores by dataset name, then by sequence name or MEAN_ROW_NAME.
ScoreTable = dict[str, dict[str, Scores]]

_RESULT_NAME_PATTERN = re.compile(r"(?P<sequence>[0-9]+)_RES(?P<configuration>-.+)?")


class ScoringTarget(NamedTuple):
    """A result directory, its ground-truth directory, and its keys in a `ScoreTable`.

    For a result named `NN_RES-<configuration>`, `dataset` ends in `-<configuration>`.
    """

    dataset: str
    sequence: str
    result: Path
    truth: Path


def find_scoring_targets(result_root: Path, truth_root: Path) -> list[ScoringTarget]:
    """Return a target for each `NN_RES` in `result_root` or in its direct subdirectories.

    The ground truth is `NN_GT` at the same relative path in `truth_root`; it may not exist.
    The list is empty if `result_root` is itself a result or ground-truth directory.
    """
    if (
        not result_root.is_dir()
        or is_result_directory(result_root)
        or is_truth_directory(result_root)
    ):
        return []
    targets = []
    for result in sorted([*result_root.glob("*_RES*"), *result_root.glob("*/*_RES*")]):
        if (match := _RESULT_NAME_PATTERN.fullmatch(result.name)) and result.is_dir():
            truth = truth_root / result.parent.relative_to(result_root) / f"{match['sequence']}_GT"
            targets.append(create_scoring_target(result, truth))
    return targets


def create_scoring_target(result: Path, truth: Path | None = None) -> ScoringTarget:
    """Return the target for one result directory, with dataset and sequence taken from its path.

    Args:
        result: The result directory.
        truth: The ground-truth directory; by default the sibling `NN_GT` of `NN_RES`.

    Raises:
        InputError: `truth` is None and `result` is not named `NN_RES`.
    """
    named_path = result if result.name not in ("", "..") else result.resolve()
    dataset = named_path.parent.resolve().name
    if match := _RESULT_NAME_PATTERN.fullmatch(named_path.name):
        truth = truth or named_path.with_name(f"{match['sequence']}_GT")
        dataset += match["configuration"] or ""
        return ScoringTarget(dataset, match["sequence"], result, truth)
    if truth is None:
        raise InputError(
            f"{result} is not named NN_RES and contains no such directory, so its ground truth "
            "cannot be found. Check the path, or pass both directories: ctc-tool score RES GT"
        )
    return ScoringTarget(dataset, named_path.name, result, truth)


def add_dataset_means(table: ScoreTable) -> ScoreTable:
    """Return `table` with a `MEAN_ROW_NAME` row per dataset. Means ignore undefined values."""
    return {
        dataset: sequences | {MEAN_ROW_NAME: _average_scores(list(sequences.values()))}
        for dataset, sequences in table.items()
    }


def _average_scores(rows: list[Scores]) -> Scores:
    return {name: average_defined_values(row[name] for row in rows) for name in MEASURE_NAMES}
