"""Parameters from a dictionary and from `set` assignments."""

import json

import numpy as np
import pytest

from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import (
    read_user_parameters,
    resolve_run_settings,
    resolve_training_settings,
)
from ctc_tool.config.settings import Settings
from ctc_tool.errors import InputError


def test_assignments_override_parameters_and_options_override_both():
    options = RunOptions(
        parameters={"tracking": {"max_gap": 1, "divisions": False}, "dataset": {"z_spacing": 1}},
        set=[
            "tracking.max_gap=2",
            "tracking.linker = overlap",
            "segmentation.offset=[1, -2]",
            "dataset.z_spacing=2",
        ],
        z_spacing=3,
        target="nuclei",
    )
    settings = resolve_run_settings(Settings(), options)
    tracking, segmentation = settings.tracking, settings.segmentation
    assert (tracking.max_gap, tracking.divisions, tracking.linker) == (2, False, "overlap")
    assert (segmentation.offset, segmentation.target) == ((1, -2), "nuclei")
    assert settings.dataset.z_spacing == 3


def test_assignments_apply_to_training_settings(tmp_path):
    path = tmp_path / "parameters.toml"
    path.write_text("[training]\nsteps = 5\nbatch = 3")
    options = RunOptions(parameters=path, set=("training.steps=7", "network.context=0"))
    settings = resolve_training_settings(None, "default", read_user_parameters(options), None)
    assert (settings.training.steps, settings.training.batch, settings.network.context) == (7, 3, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": "max_gap=3"}, "expected SECTION.KEY=VALUE"),
        ({"set": "tracking.max_gap"}, "expected SECTION.KEY=VALUE"),
        ({"set": "tracking.maxgap=3"}, "tracking.maxgap: no such key"),
        ({"set": "tracking.max_gap=true"}, "tracking.max_gap: input should be a number"),
        ({"set": "network.context=0"}, "network.context is 1 in the model"),
        ({"parameters": {"max_gap": 3}}, "The parameters: max_gap: no such key"),
        ({"target": "membranes"}, "segmentation.target: input should be 'cells' or 'nuclei'"),
    ],
)
def test_invalid_parameter_is_rejected_by_name(options, message):
    with pytest.raises(InputError, match=message):
        resolve_run_settings(Settings(), RunOptions(**options))


def test_command_line_passes_assignments_and_selection(run_cli, write_frames, tmp_path):
    labels = np.zeros((5, 20, 30), np.uint8)
    labels[:, 4:9, 4:9] = 1
    directory = write_frames(labels)
    assignments = "--set", "tracking.max_gap=2", "--set", "tracking.linker=overlap"
    arguments = "--masks", directory, "--frames", "1:4", "--crop", "2:,:20", "--out", "result"
    assert run_cli("track", directory, *arguments, *assignments)[0] == 0
    run = json.loads((tmp_path / "result/run.json").read_text())
    assert run["settings"]["tracking"].items() >= {"max_gap": 2, "linker": "overlap"}.items()
    assert run["selection"] == {"frames": [1, 4], "crop": [[2, 20], [0, 20]], "z": None}
