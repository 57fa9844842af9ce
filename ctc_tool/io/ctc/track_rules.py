"""Consistency checks of track lines against each other and against the label images."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ctc_tool.io.ctc.track_file import TrackLine
from ctc_tool.utils.intervals import (
    Interval,
    find_missing_intervals,
    format_intervals,
    group_into_intervals,
)


class Breach(NamedTuple):
    """One violation of a format rule.

    Attributes:
        rule: The rule's identifier, such as "parent-unknown".
        message: A description that includes `label` and `frame`.
        label: The affected label, if any.
        frame: The first affected frame, if any.
    """

    rule: str
    message: str
    label: int | None = None
    frame: int | None = None

    def __str__(self) -> str:
        return self.message


def find_track_breaches(
    tracks: Sequence[TrackLine], labels_by_frame: Mapping[int, Iterable[int]]
) -> list[Breach]:
    """Return all inconsistencies within `tracks`, and between `tracks` and `labels_by_frame`."""
    frames_by_label: dict[int, list[int]] = defaultdict(list)
    for t in sorted(labels_by_frame):
        for label in labels_by_frame[t]:
            frames_by_label[label].append(t)
    end_by_label = {track.label: track.end for track in sorted(tracks)}
    line_counts = Counter(track.label for track in tracks)
    breaches: list[Breach] = []
    for label, lines in groupby(sorted(tracks), lambda track: track.label):
        for track in lines:
            breaches += _find_line_breaches(track, end_by_label)
        if line_counts[label] > 1:
            message = f"Label {label} is declared {line_counts[label]} times, last from frame "
            breaches.append(Breach("duplicate", f"{message}{track.begin}.", label, track.begin))
        elif label and track.begin <= track.end:
            breaches += _find_presence_breaches(track, frames_by_label.get(label, []))
    for label in sorted(frames_by_label.keys() - end_by_label):
        frame_list = format_frame_numbers(frames_by_label[label])
        message = f"Label {label} occurs in {frame_list}, but is not declared."
        breaches.append(Breach("undeclared", message, label, frames_by_label[label][0]))
    return breaches


def format_frame_numbers(frames: Iterable[int]) -> str:
    """Return text such as "frame 2" or "frames 0-3, 7"."""
    return _format_frame_intervals(group_into_intervals(frames))


def find_missing_frames(frames: Iterable[int], begin: int, end: int) -> tuple[int, str] | None:
    """Find the frames from `begin` to `end`, inclusive, that are not in `frames`.

    Returns:
        The first missing frame and a formatted list of all of them, or None if none is missing.
    """
    gaps = find_missing_intervals(frames, begin, end)
    return (gaps[0][0], _format_frame_intervals(gaps)) if gaps else None


def _format_frame_intervals(intervals: list[Interval]) -> str:
    text = format_intervals(intervals, max_count=None)
    return f"frame {text}" if text.isdigit() else f"frames {text}"


def _find_line_breaches(track: TrackLine, end_by_label: Mapping[int, int]) -> Iterator[Breach]:
    """Yield the violations in a track's label, frame range and parent."""
    label, begin, end, parent = track
    prefix = f"Label {label} begins in frame {begin}"
    if label == 0:
        yield Breach("label-range", f"{prefix}, but 0 is the background.", label, begin)
    if begin > end:
        yield Breach("reversed", f"{prefix}, after its end in frame {end}.", label, begin)
    if parent and parent not in end_by_label:
        yield Breach("parent-unknown", f"{prefix} with undeclared parent {parent}.", label, begin)
    elif parent and end_by_label[parent] >= begin:
        message = f"{prefix}, but its parent {parent} lasts until frame {end_by_label[parent]}."
        yield Breach("parent-overlap", message, label, begin)


def _find_presence_breaches(track: TrackLine, frames: list[int]) -> Iterator[Breach]:
    """Yield the differences between the declared range and the sorted `frames` with the label."""
    label, begin, end, _ = track
    if len(frames) == end - begin + 1 and (frames[0], frames[-1]) == (begin, end):
        return
    prefix = f"Label {label} is declared for {_format_frame_intervals([(begin, end)])}"
    if missing := find_missing_frames(frames, begin, end):
        yield Breach("absent", f"{prefix}, but is absent from {missing[1]}.", label, missing[0])
    if undeclared_frames := [t for t in frames if not begin <= t <= end]:
        yield Breach(
            "stray",
            f"{prefix}, but occurs in {format_frame_numbers(undeclared_frames)}.",
            label,
            undeclared_frames[0],
        )
