"""Short training runs on simulated data.

Modules that import TensorFlow are imported inside tests, so that collection stays fast.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import ctc_tool
from ctc_tool.config.parameters import resolve_training_settings
from ctc_tool.config.settings import Settings
from ctc_tool.io.ctc.labelled_sequence import open_labelled_dataset
from ctc_tool.metrics import Source
from ctc_tool.models.manifest import LINKER_FILE, NETWORK_WEIGHTS_FILE
from ctc_tool.models.registry import find_model
from ctc_tool.models.runtime.loading import load_segmentation_predictor
from ctc_tool.segmentation.segmenter import Segmenter
from ctc_tool.simulate import simulate
from ctc_tool.training.examples import load_examples
from ctc_tool.training.held_out import hold_out_block
from ctc_tool.training.sources import TrainingSequence

# Every test here imports TensorFlow.
pytestmark = pytest.mark.slow

# A network of widths 8-12, trained on simulated cells of diameter 16. It compiles and exports
# several times faster than `general`.
SMALL_MODEL = Path(__file__).parents[1] / "released/model-3"


@pytest.fixture(scope="module")
def held_out_movie():
    """A movie with two divisions, on which no model was trained."""
    return simulate(12, 128, 6, seed=13, diameter=16)


@pytest.fixture
def train(tmp_path):
    """Return a function that calls `train_model` with TOML `parameters`, and loads the model."""
    from ctc_tool.training.train import train_model

    def train(datasets, parameters="", name="model", **options):
        parameter_file = tmp_path / "parameters.toml"
        parameter_file.write_text(parameters)
        train_model(datasets, tmp_path / name, parameters=parameter_file, **options)
        return find_model(tmp_path / name)

    return train


def score_model(model_directory, movie, label_offset=(0, 0)):
    labels = ndimage.shift(movie.labels, (0, *label_offset), order=0)
    result = ctc_tool.track(movie.images, model=model_directory)
    assert result.metadata.frames_seen_in_training == 0
    return ctc_tool.score(result, Source.from_arrays(labels, movie.tracks)).scores


def subsample_labels(labels, step):
    """Return the label image with only every `step`-th object."""
    return labels * np.isin(labels, np.unique(labels)[1::step])


def test_training_from_scratch_gives_model_that_segments_and_links(
    dataset, held_out_movie, tmp_path, run_cli, monkeypatch
):
    # Three of eight frames are the shortest block whose hypotheses train the linker.
    monkeypatch.setattr("ctc_tool.training.held_out.HELD_OUT_FRACTION", 0.32)
    monkeypatch.setattr("ctc_tool.training.held_out.MAX_SEGMENTED_FRACTION", 0.5)
    # Fewer simulated errors and steps suffice for a linker of these easy movies.
    monkeypatch.setattr("ctc_tool.training.linker.MAX_COPIES", 1)
    monkeypatch.setattr("ctc_tool.training.classifier.MAX_STEPS", 500)
    parameter_file, directory = tmp_path / "parameters.toml", tmp_path / "model"
    parameter_file.write_text(
        "[training]\nsimulated_movies = 1\nsiamese_steps = 3\nsteps = 150\ncrop = 48\n"
        "mistake_share = 0.3\n[network]\nwidths = [8, 12]\ndiameter = 16"
    )
    options = "--sequences", "01", "2", "--out", directory, "--parameters", parameter_file
    exit_code, stdout, stderr = run_cli("train", dataset, *options)
    assert exit_code == 0, stderr
    model = find_model(directory)
    assert [sequence.name for sequence in model.manifest.trained_on] == ["Cells/01", "Cells/02"]
    assert model.settings.dataset.diameter == pytest.approx(16, rel=0.2)
    assert model.settings.segmentation.offset == (0, 0)
    assert "Cells/02" in (directory / "README.md").read_text()
    assert model.settings.network.outputs == ("foreground", "marker", "contact")
    assert stdout.startswith("SEG on 6 held-out frames")
    assert {path.name for path in directory.iterdir()} == {
        *model.manifest.checksums, "model.json", "README.md", "loss.png"
    }  # fmt: skip
    assert not any(bytes(tmp_path.parent) in path.read_bytes() for path in directory.iterdir())
    scores = score_model(directory, held_out_movie)
    assert scores["SEG"] > 0.85
    assert scores["DET"] > 0.95
    assert scores["LNK"] > 0.95
    assert scores["BC(1)"] == 1
    seen_frame_counts = [
        ctc_tool.track(dataset / sequence, model=directory).metadata.frames_seen_in_training
        for sequence in ("02", "03")
    ]
    assert seen_frame_counts == [8, 0]


def test_fine_tuning_on_sparse_partial_labels_does_not_suppress_unlabelled_cells(
    train, held_out_movie, tmp_path
):
    movie, directory = simulate(21, 160, 16, seed=3, diameter=16), tmp_path / "Sparse"
    for subdirectory in ("01", "01_GT/SEG"):
        (directory / subdirectory).mkdir(parents=True)
    for t in (0, 10, 20):
        image, labels = movie.frame(t)
        tifffile.imwrite(directory / f"01/t{t:03d}.tif", image)
        tifffile.imwrite(directory / f"01_GT/SEG/man_seg{t:03d}.tif", subsample_labels(labels, 4))
    model = train([directory], "[training]\nsteps = 80\ncrop = 48\nbatch = 4", parent=SMALL_MODEL)
    scores = score_model(model.directory, held_out_movie)
    assert scores["SEG"] > 0.85
    assert scores["DET"] > 0.95
    # Threshold tuning can compensate for suppressed cells, so also check the probabilities.
    predictor = load_segmentation_predictor(model, "cpu")
    maps = Segmenter(held_out_movie.images, predictor, model.settings, 16).predict_maps(0)
    assert maps.foreground[held_out_movie.labels[0] > 0].mean() / 255 > 0.85


def test_annotation_offset_is_fitted_only_for_single_dataset(
    train, dataset, held_out_movie, tmp_path
):
    directory = shutil.copytree(dataset, tmp_path / "Shifted", ignore=shutil.ignore_patterns("TRA"))
    for path in directory.glob("01_GT/SEG/*.tif"):
        tifffile.imwrite(path, ndimage.shift(tifffile.imread(path), (2, -1), order=0))
    parameters = "[training]\nsteps = 0\ncomplete = true"
    options = {"sequences": ["01"], "parent": SMALL_MODEL}

    model = train([directory], parameters, **options)
    assert model.settings.segmentation.offset == pytest.approx((2, -1), abs=0.15)
    aligned_seg, unaligned_seg = (
        score_model(path, held_out_movie, (2, -1))["SEG"] for path in (model.directory, SMALL_MODEL)
    )
    assert aligned_seg > unaligned_seg + 0.1
    datasets = [directory, shutil.copytree(directory, tmp_path / "Copy")]
    model = train(datasets, parameters, "pooled", **options)
    assert model.settings.segmentation.offset == (0, 0)


@pytest.mark.parametrize("should_merge", [True, False])
def test_held_out_frames_are_sampled_only_after_merge(dataset, tmp_path, should_merge):
    from ctc_tool.models.networks import build_network
    from ctc_tool.training.sampler import TrainingSampler

    (sequence,) = open_labelled_dataset(dataset, ["01"], "GT")
    settings = Settings.model_validate({"network": {"widths": [4]}, "training": {"crop": 32}})
    sources = [hold_out_block(TrainingSequence(sequence, 16, 0, is_complete=False))]
    assert sources[0].held_out_frames == (3, 4)
    examples, network = load_examples(sources, settings), build_network(settings.network)
    sentinel = 7
    for example in examples[0][3:5]:
        example.targets[:] = sentinel
    sampler = TrainingSampler(sources, examples, settings, network, tmp_path, should_merge)

    def is_held_out_frame_sampled(progress):
        sampler.update_data(progress)
        rng = np.random.default_rng(0)
        crops = np.concatenate([sampler.sample_batch(progress, rng)[1] for _ in range(10)])
        return any(np.allclose(crop, sentinel / 255) for crop in crops)

    validation_targets = [targets for _, targets in sampler.sample_validation_batches()]
    assert len(validation_targets) > 0
    assert np.allclose(validation_targets, sentinel / 255)
    assert not is_held_out_frame_sampled(0.7)
    assert is_held_out_frame_sampled(0.95) == should_merge
    assert (sampler.sample_validation_batches() == []) == should_merge
    # After the merge, validation must not use the network's later weights.
    network.weights[-1].assign(network.weights[-1] + 1)
    outputs = sampler.load_held_out_predictor().predict(np.zeros((1, 8, 8, 3), np.float32))
    assert np.allclose(outputs["marker"], 0 if should_merge else 1)


@pytest.mark.parametrize(
    ("label_step", "expected_change"),
    [(1, 1), (4, 0.5)],
    ids=["fully labelled", "mostly pseudo-labelled"],
)
def test_weights_are_averaged_with_parent_only_if_most_masks_are_pseudo_labels(
    train, sparse_dataset, monkeypatch, label_step, expected_change
):
    from ctc_tool.training.fit import TrainingHistory

    for path in sparse_dataset.glob("01_GT/SEG/*.tif"):
        tifffile.imwrite(path, subsample_labels(tifffile.imread(path), label_step))

    def increment_output_bias(network, *_, **__):
        network.weights[-1].assign(network.weights[-1] + 1)
        return TrainingHistory()

    monkeypatch.setattr("ctc_tool.training.network_training.fit_network", increment_output_bias)
    parent_bias, bias = (
        [*model.load_arrays(NETWORK_WEIGHTS_FILE).values()][-1]
        for model in (find_model(SMALL_MODEL), train([sparse_dataset], parent=SMALL_MODEL))
    )
    assert bias - parent_bias == pytest.approx(expected_change, abs=0.01)


def test_interrupted_training_resumes_to_same_weights(train, sparse_dataset, tmp_path, monkeypatch):
    from ctc_tool.training.fit import save_checkpoint

    # With partial labels, the batches depend on the pseudo-labels of an earlier step.
    for path in sparse_dataset.glob("01_GT/SEG/*.tif"):
        tifffile.imwrite(path, subsample_labels(tifffile.imread(path), 2))
    monkeypatch.setattr("ctc_tool.training.sampler.MIN_RELIABLE_JACCARD", 2)
    parameters = "[training]\nsteps = 7\ncrop = 32\nbatch = 2"
    saved_steps = []

    def copy_state_after_third_step(variables, history, path):
        save_checkpoint(variables, history, path)
        saved_steps.append(len(history.training_losses))
        if saved_steps[-1] == 3:  # The state that a killed process leaves.
            shutil.copytree(tmp_path / "uninterrupted", tmp_path / "resumed")

    monkeypatch.setattr("ctc_tool.training.fit.CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("ctc_tool.training.fit.save_checkpoint", copy_state_after_third_step)
    uninterrupted = train([sparse_dataset], parameters, "uninterrupted", parent=SMALL_MODEL)
    other_checkpoint = tmp_path / "resumed/.checkpoints/other-run/network.npz"
    other_checkpoint.parent.mkdir()
    other_checkpoint.touch()
    resumed = train([sparse_dataset], parameters, "resumed", parent=SMALL_MODEL)
    assert saved_steps == [*range(1, 8), *range(4, 8)]
    assert [*(tmp_path / "resumed/.checkpoints").glob("*/*")] == [other_checkpoint]

    parent = find_model(SMALL_MODEL)
    expected_weights, resumed_weights, parent_weights = (
        np.concatenate([*model.load_arrays(NETWORK_WEIGHTS_FILE).values()], axis=None)
        for model in (uninterrupted, resumed, parent)
    )
    np.testing.assert_allclose(resumed_weights, expected_weights, atol=1e-4, rtol=1e-3)
    assert np.abs(resumed_weights - parent_weights).mean() > 1e-3
    assert resumed.manifest.trained_on[0].name == "Sparse/01"
    assert resumed.manifest.trained_on[1:] == parent.manifest.trained_on
    # Without tracks, the parent's linker is reused.
    assert np.array_equal(
        resumed.load_arrays(LINKER_FILE)["link.hidden"],
        parent.load_arrays(LINKER_FILE)["link.hidden"],
    )


def test_lux_preset_trains_two_networks_within_time_limit(
    train, sparse_dataset, held_out_movie, monkeypatch
):
    # The preset does not affect the fitting of the linker, which would dominate the test's time.
    linker_model = find_model(SMALL_MODEL).load_linker()
    monkeypatch.setattr("ctc_tool.training.stages.select_linker", lambda *_: linker_model)
    monkeypatch.setattr("ctc_tool.training.stages.write_siamese_network", lambda *_: None)
    parameters = "[training]\ncrop = 32\nbatch = 1\n[network]\nwidths = [4, 4, 4]"
    model = train([sparse_dataset], parameters, method="lux", minutes=1e-6)
    assert "Training: 1 steps" in (model.directory / "README.md").read_text()
    # The height is not a multiple of the network's stride.
    result = ctc_tool.track(held_out_movie.images[:2, :99], model=model.directory, method="lux")
    assert result.metadata.settings["network"]["separate"]
    assert result.labels.shape == (2, 99, 128)


def test_lux_unet_has_published_layer_and_parameter_counts():
    from ctc_tool.models.networks import build_network

    settings = resolve_training_settings(None, "lux", None, None).network
    network = build_network(settings.model_copy(update={"separate": False}))
    assert sum(getattr(layer, "kernel_size", None) == (3, 3) for layer in network.layers) == 18
    assert round(network.count_params() / 1e6, 1) == 7.8
