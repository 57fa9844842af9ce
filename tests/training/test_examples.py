"""Loading of training data, and hard-example mining."""

import numpy as np
import pytest
import tifffile

from ctc_tool.config.settings import Settings
from ctc_tool.core.mask import extract_masks
from ctc_tool.errors import InputError
from ctc_tool.io.ctc.labelled_sequence import open_labelled_dataset
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.training.batches import sample_batch
from ctc_tool.training.examples import load_examples, mine_hard_examples
from ctc_tool.training.sources import TrainingSequence
from ctc_tool.training.targets import build_targets
from tests.support.discs import create_trajectory, render_discs


def write_gold_masks(dataset, t, labels):
    tifffile.imwrite(dataset / f"01_GT/SEG/man_seg{t:03d}.tif", labels)


def test_binary_masks_give_same_cells_as_instance_labels_and_empty_masks_are_skipped(
    sparse_dataset,
):
    discs = [create_trajectory([0], (20 + 15 * index, 15 + 20 * index)) for index in range(6)]
    (labels,) = render_discs(discs, 1, (128, 128))
    for t in range(8):
        write_gold_masks(sparse_dataset, t, np.uint8(255) * (labels > 0) * (t == 1))
    (sequence,) = open_labelled_dataset(sparse_dataset, [], "GT")
    assert sequence.segmented_frames == [1]
    assert extract_masks(sequence.read_gold_masks(1)) == extract_masks(labels)


def test_dataset_with_only_empty_masks_is_rejected(sparse_dataset):
    for t in (1, 5):
        write_gold_masks(sparse_dataset, t, np.zeros((128, 128), np.uint8))
    with pytest.raises(InputError, match="are empty"):
        open_labelled_dataset(sparse_dataset, [], "GT")


def test_hard_example_mining_samples_crops_at_missed_cell(dataset):
    (sequence,) = open_labelled_dataset(dataset, ["01"], "GT")
    training = {"crop": 32, "batch": 30, "gold_share": 0, "mistake_share": 1}
    settings = Settings.model_validate({"network": {"diameter": 8}, "training": training})
    source = TrainingSequence(sequence, 16, 0, is_complete=True)
    missed_mask = extract_masks(sequence.read_gold_masks(3))[0]

    def predict_maps(t):
        marker = build_targets(source.build_annotation(t), settings.training, 16, 1)[..., 1]
        if t == 3:
            marker[missed_mask.box][missed_mask.pixels] = 0
        return ProbabilityMaps(np.uint8(255) * (marker > 0), (255 * marker).astype(np.uint8))

    examples = [
        mine_hard_examples(example, source, predict_maps(example.t))
        for example in load_examples([source], settings)[0]
    ]
    assert [len(example.hard_example_points) for example in examples] == [0, 0, 0, 1, 0, 0, 0, 0]
    expected_point = np.divide(missed_mask.position, 2)  # Frames are stored at half resolution.
    assert examples[3].hard_example_points[0] == pytest.approx(expected_point, abs=1)
    examples[3].targets[:] = sentinel = 7
    _, targets = sample_batch([examples], settings, 1, np.random.default_rng(0))
    assert np.allclose(targets, sentinel / 255)
