"""Temporary suppression of a logger's less severe messages."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def raise_log_level(name: str, level: int) -> Iterator[None]:
    """Drop the records below `level` of the logger `name` and its children, in all threads."""
    logger = logging.getLogger(name)
    previous_level = logger.level
    logger.setLevel(max(level, logger.getEffectiveLevel()))
    try:
        yield
    finally:
        logger.setLevel(previous_level)
