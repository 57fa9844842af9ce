"""Acquisition times in file names, which order frames that have no consecutive numbers."""

import re
import statistics
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

_DATE = r"(?P<year>(?:19|20)\d\d)\D?(?P<month>\d\d)\D?(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)\D?(?P<minute>\d\d)(?:\D?(?P<second>\d\d)(?:\D?(?P<fraction>\d{3,9}))?)?"
# In order of precedence: date and time, elapsed time, Unix time, date, and time of day.
TIMESTAMP_PATTERNS = [
    re.compile(rf"(?<!\d){pattern}(?!\d)")
    for pattern in (
        rf"{_DATE}\D{{0,4}}{_TIME}",
        r"(?P<day>\d+)d(?P<hour>\d\d)h(?P<minute>\d\d)m(?:(?P<second>\d\d)s)?",
        r"(?P<second>[12]\d{9})(?:\.?(?P<fraction>\d{3,9}))?",
        _DATE,
        r"(?P<hour>[01]\d|2[0-3])\D?(?P<minute>[0-5]\d)\D?(?P<second>[0-5]\d)",
    )
]
# An interval of this multiple of the median indicates a missing frame.
MIN_GAP_RATIO = 1.75


def split_timestamps(stems: list[str]) -> tuple[list[str], list[float]] | None:
    """Separate a varying timestamp from each file stem.

    Returns:
        The stems without their timestamps, and the times in seconds. None if the stems have no
        timestamps, or if these only distinguish files that the rest of the name distinguishes.
    """
    for pattern in TIMESTAMP_PATTERNS:
        matches = [match for stem in stems if (match := pattern.search(stem))]
        if len(matches) < len(stems) or _is_counter(matches):
            continue
        try:
            times = list(map(_convert_to_seconds, matches))
        except ValueError:
            continue
        remainders = [
            match.string[: match.start()] + match.string[match.end() :] for match in matches
        ]
        if len(set(times)) > 1 and len(set(remainders)) < len(stems):
            return remainders, times
    return None


def rank_times(groups: list[str], times: list[float]) -> list[int]:
    """Return the rank of each time among the distinct times of its group."""
    times_by_group = defaultdict(set)
    for group, time in zip(groups, times, strict=True):
        times_by_group[group].add(time)
    ranks = {
        (group, time): rank
        for group, group_times in times_by_group.items()
        for rank, time in enumerate(sorted(group_times))
    }
    return [ranks[key] for key in zip(groups, times, strict=True)]


def find_time_gap(times: list[float]) -> int | None:
    """Return the index of the first of the sorted `times` that follows a long interval."""
    intervals = [later - earlier for earlier, later in pairwise(times)]
    limit = MIN_GAP_RATIO * statistics.median(intervals or [0])
    return next((index for index, value in enumerate(intervals, 1) if value > limit), None)


def _is_counter(matches: list[re.Match[str]]) -> bool:
    """Return whether the times are rather frame numbers: mostly consecutive, in hour 0."""
    fields = matches[0].re.groupindex
    if "hour" not in fields or ("day" in fields and "year" not in fields):
        return False
    if "year" in fields and any(int(match["hour"]) for match in matches):
        return False
    numbers = sorted({int(re.sub(r"\D", "", match[0])) for match in matches})
    return statistics.median_low([b - a for a, b in pairwise(numbers)] or [1]) == 1


def _convert_to_seconds(match: re.Match[str]) -> float:
    """Return the time of a match, from an arbitrary origin; raise `ValueError` if it is invalid."""
    fields = defaultdict(int, {key: int(text) for key, text in match.groupdict().items() if text})
    if "year" in fields:
        keys = "year", "month", "day", "hour", "minute", "second"
        fields["day"] = datetime(*(fields[key] for key in keys)).toordinal()  # type: ignore[arg-type]
    fraction = float(f"0.{match.groupdict().get('fraction') or 0}")
    minutes = (fields["day"] * 24 + fields["hour"]) * 60 + fields["minute"]
    return minutes * 60 + fields["second"] + fraction
