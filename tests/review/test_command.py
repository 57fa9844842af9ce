"""The `review` command, as a process that listens on the loopback interface."""

import signal
import socket

import psutil
import pytest
import requests

import ctc_tool
from tests.support.cli import start_cli_process
from tests.support.edits import DISTANT, get_label, get_point

# A background job inherits an ignored SIGINT, so the handler is restored.
MAIN_SCRIPT = """
import signal
from ctc_tool.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("signal_number, exit_code", [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_command_writes_edits_on_exit(directory, signal_number, exit_code):
    movie = directory.parent / "movie.tif"
    arguments = ["review", directory, "--images", movie]
    with start_cli_process(*arguments, python_arguments=("-c", MAIN_SCRIPT)) as process:
        try:
            base_url, query = process.stdout.readline().strip().split("?")
            connections = psutil.Process(process.pid).net_connections()
            assert [connection.laddr.ip for connection in connections] == ["127.0.0.1"]
            with requests.Session() as session:
                session.trust_env = False  # No proxy.
                revision = session.get(f"{base_url}data?{query}").json()["revision"]
                step = {"action": "delete", "locations": [{"t": 3, "label": 3}]}
                assert session.post(
                    f"{base_url}step?{query}", json=step | {"revision": revision}
                ).ok
        finally:
            process.send_signal(signal_number)
        _, stderr = process.communicate()
    assert process.returncode == exit_code
    assert query not in stderr
    assert get_label(ctc_tool.load(directory), get_point(DISTANT, 3)) == 0


def test_occupied_port_and_missing_movie_are_input_errors(directory, run_cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        exit_code, _, stderr = run_cli("review", directory, "--port", listener.getsockname()[1])
    assert (exit_code, "Omit --port" in stderr) == (2, True)
    exit_code, _, stderr = run_cli("review", directory)
    assert (exit_code, "Set --images" in stderr) == (2, True)
