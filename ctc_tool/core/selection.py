"""The part of a source movie that a run reads."""

from dataclasses import dataclass
from typing import Literal

Interval = tuple[int, int]


@dataclass(frozen=True)
class Selection:
    """Half-open, 0-based intervals within the source. None selects the whole axis.

    The field names are keys of `run.json`: do not rename them.

    Attributes:
        frames: The frame indices.
        crop: The pixel intervals along y and x.
        z: A slice index, or "max" for the maximum intensity projection.
    """

    frames: Interval | None = None
    crop: tuple[Interval, Interval] | None = None
    z: int | Literal["max"] | None = None

    def __bool__(self) -> bool:
        return self != Selection()
