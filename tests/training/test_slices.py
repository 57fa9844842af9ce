"""3D ground truth as 2D training data."""

import shutil

import numpy as np
import pytest
import tifffile

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.labelled_sequence import open_labelled_dataset
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.training.examples import load_examples
from ctc_tool.training.training_data import prepare_training_data

SPACING = {"dataset": {"pixel_size": 0.5, "z_spacing": 1}}


@pytest.fixture(scope="module")
def volumes():
    return simulate(4, 64, 6, seed=2, diameter=14, slices=20, anisotropy=2)


@pytest.fixture
def volume_dataset(volumes, tmp_path):
    """A dataset whose files declare no spacing."""
    write_simulation(volumes, tmp_path / "Volumes", "01")
    for t, image in enumerate(volumes.images):
        tifffile.imwrite(tmp_path / f"Volumes/01/t{t:03}.tif", image)
    return tmp_path / "Volumes"


def prepare_data(directory, parameters=None):
    sequences = open_labelled_dataset(directory, (), "GT")
    return prepare_training_data([sequences], False, "default", parameters, None)


def write_slice_masks(directory, labels, t, z):
    (directory / "01_GT/SEG").mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(directory / f"01_GT/SEG/man_seg_{t:03}_{z:03}.tif", labels)


def test_side_views_need_spacing_and_have_square_pixels(volume_dataset):
    assert [source.sequence.movie.shape for source in prepare_data(volume_dataset).sources] == [
        (64, 64)
    ]
    data = prepare_data(volume_dataset, SPACING)
    assert [source.sequence.movie.shape for source in data.sources] == [
        (64, 64),
        (40, 64),
        (40, 64),
    ]
    assert data.settings.dataset.diameter == pytest.approx(14, rel=0.2)
    coarse_spacing = {"dataset": {"pixel_size": 0.5, "z_spacing": 3}}
    assert len(prepare_data(volume_dataset, coarse_spacing).sources) == 1


@pytest.mark.parametrize("network_diameter", [7, 20])
def test_targets_lie_on_cells_in_all_views(volume_dataset, network_diameter):
    data = prepare_data(volume_dataset, SPACING | {"network": {"diameter": network_diameter}})
    for examples in load_examples(data.sources, data.settings):
        images = np.array([example.frames[1] for example in examples])
        foreground = np.array([example.targets[..., 0] for example in examples])
        assert np.corrcoef(images.ravel(), foreground.ravel())[0, 1] > 0.8
        assert all(example.is_fully_labelled for example in examples)


def test_slices_of_one_volume_are_held_out_together(volume_dataset, volumes):
    (source,) = prepare_data(volume_dataset).sources
    held_out_images = [source.sequence.movie[index] for index in source.held_out_frames]
    assert held_out_images
    assert all((image == volumes.images[2]).all((1, 2)).any() for image in held_out_images)


def test_marked_cell_without_mask_is_not_background(volume_dataset, volumes):
    for t, labels in enumerate(volumes.labels):
        tifffile.imwrite(volume_dataset / f"01_GT/SEG/man_seg{t:03}.tif", labels * (labels != 1))
    (source,) = prepare_data(volume_dataset).sources
    images, labels = (array.reshape(-1, 64, 64) for array in (volumes.images, volumes.labels))
    weights = [
        source.build_annotation(index).loss_weight[labels[(images == image).all((1, 2))][0] == 1]
        for index, image in enumerate(source.sequence.movie)
    ]
    assert np.concatenate(weights).max() == 0


def test_single_annotated_slices_are_the_only_examples(volume_dataset, volumes):
    shutil.rmtree(volume_dataset / "01_GT/SEG")
    z = int(volumes.labels[1].astype(bool).sum((1, 2)).argmax())
    write_slice_masks(volume_dataset, volumes.labels[1, z], 1, z)
    data = prepare_data(volume_dataset, SPACING)
    (source,) = data.sources
    assert np.array_equal(list(source.sequence.movie), [volumes.images[1, z]])
    assert np.array_equal(source.sequence.read_gold_masks(0), volumes.labels[1, z])
    assert not source.build_annotation(0).is_fully_labelled
    (entry,) = data.describe_sequences(includes_held_out=True)
    assert (entry.name, entry.truth) == ("Volumes/01", "GT")


def test_slice_beyond_the_volume_is_rejected(volume_dataset, volumes):
    write_slice_masks(volume_dataset, volumes.labels[1].max(0), 1, 20)
    with pytest.raises(InputError, match="annotates slice 20"):
        open_labelled_dataset(volume_dataset, (), "GT")
