"""The tracking figures of docs/accuracy.md: python -m benchmarks.validate WORK [PART...]

Each score comes from a network, a linker and thresholds that never saw the scored frames.
Needs $CTC_DATA. WORK receives the split datasets and the cached probability maps (3 GB).
"""

import argparse
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, permutations
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.held_out import HeldOutRun, link_held_out, track_held_out
from benchmarks.retraining.recipes import FOLD_SEQUENCES
from benchmarks.sources import DIC, EPIDERMIS, GOWT1, HELA, PSC, SIM, U373
from benchmarks.usage import print_table_header, print_table_row

MAIN_DATASETS = (DIC, SIM, PSC)
TRACKING_MEASURES = ("SEG", "DET", "TRA", "OP_CSB", "OP_CTB", "BIO(1)")
LINKING_MEASURES = ("LNK", "BIO(1)", "CT", "BC(1)")
# Panteli et al.'s Table 3.
ABLATIONS = {
    "no collisions": ["tracking.collisions=false"],
    "no mitosis": ["tracking.divisions=false"],
    "neither": ["tracking.collisions=false", "tracking.divisions=false"],
}
# The sequences that `general-c` was not trained on, by dataset.
GENERAL_TEST_SEQUENCES = {
    DIC: [f"{DIC}/02"],
    SIM: FOLD_SEQUENCES[SIM]["second"],
    PSC: [f"{PSC}/02"],
    **{dataset: [f"{dataset}/01"] for dataset in (GOWT1, HELA, U373)},
}
# Pairs of a sequence, and a model whose linker was not trained on it.
MASK_TESTS = {
    DIC: [(f"{DIC}/01", f"{DIC}-02"), (f"{DIC}/02", f"{DIC}-01")],
    SIM: [(f"{SIM}/01", "masks-second"), (f"{SIM}/02", "masks-first")],
    f"{SIM}, halves": [
        (name, f"{SIM}-{trained}")
        for trained, scored in permutations(FOLD_SEQUENCES[SIM])
        for name in FOLD_SEQUENCES[SIM][scored]
    ],
    PSC: [(f"{PSC}/01", f"{PSC}-02"), (f"{PSC}/02", f"{PSC}-01")],
    EPIDERMIS: [
        (f"{EPIDERMIS}/01:first", "masks-second"),
        (f"{EPIDERMIS}/01:second", "masks-first"),
    ],
    HELA: [(f"{HELA}/01", "general-c")],
}
CONFIDENCE_BINS = (0, 0.5, 0.7, 0.9, 0.97, 0.99, 1.001)


def track_folds(dataset: str, work_directory: Path, **options: object) -> list[HeldOutRun]:
    """Track the sequences of each of the dataset's two folds with the other fold."""
    folds = FOLD_SEQUENCES[dataset]
    return [
        track_held_out(name, f"{dataset}-{trained}", work_directory, **options)
        for trained, scored in permutations(folds)
        for name in folds[scored]
    ]


def print_header(title: str, measures: Sequence[str] = TRACKING_MEASURES) -> None:
    print_table_header(title, ["Data", "Method", *measures, "P", "R"])


def print_row(
    data: str, method: str, runs: list[HeldOutRun], measures: Sequence[str] = TRACKING_MEASURES
) -> None:
    """Print the means over `runs`, and the pooled precision and recall of divisions."""
    scores = [run.evaluation.scores for run in runs]
    correct, wrong, missed = (
        sum(score[f"{kind}_div(1)"] for score in scores) for kind in ("tp", "fp", "fn")
    )
    means = [f"{fmean(score[name] for score in scores):.4f}" for name in measures]
    totals = correct + wrong, correct + missed
    print_table_row([data, method, *means, *(f"{correct / n:.2f}" if n else "" for n in totals)])


def print_runs(dataset: str, runs: list[HeldOutRun], measures: Sequence[str]) -> None:
    """Print a row for each run, and one for their mean."""
    for run in runs:
        print_row(run.sequence_name, run.model_name, [run], measures)
    print_row(dataset, "mean", runs, measures)


def validate_images(work_directory: Path) -> None:
    print_header("From images")
    runs = {dataset: track_folds(dataset, work_directory) for dataset in FOLD_SEQUENCES}
    for dataset, dataset_runs in runs.items():
        print_runs(dataset, dataset_runs, TRACKING_MEASURES)
    print_table_header("Reliability", ["Data", "Confidence", "Links", "Mean confidence", "Correct"])
    for dataset, dataset_runs in runs.items():
        confidence, is_correct = np.hstack([run.judge_links() for run in dataset_runs])
        for low, high in pairwise(CONFIDENCE_BINS):
            if (in_bin := (low <= confidence) & (confidence < high)).any():
                means = (f"{values[in_bin].mean():.3f}" for values in (confidence, is_correct))
                print_table_row([dataset, f"{low}-{min(high, 1)}", in_bin.sum(), *means])


def validate_methods(work_directory: Path, methods: Sequence[str]) -> None:
    """Score other methods on the same networks. "fast" is the default method with `--fast`."""
    print_header("Other methods")
    for dataset in MAIN_DATASETS:
        for method in methods:
            options = {"fast": True} if method == "fast" else {"method": method}
            print_row(dataset, method, track_folds(dataset, work_directory, **options))


def validate_ablation(work_directory: Path) -> None:
    print_header("Ablation of s-tas")
    for name, assignments in ABLATIONS.items():
        print_row(SIM, name, track_folds(SIM, work_directory, method="s-tas", set=assignments))


def validate_general(work_directory: Path, method: str) -> None:
    print_header("The fold general-c, with --fast and an estimated diameter")
    track = partial(track_held_out, method=method, fast=True)
    for dataset, names in GENERAL_TEST_SEQUENCES.items():
        print_row(dataset, method, [track(name, "general-c", work_directory) for name in names])


def validate_masks(work_directory: Path) -> None:
    print_header("Linking given masks", LINKING_MEASURES)
    for dataset, tests in MASK_TESTS.items():
        runs = [link_held_out(*test, work_directory) for test in tests]
        print_runs(dataset, runs, LINKING_MEASURES)


PARTS = {
    "images": validate_images,
    "fast": partial(validate_methods, methods=["fast"]),
    "presets": partial(validate_methods, methods=["lux", "s-tas", "i-tas"]),
    "ablation": validate_ablation,
    "general": partial(validate_general, method="default"),
    "g-tas": partial(validate_general, method="g-tas"),
    "masks": validate_masks,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default all")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.work_directory)
