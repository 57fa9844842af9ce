"""Tracks, and the divisions and lineage roots derived from their parent labels."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar


@dataclass(slots=True)
class Track:
    """One node per frame from `begin` to `end` inclusive. `parent` is a label, or 0 for none."""

    label: int
    begin: int
    parent: int
    nodes: list[int] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.begin + len(self.nodes) - 1


TrackType = TypeVar("TrackType", bound="HasParent")


class HasParent(Protocol):
    """A `Track` or a line of a track file. `parent` is a label, or 0 for none."""

    @property
    def label(self) -> int: ...

    @property
    def parent(self) -> int: ...


def is_division(child_count: int) -> bool:
    """Return whether a node or track with this many children divides. One child continues it."""
    return child_count > 1


def find_divisions(tracks: Iterable[TrackType]) -> dict[int, list[TrackType]]:
    """Return the daughter tracks by their mother's label, in the order of `tracks`."""
    children = defaultdict(list)
    for track in tracks:
        if track.parent:
            children[track.parent].append(track)
    return {label: group for label, group in children.items() if is_division(len(group))}


def find_lineage_roots(tracks: Iterable[HasParent]) -> dict[int, int]:
    """Return, per label, the label of its lineage's root. Parents must precede their children."""
    roots: dict[int, int] = {}
    for track in tracks:
        roots[track.label] = roots.get(track.parent, track.label)
    return roots
