"""Runs small_disk_cases.py on a 2 MB tmpfs, mounted in a private mount namespace."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_commands_handle_full_and_read_only_file_systems(tmp_path):
    def run_with_small_disk(*command):
        mount_script = 'mount -t tmpfs -o size=2m,nr_inodes=600 small "$SMALL_DISK" && exec "$@"'
        return subprocess.run(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", mount_script, "sh", *command],
            env=os.environ | {"SMALL_DISK": str(tmp_path / "disk")},
            capture_output=True,
            text=True,
        )

    (tmp_path / "disk").mkdir()
    if not shutil.which("unshare"):
        pytest.skip("requires Linux's unshare to mount a tmpfs")
    if (probe := run_with_small_disk("true")).returncode:
        pytest.skip(f"cannot mount a private tmpfs: {probe.stderr.strip()}")
    test_file = Path(__file__).with_name("small_disk_cases.py")
    options = ["--quiet", "--tb=short", "-p", "no:cacheprovider", "--basetemp", tmp_path / "work"]
    process = run_with_small_disk(sys.executable, "-m", "pytest", test_file, *options)
    assert process.returncode == 0, process.stdout + process.stderr
