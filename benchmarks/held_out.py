"""Runs of a fold on a sequence that it was not trained on, scored against the gold truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import ctc_tool
from benchmarks.caching import cache_maps
from benchmarks.halves import write_dataset_half
from benchmarks.sources import EPIDERMIS, get_data_directory, get_model_directory
from ctc_tool.config.options import RunOptions
from ctc_tool.core.result import Result
from ctc_tool.io.images.movie import open_movie
from ctc_tool.metrics.evaluation import Evaluation
from ctc_tool.models.model import load_model
from ctc_tool.pipeline.track import track_movie


@dataclass(frozen=True)
class HeldOutRun:
    sequence_name: str
    model_name: str
    result: Result
    evaluation: Evaluation

    def judge_links(self) -> np.ndarray:
        """Return (2, n): each link's confidence, and 1 if it and its cells are in the truth."""
        lineage = self.result.lineage
        keys = {
            node: (lineage.nodes[node]["t"], track.label)
            for track in self.result.tracks
            for node in track.nodes
        }
        errors = self.evaluation.errors
        wrong_cells = {(e.frame, e.labels[0]) for e in errors if e.kind in ("FP", "NS")}
        wrong_targets = {(e.target_frame, e.labels[1]) for e in errors if e.kind == "ED"}
        return np.transpose(
            [
                (confidence, keys[b] not in wrong_targets and not {keys[a], keys[b]} & wrong_cells)
                for a, b, confidence in lineage.edges(data="confidence")
            ]
        )


def track_held_out(
    sequence_name: str,
    model_name: str,
    work_directory: Path,
    set: Sequence[str] = (),
    **options: object,
) -> HeldOutRun:
    """Segment and link as `run` does. `set` and `options` are fields of `RunOptions`."""
    directory, number = prepare_sequence(sequence_name, work_directory)
    model = load_model(get_model_directory(model_name))
    # The offset in a dataset's parameter file was measured on all its frames.
    offset = f"segmentation.offset={list(model.settings.segmentation.offset)}"
    run_options = RunOptions(model.directory, set=[offset, *set], **options)
    with cache_maps(work_directory, model, sequence_name):
        movie = open_movie(directory / number)
        result = track_movie(movie, run_options, None, directory.name, number)
    return _score_run(sequence_name, model_name, result, directory / f"{number}_GT")


def link_held_out(sequence_name: str, model_name: str, work_directory: Path) -> HeldOutRun:
    """Link the masks of `NN_ERR_SEG`."""
    directory, number = prepare_sequence(sequence_name, work_directory)
    masks, model = directory / f"{number}_ERR_SEG", get_model_directory(model_name)
    if directory.name == EPIDERMIS:
        result = ctc_tool.link(masks, model=model)
    else:
        result = ctc_tool.track(directory / number, masks, model=model)
    return _score_run(sequence_name, model_name, result, directory / f"{number}_GT")


def prepare_sequence(name: str, work_directory: Path) -> tuple[Path, str]:
    """Return the dataset directory and the number of `DATASET/NN`, or of `DATASET/NN:HALF`."""
    path, _, half = name.partition(":")
    dataset, number = path.split("/")
    directory = get_data_directory() / ("more" if dataset == EPIDERMIS else "") / dataset
    return write_dataset_half(directory, half, work_directory) if half else directory, number


def _score_run(sequence_name: str, model_name: str, result: Result, truth: Path) -> HeldOutRun:
    if result.metadata.frames_seen_in_training:
        raise ValueError(f"{model_name} was trained on frames of {sequence_name}.")
    return HeldOutRun(sequence_name, model_name, result, ctc_tool.score(result, truth))
