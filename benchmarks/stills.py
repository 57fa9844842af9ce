"""Segmentation and diameter estimation on unseen sources: python -m benchmarks.stills [PART...]

Each still-image source is scored with the fold of `general` that was not trained on it.
Needs $CTC_DATA.
"""

import argparse
from collections.abc import Iterator
from statistics import fmean

import cv2
import numpy as np

import ctc_tool
from benchmarks.pretraining.images import measure_diameter
from benchmarks.sources import LEFT_OUT_STILLS, get_model_directory, open_sequence, read_stills
from benchmarks.usage import print_table_header, print_table_row
from benchmarks.validate import GENERAL_TEST_SEQUENCES
from ctc_tool.config.options import RunOptions
from ctc_tool.errors import InputError
from ctc_tool.metrics.matching import match_images
from ctc_tool.pipeline.resolve_config import resolve_run_config
from ctc_tool.training.sources import sample_evenly

IMAGE_COUNT = 8
# Each source is also resized to these cell diameters, in pixels.
RESIZED_DIAMETERS = (6, 12, 60, 200)
RESIZED_IMAGE_COUNT = 3
TOLERANCE = 0.2


def iterate_sources() -> Iterator[tuple[str, str]]:
    """Yield each source with the fold that left it out."""
    return ((source, fold) for fold, sources in LEFT_OUT_STILLS.items() for source in sources)


def compute_seg(image: np.ndarray, labels: np.ndarray, **options: object) -> float:
    """Return the SEG of one still; 0 if it is rejected."""
    try:
        return float(
            match_images(labels, ctc_tool.segment(image[None], **options)[0]).jaccard.mean()
        )
    except InputError:
        return 0


def score_segmentation() -> None:
    print_table_header("SEG", ["Source", "Estimated diameter", "True diameter"])
    rows = []
    for source, fold in iterate_sources():
        stills, model = read_stills(source)[:IMAGE_COUNT], get_model_directory(fold)
        estimated = fmean(compute_seg(*still, model=model) for still in stills)
        given = fmean(
            compute_seg(image, labels, model=model, diameter=measure_diameter(labels))
            for image, labels in stills
        )
        rows.append((estimated, given))
        print_table_row([source, f"{estimated:.3f}", f"{given:.3f}"])
    print_table_row(["Mean", *(f"{value:.3f}" for value in np.mean(rows, 0))])


def compute_diameter_ratio(frames: list[np.ndarray], true_diameter: float, fold: str) -> float:
    """Return the estimated diameter over the true one; NaN if the estimation fails."""
    config = resolve_run_config(RunOptions(get_model_directory(fold), device="cpu"))
    try:
        return config.resolve_diameter(frames) / true_diameter
    except InputError:
        return np.nan


def print_ratios(name: str, columns: list[list[float]]) -> None:
    """Print, per column, the median ratio and how many ratios are within `TOLERANCE`."""
    counts = [np.sum(np.abs(np.subtract(ratios, 1)) <= TOLERANCE) for ratios in columns]
    texts = (
        f"{np.median(np.nan_to_num(ratios)):.2f} ({count}/{len(ratios)})"
        for ratios, count in zip(columns, counts, strict=True)
    )
    print_table_row([name, *texts])


def score_diameters() -> None:
    print_table_header("Diameter", ["Source", "As stored", *map(str, RESIZED_DIAMETERS)])
    totals: list[list[float]] = [[] for _ in range(1 + len(RESIZED_DIAMETERS))]
    for source, fold in iterate_sources():
        stills = [(x, measure_diameter(labels)) for x, labels in read_stills(source)[:IMAGE_COUNT]]
        columns = [[compute_diameter_ratio([image], size, fold) for image, size in stills]]
        columns += [
            [
                compute_diameter_ratio([resize_image(image, diameter / size)], diameter, fold)
                for image, size in stills[:RESIZED_IMAGE_COUNT]
            ]
            for diameter in RESIZED_DIAMETERS
        ]
        totals = [total + ratios for total, ratios in zip(totals, columns, strict=True)]
        print_ratios(source, columns)
    print_ratios("All stills", totals)
    for names in GENERAL_TEST_SEQUENCES.values():
        for name in names:
            sequence = open_sequence(name)
            times = sample_evenly(sequence.segmented_frames, 7)
            diameter = np.median([measure_diameter(sequence.read_instance_masks(t)) for t in times])
            print_ratios(name, [[compute_diameter_ratio(sequence.movie, diameter, "general-c")]])


def resize_image(image: np.ndarray, scale: float) -> np.ndarray:
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image.astype(np.float32), None, None, scale, scale, interpolation)


PARTS = {"segmentation": score_segmentation, "diameter": score_diameters}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default all")
    for part in parser.parse_args().parts or PARTS:
        PARTS[part]()
