"""The local worker processes of a batch."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from ctc_tool.workflows.batch import process_pool
from ctc_tool.workflows.batch.process_pool import ProcessPool
from ctc_tool.workflows.batch.task_runner import WORKER_KILLED, TaskFailure

# Each task is a Python expression for `eval`, because workers cannot import this module.
CRASH = "__import__('os').kill(__import__('os').getpid(), 9)"


def evaluate_in_pool(pool, expressions):
    arguments = {key: (expression,) for key, expression in expressions.items()}
    return dict(pool.map_tasks(eval, arguments, "Testing"))


@pytest.mark.slow
def test_killed_or_raising_task_fails_alone_and_workers_open_no_socket():
    with ProcessPool(2) as pool:
        outcomes = evaluate_in_pool(pool, {"a": "1", "killed": CRASH, "raises": "1 / 0", "b": "2"})
        assert outcomes == {
            "a": 1,
            "killed": WORKER_KILLED,
            "raises": TaskFailure("ZeroDivisionError: division by zero"),
            "b": 2,
        }
        pids = evaluate_in_pool(pool, dict.fromkeys("abcd", "__import__('os').getpid()"))
        workers = [psutil.Process(pid) for pid in set(pids.values())]
        assert len(workers) == 2
        assert [worker.net_connections("all") for worker in workers] == [[], []]
    assert not any(worker.is_running() for worker in workers)


@pytest.mark.slow
def test_task_that_crashes_once_is_retried(tmp_path):
    marker = f"__import__('pathlib').Path({str(tmp_path / 'marker')!r})"
    with ProcessPool(1) as pool:
        expression = f"{marker}.exists() or {marker}.touch() or {CRASH}"
        assert evaluate_in_pool(pool, {"a": expression}) == {"a": True}


@pytest.mark.slow
def test_worker_warnings_name_their_task(caplog):
    expression = "__import__('logging').getLogger('ctc_tool.x').warning('No cells.')"
    with ProcessPool(1) as pool:
        evaluate_in_pool(pool, dict.fromkeys(["A1", "A2"], expression))
    assert caplog.messages == ["A1: No cells.", "A2: No cells."]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
@pytest.mark.slow
def test_busy_worker_exits_with_parent(signal_number):
    program = """
import signal
from ctc_tool.workflows.batch.process_pool import ProcessPool
signal.signal(signal.SIGINT, signal.default_int_handler)
task = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
with ProcessPool(1) as pool:
    list(pool.map_tasks(exec, {"a": (task,)}, "Testing"))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        os.kill(parent.pid, signal_number)
        parent.communicate(timeout=60)  # Returns when the worker, too, has closed stdout.


@pytest.mark.parametrize(
    ("workers", "task_count", "expected_thread_count"),
    [(None, 1, 16), (None, 2, 16), (None, 4, 8), (None, 99, 2), (8, 1, 8), (8, 3, 2), (8, 99, 1)],
)
def test_cores_are_divided_among_concurrent_tasks(
    monkeypatch, workers, task_count, expected_thread_count
):
    monkeypatch.setattr(process_pool, "count_usable_cores", lambda: 16)
    pool = ProcessPool(workers or 16)
    assert pool.get_thread_count(workers, task_count) == expected_thread_count
