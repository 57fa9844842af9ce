"""Stored edits: the command, interrupted and concurrent editors, and undo."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ctc_tool
from ctc_tool.core.editable_lineage import EditableLineage
from ctc_tool.errors import InputError
from ctc_tool.io import atomic
from ctc_tool.pipeline.edit.corrections import edit_directory
from ctc_tool.pipeline.edit.session import ConcurrentEditError, EditSession
from ctc_tool.simulate import simulate
from tests.support.edits import (
    DISTANT,
    LOWER,
    UPPER,
    assert_is_valid,
    create_link,
    create_scene,
    create_swapped_labels,
    describe_result,
    get_label,
    get_point,
)
from tests.support.files import snapshot_directory
from tests.support.labelled_results import create_result

LINK = create_link(get_point(UPPER, 5), get_point(UPPER, 6))
DELETE = {"action": "delete", "cell": get_point(DISTANT, 3)}


@pytest.fixture
def directory(tmp_path):
    ctc_tool.save(create_result(create_swapped_labels()), tmp_path / "result")
    return tmp_path / "result"


def write_edits(path, *edits):
    path.write_text("".join(f"{json.dumps(edit)}\n" for edit in edits))
    return path


def read_edits(directory):
    return list(map(json.loads, (directory / "edits.jsonl").read_text().splitlines()))


def describe_directory(directory):
    return describe_result(ctc_tool.load(directory))


@pytest.mark.parametrize("is_foreign", [False, True], ids=["own", "another tool's"])
def test_command_edits_in_place(directory, tmp_path, run_cli, is_foreign):
    for name in ("run.json", "confidence.csv", "checksums.sha256") if is_foreign else ():
        (directory / name).unlink()
    assert run_cli("edit", directory, "--edits", write_edits(tmp_path / "e.jsonl", LINK))[0] == 0
    assert describe_directory(directory) == describe_result(create_scene(UPPER, LOWER, DISTANT))
    assert read_edits(directory) == [LINK]
    with pytest.raises(InputError, match=r"edits\.jsonl"):
        ctc_tool.save(create_scene(UPPER), directory)


def test_command_with_output_directory_keeps_input(directory, tmp_path, run_cli):
    edit_directory(directory, write_edits(tmp_path / "e.jsonl", LINK))
    before = snapshot_directory(directory)
    arguments = ["--edits", write_edits(tmp_path / "e.jsonl", DELETE), "--out", "copy"]
    assert [run_cli("edit", directory, *arguments)[0] for _ in range(2)] == [0, 0]
    assert read_edits(tmp_path / "copy") == [LINK, DELETE]
    assert snapshot_directory(directory) == before


def test_released_result_is_edited(tmp_path):
    directory = tmp_path / "A1"
    shutil.copytree(Path(__file__).parents[2] / "released/batch-0.3.0/out/A1", directory)
    result = ctc_tool.load(directory)
    points = list(map(EditableLineage(result).get_point, next(iter(result.lineage.edges))))
    edit_directory(directory, write_edits(tmp_path / "e.jsonl", create_link(*points, "unlink")))
    assert len(ctc_tool.load(directory).tracks) > len(result.tracks)


@pytest.mark.parametrize("out", [[], ["--out", "copy"]])
def test_refused_file_writes_nothing(directory, tmp_path, run_cli, out):
    edit_directory(directory, write_edits(tmp_path / "first.jsonl", LINK))
    path = write_edits(tmp_path / "second.jsonl", DELETE, LINK | {"action": "unlink"})
    before = snapshot_directory(tmp_path)
    exit_code, _, stderr = run_cli("edit", directory, "--edits", path, *out)
    assert exit_code == 2
    assert f"line 2 of {path}" in stderr
    assert f"line 1 of {directory / 'edits.jsonl'}" in stderr
    assert snapshot_directory(tmp_path) == before


def test_extended_file_is_applied_again(directory, tmp_path):
    edits = [DELETE, LINK, LINK | {"action": "unlink", "override": True}]
    expected = ctc_tool.edit(directory, edits)
    for count in (1, 2, 3, 3):
        edit_directory(directory, write_edits(tmp_path / "e.jsonl", *edits[:count]))
    assert read_edits(directory) == edits
    assert describe_directory(directory) == describe_result(expected)


def test_line_appended_to_stored_file_is_applied(directory, tmp_path):
    edit_directory(directory, write_edits(tmp_path / "e.jsonl", LINK))
    edit_directory(directory, write_edits(directory / "edits.jsonl", LINK, DELETE))
    assert get_label(ctc_tool.load(directory), DELETE["cell"]) == 0
    assert read_edits(directory) == [LINK, DELETE]


def test_save_stores_edits_and_refuses_to_lose_any(directory):
    stale = ctc_tool.load(directory)
    for edit in (LINK, DELETE):
        ctc_tool.save(ctc_tool.edit(ctc_tool.load(directory), edit), directory)
    with pytest.raises(InputError, match="was not replaced"):
        ctc_tool.save(ctc_tool.edit(stale, LINK), directory)
    assert read_edits(directory) == [LINK, DELETE]


def test_concurrent_commands_keep_all_edits(directory, tmp_path):
    paths = [write_edits(tmp_path / f"{n}.jsonl", edit) for n, edit in enumerate([LINK, DELETE])]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda path: edit_directory(directory, path), paths))
    result = ctc_tool.load(directory)
    assert [get_label(result, point) for point in (LINK["target"], DELETE["cell"])] == [1, 0]
    assert len(result.edits) == 2


def test_session_resumes_unsaved_steps(directory, caplog):
    before, session = describe_directory(directory), EditSession(directory)
    session.apply_edits(LINK)
    session.apply_edits(DELETE)
    assert describe_directory(directory) == before
    assert "2 pending edits" in caplog.text
    resumed = EditSession(directory)
    assert describe_result(resumed.result) == describe_result(session.result)
    resumed.undo_step()
    resumed.save_result()
    assert describe_directory(directory) == describe_result(create_scene(UPPER, LOWER, DISTANT))
    assert not resumed.has_pending_edits


def test_session_completes_interrupted_save(directory, monkeypatch):
    session, commit = EditSession(directory), atomic._commit_staged_files
    session.apply_edits(LINK)

    def interrupt_commit(*arguments):
        if atomic.is_commit_pending(directory):
            raise KeyboardInterrupt
        commit(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(atomic, "_commit_staged_files", interrupt_commit)
        session.save_result()
    assert not EditSession(directory).has_pending_edits
    assert describe_directory(directory) == describe_result(session.result)


@pytest.mark.parametrize("is_saved", [False, True])
def test_undo_reaches_directory(directory, is_saved):
    before, session = describe_directory(directory), EditSession(directory)
    session.apply_edits([LINK, DELETE])
    if is_saved:
        session.save_result()
    session.undo_step()
    assert describe_result(EditSession(directory).result) == before
    assert not session.can_undo
    session.apply_edits(LINK | {"action": "unlink"})


def test_second_session_cannot_overwrite_first(directory):
    first, second = EditSession(directory), EditSession(directory)
    before = describe_result(second.result)
    first.apply_edits(LINK)
    with pytest.raises(ConcurrentEditError):
        second.apply_edits(DELETE)
    with pytest.raises(ConcurrentEditError):
        second.save_result()
    assert describe_result(second.result) == before
    assert read_edits(directory) == [LINK]


def test_changes_name_nodes_and_queue_items(directory):
    session = EditSession(directory)
    node, following = (session.lineage.find_node(get_point(DISTANT, t)) for t in (3, 4))
    changes = session.apply_edits(DELETE)
    assert (changes.removed_nodes, changes.frames) == ({node}, set(range(2, 12)))
    assert "gap" in changes.review_items[following].reasons
    assert session.accept_item(following).review_items == {following: None}
    assert "gap" in session.undo_step().review_items[following].reasons


def create_random_edit(rng, lineage):
    node = rng.choice(list(lineage.graph)).item()
    point, t = lineage.get_point(node), lineage.get_frame(node)
    action = rng.choice(
        ["link", "link", "unlink", "start", "end", "delete", "add", "merge", "split"]
    )
    other_t = min(t + (action in ("link", "unlink")) * rng.choice([1, 1, 3]), 11)
    other = lineage.get_point(rng.choice(lineage.find_nearest_nodes(other_t, node, 3)).item())
    shifted = [t, *(point[1:] + rng.integers(-4, 5, 2) * (4 if action == "add" else 1))]
    fields = {
        "link": {"source": point, "target": other, "interpolate": bool(rng.integers(2))},
        "unlink": {"source": point, "target": other},
        "merge": {"cells": [point, other]},
        "split": {"cells": [point, shifted]},
        "add": {"cell": shifted},
    }.get(action, {"cell": point})
    return {"action": str(action), "override": rng.random() < 0.3, **fields}


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_keep_invariants(seed, tmp_path):
    rng, result = np.random.default_rng(seed), ctc_tool.link(simulate(12, 128, 6, seed=seed).labels)
    ctc_tool.save(result, tmp_path)
    session = EditSession(tmp_path)
    editor, states = session._editor, [describe_result(session.result)]
    for _ in range(40):
        labels = dict(session.lineage.labels)
        try:
            changes = session.apply_edits(create_random_edit(rng, session.lineage))
        except InputError:
            assert describe_result(session.result) == states[-1]
            continue
        states.append(describe_result(session.result))
        assert_is_valid(session.result)
        assert editor.is_satisfied(editor.edits[-1])
        assert all(editor.is_satisfied(e) for e in editor.edits if e in editor.constraints)
        assert session.lineage.labels == EditableLineage(session.result).labels
        changed = {node for node, _ in labels.items() ^ session.lineage.labels.items()}
        assert changed <= changes.modified_nodes | changes.removed_nodes
        assert all(
            item == session.queue._create_item(item.node) for item in session.queue.list_items()
        )
        assert len(session.queue) == sum(
            bool(session.queue._create_item(n)) for n in session.lineage.graph
        )
    assert len(states) > 20
    assert describe_result(EditSession(tmp_path).result) == states.pop()
    while session.can_undo:
        session.undo_step()
        assert describe_result(session.result) == states.pop()
