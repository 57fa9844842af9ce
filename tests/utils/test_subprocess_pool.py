import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from ctc_tool.utils.subprocess_pool import SubprocessPool

pytestmark = pytest.mark.slow

UNGUARDED_SCRIPT = """
import os, sys
from ctc_tool.utils.subprocess_pool import SubprocessPool
with SubprocessPool(os.getpid, 1) as pool:
    print(pool.call_function(), flush=True)
    sys.stdin.read()
"""


def test_printed_text_does_not_corrupt_results(caplog):
    with SubprocessPool(os.write, 1) as pool:
        assert [pool.call_function(1, b"text"), pool.call_function(1, b"more text")] == [4, 9]
    assert not caplog.text


def test_exception_is_raised_in_caller_without_warning(caplog):
    with SubprocessPool(int, 1) as pool, pytest.raises(ValueError, match="invalid literal"):
        pool.call_function("one")
    assert not caplog.text


def test_work_of_killed_process_continues_in_caller(caplog):
    with SubprocessPool(os.getpid, 1) as pool:
        psutil.Process(pool.call_function()).kill()
        assert [pool.call_function(), pool.call_function()] == [os.getpid()] * 2
    assert caplog.text.count("A worker process failed") == 1


def test_processes_exit_with_context():
    with SubprocessPool(os.getpid, 2) as pool:
        process_ids = {pool.call_function(), pool.call_function()}
    assert len(process_ids) == 2
    assert not any(map(psutil.pid_exists, process_ids))


def test_script_needs_no_main_guard_and_leaves_no_process_when_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert worker.ppid() == parent.pid
        parent.kill()
        assert parent.stdout.read() == b""
    deadline = time.monotonic() + 30
    with suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)
