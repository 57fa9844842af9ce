"""Parsing and formatting of `res_track.txt` and `man_track.txt`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ctc_tool.errors import InputError

_INTEGER_PATTERN = re.compile(r"[0-9]{1,18}")


class TrackLine(NamedTuple):
    """`label` is present in frames `begin` to `end`, inclusive. `parent` is a label or 0."""

    label: int
    begin: int
    end: int
    parent: int


def read_track_file(path: Path) -> list[TrackLine]:
    """Parse `res_track.txt` or `man_track.txt`, preserving the line order.

    Only the syntax is checked; `track_rules.find_track_breaches` checks consistency.
    """
    try:
        # The utf-8-sig codec would read a file that ends inside its BOM as empty.
        text = path.read_text(encoding="utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text.") from error
    lines = []
    for line_number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if not fields:
            continue
        if len(fields) != 4 or not all(map(_INTEGER_PATTERN.fullmatch, fields)):
            raise InputError(
                f"{path}, line {line_number}: {line.strip()[:60]!r} is not a valid track line. "
                "Expected four non-negative integers separated by spaces: label, first frame, "
                "last frame, and parent or 0."
            )
        lines.append(TrackLine(*map(int, fields)))
    return lines


def clip_track_lines(lines: Iterable[TrackLine], start: int, stop: int) -> list[TrackLine]:
    """Return the parts of `lines` in frames `start` to `stop - 1`, with frames renumbered from 0.

    A track whose parent ends before `start` has no parent.
    """
    kept_lines = [line for line in lines if line.begin < stop and line.end >= start]
    labels = {line.label for line in kept_lines}
    return [
        TrackLine(
            label,
            max(begin, start) - start,
            min(end, stop - 1) - start,
            parent if parent in labels else 0,
        )
        for label, begin, end, parent in kept_lines
    ]


def format_track_file(lines: Iterable[TrackLine]) -> str:
    """Return the content of a track file, with `lines` in the given order."""
    return "".join(f"{line.label} {line.begin} {line.end} {line.parent}\n" for line in lines)
