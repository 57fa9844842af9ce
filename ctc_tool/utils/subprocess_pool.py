"""Calls of one pure function in other Python processes, for work that holds the GIL.

`multiprocessing` does not suit a library: `fork` is unsafe with threads and CUDA, and `spawn` runs
the caller's main script again unless that has a `__name__` guard.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, Generic, Self, TypeVar

from ctc_tool.utils.allocator import raise_malloc_thresholds
from ctc_tool.utils.parallel import GC_THRESHOLD

logger = logging.getLogger(__name__)

ReturnValue = TypeVar("ReturnValue")

WORKER_PROGRAM = f"from {__name__} import serve_calls; serve_calls()"


class _Worker:
    """A process that exits at the end of its input, and thus also when its parent is killed."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", WORKER_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ
            | {
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
                "OPENCV_FOR_THREADS_NUM": "1",
            },
            start_new_session=True,  # Only the parent receives Ctrl-C.
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.responses = self.process.stdin, self.process.stdout

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.responses.close()
        with suppress(OSError):  # Closing flushes what remains of a failed request.
            self.requests.close()


class SubprocessPool(Generic[ReturnValue]):
    """A context manager for `process_count` processes that run a picklable `function`.

    A call that fails in a process, for any reason, is repeated in the calling thread. Exceptions
    therefore have their usual traceback, and a killed process does not fail the call.
    """

    def __init__(self, function: Callable[..., ReturnValue], process_count: int) -> None:
        self._function, self._process_count = function, process_count
        self._workers: list[_Worker] = []
        self._idle_workers: SimpleQueue[_Worker] = SimpleQueue()
        self._has_failed = False

    def __enter__(self) -> Self:
        with suppress(OSError):  # At a limit on processes or files, use those that have started.
            for _ in range(self._process_count):
                self._workers.append(worker := _Worker())
                self._idle_workers.put(worker)
                _send_object(self._function, worker.requests)  # Its imports start now.
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.stop()

    def call_function(self, *arguments: Any) -> ReturnValue:
        """Return `function(*arguments)`. Thread-safe; it waits for an idle process."""
        if not self._workers or self._has_failed:
            return self._function(*arguments)
        worker = self._idle_workers.get()
        try:
            _send_object(arguments, worker.requests)
            return pickle.load(worker.responses)
        except (EOFError, OSError, pickle.UnpicklingError):
            worker.process.kill()
        finally:
            self._idle_workers.put(worker)
        result = self._function(*arguments)
        if not self._has_failed:
            self._has_failed = True
            logger.warning("A worker process failed. Its work continues in threads, more slowly.")
        return result


def serve_calls() -> None:
    """Read a pickled function, then argument tuples, from stdin; write the results to stdout."""
    gc.set_threshold(GC_THRESHOLD)
    raise_malloc_thresholds()
    with os.fdopen(os.dup(1), "wb") as responses:
        os.dup2(2, 1)  # Text that libraries print must not enter the responses.
        function = pickle.load(sys.stdin.buffer)
        while True:
            _send_object(function(*pickle.load(sys.stdin.buffer)), responses)


def _send_object(value: object, stream: IO[bytes]) -> None:
    pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()
