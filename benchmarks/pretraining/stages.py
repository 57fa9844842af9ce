"""The training stages of `general` and its folds: python -m benchmarks.pretraining.stages

Writes WORK/STAGE.npz, the network's weights. Needs $CTC_DATA.
"""

import argparse
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.pretraining.crops import CropSampler
from benchmarks.pretraining.loading import load_source
from benchmarks.pretraining.loss import OUTPUTS, compute_loss
from benchmarks.sources import (
    DIC,
    FOLDS_DIRECTORY,
    GOWT1,
    HELA,
    HELD_OUT_STILLS,
    LEFT_OUT_STILLS,
    PSC,
    SIM,
    U373,
)
from ctc_tool.config.settings import NetworkSettings, TrainingSettings
from ctc_tool.models.backend import keras
from ctc_tool.models.manifest import NETWORK_WEIGHTS_FILE
from ctc_tool.models.networks import build_network
from ctc_tool.training.fit import fit_network
from ctc_tool.training.parent_network import load_parent_network

NETWORK = NetworkSettings(log_input=True, target_input=True, outputs=OUTPUTS)
# The fold of 0.3.0's `general`. It has seen `FIRST_MOVIES` and simulated clips, but no stills.
INITIAL_MODEL = "general-first"
BATCH_SIZE = 16
# The sampling weight of each source.
STILLS = {
    "cellpose_cyto_sample": 7,
    "deepcell2016_ecoli": 2.5,
    "deepcell2016_nuclei": 1.5,
    "deepcell2016_phase": 5,
    "dsb2018_fluo": 7,
    "dsb2018_stained": 3,
    "livecell": 5.5,
    "usiigaci_3t3": 5,
    "vicar_qpi": 3.5,
    "yeastvision_modelmasks": 1.5,
}
FIRST_MOVIES = {f"{DIC}/01": 4, f"{SIM}/01:first": 1.5, f"{SIM}/02:first": 2.5, f"{PSC}/01": 4}
SECOND_MOVIES = {f"{DIC}/02": 3, f"{SIM}/01:second": 1, f"{SIM}/02:second": 2, f"{PSC}/02": 3}
OTHER_MOVIES = {f"{GOWT1}/01": 2.5, f"{HELA}/01": 3, f"{U373}/01": 3}


@dataclass(frozen=True)
class Stage:
    """One run of the optimizer, from the mean of the weights of `parents`."""

    parents: tuple[str, ...]
    sources: dict[str, float]
    steps: int
    learning_rates: tuple[float, float]


def create_fold_stage(name: str, movies: dict[str, float]) -> Stage:
    stills = {key: 1.3 * value for key, value in STILLS.items() if key not in LEFT_OUT_STILLS[name]}
    sources = {"clips-0": 12, "clips-1": 24, **stills, **FIRST_MOVIES, **movies}
    return Stage(("base",), sources, 2200, (2.5e-3, 3e-5))


STAGES = {
    "base": Stage((), {"clips-0": 60, **FIRST_MOVIES}, 4000, (4e-3, 1e-3)),
    "general-a": create_fold_stage("general-a", OTHER_MOVIES),
    "general-b": create_fold_stage("general-b", OTHER_MOVIES),
    "general-c": create_fold_stage("general-c", {}),
    "general": Stage(
        tuple(LEFT_OUT_STILLS),
        {"clips-0": 17, "clips-1": 17, **STILLS, **FIRST_MOVIES, **SECOND_MOVIES, **OTHER_MOVIES},
        3000,
        (2e-3, 3e-5),
    ),
}


def read_weights(path: Path) -> list[np.ndarray]:
    with np.load(path) as arrays:
        return [arrays[f"arr_{index}"].astype(np.float32) for index in range(len(arrays))]


def create_initial_network() -> keras.Model:
    """Return the network of `INITIAL_MODEL`, with zero weights for the added inputs and outputs."""
    weights = read_weights(FOLDS_DIRECTORY / INITIAL_MODEL / NETWORK_WEIGHTS_FILE)
    weights[0] = np.pad(weights[0], [(0, 0), (0, 0), (0, 2), (0, 0)])
    network = load_parent_network(weights, NetworkSettings(), NETWORK)
    *weights, bias = network.get_weights()
    bias[OUTPUTS.index("log_size") :: len(OUTPUTS)] = 0
    network.set_weights([*weights, bias])
    return network


def train_stage(name: str, work_directory: Path) -> None:
    """Train the stage `name`, whose parents must be finished. Resumes from a checkpoint."""
    stage, sources = STAGES[name], []
    for source, weight in stage.sources.items():
        images = load_source(source, work_directory)
        if source in STILLS and name in LEFT_OUT_STILLS:
            del images[HELD_OUT_STILLS]
        sources.append((weight, images))
    if stage.parents:
        parents = [read_weights(work_directory / f"{parent}.npz") for parent in stage.parents]
        network = build_network(NETWORK)
        network.set_weights([np.mean(arrays, 0) for arrays in zip(*parents, strict=True)])
    else:
        network = create_initial_network()
    initial_rate, final_rate = stage.learning_rates
    fit_network(
        network,
        CropSampler(sources, NETWORK, BATCH_SIZE).sample_batch,
        TrainingSettings(
            steps=stage.steps, learning_rate=initial_rate, final_learning_rate=final_rate
        ),
        work_directory / f"{name}.checkpoint.npz",
        seed=list(STAGES).index(name),
        loss=compute_loss,
    )
    np.savez(work_directory / f"{name}.npz", *network.get_weights())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    parser.add_argument("stages", nargs="+", choices=STAGES, metavar="STAGE")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    arguments.work_directory.mkdir(exist_ok=True)
    for stage_name in arguments.stages:
        train_stage(stage_name, arguments.work_directory)
