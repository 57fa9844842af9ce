"""The outputs and inherited settings of a new model."""

import numpy as np
import pytest

from ctc_tool.config.settings import NetworkSettings, Settings
from ctc_tool.errors import InputError
from ctc_tool.training.model_settings import resolve_model_settings

BASE = ("foreground", "marker")
CONTACT = (*BASE, "contact")
SIZE, DIVISION = (*CONTACT, "size_match", "log_size"), (*CONTACT, "mother", "daughter")


def resolve(parent=None, method="default", parameters=None, has_divisions=False):
    parent = parent and Settings.model_validate(parent)
    return resolve_model_settings(None, method, parameters, parent, has_divisions)


@pytest.mark.parametrize("method", ["default", "lux", "g-tas", "i-tas", "s-tas"])
def test_only_default_recipe_adds_contact(method):
    assert resolve(method=method).network.outputs == (CONTACT if method == "default" else BASE)


@pytest.mark.parametrize(
    ("outputs", "has_divisions", "expected"),
    [
        (BASE, True, BASE),
        (SIZE, True, CONTACT),
        (DIVISION, False, CONTACT),
        (DIVISION, True, DIVISION),
    ],
)
def test_parent_outputs_without_targets_are_dropped(outputs, has_divisions, expected):
    settings = resolve({"network": {"outputs": outputs}}, has_divisions=has_divisions)
    assert settings.network.outputs == expected


def test_explicit_outputs_replace_those_of_parent_if_they_have_targets():
    parent, parameters = {"network": {"outputs": SIZE}}, {"network": {"outputs": list(DIVISION)}}
    assert resolve(parent, parameters=parameters, has_divisions=True).network.outputs == DIVISION
    with pytest.raises(InputError, match="'mother', which has no target"):
        resolve(parent, parameters=parameters)


def test_target_and_flips_are_inherited_unless_set():
    parent = {"segmentation": {"target": "nuclei", "flips": 1}}
    segmentation = resolve(parent).segmentation
    assert (segmentation.target, segmentation.flips) == ("nuclei", 1)
    parameters = {"segmentation": {"target": "cells"}}
    assert resolve(parent, parameters=parameters).segmentation.target == "cells"


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"architecture": "unet"}, {"separate": True}])
def test_replaced_head_keeps_values_of_shared_outputs(keys):
    from ctc_tool.models.networks import build_network
    from ctc_tool.training.parent_network import load_parent_network

    settings, new_settings = (
        NetworkSettings(widths=(4, 4), outputs=outputs, **keys)
        for outputs in ((*BASE, "log_size", "size_match", "contact"), (*CONTACT, "mother"))
    )
    network, rng = build_network(settings), np.random.default_rng(0)
    network.set_weights([w + rng.uniform(0, 0.1, w.shape) for w in network.get_weights()])
    image = rng.standard_normal((1, 8, 8, 3), np.float32)
    logits = np.array(load_parent_network(network.get_weights(), settings, new_settings)(image))
    np.testing.assert_allclose(logits[..., :3], np.array(network(image))[..., [0, 1, 4]], atol=1e-4)
