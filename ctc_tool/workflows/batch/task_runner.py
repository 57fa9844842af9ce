"""Task execution with per-task failure isolation, common to local processes and Dask."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple, TypeVar

from ctc_tool.errors import CtcToolError
from ctc_tool.utils.arguments import (
    ArgumentFormatter,
    get_argument_formatter,
    use_argument_formatter,
)
from ctc_tool.utils.progress import track_progress

logger = logging.getLogger(__name__)

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class TaskFailure:
    """The outcome of a failed task. `reason` is the error message for the user."""

    reason: str


WORKER_KILLED = TaskFailure(
    "The worker process crashed repeatedly, even with no other movie running. It may be out of "
    "memory: run `ctc-tool track` on the movie, or use a machine with more memory."
)


class TaskReport(NamedTuple):
    """A task's return value or `TaskFailure`, and its log as (level, message) pairs."""

    outcome: Any
    messages: tuple[tuple[int, str], ...] = ()


Task = Callable[[], TaskReport]


class TaskRunner(ABC):
    """Runs tasks in other processes, and relays their log messages."""

    def __init__(self) -> None:
        self._logged_messages: set[str] = set()

    @abstractmethod
    def get_thread_count(self, workers: int | None, task_count: int) -> int:
        """Return the threads per task, from the user's `workers` option and the task count."""

    @abstractmethod
    def _run_tasks(self, tasks: dict[Key, Task], name: str) -> Iterator[tuple[Key, TaskReport]]:
        """Start `tasks` in order and yield their reports. A crash gives `WORKER_KILLED`."""

    def map_tasks(
        self, function: Callable[..., Value], arguments: Mapping[Key, tuple], description: str
    ) -> Iterator[tuple[Key, Value | TaskFailure]]:
        """Run one task per key, and yield (key, return value or failure) in completion order.

        Args:
            function: Called in a worker process as `function(*arguments[key])`.
            arguments: The positional arguments of each task. Warnings are prefixed with the key.
            description: The label of the progress bar.
        """
        tasks: dict[Key, Task] = {
            key: partial(_execute_task, get_argument_formatter(), function, *task_arguments)
            for key, task_arguments in arguments.items()
        }

        def run_with_retries() -> Iterator[tuple[Key, TaskReport]]:
            retry_keys = []
            for key, report in self._run_tasks(tasks, description):
                if report.outcome is WORKER_KILLED:
                    retry_keys.append(key)
                else:
                    yield key, report
            # Another task may have exhausted the memory, so retry each one in isolation.
            for key in retry_keys:
                yield from self._run_tasks({key: tasks[key]}, description)

        for key, report in track_progress(run_with_retries(), description, len(tasks)):
            for level, text in report.messages:
                message = f"{key}: {text}" if level >= logging.WARNING else text
                if message not in self._logged_messages:
                    self._logged_messages.add(message)
                    logger.log(level, message)
            yield key, report.outcome


def _execute_task(
    formatter: ArgumentFormatter, function: Callable[..., Any], *arguments: Any
) -> TaskReport:
    """Call `function(*arguments)` with the client's `formatter`; exceptions become failures."""
    handler, package_logger = BufferingHandler(capacity=sys.maxsize), logging.getLogger("ctc_tool")
    package_logger.setLevel(logging.INFO)
    package_logger.addHandler(handler)
    try:
        with use_argument_formatter(formatter):
            outcome = function(*arguments)
    except CtcToolError as error:
        outcome = TaskFailure(str(error))
    except Exception as error:
        outcome = TaskFailure(f"{type(error).__name__}: {error}")
    finally:
        package_logger.removeHandler(handler)
    messages = tuple((record.levelno, record.getMessage()) for record in handler.buffer)
    return TaskReport(outcome, messages)
