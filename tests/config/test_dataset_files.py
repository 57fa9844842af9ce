"""The parameter files of the challenge's datasets."""

import pytest

from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import resolve_run_settings
from ctc_tool.config.settings import Settings
from ctc_tool.io.ctc.datasets import CHALLENGE_DATASETS


def resolve_dataset_settings(dataset, sequence):
    return resolve_run_settings(Settings(), RunOptions(), dataset, sequence).dataset


@pytest.mark.parametrize("dataset", CHALLENGE_DATASETS)
def test_every_dataset_is_calibrated(dataset):
    settings = resolve_dataset_settings(dataset, "02")
    has_voxel_size = dataset != "Fluo-N3DL-TRIC"
    assert settings.frame_interval
    assert bool(settings.pixel_size) == has_voxel_size
    assert bool(settings.z_spacing) == (has_voxel_size and "3D" in dataset)


def test_sequence_section_overrides_only_its_keys():
    first, second = (resolve_dataset_settings("Fluo-N3DH-CE", name) for name in ("01", "02"))
    assert first.frame_interval == 1
    assert second == first.model_copy(update={"frame_interval": 1.5})
