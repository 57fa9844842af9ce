"""Closed integer intervals, for listing frame numbers in messages."""

from collections.abc import Iterable
from itertools import groupby, pairwise

# (first, last), both inclusive.
Interval = tuple[int, int]


def group_into_intervals(numbers: Iterable[int]) -> list[Interval]:
    """Return the maximal intervals of consecutive values in `numbers`, in ascending order."""
    groups = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return [(run[0], run[-1]) for run in runs]


def find_missing_intervals(numbers: Iterable[int], begin: int, end: int) -> list[Interval]:
    """Return the intervals from `begin` to `end`, inclusive, that contain none of `numbers`.

    The range is never enumerated, because `end` comes from user input and may be very large.
    """
    bounds = [begin - 1, *sorted(number for number in numbers if begin <= number <= end), end + 1]
    return [(lower + 1, upper - 1) for lower, upper in pairwise(bounds) if upper > lower + 1]


def format_intervals(intervals: list[Interval], max_count: int | None = 10) -> str:
    """Return text such as "0-3, 7", truncated with "..." after `max_count` intervals."""
    parts = [
        str(first) if first == last else f"{first}-{last}" for first, last in intervals[:max_count]
    ]
    return ", ".join(parts if len(parts) == len(intervals) else [*parts, "..."])
