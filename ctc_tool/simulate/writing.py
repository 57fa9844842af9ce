"""Writing of a simulation in the Cell Tracking Challenge's directory layout."""

from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_directory
from ctc_tool.io.ctc.ground_truth import write_ground_truth_frame
from ctc_tool.io.ctc.layout import (
    FRAME_PREFIX,
    MARKER_DIRECTORY,
    RESULT_MASK_PREFIX,
    TRUTH_TRACK_FILE,
)
from ctc_tool.io.ctc.track_file import format_track_file
from ctc_tool.io.images.labels import write_labels
from ctc_tool.simulate.simulation import Simulation
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress

# The nominal pixel size of a 3D movie in micrometres, through which files declare the anisotropy.
VOLUME_PIXEL_SIZE = 0.5


def write_simulation(simulation: Simulation, dataset_directory: Path, sequence: str = "01") -> None:
    """Write `NN`, `NN_GT/TRA`, `NN_GT/SEG` and `NN_ERR_SEG`, rendering frames on demand.

    `NN_ERR_SEG` contains the ground-truth masks, with the labels permuted in each frame.

    Args:
        simulation: The movie to write.
        dataset_directory: The parent of the new directories. Its other entries are kept.
        sequence: The sequence name, `NN`.

    Raises:
        InputError: One of the sequence's directories exists. Nothing is written.
    """
    dataset_directory = Path(dataset_directory)
    for name in (sequence, f"{sequence}_ERR_SEG", f"{sequence}_GT"):
        if (dataset_directory / name).exists():
            raise InputError(
                f"{dataset_directory / name} exists. Remove it or choose another directory."
            )
    with atomic_write_directory(
        dataset_directory,
        is_previous_output=lambda directory: True,  # It may contain other sequences.
        should_keep=lambda entry: True,
        completion_markers=sequence,
    ) as staging_directory:
        write_frame = partial(_write_frame, simulation, staging_directory / sequence)
        frames = range(len(simulation))
        list(track_progress(map_in_order(write_frame, frames), "Writing frames", len(frames)))
        track_file = staging_directory / f"{sequence}_GT" / MARKER_DIRECTORY / TRUTH_TRACK_FILE
        track_file.write_text(format_track_file(simulation.tracks))


def _write_frame(simulation: Simulation, sequence_directory: Path, t: int) -> None:
    image, labels = simulation.frame(t)
    visible_labels = simulation.states[t]["label"]
    label_permutation = np.zeros(visible_labels.max(initial=0) + 1, labels.dtype)
    rng = np.random.default_rng([simulation.seed, 3, t])
    label_permutation[visible_labels] = 1 + rng.permutation(len(visible_labels))
    digit_count = max(3, len(str(len(simulation) - 1)))
    frame_number = f"{t:0{digit_count}}"
    write_ground_truth_frame(Path(f"{sequence_directory}_GT"), frame_number, labels)
    mask_directory = Path(f"{sequence_directory}_ERR_SEG")
    for directory in (sequence_directory, mask_directory):
        directory.mkdir(exist_ok=True)
    mask_path = mask_directory / f"{RESULT_MASK_PREFIX}{frame_number}.tif"
    write_labels(mask_path, label_permutation[labels])
    image_path = sequence_directory / f"{FRAME_PREFIX}{frame_number}.tif"
    if image.ndim == 2:
        write_labels(image_path, image)
        return
    z_spacing = VOLUME_PIXEL_SIZE * simulation.anisotropy
    tifffile.imwrite(
        image_path,
        image,
        imagej=True,
        resolution=(1 / VOLUME_PIXEL_SIZE,) * 2,
        metadata={"axes": "ZYX", "unit": "um", "spacing": z_spacing},
    )
