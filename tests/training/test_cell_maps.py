"""The contact and division targets."""

import numpy as np
import pytest

from ctc_tool.config.settings import Settings
from ctc_tool.io.ctc.labelled_sequence import open_labelled_dataset
from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.training.batches import sample_batch
from ctc_tool.training.cell_maps import compute_cell_maps, find_division_labels
from ctc_tool.training.examples import load_examples
from ctc_tool.training.sources import TrainingSequence
from ctc_tool.training.targets import TRAINABLE_OUTPUTS, list_target_channels

CHANNELS = list_target_channels(TRAINABLE_OUTPUTS)


def create_settings(target="cells", **network):
    network |= {"rescale": False, "outputs": TRAINABLE_OUTPUTS}
    return Settings.model_validate(
        {"network": network, "training": {"crop": 32}, "segmentation": {"target": target}}
    )


def load_sequence_examples(directory, settings):
    (sequence,) = open_labelled_dataset(directory, ["01"], "GT")
    return load_examples([TrainingSequence(sequence, 16, 0, False)], settings)[0]


def test_contact_is_one_at_shared_outline_and_falls_with_gap():
    labels = np.zeros((20, 70), np.uint8)
    labels[5:15, 5:15], labels[5:15, 15:25], labels[5:15, 27:37], labels[5:15, 50:60] = 1, 2, 3, 4
    contact = compute_cell_maps(labels, 25, 0).contact[10]
    # The range is 0.16 * 25 = 4 pixels.
    assert contact[11:19] == pytest.approx([0.25, 0.5, 0.75, 1, 1, 0.75, 0.5, 0.25])
    assert contact[24:28] == pytest.approx([0.5] * 4)
    assert not contact[:10].any()
    assert not contact[31:].any()


def test_division_labels_exclude_gap_closing():
    lines = [(1, 0, 2, 0), (2, 3, 5, 1), (3, 4, 5, 1), (4, 0, 1, 0), (5, 3, 5, 4)]
    labels = find_division_labels([TrackLine(*line) for line in lines])
    assert labels == {2: ([1], []), 3: ([], [2]), 4: ([], [3])}


def test_division_targets_cover_mother_and_daughters(tmp_path):
    movie = simulate(12, 128, 6, seed=13, diameter=16)
    write_simulation(movie, tmp_path, "01")
    examples = load_sequence_examples(tmp_path, create_settings())
    mothers, daughters = np.zeros((2, *movie.labels.shape), bool)
    for track in movie.tracks:
        if track.parent:
            mothers[track.begin - 1] |= movie.labels[track.begin - 1] == track.parent
            daughters[track.begin] |= movie.labels[track.begin] == track.label
    assert mothers.any()
    targets = np.array([example.targets for example in examples])
    assert np.array_equal(targets[..., CHANNELS.index("mother")], 255 * mothers)
    assert np.array_equal(targets[..., CHANNELS.index("daughter")], 255 * daughters)
    assert targets[..., CHANNELS.index("division_weight")].all()


def test_division_weight_is_zero_without_lineage(sparse_dataset):
    for example in load_sequence_examples(sparse_dataset, create_settings()):
        assert not example.targets[..., CHANNELS.index("division_weight")].any()


@pytest.mark.parametrize(("target", "flag"), [("cells", 0), ("nuclei", 1)])
def test_batch_has_log_of_augmented_frame_and_target_flag(dataset, target, flag):
    settings = create_settings(target, log_input=True, target_input=True)
    examples = load_sequence_examples(dataset, settings)
    inputs, targets = sample_batch([examples], settings, 0, np.random.default_rng(0))
    assert (inputs.shape, targets.shape) == ((8, 32, 32, 5), (8, 32, 32, len(CHANNELS)))
    frame = inputs[..., 1]
    expected_log = np.sign(frame) * np.log1p(10 * np.abs(frame)) / 2
    np.testing.assert_allclose(inputs[..., 3], expected_log, atol=1e-5)
    assert (inputs[..., 4] == flag).all()


def test_time_is_not_reversed_for_division_outputs(dataset):
    settings = create_settings()
    example = load_sequence_examples(dataset, settings)[3]
    for value, frame in enumerate(example.frames):
        frame[:] = value
    for seed in range(4):
        inputs, _ = sample_batch([[example]], settings, 0, np.random.default_rng(seed))
        assert (np.diff(inputs.mean((1, 2))) > -0.05).all()
