"""Lux and Matula's four experiments, with a small lean network: python -m benchmarks.lux

Each variant is trained on DIC-C2DH-HeLa 01, tuned there, and scored on 02. Needs $CTC_DATA.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import ctc_tool
from benchmarks.sources import DIC
from benchmarks.usage import print_table_header, print_table_row
from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import resolve_training_settings
from ctc_tool.config.settings import Settings
from ctc_tool.io.ctc.datasets import find_dataset
from ctc_tool.io.ctc.labelled_sequence import open_labelled_dataset
from ctc_tool.io.images.movie import open_movie
from ctc_tool.models.backend import keras
from ctc_tool.models.manifest import NETWORK_LITERT_FILE, write_manifest
from ctc_tool.models.networks import build_network
from ctc_tool.models.outputs import list_segmentation_outputs
from ctc_tool.models.runtime.litert import LiteRTPredictor
from ctc_tool.pipeline.track import track_movie
from ctc_tool.training.batches import sample_batch
from ctc_tool.training.examples import load_examples
from ctc_tool.training.export import save_litert
from ctc_tool.training.fit import fit_network
from ctc_tool.training.sources import TrainingSequence
from ctc_tool.training.tune import predict_samples, tune_thresholds

DIAMETER = 110
# A smaller network and shorter schedule than the paper's, with its targets, weights and watershed.
BASE_OVERRIDES = {
    "dataset": {"diameter": DIAMETER},
    "network": {"architecture": "lean", "widths": (24, 32, 48), "rescale": True, "separate": False},
    "training": {
        "steps": 600,
        "crop": 80,
        "optimiser": "muon",
        "learning_rate": 8e-3,
        "weight_d": 5,
    },
}
NO_AFFINE_AUGMENTATION = {"rigid": False, "scale": (1, 1)}
# (experiment, variant, overrides of [training], overrides of [network])
VARIANTS: list[tuple[str, str, dict, dict]] = [
    ("Augmentation", "none", NO_AFFINE_AUGMENTATION, {}),
    ("Augmentation", "elastic", NO_AFFINE_AUGMENTATION | {"elastic": True}, {}),
    ("Augmentation", "elastic, rigid and scale", {"elastic": True}, {}),
    *(("Markers", f"k = {k}", {"k": k}, {}) for k in (0.2, 0.4, 0.6)),
    ("Markers", "weak", {"markers": "weak", "k": 0}, {}),
    ("Networks", "two", {}, {"separate": True}),
]


@cache
def load_training_sequence() -> TrainingSequence:
    (sequence,) = open_labelled_dataset(find_dataset(DIC), ["01"], "GT+ST")
    return TrainingSequence(sequence, DIAMETER, field_of_interest=50, is_complete=False)


def train_variant(directory: Path, training_overrides: dict, network_overrides: dict) -> Path:
    """Train and tune a segmentation-only model in `directory`, and return that directory."""
    values = resolve_training_settings(None, "lux", None, None).model_dump(exclude_unset=True)
    for layer in (BASE_OVERRIDES, {"training": training_overrides, "network": network_overrides}):
        for section, overrides in layer.items():
            values[section] = values.get(section, {}) | overrides
    settings, source = Settings.model_validate(values), load_training_sequence()
    keras.utils.set_random_seed(0)
    network = build_network(settings.network)
    batch_source = partial(sample_batch, load_examples([source], settings), settings)
    fit_network(network, batch_source, settings.training, directory / "checkpoint.npz")
    save_litert(network, directory / NETWORK_LITERT_FILE)
    predictor = LiteRTPredictor(
        directory / NETWORK_LITERT_FILE, list_segmentation_outputs(settings.network)
    )
    segmentation = tune_thresholds(predict_samples([source], predictor, settings), settings)
    write_manifest(directory, settings.model_copy(update={"segmentation": segmentation}), [])
    return directory


def score_model(model_directory: Path, flood: str = "foreground") -> list[str]:
    """Return the formatted SEG and DET of sequence 02, with `segmentation.flood` set to `flood`."""
    parameter_file = model_directory / "flood.toml"
    parameter_file.write_text(f'[segmentation]\nflood = "{flood}"')
    dataset, options = find_dataset(DIC), RunOptions(model_directory, "lux", parameter_file)
    result = track_movie(open_movie(dataset / "02"), options, None, DIC, "02")
    scores = ctc_tool.score(result, dataset / "02_GT").scores
    return [f"{scores[name]:.3f}" for name in ("SEG", "DET")]


if __name__ == "__main__":
    print_table_header("Lux and Matula's experiments", ["Experiment", "Variant", "SEG", "DET"])
    with tempfile.TemporaryDirectory() as temporary_directory:
        reference = train_variant(Path(temporary_directory) / "reference", {}, {})
        print_table_row(
            ["Reference", "rigid and scale, predicted, k = 0.8, one", *score_model(reference)]
        )
        print_table_row(["Segmentation function", "distance", *score_model(reference, "distance")])
        for experiment, variant, *overrides in VARIANTS:
            model_directory = train_variant(Path(temporary_directory) / variant, *overrides)
            print_table_row([experiment, variant, *score_model(model_directory)])
