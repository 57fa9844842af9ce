"""Loading of each source as training images, through a disk cache."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.caching import load_cached
from benchmarks.pretraining.images import (
    Target,
    TrainingImage,
    build_training_image,
    measure_diameter,
)
from benchmarks.sources import FIELD_OF_INTEREST, GOWT1, HELA, SIM, open_sequence, read_stills
from ctc_tool.simulate.clips import Clip, simulate_clip
from ctc_tool.simulate.clips.fields import REFERENCE_DIAMETER, draw_log_uniform
from ctc_tool.training.sources import TrainingSequence, sample_evenly

NUCLEAR_SOURCES = ("dsb2018", "deepcell2016_nuclei", SIM, GOWT1, HELA)
MOVIE_FRAME_COUNT = 24
# The probability of each range of simulated cell diameters in pixels.
CLIP_DIAMETER_RANGES = {(18, 34): 0.66, (5, 18): 0.15, (34, 110): 0.19}
CLIPS_PER_SOURCE = 800


def load_source(name: str, cache_directory: Path) -> list[TrainingImage]:
    """Load `clips-N`, a sequence as `open_sequence` names it, or a still-image source."""
    return load_cached(cache_directory, name, partial(_read_source, name))


def _read_source(name: str) -> list[TrainingImage]:
    target: Target = "either" if name.startswith(NUCLEAR_SOURCES) else "cells"
    if name.startswith("clips-"):
        return _simulate_images(int(name.removeprefix("clips-")))
    if "/" in name:
        return _read_movie_images(name, target)
    return [
        build_training_image([image], labels, target, REFERENCE_DIAMETER)
        for image, labels in read_stills(name)
    ]


def draw_clip(seed: int) -> tuple[Clip, float]:
    """Return the clip of `seed` and its nominal cell diameter, drawn at random."""
    rng = np.random.default_rng([7, seed])
    bounds = rng.choice(list(CLIP_DIAMETER_RANGES), p=list(CLIP_DIAMETER_RANGES.values()))
    diameter = draw_log_uniform(rng, *bounds)
    return simulate_clip(seed, diameter), diameter


def _simulate_images(source_index: int) -> list[TrainingImage]:
    images = []
    for seed in range(source_index * CLIPS_PER_SOURCE, (source_index + 1) * CLIPS_PER_SOURCE):
        clip, diameter = draw_clip(seed)
        target: Target = "either" if clip.nuclei is clip.cells else "cells"
        images.append(build_training_image(clip.frames, clip.cells, target, diameter))
        if target == "cells" and clip.nuclei is not None and clip.nuclei.any():
            images.append(build_training_image(clip.frames, clip.nuclei, "nuclei", diameter))
    return images


def _read_movie_images(name: str, target: Target) -> list[TrainingImage]:
    sequence = open_sequence(name)
    movie, field_of_interest = sequence.movie, FIELD_OF_INTEREST[name.split("/")[0]]
    images = []
    for t in sample_evenly(sequence.segmented_frames, MOVIE_FRAME_COUNT):
        diameter = measure_diameter(sequence.read_instance_masks(t))
        source = TrainingSequence(sequence, diameter, field_of_interest, is_complete=False)
        annotation = source.build_annotation(t)
        frames = [movie[int(index)] for index in np.clip([t - 1, t, t + 1], 0, len(movie) - 1)]
        images.append(
            build_training_image(frames, annotation.instance_masks, target, diameter, annotation)
        )
    return images
