"""Fuzz tests: each text file parser returns valid values or raises a one-line `InputError`."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ctc_tool
from ctc_tool.config.options import RunOptions
from ctc_tool.config.parameters import resolve_run_settings, resolve_training_settings
from ctc_tool.config.settings import Settings
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.ctc.track_file import TrackLine, format_track_file, read_track_file
from ctc_tool.io.images.labels import write_labels
from ctc_tool.metrics import Source, validate
from ctc_tool.models.manifest import MANIFEST_FILE
from ctc_tool.models.model import load_model
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY

deterministic = settings(max_examples=200, derandomize=True, deadline=None, database=None)

SECTIONS = [section for section, _ in Settings()]
KEYS = [f"{section}.{key}" for section, values in Settings() for key, _ in values]
VALID_PARAMETER_FILE = (
    b"[dataset]\ndiameter = 40.5\n[training]\nscale = [1, 2]\n[tracking]\nrepair = false\n"
)
VALID_TRACK_FILE = b"1 0 4 0\n2 5 9 1\n3 5 7 1\n"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.fixture(scope="module")
def model_directory(directory):
    return shutil.copytree(WEIGHTS_DIRECTORY / "general", directory / "model")


def parse_or_reject(read, path, content, expected_path=None):
    """Write `content` to `path` and return `read(path)`, or None if that raises `InputError`.

    Asserts that the error is one line, contains `expected_path` (default: `path`), and has at least
    two sentences: the cause and the fix.
    """
    path.write_bytes(content)
    try:
        return read(path)
    except InputError as error:
        message = str(error)
    assert str(expected_path or path) in message
    assert message.isprintable() and ". " in message and message.endswith(".")
    return None


@st.composite
def mutate_bytes(draw, content):
    """Generate `content` with one to three byte ranges replaced."""
    replacements = st.binary(max_size=3) | st.text(max_size=2).map(str.encode)
    replacements |= st.sampled_from(
        [b"9" * 5000, b"[" * 5000, b"\n", b"\r", b"-", b".", b'"', b"7"]
    )
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content[start : start + draw(st.integers(0, 4))] = draw(replacements)
    return bytes(content)


toml_values = st.recursive(
    st.sampled_from(["true", "false", "nan", "-inf", "1e999", "9" * 400, "0xFF", "2020-01-01"])
    | st.sampled_from(["0", "1", "0.5", "32", "'global'", "'unet'"])
    | st.integers().map(str)
    | st.floats().map(str)
    | st.text(max_size=4).map(json.dumps),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda values: f"[{', '.join(values)}]")
        | inner.map(lambda value: f"{{ diameter = {value} }}")
    ),
    max_leaves=4,
)
toml_keys = (
    st.sampled_from(KEYS)
    | st.sampled_from([*SECTIONS, "dataset.diameter.x", "sequences.01", "paper"])
    | st.text(max_size=4).map(json.dumps)
)
toml_lines = st.builds("{} = {}".format, toml_keys, toml_values) | st.builds(
    str.format, st.sampled_from(["[{}]", "[[{}]]"]), toml_keys
)


def read_parameters(path):
    resolve_training_settings(None, "default", path, None)
    return resolve_run_settings(Settings(), RunOptions(parameters=path))


@deterministic
@given(
    st.binary(max_size=30)
    | mutate_bytes(VALID_PARAMETER_FILE)
    | st.lists(toml_lines, min_size=1, max_size=2).map(lambda lines: "\n".join(lines).encode())
)
@example(b"a = " + b"[" * 5000 + b"]" * 5000)
@example(b"a = " + b"{a = " * 5000 + b"1" + b"}" * 5000)
@example(b"a" + b".a" * 500 + b" = 1")
@example(b"dataset.diameter = " + b"9" * 5000)
@example(b'"a\\nb\\u001b" = 1')
def test_parameter_file_is_parsed_or_rejected(directory, content):
    if parsed := parse_or_reject(read_parameters, directory / "p.toml", content):
        assert Settings.model_validate_json(parsed.model_dump_json()) == parsed


@pytest.mark.parametrize("key", KEYS)
def test_invalid_parameter_value_error_names_key(directory, key):
    section, name = key.split(".")
    is_boolean = isinstance(Settings().model_dump()[section][name], bool)
    is_intensity = name in ("level", "min_intensity", "max_intensity")
    below_minimum = "-inf" if is_intensity else "-21" if name == "division_bias" else "-1"
    for value in [
        "nan",
        "inf",
        below_minimum,
        "'x'",
        "{}",
        "[[]]",
        "2020-01-01",
        *["true"][is_boolean:],
    ]:
        (directory / "p.toml").write_text(f"{key} = {value}")
        with pytest.raises(InputError, match=rf"p\.toml: {key}"):
            read_parameters(directory / "p.toml")


@pytest.mark.parametrize("text", ["tracking = 3", "[[tracking]]"])
def test_non_table_section_is_rejected(directory, text):
    (directory / "p.toml").write_text(text)
    with pytest.raises(InputError, match=r"tracking: should be one \[section\]"):
        read_parameters(directory / "p.toml")


@deterministic
@given(st.binary(max_size=30) | mutate_bytes(VALID_TRACK_FILE))
def test_track_file_round_trips_or_is_rejected(directory, content):
    if (
        lines := parse_or_reject(read_track_file, directory / "res_track.txt", content)
    ) is not None:
        numbers = list(map(int, content.decode("utf-8-sig").split()))
        assert list(map(int, format_track_file(lines).split())) == numbers


@settings(deterministic, max_examples=60)
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 3, 65536, 10**18 - 1])] * 4), max_size=4))
@example([(1, 0, 1, 0), (2, 1, 1, 0)])
@example([(1, 0, 1, 2), (2, 1, 1, 1)])
def test_validate_load_and_score_agree_on_validity(directory, lines):
    labels = np.uint16([[[1, 0]], [[1, 2]]])
    truth = Source.from_arrays(labels, [TrackLine(1, 0, 1, 0), TrackLine(2, 1, 1, 0)])
    for t, frame in enumerate(labels):
        write_labels(directory / f"mask{t:03}.tif", frame)
    content = format_track_file(map(TrackLine._make, lines)).encode()
    loaded = parse_or_reject(
        lambda _: ctc_tool.load(directory), directory / "res_track.txt", content, directory
    )
    if validate(directory):
        assert loaded is None
        with pytest.raises(CtcToolError, match="not valid"):
            ctc_tool.score(directory, truth)
    else:
        assert len(loaded.tracks) == 2


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("a./", max_size=3), inner),
    max_leaves=3,
)


@st.composite
def mutate_json(draw, value):
    """Generate `value` with one element, at any depth, replaced or removed."""
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 4))):
        return draw(json_values)
    value = value.copy()
    key = draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
    if draw(st.integers(0, 4)):
        value[key] = draw(mutate_json(value[key]))
    else:
        del value[key]
    return value


@deterministic
@given(data=st.data())
def test_model_manifest_is_parsed_or_rejected(model_directory, data):
    valid_manifest = json.loads((WEIGHTS_DIRECTORY / "general" / MANIFEST_FILE).read_bytes())
    valid_manifest["trained_on"] = [{"name": "Cells/01", "truth": "GT", "fingerprints": "ab cd"}]
    mutated_manifests = mutate_json(valid_manifest).map(lambda value: json.dumps(value).encode())
    content = data.draw(mutated_manifests | mutate_bytes(json.dumps(valid_manifest).encode()))
    if parsed := parse_or_reject(
        lambda _: load_model(model_directory),
        model_directory / MANIFEST_FILE,
        content,
        model_directory,
    ):
        assert parsed.manifest.checksums.items() <= valid_manifest["checksums"].items()
