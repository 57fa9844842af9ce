"""Measure the speed and scaling of measurements: python -m benchmarks.measurements [PART...]

`floor` needs PhC-C2DL-PSC in $CTC_DATA, and exits with 1 if the measurements take more than half
the time of scikit-image's `regionprops_table`. Times are CPU times, summed over all threads.
"""

import argparse
import os
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
from skimage.measure import regionprops_table

import ctc_tool
from benchmarks.usage import print_table_header, print_table_row
from ctc_tool.io.images.movie import open_movie
from ctc_tool.measurement.tables import TABLE_KINDS, Measurements
from ctc_tool.simulate import simulate

MAX_TIME_RATIO = 0.5
REGION_PROPERTIES = (
    *("label", "centroid", "area", "axis_major_length", "axis_minor_length", "eccentricity"),
    *("orientation", "perimeter", "solidity"),
    *("intensity_mean", "intensity_median", "intensity_std", "intensity_max"),
)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_peak_bytes(function: Callable[[], object]) -> int:
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def build_all_tables(result: ctc_tool.Result, images: np.ndarray) -> None:
    tables = Measurements(result, open_movie(images))
    for kind in TABLE_KINDS.values():
        kind.get_table(tables)


def benchmark_floor() -> None:
    """Time both on arrays in memory. Only ours includes rings, stage motion and other tables."""
    dataset = Path(os.environ["CTC_DATA"], "PhC-C2DL-PSC")
    images = tifffile.imread(sorted(dataset.glob("01/*.tif")))
    result = ctc_tool.link(dataset / "01_ST/SEG", pixel_size=1.6, frame_interval=10)
    labels = np.asarray(result.labels)
    seconds = measure_cpu_seconds(lambda: build_all_tables(result, images))
    reference_seconds = measure_cpu_seconds(
        lambda: [
            regionprops_table(*frame, properties=REGION_PROPERTIES)
            for frame in zip(labels, images, strict=True)
        ]
    )
    ratio = seconds / reference_seconds
    print_table_header("PSC 01", ["Detections", "ctc-tool", "regionprops_table", "Ratio"])
    print_table_row(
        [
            f"{len(result.lineage):,}",
            f"{seconds:.1f} s",
            f"{reference_seconds:.1f} s",
            f"{ratio:.2f}",
        ]
    )
    if ratio > MAX_TIME_RATIO:
        sys.exit(f"The ratio exceeds {MAX_TIME_RATIO}.")


def benchmark_scaling() -> None:
    """Repeat a simulated movie ten times in time, which lengthens the tracks, or in space."""
    movie = simulate(50, 256, 40, seed=1, diameter=14, cycle=1000, growth=1)
    images, labels = movie.images, movie.labels.astype(np.uint32)
    frames = np.resize(np.r_[:50, 49:-1:-1], 500)
    offsets = 1000 * np.arange(10, dtype=np.uint32).reshape(2, 5).repeat(256, 0).repeat(256, 1)
    mosaic = np.tile(labels, (2, 5))
    cases = {
        "50 frames of 256²": (images, labels),
        "10 × the frames": (images[frames], labels[frames]),
        "10 × the pixels and cells": (np.tile(images, (2, 5)), (mosaic + offsets) * (mosaic > 0)),
    }
    print_table_header("All tables", ["Movie", "Detections", "Time", "Peak allocation"])
    for name, (images, labels) in cases.items():
        result = ctc_tool.link(labels)

        def build_tables(result: ctc_tool.Result = result, images: np.ndarray = images) -> None:
            build_all_tables(result, images)

        peak_bytes, seconds = measure_peak_bytes(build_tables), measure_cpu_seconds(build_tables)
        detection_count = f"{len(result.lineage):,}"
        print_table_row([name, detection_count, f"{seconds:.2f} s", f"{peak_bytes / 1e6:.1f} MB"])


def benchmark_trackmate() -> None:
    """Measure the peak allocation of a TrackMate export, including the loaded result."""
    print_table_header("TrackMate export", ["Detections", "Peak allocation per detection"])
    result = ctc_tool.link(Path(os.environ["CTC_DATA"], "PhC-C2DL-PSC/01_ST/SEG"))
    with tempfile.TemporaryDirectory() as directory:
        ctc_tool.save(result, Path(directory, "result"))
        peak_bytes = measure_peak_bytes(
            lambda: ctc_tool.export(Path(directory, "result"), Path(directory, "tracks.xml"))
        )
    detection_count = len(result.lineage)
    print_table_row([f"{detection_count:,}", f"{peak_bytes / detection_count / 1000:.2f} kB"])


BENCHMARKS = {
    "floor": benchmark_floor,
    "scaling": benchmark_scaling,
    "trackmate": benchmark_trackmate,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(BENCHMARKS)}; default: all"
    )
    for name in parser.parse_args().parts or BENCHMARKS:
        BENCHMARKS[name]()
