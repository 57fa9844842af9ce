"""BIO(1) against the number of review decisions, in the queue's order and in random order.

python -m benchmarks.proofreading RES GT [RES GT ...] [--model DIR]...

A simulated reviewer answers from the gold truth GT; see simulated_reviewer.py. Each result is
relinked by the model that tracked it, which must be a fold or be given with --model, and must not
have been trained on that sequence. The directories are not modified.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ctc_tool
from benchmarks.simulated_reviewer import SimulatedReviewer
from benchmarks.sources import FOLDS_DIRECTORY
from benchmarks.usage import print_table_header, print_table_row
from ctc_tool.core.editable_lineage import EditableLineage
from ctc_tool.core.result import Result
from ctc_tool.models.registry import find_model
from ctc_tool.pipeline.edit.session import EditSession
from ctc_tool.report.document import format_title

# The numbers of decisions, as fractions of the result's links.
BUDGETS = (0.005, 0.01, 0.02, 0.04)
# Random order is repeated up to this often, until it has made this many decisions.
MAX_RANDOM_RUNS, RANDOM_DECISION_COUNT = 10, 1500
COLUMNS = [
    *("Result", "Links reviewed", "Decisions", "Corrections"),
    *("BIO(1)", "Error removed", "BIO(1), random order", "Error removed"),
]


def find_held_out_model(result: Result, candidates: list[Path]) -> Path:
    """Return the directory of the model that tracked `result`. Exit if it saw the sequence."""
    metadata = result.metadata
    if metadata.frames_seen_in_training:
        sys.exit(f"The model {metadata.model} was trained on this sequence. Track with a fold.")
    for directory in candidates:
        if find_model(directory).checksum == metadata.model_checksum:
            return directory
    sys.exit(f"No fold has the checksum of the model {metadata.model}. Give it with --model.")


def iterate_queue(session: EditSession, answered: set[int]) -> Iterator[int]:
    """Yield the first unanswered item of the current queue, until there is none."""
    while nodes := [item.node for item in session.queue.list_items() if item.node not in answered]:
        yield nodes[0]


def iterate_randomly(session: EditSession, answered: set[int], seed: int) -> Iterator[int]:
    """Yield the cells after the first frame, each of which stands for its link or track start."""
    lineage = session.lineage
    for node in np.random.default_rng(seed).permutation(list(lineage.graph)).tolist():
        if node in lineage and node not in answered and lineage.get_frame(node) > 0:
            yield node


class Checkpoint(NamedTuple):
    decision_count: int
    correction_count: int
    score: float


def run_review(
    result: Result, model: Path, truth_directory: Path, truth: EditableLineage, seed: int | None
) -> list[Checkpoint]:
    """Return the state at each of `BUDGETS`: in the queue's order, or in a seeded random one."""
    session, answered = EditSession(result, model), set[int]()
    reviewer = SimulatedReviewer(session, truth)
    nodes = (
        iterate_queue(session, answered)
        if seed is None
        else iterate_randomly(session, answered, seed)
    )
    checkpoints, decision_count = [], 0
    for budget in BUDGETS:
        limit = round(budget * result.lineage.number_of_edges())
        while decision_count < limit and (node := next(nodes, None)) is not None:
            answered.update(reviewer.answer_item(node))
            decision_count += 1
        score = ctc_tool.score(session.result, truth_directory).scores["BIO(1)"]
        checkpoints.append(Checkpoint(decision_count, reviewer.correction_count, score))
    return checkpoints


def measure_result(
    directory: Path, truth_directory: Path, models: list[Path], has_confidences: bool
) -> None:
    result, truth = ctc_tool.load(directory), EditableLineage(ctc_tool.load(truth_directory))
    model = find_held_out_model(result, models)
    if not has_confidences:
        for *_, link in result.lineage.edges(data=True):
            link["confidence"] = math.nan
    initial = ctc_tool.score(result, truth_directory).scores["BIO(1)"]
    ranked = run_review(result, model, truth_directory, truth, None)
    run_count = min(MAX_RANDOM_RUNS, RANDOM_DECISION_COUNT // max(ranked[-1].decision_count, 1) + 1)
    runs = [run_review(result, model, truth_directory, truth, seed) for seed in range(run_count)]
    print_table_row([format_title(directory), "0%", 0, 0, *[f"{initial:.3f}", ""] * 2])
    for budget, checkpoint, *random_checkpoints in zip(BUDGETS, ranked, *runs, strict=True):
        columns = ["", f"{100 * budget:g}%", checkpoint.decision_count, checkpoint.correction_count]
        for score in (checkpoint.score, statistics.fmean(c.score for c in random_checkpoints)):
            columns += [f"{score:.3f}", f"{(score - initial) / (1 - initial or 1):.1%}"]
        print_table_row(columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="RES GT")
    parser.add_argument("--model", action="append", type=Path, default=[], metavar="DIR")
    parser.add_argument(
        "--no-confidences", action="store_true", help="As for another tool's result."
    )
    arguments = parser.parse_args()
    directories = arguments.directories
    if len(directories) % 2:
        parser.error("give one GT after each RES")
    models = [*arguments.model, *sorted(FOLDS_DIRECTORY.glob("*/"))]
    print_table_header("BIO(1) after review", COLUMNS)
    for pair in zip(directories[::2], directories[1::2], strict=True):
        measure_result(*pair, models, not arguments.no_confidences)
