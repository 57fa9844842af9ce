"""Time `batch` of two movies against two runs of `track`, and the cost of syncing a result.

Usage: CTC_DATA=DIRECTORY python -m benchmarks.batch
"""

import os
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from benchmarks.usage import measure_command, print_table_header, print_table_row
from ctc_tool.io.results import load_result
from ctc_tool.pipeline.save import save_result

DIC, PSC = "DIC-C2DH-HeLa", "PhC-C2DL-PSC"
SEQUENCES = "01", "02"
COMMAND = sys.executable, "-m", "ctc_tool"
RUN_COUNT = 3


def compare_with_track(dataset: Path, uses_masks: bool) -> None:
    """Print the shortest wall and CPU time of alternating runs of both variants."""
    movies, timings = [dataset / sequence for sequence in SEQUENCES], []

    def run_command(name: str, images: list[Path], masks: str) -> tuple[float, float]:
        options = ["--model", dataset.name, *(["--masks", masks] if uses_masks else [])]
        with tempfile.TemporaryDirectory() as directory:
            return measure_command(*COMMAND, name, *images, *options, "--out", directory)[:2]

    for _ in range(RUN_COUNT):
        runs = [run_command("track", [movie], f"{movie}_ERR_SEG") for movie in movies]
        batch = run_command("batch", movies, "{path}_ERR_SEG")
        timings.append((*map(sum, zip(*runs, strict=True)), *batch))
    name = f"{dataset.name}{', --masks' if uses_masks else ''}"
    print_table_row([name, *(f"{min(column):.1f}" for column in zip(*timings, strict=True))])


def compare_with_unsynced_save(truth_directory: Path) -> None:
    """Print the shortest time to replace a result, with and without `os.fsync`."""
    result, seconds = load_result(truth_directory), {True: [], False: []}
    with tempfile.TemporaryDirectory() as directory:
        save_result(result, directory)
        for is_synced in (True, False) * RUN_COUNT:
            with nullcontext() if is_synced else patch("os.fsync"):
                start = time.perf_counter()
                save_result(result, directory)
                seconds[is_synced].append(time.perf_counter() - start)
    print_table_row([truth_directory.parent.name, *(f"{min(s):.2f}" for s in seconds.values())])


if __name__ == "__main__":
    data_directory = Path(os.environ["CTC_DATA"])
    columns = ["Two runs, s", "CPU, s", "`batch`, s", "CPU, s"]
    print_table_header("Sequences 01 and 02", ["Movies", *columns])
    for dataset_name, uses_masks in ((DIC, False), (DIC, True), (PSC, True)):
        compare_with_track(data_directory / dataset_name, uses_masks)
    print_table_header("Saving the truth of 01", ["Dataset", "Synced, s", "Not synced, s"])
    for dataset_name in (DIC, PSC):
        compare_with_unsynced_save(data_directory / dataset_name / "01_GT")
