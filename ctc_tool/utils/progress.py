"""Progress bars, shown if stderr is a terminal and the `ctc_tool` logger is enabled for INFO."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


@contextmanager
def progress_bar(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, and yield a callback that sets the completed amount.

    The bar is indeterminate if `total` is None.
    """
    if not (logger.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield lambda completed: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(escape(description), total=total)
        yield lambda completed: progress.update(task, completed=completed)


def track_progress(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield `items`, and advance a progress bar after each."""
    with progress_bar(description, total) as set_progress:
        for completed, item in enumerate(items, 1):
            yield item
            set_progress(completed)
