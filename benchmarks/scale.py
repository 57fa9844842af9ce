"""Measure the scaling of time and memory: python -m benchmarks.scale [PART...]

Large movies are mosaics of a small simulated one. Needs an idle machine and 3 GB of disk.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.usage import ResourceUsage, measure_command, print_table_header, print_table_row
from ctc_tool.simulate import Simulation, simulate


def write_mosaic(directory: Path, movie: Simulation, tiles: tuple[int, int] = (1, 1)) -> Path:
    """Write the movie, repeated `tiles` times in (y, x), to `images/` and `masks/`."""
    for kind in ("images", "masks"):
        (directory / kind).mkdir(parents=True)
    label_offsets = np.arange(np.prod(tiles), dtype=np.uint32).reshape(tiles) * (
        len(movie.tracks) + 1
    )
    label_offsets = label_offsets.repeat(movie.size, 0).repeat(movie.size, 1)
    for t in range(len(movie)):
        image, labels = (np.tile(plane, tiles) for plane in movie.frame(t))
        tifffile.imwrite(directory / f"images/t{t:04d}.tif", image)
        labels = (labels + label_offsets) * (labels > 0)
        tifffile.imwrite(directory / f"masks/mask{t:04d}.tif", labels, compression="zlib")
    return directory


def measure_tracking(directory: Path, *options: object) -> ResourceUsage:
    return measure_command(
        "ctc-tool", "track", directory / "images", "--out", directory / "result", *options
    )


def benchmark_tenfold_inputs(work_directory: Path) -> None:
    def simulate_movie(frame_count: int, size: int, cell_count: int) -> Simulation:
        return simulate(frame_count, size, cell_count, seed=1, growth=1.1)

    print_table_header(
        "Ten times the input", ["Tenfold", "From", "Small", "Large", "Time ratio", "Memory ratio"]
    )
    cases = {
        "Frames": (
            "100 frames of 256², 10 cells",
            simulate_movie(100, 256, 10),
            simulate_movie(1000, 256, 10),
            (1, 1),
        ),
        "Pixels and cells": (
            "10 frames of 512², 60 cells",
            *[simulate_movie(10, 512, 60)] * 2,
            (2, 5),
        ),
        "Cells": (
            "15 frames of 1024², 60 cells",
            simulate_movie(15, 1024, 60),
            simulate_movie(15, 1024, 600),
            (1, 1),
        ),
    }
    for name, (description, small_movie, large_movie, tiles) in cases.items():
        small = measure_tracking(write_mosaic(work_directory / name / "small", small_movie))
        large = measure_tracking(write_mosaic(work_directory / name / "large", large_movie, tiles))
        ratios = large.seconds / small.seconds, large.megabytes / small.megabytes
        print_table_row([name, description, small, large, *(f"{ratio:.2f}" for ratio in ratios)])


def benchmark_million_detections(work_directory: Path) -> None:
    movie = simulate(100, 200, 100, seed=1, diameter=10, cycle=80, growth=1.1)
    tiles = 10, -(-(10**6) // (10 * sum(map(len, movie.states))))
    directory = write_mosaic(work_directory / "detections", movie, tiles)
    detection_count = np.prod(tiles) * sum(line.end - line.begin + 1 for line in movie.tracks)
    usage = measure_tracking(directory, "--masks", directory / "masks")
    print_table_row([f"`--masks`: {detection_count:,} detections in 100 frames", usage])


def benchmark_large_frames(work_directory: Path) -> None:
    directory = write_mosaic(work_directory / "frame", simulate(3, 1024, 500, seed=1), (8, 8))
    usage = measure_tracking(directory, "--fast")
    print_table_row(["`--fast`: 3 frames of 8192², 32,000 cells each", usage])


BENCHMARKS = {
    "tenfold": benchmark_tenfold_inputs,
    "detections": benchmark_million_detections,
    "frame": benchmark_large_frames,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(BENCHMARKS)}; default: all"
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in parser.parse_args().parts or BENCHMARKS:
            BENCHMARKS[name](Path(temporary_directory))
