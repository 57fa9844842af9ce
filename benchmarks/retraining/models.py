"""Rebuild shipped models and folds: python -m benchmarks.retraining.models WORK STAGE NAME...

NAME is a directory of weights/ or benchmarks/folds/. Needs $CTC_DATA. docs/models.md gives the
order of the stages.
"""

import argparse
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.retraining.linkers import fit_recipe_classifier, fit_recipe_linker
from benchmarks.retraining.model_card import format_model_card
from benchmarks.retraining.recipes import (
    DIVISION_BIASES,
    GENERAL_THRESHOLDS,
    LINKER_RECIPES,
    NETWORK_RECIPES,
    LinkerRecipe,
    list_still_examples,
)
from benchmarks.sources import get_model_directory, open_sequence, read_stills
from ctc_tool.config.settings import Settings, TrackingSettings
from ctc_tool.models.linker_model import LinkerModel, serialize_linker
from ctc_tool.models.manifest import (
    LINKER_FILE,
    NETWORK_LITERT_FILE,
    NETWORK_WEIGHTS_FILE,
    SIAMESE_FILE,
    TrainedSequence,
    write_manifest,
)
from ctc_tool.models.model import Model, load_model
from ctc_tool.training.model_card import CARD_FILE
from ctc_tool.training.model_settings import update_section
from ctc_tool.utils.hashing import fingerprint_frame


def open_model(name: str) -> Model:
    return load_model(get_model_directory(name))


def describe_sources(names: Iterable[str]) -> list[TrainedSequence]:
    """Return the manifest's entries for sequences and still-image sources."""
    entries = []
    for name in names:
        if "/" in name:
            sequence = open_sequence(name)
            name, truth, frames = sequence.name, sequence.truth, sequence.movie
        else:
            truth, frames = "GT", [image for image, _ in read_stills(name)]
        fingerprints = " ".join(map(fingerprint_frame, frames))
        entries.append(TrainedSequence(name=name, truth=truth, fingerprints=fingerprints))
    return entries


def write_model(
    name: str, settings: Settings, linker: LinkerModel, trained_on: list[TrainedSequence]
) -> None:
    """Write the linker, the card and the manifest. Entries of one source are merged."""
    merged: dict[str, TrainedSequence] = {}
    for entry in trained_on:
        previous = merged.get(entry.name, entry).fingerprints.split()
        fingerprints = " ".join(dict.fromkeys([*previous, *entry.fingerprints.split()]))
        merged[entry.name] = entry.model_copy(update={"fingerprints": fingerprints})
    directory, trained_on = get_model_directory(name), list(merged.values())
    directory.mkdir(exist_ok=True)
    np.savez_compressed(directory / LINKER_FILE, allow_pickle=False, **serialize_linker(linker))
    (directory / CARD_FILE).write_text(format_model_card(name, settings, trained_on), "utf-8")
    write_manifest(directory, settings, trained_on)


def write_network(
    name: str, network: object, settings: Settings, parent: Model, sources: Iterable[str]
) -> None:
    """Write a model with the Keras `network`, and with the linker of `parent` until its own."""
    from ctc_tool.training.export import save_litert, save_weights

    directory, linker = get_model_directory(name), parent.load_linker()
    directory.mkdir(exist_ok=True)
    if not (directory / SIAMESE_FILE).exists():
        shutil.copyfile(parent.get_file_path(SIAMESE_FILE), directory / SIAMESE_FILE)
    save_weights(network, directory / NETWORK_WEIGHTS_FILE)
    save_litert(network, directory / NETWORK_LITERT_FILE)
    write_model(name, settings, linker, describe_sources(sources) + parent.manifest.trained_on)


def rebuild_network(name: str, work_directory: Path) -> None:
    from benchmarks.pretraining.stages import read_weights
    from benchmarks.retraining.networks import fine_tune_network
    from ctc_tool.training.parent_network import load_parent_network

    recipe = NETWORK_RECIPES[name]
    parent = open_model(recipe.parent or name)
    settings = parent.settings
    for section, values in recipe.settings.items():
        settings = update_section(settings, section, **values)
    weights = read_weights(parent.get_file_path(NETWORK_WEIGHTS_FILE))
    network = load_parent_network(weights, parent.settings.network, settings.network)
    fine_tune_network(network, settings, recipe.sequences, work_directory / name / "checkpoint.npz")
    write_network(name, network, settings, parent, recipe.sequences)


def import_pretrained_network(name: str, work_directory: Path) -> None:
    """Turn the weights of a stage of `benchmarks.pretraining` into a model."""
    from benchmarks.pretraining.stages import INITIAL_MODEL, NETWORK, STAGES, read_weights
    from ctc_tool.models.networks import build_network

    network = build_network(NETWORK)
    network.set_weights(read_weights(work_directory / f"{name}.npz"))
    parent = open_model(INITIAL_MODEL)
    settings = Settings(network=NETWORK, training=parent.settings.training)
    settings = update_section(settings, "segmentation", **GENERAL_THRESHOLDS)
    sources = [source for source in STAGES[name].sources if not source.startswith("clips")]
    write_network(name, network, settings, parent, sources)


def rebuild_classifier(name: str, work_directory: Path) -> None:
    """Fit only the hypothesis classifier of a fold of `general`, which suffices for stills."""
    model, recipe = open_model(name), LinkerRecipe([], [], [], list_still_examples(name))
    linker = model.load_linker() | {"hypothesis": fit_recipe_classifier(recipe, work_directory)}
    write_model(name, model.settings, linker, model.manifest.trained_on)


def rebuild_linker(name: str, work_directory: Path) -> None:
    recipe, has_network = LINKER_RECIPES[name], not name.startswith("masks")
    model = open_model(name if has_network else "general")
    settings, trained_on = model.settings, model.manifest.trained_on if has_network else []
    if isinstance(recipe, str):
        parent = open_model(recipe)
        linker, trained_on = parent.load_linker(), trained_on + parent.manifest.trained_on
    else:
        linker = model.load_linker() | fit_recipe_linker(recipe, work_directory)
        names = [*recipe.own_masks, *recipe.other_masks, *(name for name, _ in recipe.hypotheses)]
        trained_on = trained_on + describe_sources(
            name for name in dict.fromkeys(names) if "/" in name
        )
    bias = next((value for key, value in DIVISION_BIASES.items() if name.startswith(key)), 0)
    settings = settings.model_copy(update={"tracking": TrackingSettings(division_bias=bias)})
    write_model(name, settings, linker, trained_on)


STAGES = {
    "pretrained": import_pretrained_network,
    "network": rebuild_network,
    "classifier": rebuild_classifier,
    "linker": rebuild_linker,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("names", nargs="+", metavar="NAME")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with threadpool_limits(1, "blas"):
        for model_name in arguments.names:
            STAGES[arguments.stage](model_name, arguments.work_directory)
