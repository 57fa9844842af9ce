"""The table of the keys that each configuration reads."""

import re

import numpy as np
import pytest

import ctc_tool
from ctc_tool.config.key_usage import (
    KEY_CONDITIONS,
    RunScope,
    explain_ignored_key,
    warn_of_ignored_keys,
)
from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import resolve_run_settings, resolve_training_settings
from ctc_tool.config.settings import Section, Settings
from ctc_tool.errors import InputError
from ctc_tool.pipeline import masks_only, track
from ctc_tool.utils.resources import PARAMETERS_DIRECTORY
from tests.support.discs import create_background_tracks, render_discs

KEYS = [f"{section}.{key}" for section, keys in Settings().model_dump().items() for key in keys]
LABELS = render_discs(create_background_tracks(3), 3)
IMAGES = np.uint8(200) * (LABELS > 0)


def test_table_and_manual_cover_every_key():
    sections = {key.partition(".")[0] for key in KEYS}
    assert {*KEY_CONDITIONS} <= {*KEYS, *sections}
    manual = (PARAMETERS_DIRECTORY.parent / "docs/parameters.md").read_text()
    for key in KEYS:
        section, name = key.split(".")
        assert key in KEY_CONDITIONS or section in KEY_CONDITIONS
        text = manual.split(f"## `[{section}]`")[1].split("\n## ")[0]
        assert re.search(rf"^\| [^|]*`{name}`", text, re.M), key


@pytest.mark.parametrize(
    ("options", "scope", "expected"),
    [
        ({"set": "tracking.max_gap=2", "diameter": 20, "fast": True}, {}, []),
        ({"method": "lux"}, {}, []),
        (
            {"set": ["segmentation.h=9", "segmentation.t_m=0.7", "tracking.collisions=false"]},
            {},
            [
                "segmentation.h, segmentation.t_m have no effect, because the masks are selected "
                "among segmentation hypotheses.",
                "tracking.collisions has no effect, because tracking.linker is global.",
            ],
        ),
        ({"set": ["segmentation.t_m=0.7", "tracking.repair=false"]}, {}, []),
        (
            {"method": "lux", "parameters": {"tracking": {"division_bias": 1}}},
            {},
            ["tracking.division_bias has no effect, because tracking.linker is overlap."],
        ),
        (
            {"set": "threshold.level=9"},
            {},
            ["threshold.level has no effect, because segmentation.detector is network."],
        ),
        (
            {"target": "nuclei"},
            {},
            [
                "`target` has no effect, because the model has no target input, and segments the "
                "structure that it was trained on."
            ],
        ),
        (
            {"diameter": 9},
            {"has_masks": True},
            ["`diameter` has no effect, because the masks are given."],
        ),
        (
            {"set": "filter.min_track_length=3"},
            {"is_movie": False},
            ["filter.min_track_length has no effect, because stills are not linked."],
        ),
    ],
)
def test_ignored_keys_are_reported(caplog, options, scope, expected):
    options = RunOptions(**options)
    warn_of_ignored_keys(options, RunScope(resolve_run_settings(Settings(), options), **scope))
    assert caplog.messages == expected


def test_target_is_read_by_a_model_with_target_input():
    scope = RunScope(Settings(network={"target_input": True}))
    assert explain_ignored_key("segmentation.target", scope) is None


@pytest.mark.parametrize("method", ["default", "threshold", "lux", "i-tas"])
@pytest.mark.parametrize("command", ["track", "segment", "link"])
def test_table_lists_every_key_that_the_stages_can_use(fake_network, monkeypatch, method, command):
    """A key that the stages never access must be reported as ignored."""
    sections = {type(section): name for name, section in Settings()}
    accessed_keys, scopes, run_stages = set(), [], track.run_stages

    def record_access(section, name):
        accessed_keys.add(f"{sections.get(type(section))}.{name}")
        return object.__getattribute__(section, name)

    def trace_stages(*arguments):
        scopes.append(arguments[-1])
        with monkeypatch.context() as patch:
            patch.setattr(Section, "__getattribute__", record_access)
            return run_stages(*arguments)

    for module in (track, masks_only):
        monkeypatch.setattr(module, "run_stages", trace_stages)
    function = ctc_tool.segment if command == "segment" else ctc_tool.track
    function(*((IMAGES, LABELS) if command == "link" else (IMAGES,)), method=method, diameter=16)
    used_keys = {key for key in KEYS if not explain_ignored_key(key, scopes[0])}
    assert {key for key in used_keys - accessed_keys if not key.startswith("network.")} == set()


@pytest.mark.parametrize("method", ["default", "threshold", "lux", "i-tas"])
def test_ignored_keys_do_not_change_the_result(fake_network, method):
    changes = {
        "segmentation": {"flood": "distance", "t_m": 0.99, "h": 255, "opening": 99, "t_c": 254},
        "threshold": {"level": 999, "smoothing": 1},
        "tracking": {"max_distance": 0.001, "division_bias": 20, "repair": False},
    }
    scope = RunScope(resolve_run_settings(Settings(), RunOptions(method=method)))
    ignored = {
        section: {k: v for k, v in values.items() if explain_ignored_key(f"{section}.{k}", scope)}
        for section, values in changes.items()
    }
    assert sum(map(len, ignored.values())) >= 5
    expected, result = (
        ctc_tool.track(IMAGES, method=method, diameter=16, parameters=parameters)
        for parameters in (None, ignored)
    )
    np.testing.assert_array_equal(result.labels, expected.labels)
    assert len(result.tracks) == 4


def test_model_does_not_impose_filters_or_detector():
    stored = Settings(filter={"min_area": 9}, segmentation={"detector": "threshold"})
    assert resolve_run_settings(stored, RunOptions()) == resolve_run_settings(
        Settings(), RunOptions()
    )


def test_threshold_method_cannot_be_trained():
    with pytest.raises(InputError, match="no network to train"):
        resolve_training_settings(None, "threshold", None, None)
