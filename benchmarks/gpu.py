"""Compare the GPU's masks with the CPU's, and time each stage: python -m benchmarks.gpu [IMAGES]

Without IMAGES, the movie is simulated. The exit code is 1 if the masks differ. KERAS_BACKEND
selects the backend.
"""

import argparse
import gc
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import numpy as np
import tifffile

from benchmarks.usage import print_table_header, print_table_row
from ctc_tool.config.options import RunOptions
from ctc_tool.errors import CtcToolError
from ctc_tool.io.images.movie import Movie, open_movie
from ctc_tool.models.runtime import device
from ctc_tool.pipeline import track
from ctc_tool.pipeline.resolve_config import resolve_run_config
from ctc_tool.pipeline.segment import segment_movie
from ctc_tool.segmentation.frame_pipeline import compute_process_count
from ctc_tool.segmentation.hypotheses import propose_hypotheses
from ctc_tool.simulate import simulate
from ctc_tool.utils.parallel import GC_THRESHOLD, map_in_order
from ctc_tool.utils.subprocess_pool import SubprocessPool

SIMULATED_DIAMETER = 24
MAX_SIMULATED_FRAMES = 30
# LiteRT's file rounds the weights after batch normalization is folded in, so maps differ slightly.
MAX_MAP_DIFFERENCE = 4
MIN_MEAN_JACCARD = 0.99


@contextmanager
def treat_cpu_as_gpu() -> Iterator[None]:
    """Make the device `gpu` run Keras on the backend's default device, even if that is the CPU."""
    with (
        mock.patch.object(device, "is_gpu_visible", lambda: True),
        mock.patch("ctc_tool.models.backend.get_device_type", lambda: "gpu"),
    ):
        yield


def compute_best_jaccards(labels: np.ndarray, other_labels: np.ndarray) -> np.ndarray:
    """Return, for each mask of a label image, its highest Jaccard index with another image's."""
    first, second = labels.ravel().astype(np.int64), other_labels.ravel().astype(np.int64)
    areas, other_areas = np.bincount(first), np.bincount(second)
    keys, overlaps = np.unique((first << 32 | second)[first * second > 0], return_counts=True)
    label, other_label = np.divmod(keys, 1 << 32)
    best = np.zeros(len(areas))
    np.maximum.at(best, label, overlaps / (areas[label] + other_areas[other_label] - overlaps))
    return best[1:][areas[1:] > 0]


def compute_mean_jaccard(movie_labels: Iterable, other_movie_labels: Iterable) -> float:
    """Return the mean of `compute_best_jaccards` over the masks of both movies; 0 without masks."""
    jaccards = [
        jaccard
        for first, second in zip(movie_labels, other_movie_labels, strict=True)
        for pair in ((first, second), (second, first))
        for jaccard in compute_best_jaccards(*pair)
    ]
    return float(np.mean(jaccards or 0))


def resize_movie(movie: Movie, frame_count: int) -> Movie:
    """Return `frame_count` frames of `movie`, which plays forward and backward if it is shorter."""
    indices = list(islice(cycle([*range(len(movie)), *range(len(movie) - 2, 0, -1)]), frame_count))
    return replace(
        movie, frame_numbers=list(range(frame_count)), read_frame=lambda t: movie[indices[t]]
    )


def write_simulated_movie(directory: Path, frame_count: int) -> Path:
    """Write frames with about the pixel and cell counts of PhC-C2DL-PSC to `directory`."""
    simulation = simulate(frame_count, 640, 200, diameter=SIMULATED_DIAMETER, growth=1.2)
    for t, image in enumerate(simulation.images):
        tifffile.imwrite(directory / f"t{t:03}.tif", image, compression="zlib")
    return directory


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def benchmark_startup(movie: Movie, options: RunOptions) -> None:
    print_table_header("Start-up, once per process", ["Step", "Seconds"])
    seconds = measure_seconds(lambda: device.resolve_device("gpu"))
    print_table_row(["Importing Keras and testing the GPU", f"{seconds:.1f}"])
    config = resolve_run_config(options)
    seconds = measure_seconds(lambda: next(config.create_segmenter(movie).iterate_maps()))
    print_table_row(["Loading, compiling and the first batches", f"{seconds:.1f}"])


def compare_devices(movie: Movie, options: RunOptions) -> bool:
    """Print how far the GPU's maps and masks are from the CPU's; return whether they agree."""

    def predict_maps(options: RunOptions) -> np.ndarray:
        series = resolve_run_config(options).create_segmenter(movie).iterate_maps()
        return np.array([(maps.foreground, maps.marker) for _, maps in series], np.int16)

    print_table_header(f"GPU against CPU, on {len(movie)} frames", ["Measure", "Value"])
    cpu_options, maps = replace(options, device="cpu"), predict_maps(options)
    difference = np.abs(maps - predict_maps(cpu_options)).max()
    print_table_row(["Largest difference of the maps, of 255", difference])
    is_repeatable = np.array_equal(maps, predict_maps(replace(options, workers=1)))
    print_table_row(["The GPU's maps are identical with one worker", is_repeatable])
    results = [track.track_movie(movie, variant) for variant in (options, cpu_options)]
    print_table_row(["Masks, GPU and CPU", [len(result.lineage) for result in results]])
    print_table_row(["Tracks, GPU and CPU", [len(result.tracks) for result in results]])
    jaccard = compute_mean_jaccard(*(result.labels for result in results))
    print_table_row(["Mean Jaccard index of the masks", f"{jaccard:.5f}"])
    return is_repeatable and difference <= MAX_MAP_DIFFERENCE and jaccard >= MIN_MEAN_JACCARD


def benchmark_stages(movie: Movie, options: RunOptions) -> None:
    config = resolve_run_config(options)
    workers, segmenter = config.workers, config.create_segmenter(movie)
    title = f"{len(movie)} frames of {' × '.join(map(str, movie.shape))}, {workers} workers"
    print_table_header(title, ["Stage", "Seconds", "Frames per second"])

    def print_stage(name: str, seconds: float) -> None:
        print_table_row([name, f"{seconds:.2f}", f"{len(movie) / seconds:.1f}"])

    def time_stage(name: str, outputs: Iterable) -> None:
        print_stage(name, measure_seconds(lambda: deque(outputs, 0)))

    time_stage("Reading", map_in_order(movie.read_frame, range(len(movie)), workers))
    all_maps = []
    time_stage("Frames to maps", (all_maps.append(maps) for _, maps in segmenter.iterate_maps()))
    propose = partial(
        propose_hypotheses, settings=config.settings.segmentation, diameter=segmenter.diameter
    )
    time_stage("Maps to hypotheses, in threads", map_in_order(propose, all_maps, workers))
    if process_count := compute_process_count(len(movie) * movie[0].size, workers):
        with SubprocessPool(propose, process_count) as pool:
            deque(map_in_order(pool.call_function, all_maps[: 2 * process_count], workers), 0)
            name = f"Maps to hypotheses, in {process_count} started processes"
            time_stage(name, map_in_order(pool.call_function, all_maps, workers))
    all_maps.clear()

    def time_detection(*arguments: object) -> object:
        nonlocal detection_end
        start, output = time.perf_counter(), segment_movie(*arguments)
        detection_end = time.perf_counter()
        print_stage("Frames to detections", detection_end - start)
        return output

    detection_end = 0.0
    with mock.patch.object(track, "segment_movie", time_detection):
        seconds = measure_seconds(lambda: track.track_movie(movie, options))
    print_stage("Detections to tracks", time.perf_counter() - detection_end)
    print_stage("**Frames to tracks**", seconds)
    cpu_config = resolve_run_config(replace(options, device="cpu"))
    seconds = measure_seconds(lambda: segment_movie(movie, cpu_config))
    print_stage("Frames to detections, on the CPU", seconds)


def run_benchmark(arguments: argparse.Namespace, temporary_directory: Path) -> bool:
    """Return whether the GPU's masks agree with the CPU's."""
    simulated_count = min(arguments.frames, MAX_SIMULATED_FRAMES)
    source = open_movie(
        arguments.images or write_simulated_movie(temporary_directory, simulated_count)
    )
    movie = resize_movie(source, arguments.frames)
    diameter = arguments.diameter or (None if arguments.images else SIMULATED_DIAMETER)
    options = RunOptions(model=arguments.model, device="cpu", workers=arguments.workers)
    diameter = diameter or resolve_run_config(options).resolve_diameter(source)
    options = replace(options, device="gpu", diameter=diameter)
    print(f"Model {arguments.model}, diameter {diameter:g} px, {len(source)} distinct frames.")
    benchmark_startup(movie, options)
    from ctc_tool.models.backend import keras

    print(f"\nKeras {keras.__version__} on {keras.backend.backend()}.")
    is_equal = compare_devices(resize_movie(source, arguments.check_frames), options)
    print("\nThe masks agree." if is_equal else "\nFAILED: the masks differ.")
    benchmark_stages(movie, options)
    return is_equal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", type=Path, help="A movie. Default: a simulated one.")
    parser.add_argument("--model", default="general")
    parser.add_argument("--diameter", type=float, help="In pixels. Default: as in `track`.")
    parser.add_argument(
        "--frames", type=int, default=300, help="A shorter movie plays forward and backward."
    )
    parser.add_argument("--check-frames", type=int, default=16, help="The frames to compare.")
    parser.add_argument("--workers", type=int, help="Default: all cores.")
    parser.add_argument("--no-gpu", action="store_true", help="Run the GPU's code on the CPU.")
    arguments = parser.parse_args()
    gc.set_threshold(GC_THRESHOLD)
    with (
        tempfile.TemporaryDirectory() as directory,
        treat_cpu_as_gpu() if arguments.no_gpu else nullcontext(),
    ):
        try:
            sys.exit(0 if run_benchmark(arguments, Path(directory)) else 1)
        except CtcToolError as error:
            sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
