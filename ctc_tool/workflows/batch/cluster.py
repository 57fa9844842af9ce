"""Task execution on an external Dask cluster."""

import logging
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.utils.arguments import format_argument
from ctc_tool.workflows.batch.task_runner import (
    WORKER_KILLED,
    Key,
    Task,
    TaskFailure,
    TaskReport,
    TaskRunner,
)

try:
    from distributed import Client, KilledWorker, as_completed
    from distributed.comm import get_address_host_port
except ImportError as error:
    raise CtcToolError(
        "A scheduler requires Dask. Install the `cluster` extra of ctc-tool."
    ) from error

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 10


class Cluster(TaskRunner):
    """A connection to a Dask scheduler."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    def get_thread_count(self, workers: int | None, task_count: int) -> int:
        return workers or 1

    def _run_tasks(self, tasks: dict[Key, Task], name: str) -> Iterator[tuple[Key, TaskReport]]:
        keys_by_future = {
            self._client.submit(task, key=f"{name.lower()}-{uuid.uuid4().hex}"): key
            for key, task in tasks.items()
        }
        for future in as_completed(keys_by_future, loop=self._client.loop):
            try:
                report = future.result()
            except KilledWorker:
                report = TaskReport(WORKER_KILLED)
            except CancelledError as error:
                raise CtcToolError(
                    "Lost the connection to the scheduler. Run the command again: completed "
                    "results are kept."
                ) from error
            except Exception as error:
                reason = (
                    f"The cluster could not run the task ({error}). Check that ctc-tool is "
                    "installed on the workers."
                )
                report = TaskReport(TaskFailure(reason))
            yield keys_by_future.pop(future), report
            future.release()


@contextmanager
def connect_cluster(scheduler: str) -> Iterator[Cluster]:
    """Connect to the Dask scheduler at an address. It keeps running after the block."""
    try:
        get_address_host_port(scheduler)  # Fails faster than `Client` on a malformed address.
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {scheduler} ({error}). Check the address, "
            f"which must have the form tcp://HOST:8786, or omit {format_argument('scheduler')} to "
            "run on this machine."
        ) from error
    with client:
        if not client.nthreads():
            logger.info(f"{scheduler} has no workers yet. Waiting for one to connect.")
        yield Cluster(client)
