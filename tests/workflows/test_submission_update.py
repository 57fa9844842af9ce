"""Checks before a submission is built, resumption, and additions to an existing submission."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

import ctc_tool
from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.utils.hashing import hash_file
from ctc_tool.workflows.submission import build, directory, update
from ctc_tool.workflows.submission.software import TEMPLATE_DIRECTORY
from tests.support.files import snapshot_files
from tests.support.submissions import FAST_OPTIONS, run_bash, write_test_sequence

RELEASED_MODELS = Path(__file__).parents[1] / "released"
DOCKERIGNORE_0_3_0 = """\
# Only what the image needs, so that data and environments lying here are never sent to the builder.
*
!.dockerignore
!Dockerfile
!MANIFEST.in
!ctc_tool
!parameters
!pyproject.toml
!requirements
!run.sh
!setup.py
!weights
**/__pycache__
"""


@pytest.fixture(autouse=True)
def software(monkeypatch):
    """The mutable files that replace the tool in `SW/`. Its run.sh prints its version."""
    files = {f"SW/{path.name}": path.read_bytes() for path in TEMPLATE_DIRECTORY.glob("*.sh")}
    files |= {"SW/run.sh": b'echo version-1 "$@"', "SW/ctc_tool/first.py": b""}
    monkeypatch.setattr(update, "read_software", files.copy)
    return files


@pytest.fixture
def data(tmp_path):
    for seed, name in enumerate("AB"):
        write_test_sequence(tmp_path / "data" / name, seed=seed)
    return tmp_path / "data"


@pytest.fixture
def entry(tmp_path):
    return tmp_path / "entry"


@pytest.fixture
def tracked_datasets(monkeypatch, fake_network):
    """The dataset of each sequence that has been tracked."""
    names, track_sequence = [], build.track_sequence

    def record_call(sequence_directory, *arguments):
        names.append(sequence_directory.parent.name)
        return track_sequence(sequence_directory, *arguments)

    monkeypatch.setattr(build, "track_sequence", record_call)
    return names


@pytest.fixture
def submit(data, entry, tracked_datasets):
    def submit(*datasets, options=FAST_OPTIONS, **arguments):
        tracked_datasets.clear()
        return build.build_submission(datasets, data, entry, options, **arguments)

    return submit


def run_entry_file(entry, data, name, **variables):
    return run_bash(entry / "SW", name, CTC_TOOL_INPUT=str(data), **variables).stdout


def test_all_input_errors_are_reported_before_any_tracking(submit, data, entry, tracked_datasets):
    write_test_sequence(data / "C")
    (data / "B/01/t001.tif").unlink()
    damaged_file = data / "C/01/t002.tif"
    tifffile.imwrite(damaged_file, np.full((96, 96), np.nan, np.float32))
    with pytest.raises(InputError, match=r"(?s)B/01.*t002.tif"):
        submit()
    assert tracked_datasets == []
    assert not entry.exists()


def test_second_submit_adds_to_submission(submit, entry, tracked_datasets):
    submit("A")
    first_files = snapshot_files(entry)
    submit("B", options=replace(FAST_OPTIONS, set="tracking.max_gap=1"))
    assert tracked_datasets == ["B"]
    files = snapshot_files(entry)
    assert {name for name in first_files if files[name] != first_files[name]} == {
        f"SW/{name}" for name in ("README.md", "METHOD.md", "checksums.json", "submission.json")
    }
    method = files["SW/METHOD.md"].decode()
    assert "| A/01_RES | general | default | 6 |\n| B/01_RES | general | default | 1 |" in method
    [ignored_keys] = [line for line in method.splitlines() if line.startswith("No result depends")]
    assert ("`threshold.level`" in ignored_keys, "max_gap" in ignored_keys) == (True, False)
    assert json.loads(files.pop("SW/checksums.json")) == {
        name: hash_file(entry / name) for name in files
    }


def test_repeated_submit_changes_nothing(submit, entry, tracked_datasets):
    submit()
    files = snapshot_files(entry)
    assert [result.entry_file.dataset for result in submit()] == ["A", "B"]
    assert tracked_datasets == []
    assert snapshot_files(entry) == files


def test_changed_frame_option_or_missing_mask_is_recomputed(submit, data, entry, tracked_datasets):
    submit()
    (data / "B/01/t002.tif").unlink()
    submit()
    assert tracked_datasets == ["B"]
    assert not (entry / "B/01_RES/mask002.tif").exists()
    shutil.copy(data / "A/01/t000.tif", data / "A/01/t001.tif")
    (entry / "B/01_RES/mask000.tif").unlink()
    submit()
    assert tracked_datasets == ["A", "B"]
    submit("A", options=replace(FAST_OPTIONS, diameter=25))
    assert tracked_datasets == ["A"]


def test_interrupted_submit_resumes(submit, entry, tracked_datasets, monkeypatch):
    check_result = build.check_result

    def interrupt_second_dataset(result_directory, sequence_directory):
        if sequence_directory.parent.name == "B":
            raise KeyboardInterrupt
        return check_result(result_directory, sequence_directory)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(build, "check_result", interrupt_second_dataset)
        submit()
    assert {path.name for path in entry.iterdir()} == {"A", "SW"}
    submit()
    assert tracked_datasets == ["B"]


@pytest.mark.parametrize("move_count", [0, 3, 9])
def test_interrupted_commit_is_completed(submit, entry, tracked_datasets, monkeypatch, move_count):
    submit("A")
    expected_files = snapshot_files(entry)
    shutil.rmtree(entry)
    move, counter = shutil.move, iter(range(move_count))

    def move_or_interrupt(source, target):
        if next(counter, None) is None:
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(directory.shutil, "move", move_or_interrupt)
        submit("A")
    submit("A")
    assert tracked_datasets == []
    assert snapshot_files(entry) == expected_files


def test_invalid_result_keeps_previous_one_and_other_jobs_continue(submit, entry, monkeypatch):
    submit("A")
    previous_files, save_result = snapshot_files(entry / "A"), build.save_tracker_output

    def save_incomplete_result(result, result_directory, workers):
        save_result(result, result_directory, workers)
        if result_directory.parent.name == "A":
            (result_directory / "mask002.tif").unlink()

    monkeypatch.setattr(build, "save_tracker_output", save_incomplete_result)
    with pytest.raises(CtcToolError, match=r"A/01_RES: .*invalid.*no mask for frame 2") as error:
        submit(options=replace(FAST_OPTIONS, diameter=25))
    assert error.value.exit_code == 1
    assert snapshot_files(entry / "A") == previous_files
    assert "--diameter 24" in (entry / "SW/A-01.sh").read_text()
    assert ctc_tool.load(entry / "B/01_RES").tracks


def test_edited_documents_and_added_files_are_kept(submit, entry, caplog):
    submit("A")
    edits = {"SW/METHOD.md": b"Authors", "A/01_RES/notes.txt": b"x", "SW/run.sh": b"y", "z": b""}
    directory.write_files(entry, edits)
    submit(options=replace(FAST_OPTIONS, diameter=25))
    assert {name: (entry / name).read_bytes() for name in edits} == edits
    draft = entry / "SW/METHOD.new.md"
    assert "| B/01_RES |" in draft.read_text()
    assert str(draft) in caplog.text
    draft.unlink()
    submit(options=replace(FAST_OPTIONS, diameter=25))
    assert not draft.exists()


def test_document_edited_during_run_is_kept(submit, entry, monkeypatch):
    submit("A")
    save_result = build.save_tracker_output

    def edit_and_save(*arguments):
        (entry / "SW/METHOD.md").write_text("Authors")
        save_result(*arguments)

    monkeypatch.setattr(build, "save_tracker_output", edit_and_save)
    submit("B")
    assert (entry / "SW/METHOD.md").read_text() == "Authors"


@pytest.mark.parametrize("name", ["B/01_RES/mask001.tif", "SW/B-01.sh"])
def test_edited_result_or_entry_file_is_never_replaced(submit, entry, tracked_datasets, name):
    submit("B")
    with (entry / name).open("ab") as file:
        file.write(b"\n")
    files = snapshot_files(entry)
    with pytest.raises(InputError, match=f"edited files: .*{name}"):
        submit(options=replace(FAST_OPTIONS, diameter=25))
    assert tracked_datasets == []
    assert snapshot_files(entry) == files
    submit()
    assert tracked_datasets == ["A"]
    assert (entry / name).read_bytes() == files[name]


def test_deleted_dataset_is_removed_from_submission(submit, entry):
    submit()
    shutil.rmtree(entry / "B")
    submit("A")
    assert not (entry / "SW/B-01.sh").exists()
    for name in ("README.md", "METHOD.md", "checksums.json"):
        assert "B/01_RES" not in (entry / "SW" / name).read_text()


def test_other_benchmark_and_trial_run_do_not_replace_results(submit, data, entry):
    submit("A")
    files = snapshot_files(entry)
    with pytest.raises(InputError, match="submission to the tracking benchmark"):
        submit("A", linking=True)
    (data / "A/01_GT").mkdir()
    with pytest.raises(InputError, match="trial run must not replace"):
        submit("A", allow_training_data=True)
    assert snapshot_files(entry) == files


def test_dataset_models_with_equal_names_coexist(submit, data, entry, tmp_path):
    models = {
        dataset: shutil.copytree(RELEASED_MODELS / name, tmp_path / name / "model")
        for dataset, name in (("a", "model-2"), ("B", "model-3"))
    }
    submit(dataset_models=models)
    for dataset, model in models.items():
        words = run_entry_file(entry, data, f"{dataset.upper()}-01.sh").split()
        checksum = hash_file(entry / "SW" / words[words.index("--model") + 1] / "model.json")
        metadata = json.loads((entry / dataset.upper() / "01_RES/run.json").read_text())
        assert checksum == metadata["model_checksum"] == hash_file(model / "model.json")
    submit("A")
    assert len(list((entry / "SW/models").iterdir())) == 1


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["A"], "expected DATASET=MODEL"),
        (["A=general", "a=general"], "names a twice"),
        (["C=general"], "--dataset-model names C, which is not among"),
        (["B=absent"], "absent is neither a directory"),
    ],
)
def test_invalid_dataset_model_is_rejected(run_cli, data, entry, assignments, message):
    arguments = [f"--dataset-model={assignment}" for assignment in assignments]
    exit_code, _, stderr = run_cli("submit", "--data", data, "--out", entry, *arguments)
    assert (exit_code, entry.exists()) == (2, False)
    assert message in stderr


def test_parameter_dictionary_reaches_entry_file(submit, data, entry):
    parameters = {"tracking": {"divisions": False, "max_gap": 1}}
    submit("A", options=replace(FAST_OPTIONS, parameters=parameters, set="tracking.max_gap=2"))
    expected = "--set tracking.divisions=false --set tracking.max_gap=1 --set tracking.max_gap=2"
    assert expected in run_entry_file(entry, data, "A-01.sh")


def test_results_keep_the_software_that_produced_them(submit, data, entry, software):
    submit("A")
    software["SW/run.sh"] = b'echo version-2 "$@"'
    del software["SW/ctc_tool/first.py"]
    software["SW/ctc_tool/second.py"] = b""
    submit("B")
    assert [path.name for path in (entry / "SW/ctc_tool").iterdir()] == ["second.py"]
    assert run_entry_file(entry, data, "A-01.sh").startswith("version-1 run")
    assert run_entry_file(entry, data, "B-01.sh").startswith("version-2 run")
    (copy,) = (entry / "SW/previous-software").iterdir()
    variables = {"CTC_TOOL_ENGINE": "echo", "CTC_TOOL_IMAGE": "image"}
    assert f" image-{copy.name} run" in run_entry_file(entry, data, "A-01.sh", **variables)
    assert f"docker build -t ctc-tool-{copy.name}" in (entry / "SW/README.md").read_text()
    submit("A")
    assert run_entry_file(entry, data, "A-01.sh").startswith("version-2 run")
    assert not (entry / "SW/previous-software").exists()


def test_edited_software_is_not_upgraded(submit, entry, software):
    submit("A")
    (entry / "SW/run.sh").write_text("edited")
    software["SW/run.sh"] = b"version 2"
    with pytest.raises(InputError, match=r"edited files: .*run\.sh"):
        submit("B")


def test_submission_of_version_0_3_0_is_extended(submit, data, entry, software):
    software["SW/.dockerignore"] = b"*"
    metadata = {"format_version": 1, "version": "0.3.0", "shape": [96, 96], "frame_count": 3}
    metadata |= {"model": "own", "model_checksum": "0", "method": "default", "settings": {}}
    files = {
        "A/01_RES/run.json": json.dumps(metadata).encode(),
        "SW/A-01.sh": b'exec bash "$(dirname -- "$0")/launch.sh" A 01 tracking cpu '
        b"--method default --model 'models/own' --parameters chosen-parameters.toml\n",
        "SW/models/own/model.json": b"{}",
        "SW/chosen-parameters.toml": b"",
    }
    replaced_files = {"SW/run.sh": b'echo 0.3.0 "$@"', "SW/METHOD.md": b"The earlier method"}
    directory.write_files(entry, files | replaced_files)
    checksums = {name: hash_file(entry / name) for name in files | replaced_files}
    (entry / "SW/checksums.json").write_text(json.dumps(checksums))
    (entry / "SW/.dockerignore").write_text(DOCKERIGNORE_0_3_0)
    submit("B")
    assert {name: (entry / name).read_bytes() for name in files} == files
    assert run_entry_file(entry, data, "A-01.sh").startswith("0.3.0 run")
    assert next(entry.glob("SW/previous-software/*/METHOD.md")).read_text() == "The earlier method"
    submit("A")
    assert not {"models", "chosen-parameters.toml"} & {path.name for path in entry.glob("SW/*")}


@pytest.mark.parametrize(
    ("content", "message"), [("{", "damaged submission"), ('{"format_version": 2}', "newer")]
)
def test_unreadable_manifest_is_reported(submit, entry, content, message):
    submit("A")
    (entry / "SW/submission.json").write_text(content)
    with pytest.raises(InputError, match=message):
        submit("B")


def test_wheels_are_downloaded_once_and_kept(submit, entry, monkeypatch):
    versions = []

    def write_wheel(wheel_directory, python_version, include_tensorflow):
        versions.append(python_version)
        directory.write_files(wheel_directory, {f"{python_version}.whl": b""})

    monkeypatch.setattr(update, "download_wheels", write_wheel)
    submit("A", wheel_python_version="3.11")
    submit("B")
    assert "`python3.11`" in (entry / "SW/README.md").read_text()
    submit("B", wheel_python_version="3.12")
    assert versions == ["3.11", "3.12"]
    assert [path.name for path in (entry / "SW/wheels").iterdir()] == ["3.12.whl"]


def test_3d_linking_submission_uses_dataset_spacing(submit, data, entry):
    dataset_directory = data / "Fluo-N3DH-CHO"
    for t in range(3):
        labels = np.zeros((5, 32, 32), np.uint16)
        labels[1:4, 8:16, 8 + t : 16 + t] = t + 1
        for name, pixels in ((f"02/t00{t}", 100 * (labels > 0)), (f"02_ERR_SEG/mask00{t}", labels)):
            path = dataset_directory / f"{name}.tif"
            path.parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(path, pixels.astype(np.uint16), photometric="minisblack")
    with pytest.raises(InputError, match="Siamese tracker requires 2D"):
        submit(linking=True, options=replace(FAST_OPTIONS, method="s-tas"))
    submit("Fluo-N3DH-CHO", linking=True)
    result_directory = entry / "Fluo-N3DH-CHO/02_RES"
    assert (result_directory / "res_track.txt").read_text() == "1 0 2 0\n"
    assert ctc_tool.load(result_directory).metadata.calibration.spacing == (1, 0.202, 0.202)
