"""Compare the segmentation of volumes with its requirements: python -m benchmarks.volumes [CASE...]

`cho`, `embryo` and `packed-nuclei` read $CTC_DATA/more. `large` runs only if it is named: it needs
up to 12 GB of memory, 3 GB of disk and about 20 CPU minutes.
"""

import argparse
import logging
import operator
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

import ctc_tool
from benchmarks.usage import measure_command, print_table_header, print_table_row
from ctc_tool.metrics import Source, score
from ctc_tool.simulate import simulate

COMPARISONS = {"≥": operator.ge, "=": operator.eq, "≤": operator.le, "<": operator.lt}
ANISOTROPIES = (1, 3, 6)
SIMULATION_SEED = 711
# The depth of the simulated movies, in x pixels.
STACK_DEPTH = 72
# `track` with a threshold in place of the network, whose memory use is that of a single slice.
FAKE_NETWORK_SCRIPT = """
from ctc_tool.cli import main
from ctc_tool.pipeline.resolve_config import RunConfig
from tests.support.fake_predictor import FakePredictor

class Predictor(FakePredictor):
    def predict(self, batch):
        outputs = super().predict(batch)
        return dict.fromkeys(("contact", "mother", "daughter"), -outputs["foreground"]) | outputs

RunConfig.predictor = Predictor()
raise SystemExit(main())
"""

Requirement = tuple[str, float]


class Measurement(NamedTuple):
    """One row of the output. `requirement` is a key of `COMPARISONS` and a bound."""

    conditions: str
    measure: str
    value: float
    requirement: Requirement | None = None

    @property
    def is_missed(self) -> bool:
        if self.requirement is None:
            return False
        comparison, bound = self.requirement
        return not COMPARISONS[comparison](self.value, bound)


def benchmark_real_volume(
    images: str, masks: str, z_spacing: float, requirements: dict[str, Requirement], model: str
) -> Iterator[Measurement]:
    """Score a volume with `z_spacing` in pixels, which its files lack, and with the estimate."""
    root = Path(os.environ["CTC_DATA"]) / "more"
    labels = [tifffile.imread(path) for path in sorted((root / masks).glob("*.tif"))]
    for options in ({"pixel_size": 1, "z_spacing": z_spacing}, {}):
        result = ctc_tool.track(root / images, model=model, **options)
        values = {**score(result, Source.from_arrays(labels)).scores, "Masks": len(result.lineage)}
        spacing = z_spacing if options else f"{result.metadata.estimated_anisotropy} (estimated)"
        diameter = result.metadata.settings["dataset"]["diameter"]
        conditions = f"z spacing {spacing}, diameter {diameter:g} (estimated)"
        for measure in ("SEG", "DET", "Masks"):
            yield Measurement(conditions, measure, values[measure], requirements.get(measure))


def benchmark_simulated_movie(anisotropy: int, model: str) -> Iterator[Measurement]:
    slice_count = STACK_DEPTH // anisotropy
    movie = simulate(20, 128, 20, SIMULATION_SEED, slices=slice_count, anisotropy=anisotropy)
    result = ctc_tool.track(movie.images, model=model, pixel_size=1, z_spacing=anisotropy)
    scores = score(result, Source.from_arrays(movie.labels, movie.tracks)).scores
    diameter = result.metadata.settings["dataset"]["diameter"]
    division_count = scores["tp_div(1)"] + scores["fn_div(1)"]
    conditions = f"{division_count} divisions, diameter {diameter:g} (estimated)"
    yield Measurement(conditions, "SEG", scores["SEG"])
    yield Measurement(conditions, "TRA", scores["TRA"], ("≥", 0.97))
    yield Measurement(conditions, "BC(1)", scores["BC(1)"], ("≥", 0.85))


def benchmark_time(model: str) -> Iterator[Measurement]:
    """Divide the CPU time of `track` per voxel by that per pixel, on one thread.

    Both run without flips. That is the worst case, because volumes use fewer flips than 2D frames.
    """

    def measure_nanoseconds(images: np.ndarray, **options: float) -> float:
        start = time.process_time()
        ctc_tool.track(images, model=model, workers=1, device="cpu", fast=True, **options)
        return 1e9 * (time.process_time() - start) / images.size

    for diameter, size in ((12, 128), (24, 192), (48, 256)):
        cell_count = round(0.15 * (size / diameter) ** 2)
        planar_images = simulate(16, 2 * size, 4 * cell_count, 1, diameter).images
        measure_nanoseconds(planar_images[:2], diameter=diameter)  # Loads the libraries.
        baseline = measure_nanoseconds(planar_images, diameter=diameter)
        for anisotropy in ANISOTROPIES:
            slice_count = 3 * diameter // anisotropy
            movie = simulate(
                2, size, 4 * cell_count, 1, diameter, slices=slice_count, anisotropy=anisotropy
            )
            duration = measure_nanoseconds(
                movie.images, diameter=diameter, pixel_size=1, z_spacing=anisotropy
            )
            conditions = f"diameter {diameter}, anisotropy {anisotropy}"
            measure = f"{duration:.0f} ns per voxel / {baseline:.0f} ns per pixel"
            yield Measurement(conditions, measure, duration / baseline, ("≤", 4))


def benchmark_memory(
    shape: tuple[int, int, int], max_gigabytes: float, use_fake_network: bool, model: str
) -> Iterator[Measurement]:
    """Track three isotropic (z, y, x) frames that repeat a crowded simulated volume."""
    movie = simulate(3, 256, 300, seed=1, slices=100)
    with tempfile.TemporaryDirectory() as directory:
        images = Path(directory) / "images"
        images.mkdir()
        for t, frame in enumerate(movie.images):
            margins = [(0, size) for size in np.subtract(shape, frame.shape)]
            path = images / f"t{t:03}.tif"
            tifffile.imwrite(path, np.pad(frame, margins, "symmetric"), photometric="minisblack")
        program = ["-c", FAKE_NETWORK_SCRIPT] if use_fake_network else ["-m", "ctc_tool"]
        arguments = ["track", images, "--out", Path(directory) / "result", "--model", model]
        arguments += ["--pixel-size", 1, "--z-spacing", 1, "--diameter", 24, "--device", "cpu"]
        usage = measure_command(sys.executable, *program, *arguments)
    conditions = " × ".join(map(str, shape[::-1]))
    conditions += ", a threshold in place of the network" if use_fake_network else ""
    yield Measurement(conditions, "Peak GB", usage.megabytes * 2**20 / 1e9, ("<", max_gigabytes))
    yield Measurement(conditions, "CPU s per frame", usage.cpu_seconds / len(movie))


CASES = {
    "cho": partial(
        benchmark_real_volume,
        "Fluo-N3DH-CHO/02",
        "Fluo-N3DH-CHO/02_ERR_SEG",
        5,
        {"SEG": ("≥", 0.75)},
    ),
    "embryo": partial(
        benchmark_real_volume,
        "embryo/01",
        "embryo/01_GT/SEG",
        2.18,
        {"SEG": ("≥", 0.7), "Masks": ("=", 8)},
    ),
    "packed-nuclei": partial(
        benchmark_real_volume, "packed-nuclei/01", "packed-nuclei/01_GT/SEG", 1, {"DET": ("≥", 0.9)}
    ),
    **{f"simulated-{n}": partial(benchmark_simulated_movie, n) for n in ANISOTROPIES},
    "time": benchmark_time,
    "memory": partial(benchmark_memory, (100, 512, 512), 3, False),
    "large": partial(benchmark_memory, (500, 1000, 1000), 12, True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--model", default="general", help="a model's name or directory")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown_names))}")
    names = arguments.cases or [name for name in CASES if name != "large"]
    real_names = [n for n in names if getattr(CASES[n], "func", None) is benchmark_real_volume]
    if real_names and "CTC_DATA" not in os.environ:
        parser.error(f"set CTC_DATA for these cases: {', '.join(real_names)}")
    logging.getLogger("ctc_tool").setLevel(logging.ERROR)
    columns = ["Case", "Conditions", "Measure", "Value", "Requirement"]
    print_table_header(f"Volumes with the model {arguments.model}", columns)
    miss_count = 0
    for name in names:
        for row in CASES[name](arguments.model):
            requirement = " ".join(map(str, row.requirement or ())) + ": MISSED" * row.is_missed
            print_table_row([name, row.conditions, row.measure, round(row.value, 3), requirement])
            miss_count += row.is_missed
    print(f"\nMissed requirements: {miss_count}")


if __name__ == "__main__":
    main()
