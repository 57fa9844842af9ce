"""Time the reading, loading, saving and exporting of one sequence and its ground truth.

Usage: python benchmarks/files.py DATASET_DIRECTORY NN TEMPORARY_DIRECTORY
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctc_tool.io.images.movie import open_movie
from ctc_tool.io.results import load_result
from ctc_tool.pipeline.export import EXPORT_FORMATS, export_results
from ctc_tool.pipeline.save import save_result


@contextmanager
def time_step(step: str) -> Iterator[None]:
    """Print a table row with the wall and CPU seconds of the block."""
    start_wall, start_cpu = time.perf_counter(), time.process_time()
    yield
    wall_seconds, cpu_seconds = time.perf_counter() - start_wall, time.process_time() - start_cpu
    print(f"| {step} | {wall_seconds:.1f} | {cpu_seconds:.1f} |")


def main(dataset: str, sequence: str, temporary_root: str) -> None:
    print("| Step | Wall, s | CPU, s |\n|---|---|---|")
    with time_step("Open the movie"):
        movie = open_movie(Path(dataset, sequence))
    with time_step("Read every frame"):
        frame_count = sum(1 for _ in movie)
    with time_step("Load the result"):
        result = load_result(Path(dataset, f"{sequence}_GT"))
    with tempfile.TemporaryDirectory(dir=temporary_root) as output_directory:
        with time_step("Save the result"):
            save_result(result, Path(output_directory, "result"))
        for name in EXPORT_FORMATS:
            with time_step(f"Export `{name}`"):
                export_results(result, name, Path(output_directory, name))
    print(f"\n{frame_count} frames of {movie.shape}, {len(result.lineage):,} cells")


if __name__ == "__main__":
    main(*sys.argv[1:])
