"""Local worker processes, connected by anonymous pipes, so that no other user can reach them.

Unlike in `ProcessPoolExecutor`, a crashed process affects only the task that it was running.
"""

import gc
import io
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import redirect_stderr, suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from typing import Any, Self

from ctc_tool.utils.parallel import GC_THRESHOLD, count_usable_cores
from ctc_tool.workflows.batch.task_runner import WORKER_KILLED, Key, Task, TaskReport, TaskRunner

# How long a terminated worker may take to remove its staged files before it is killed.
TERMINATION_TIMEOUT_SECONDS = 5


class _Worker:
    """A process that runs one task at a time."""

    def __init__(self, preloaded_module: str = __name__) -> None:
        # `forkserver` and duplex pipes use sockets, and `fork` is unsafe in a threaded process.
        context = multiprocessing.get_context("spawn")
        task_reader, self.task_writer = context.Pipe(duplex=False)
        self.report_reader, report_writer = context.Pipe(duplex=False)
        self.process = context.Process(
            target=_serve_tasks, args=(task_reader, report_writer, preloaded_module)
        )
        with task_reader, report_writer:
            self.process.start()

    def stop(self) -> None:
        """Wait for the process to exit, or kill it, and close its pipes."""
        self.process.join(TERMINATION_TIMEOUT_SECONDS)
        self.process.kill()
        self.process.join()
        self.task_writer.close()
        self.report_reader.close()


class ProcessPool(TaskRunner):
    """Up to `process_count` worker processes, started on demand. Use it as a context manager."""

    def __init__(self, process_count: int) -> None:
        super().__init__()
        self.process_count = process_count
        self._idle_workers: list[_Worker] = []  # The most recently used worker is used next.
        self._busy_workers: dict[Any, _Worker] = {}  # By `report_reader`.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._idle_workers:
            worker.process.kill()
        for worker in self._busy_workers.values():
            worker.process.terminate()
        for worker in (*self._idle_workers, *self._busy_workers.values()):
            worker.stop()

    def start_workers(self, count: int, preloaded_module: str) -> None:
        """Start up to `count` workers, which import a module while they wait for a task."""
        for _ in range(min(count, self.process_count)):
            self._idle_workers.append(_Worker(preloaded_module))

    def get_thread_count(self, workers: int | None, task_count: int) -> int:
        """Divide the cores among the concurrent tasks.

        Unless `workers` leaves cores to other programs, each task gets twice its share, so that
        it can use the cores of tasks that have finished or are in a single-threaded stage.
        """
        core_count = workers or count_usable_cores()
        share = core_count // max(1, min(self.process_count, task_count))
        return share if core_count < count_usable_cores() else min(2 * share, core_count)

    def _run_tasks(self, tasks: dict[Key, Task], name: str) -> Iterator[tuple[Key, TaskReport]]:
        queue = deque(tasks.items())
        keys_by_worker: dict[_Worker, Key] = {}
        while queue or keys_by_worker:
            while queue and len(keys_by_worker) < self.process_count:
                key, task = queue.popleft()
                worker = self._idle_workers.pop() if self._idle_workers else _Worker()
                keys_by_worker[worker], self._busy_workers[worker.report_reader] = key, worker
                with suppress(BrokenPipeError):  # `recv` detects the crash.
                    worker.task_writer.send(task)
            worker = self._busy_workers.pop(wait(list(self._busy_workers))[0])
            try:
                report = worker.report_reader.recv()
                self._idle_workers.append(worker)
            except (EOFError, OSError):
                report = TaskReport(WORKER_KILLED)
                worker.stop()
            yield keys_by_worker.pop(worker), report


def _serve_tasks(task_reader: Connection, report_writer: Connection, preloaded_module: str) -> None:
    """Run tasks until the process is terminated or its parent exits."""
    # Ctrl-C reaches the whole process group. The parent handles it, and terminates the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(GC_THRESHOLD)
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    with suppress(ImportError):  # The task that needs the module reports the error.
        import_module(preloaded_module)
    with suppress(EOFError, BrokenPipeError):
        while True:
            task = task_reader.recv()
            with redirect_stderr(io.StringIO()) as captured_stderr:  # Also hides progress bars.
                outcome, messages = task()
            lines = captured_stderr.getvalue().splitlines()
            messages += tuple((logging.WARNING, line) for line in lines)
            report_writer.send(TaskReport(outcome, messages))


def _exit_with_parent() -> None:
    """Stop this worker if the parent is killed, which releases the output directory's lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
