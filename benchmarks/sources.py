"""The labelled data in $CTC_DATA that the shipped models and their folds are trained on."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from ctc_tool.io.ctc.labelled_sequence import (
    LabelledSequence,
    compact_labels,
    open_labelled_dataset,
)
from ctc_tool.io.ctc.sequence_parts import select_frame_range
from ctc_tool.io.ctc.track_file import read_track_file
from ctc_tool.io.images.movie import open_movie
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY

FOLDS_DIRECTORY = Path(__file__).parent / "folds"
DIC, SIM, PSC = "DIC-C2DH-HeLa", "Fluo-N2DH-SIM+", "PhC-C2DL-PSC"
GOWT1, HELA, U373 = "Fluo-N2DH-GOWT1", "Fluo-N2DL-HeLa", "PhC-C2DH-U373"
EPIDERMIS = "epidermis"
FIELD_OF_INTEREST = {DIC: 50, SIM: 0, PSC: 25, GOWT1: 50, HELA: 25, U373: 50}
# The median cell diameter in pixels.
DIAMETERS = {DIC: 114.7, SIM: 47.7, PSC: 12.8, GOWT1: 60.4, HELA: 26.1, U373: 69.9}
# The still-image sources with true masks that each fold of `general` is not trained on.
LEFT_OUT_STILLS = {
    "general-a": ("deepcell2016_ecoli", "dsb2018_fluo", "usiigaci_3t3"),
    "general-b": ("cellpose_cyto_sample", "deepcell2016_nuclei", "livecell"),
    "general-c": ("deepcell2016_phase", "dsb2018_stained", "vicar_qpi"),
}
# Of the other sources, a fold is not trained on the stills at these indices.
HELD_OUT_STILLS = slice(7, None, 8)


def get_data_directory() -> Path:
    return Path(os.environ["CTC_DATA"]).absolute()


def open_sequence(name: str) -> LabelledSequence:
    """Open `DATASET/NN`, or a part of it: `DATASET/NN:first`, `:second` or `:START-STOP`."""
    path, _, part = name.partition(":")
    dataset, number = path.split("/")
    if dataset == EPIDERMIS:
        sequence = _open_epidermis()
    else:
        (sequence,) = open_labelled_dataset(get_data_directory() / dataset, [number], "GT+ST")
    if dataset == GOWT1:
        silver_directory = get_data_directory() / f"more/{GOWT1}-01_ST/SEG"
        sequence = replace(sequence, silver=_create_readers(silver_directory))
    if not part:
        return sequence
    frame_count = len(sequence.movie)
    halves = {"first": f"0-{frame_count // 2}", "second": f"{frame_count // 2}-{frame_count}"}
    return select_frame_range(sequence, *map(int, halves.get(part, part).split("-")))


def _open_epidermis() -> LabelledSequence:
    """Its markers are full masks. It has no images, so the shuffled masks stand in for them."""
    directory = get_data_directory() / "more" / EPIDERMIS
    readers = _create_readers(directory / "01_GT/TRA")
    tracks = read_track_file(directory / "01_GT/TRA/man_track.txt")
    movie = open_movie(directory / "01_ERR_SEG")
    return LabelledSequence(EPIDERMIS, "01", movie, readers, markers=readers, tracks=tracks)


def _create_readers(directory: Path) -> dict:
    paths = sorted(directory.glob("*.tif"))
    return {t: partial(tifffile.imread, path) for t, path in enumerate(paths)}


def get_model_directory(name: str) -> Path:
    """Return the directory of a shipped model, or of a fold."""
    return (WEIGHTS_DIRECTORY if name in (*DIAMETERS, "general") else FOLDS_DIRECTORY) / name


def read_stills(source: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the (image, labels) pairs of a still-image source, in file name order."""
    mask_paths = sorted((get_data_directory() / "stills" / source).glob("*_masks.tif"))
    return [
        (
            tifffile.imread(path.with_name(path.name.replace("_masks", ""))),
            compact_labels(tifffile.imread(path)),
        )
        for path in mask_paths
    ]
