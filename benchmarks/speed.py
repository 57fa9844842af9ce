"""The timings of docs/speed.md: python -m benchmarks.speed [PART...] [OPTION...]

Needs $CTC_DATA and an idle machine.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.sources import DIC, HELA, PSC, SIM
from benchmarks.usage import measure_command, print_table_header, print_table_row
from ctc_tool.config.parameters import resolve_training_settings
from ctc_tool.io.ctc.datasets import find_dataset
from ctc_tool.io.images.movie import open_movie

ROOT = Path(__file__).parents[1]
# (association threshold in pixels or 0 for automatic, maximum gap), as in ByoTrack's CTC entry.
KOFT_SETTINGS = {DIC: (100, 1), SIM: (100, 0), PSC: (0, 1)}


def benchmark_full_runs(work_directory: Path, _: argparse.Namespace) -> None:
    print_table_header(
        "From images",
        ["Sequence 01", "The paper's U-Nets", "Default", "Ratio", "`--fast`", "Ratio"],
    )
    for dataset in KOFT_SETTINGS:
        command = "ctc-tool", "run", dataset, "01", "--out", work_directory / dataset
        usages = measure_command(*command), measure_command(*command, "--fast")
        movie = open_movie(find_dataset(dataset) / "01")
        unet_seconds = len(movie) * measure_unet_seconds_per_frame(movie.shape)
        columns = [
            column for usage in usages for column in (usage, f"{unet_seconds / usage.seconds:.0f}")
        ]
        print_table_row([dataset, f"{unet_seconds:.0f} s", *columns])


def benchmark_against_release(work_directory: Path, arguments: argparse.Namespace) -> None:
    """Run each command with an earlier release's `ctc-tool`, and then with this one."""
    print_table_header("Side by side", ["Work", "Earlier release", "This version", "Speed-up"])
    commands = {f"`run` {dataset} 01": ["run", dataset, "01"] for dataset in KOFT_SETTINGS}
    commands[f"`track` {HELA} 01"] = ["track", find_dataset(HELA) / "01"]
    for index, (name, command) in enumerate(commands.items()):
        earlier, current = (
            measure_command(program, *command, "--out", work_directory / f"{index}-{side}")
            for side, program in enumerate([arguments.release, "ctc-tool"])
        )
        print_table_row([name, earlier, current, f"{earlier.seconds / current.seconds:.2f}"])


def measure_unet_seconds_per_frame(shape: tuple[int, ...]) -> float:
    """Time only the forward passes of Lux and Matula's two U-Nets on a (y, x) frame of `shape`."""
    # Training enables oneDNN, which is very slow on whole frames on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    from ctc_tool.models.networks import build_network

    networks = build_network(resolve_training_settings(None, "lux", None, None).network)
    frame = np.zeros((1, *(size + -size % 16 for size in shape), 1), np.float32)
    networks.predict_on_batch(frame)
    start = time.perf_counter()
    for _ in range(2):
        networks.predict_on_batch(frame)
    return (time.perf_counter() - start) / 2


def benchmark_linking(work_directory: Path, arguments: argparse.Namespace) -> None:
    """Compare with ByoTrack, which runs twice on the first dataset to exclude JIT compilation."""
    print_table_header(
        "Given masks", ["Sequence 01", "`run --masks`", "ByoTrack", "Time ratio", "Memory ratio"]
    )
    for dataset, settings in KOFT_SETTINGS.items():
        images, masks = (find_dataset(dataset) / name for name in ("01", "01_ERR_SEG"))
        usage = measure_command(
            "ctc-tool", "run", dataset, "01", "--masks", masks, "--out", work_directory / dataset
        )
        peer_usage = measure_command(
            *(arguments.peer, ROOT / "benchmarks/koft.py", images, masks),
            *(work_directory / f"koft-{dataset}", *settings),
            runs=2 if dataset == DIC else 1,
        )
        ratios = peer_usage.seconds / usage.seconds, peer_usage.megabytes / usage.megabytes
        print_table_row([dataset, usage, peer_usage, *(f"{ratio:.1f}" for ratio in ratios)])


def benchmark_interfaces(work_directory: Path, arguments: argparse.Namespace) -> None:
    print_table_header(f"Each interface, on {DIC} 02", ["Work", "Whole process"])
    dataset, result = find_dataset(DIC), work_directory / "interface"
    small_dataset, small_result = work_directory / "dataset", work_directory / "small"
    run_arguments, images = [DIC, "02", "--out", result], dataset / "02"
    program = f"import ctc_tool as c; c.save(c.track('{images}', model='{DIC}'), '{result}')"
    commands = {
        "`ctc-tool run`": ["ctc-tool", "run", *run_arguments],
        "`./run.sh`": [ROOT / "run.sh", *run_arguments],
        "Python: `track` and `save`": ["python", "-c", program],
        "`track` with `general`": ["ctc-tool", "track", images, "--out", result],
        "`batch` of 01 and 02": [
            *("ctc-tool", "batch", dataset / "01", images),
            *("--model", DIC, "--out", work_directory / "batch"),
        ],
        "`score`": ["ctc-tool", "score", result, dataset / "02_GT"],
        "`report`": [
            *("ctc-tool", "report", result),
            *("--images", images, "--out", work_directory / "report.html"),
        ],
        "`export --format csv`": [
            *("ctc-tool", "export", result),
            *("--format", "csv", "--out", work_directory / "cells.csv"),
        ],
        "`validate`": ["ctc-tool", "validate", result],
        "`validate`, a small result": ["ctc-tool", "validate", small_result],
        "`--help`": ["ctc-tool", "--help"],
        "`train --from general --minutes 0.5`": [
            *("ctc-tool", "train", dataset, "--sequences", "02", "--from", "general"),
            *("--minutes", 0.5, "--out", work_directory / "model"),
        ],
    }
    if arguments.image:
        commands["The container"] = [
            *(os.environ.get("CTC_TOOL_ENGINE", "docker"), "run", "--rm", "--network=none"),
            *("--volume", f"{dataset.parent}:/data:ro", "--volume", f"{work_directory}:/out"),
            *(arguments.image, DIC, "02", "--data", "/data", "--out", "/out/container"),
        ]
    simulate_options = "--frames", 10, "--size", 256, "--cells", 10, "--out", small_dataset
    measure_command("ctc-tool", "simulate", *simulate_options)
    measure_command("ctc-tool", "track", small_dataset / "01", "--out", small_result)
    measure_command(ROOT / "run.sh", "--help")
    for name, command in commands.items():
        print_table_row([name, measure_command(*command)])


BENCHMARKS = {
    "release": benchmark_against_release,
    "linking": benchmark_linking,
    "interfaces": benchmark_interfaces,
    "runs": benchmark_full_runs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(BENCHMARKS)}; default: all"
    )
    parser.add_argument("--peer", help="A Python interpreter with ByoTrack, for `linking`.")
    parser.add_argument("--release", help="The `ctc-tool` of an earlier release, for `release`.")
    parser.add_argument("--image", help="A built container image, for `interfaces`.")
    arguments = parser.parse_args()
    names = arguments.parts or BENCHMARKS
    if "release" in names and not arguments.release:
        parser.error("release requires --release.")
    if "linking" in names and not arguments.peer:
        parser.error("linking requires --peer.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in names:
            BENCHMARKS[name](Path(temporary_directory), arguments)
