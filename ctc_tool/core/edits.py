"""A correction of a lineage: one line of an edit file."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from ctc_tool.errors import InputError

# (t, y, x) or (t, z, y, x), in the frame numbers and pixels of the source movie.
Point = tuple[float, ...]

# The keys that hold each action's points. These and the optional keys are stored: do not rename.
POINT_KEYS = {
    "link": ("source", "target"),
    "unlink": ("source", "target"),
    "start": ("cell",),
    "end": ("cell",),
    "delete": ("cell",),
    "add": ("cell",),
    "merge": ("cells",),
    "split": ("cells",),
}
MASK_ACTIONS = ("delete", "add", "merge", "split")
EXTENTS = ("auto", "frame", "track")
_COMMON_KEYS = ("relink", "override", "comment")
_OPTIONAL_KEYS = {
    "link": ("interpolate",),
    "add": ("polygon",),
    **dict.fromkeys(("delete", "merge", "split"), ("extent",)),
}


@dataclass(frozen=True)
class Edit:
    """One correction. Two edits are equal if they have the same effect.

    Attributes:
        action: A key of `POINT_KEYS`.
        points: The points in the order of the action's keys.
        polygon: (y, x) vertices of an added cell's outline.
        extent: The frames to which a mask edit is propagated; one of `EXTENTS`.
        interpolate: Whether the frames that a link skips get interpolated masks.
        relink: Whether the solver relinks the cells that the edit frees.
        override: Whether the edit supersedes the earlier edits that it contradicts.
        origin: Where the edit was read, for messages, such as "line 3 of edits.jsonl".
    """

    action: str
    points: tuple[Point, ...]
    polygon: tuple[tuple[float, ...], ...] | None = None
    extent: str = "auto"
    interpolate: bool = False
    relink: bool = True
    override: bool = field(default=False, compare=False)
    comment: str | None = field(default=None, compare=False)
    origin: str = field(default="an edit", compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of this edit, without the keys that have their default."""
        keys, points = POINT_KEYS[self.action], list(map(list, self.points))
        values = [points] if keys == ("cells",) else points
        fields = {"action": self.action, **dict(zip(keys, values, strict=True))}
        for name in ("polygon", "extent", "interpolate", *_COMMON_KEYS):
            if (value := getattr(self, name)) != getattr(Edit, name):
                fields[name] = list(map(list, value)) if name == "polygon" else value
        return fields

    def compute_digest(self) -> str:
        """Return a short hash that is the same for equal edits. `run.json` stores it."""
        coordinates = [list(map(float, point)) for point in (*self.points, *(self.polygon or ()))]
        text = json.dumps([self.action, coordinates, self.extent, self.interpolate, self.relink])
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def create_error(self, reason: str) -> "EditError":
        """Return an error that names `origin`."""
        return EditError(self.origin, reason)


class EditError(InputError):
    """A refused edit.

    Attributes:
        origin: Where the edit was read.
        reason: Why it is refused.
        contradicted_edit: The earlier edit that `override` would supersede, if that is the reason.
    """

    def __init__(self, origin: str, reason: str, contradicted_edit: Edit | None = None) -> None:
        super().__init__(origin, reason, contradicted_edit)
        self.origin, self.reason, self.contradicted_edit = origin, reason, contradicted_edit

    def __str__(self) -> str:
        return f"In {self.origin}: {self.reason}"


def parse_edit(fields: object, origin: str) -> Edit:
    """Return the edit that a JSON object describes.

    Raises:
        EditError: `fields` is no valid edit. The message starts with `origin`.
    """
    try:
        return _parse_fields(fields, origin)
    except ValueError as error:
        raise EditError(origin, str(error)) from None


def _parse_fields(fields: object, origin: str) -> Edit:
    if not isinstance(fields, Mapping):
        raise ValueError('expected one object, such as {"action": "delete", "cell": [3, 40, 52]}.')
    action = fields.get("action")
    if not isinstance(action, str) or action not in POINT_KEYS:
        raise ValueError(f'"action" is {action!r}. Choose from {", ".join(POINT_KEYS)}.')
    keys = POINT_KEYS[action]
    optional_keys = (*_OPTIONAL_KEYS.get(action, ()), *_COMMON_KEYS)
    if missing_keys := [key for key in keys if key not in fields]:
        raise ValueError(f'"{action}" requires the key "{missing_keys[0]}".')
    if unknown_keys := [key for key in fields if key not in ("action", *keys, *optional_keys)]:
        raise ValueError(
            f'"{action}" has no key "{unknown_keys[0]}". Its keys are '
            f"{', '.join((*keys, *optional_keys))}."
        )
    values = _parse_list(fields["cells"], "cells", 2) if "cells" in keys else map(fields.get, keys)
    points = tuple(map(_parse_point, values))
    frames = [point[0] for point in points]
    if "cells" in keys and len(set(frames)) > 1:
        raise ValueError(f'the "cells" must be in one frame, but are in the frames {frames}.')
    if "source" in keys and frames[0] >= frames[1]:
        raise ValueError(
            f'"source" is in frame {frames[0]} and "target" in frame {frames[1]}. The source must '
            "be in an earlier frame."
        )
    options = {key: fields[key] for key in optional_keys if fields.get(key) is not None}
    if "polygon" in options:
        vertices = _parse_list(options["polygon"], "polygon", 3)
        options["polygon"] = tuple(_parse_numbers(vertex, (2,), "[y, x]") for vertex in vertices)
    if options.get("extent", EXTENTS[0]) not in EXTENTS:
        raise ValueError(f'"extent" is {options["extent"]!r}. Choose from {", ".join(EXTENTS)}.')
    types = {"interpolate": bool, "relink": bool, "override": bool, "comment": str}
    for key, expected_type in types.items():
        if key in options and not isinstance(options[key], expected_type):
            description = "true or false" if expected_type is bool else "a string"
            raise ValueError(f'"{key}" is {options[key]!r}; it must be {description}.')
    return Edit(action, points, **options, origin=origin)


def _parse_list(value: object, key: str, min_length: int) -> Sequence[object]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, list | tuple) or len(value) < min_length:
        raise ValueError(f'"{key}" must be a list of at least {min_length} points.')
    return value


def _parse_point(value: object) -> Point:
    t, *position = _parse_numbers(value, (3, 4), "[t, y, x] or [t, z, y, x]")
    if t != int(t):
        raise ValueError(f"the frame number {t} is not an integer. Points start with the frame.")
    return (int(t), *position)


def _parse_numbers(value: object, lengths: tuple[int, ...], layout: str) -> tuple[float, ...]:
    numbers = value.tolist() if isinstance(value, np.ndarray) else value
    if not (
        isinstance(numbers, list | tuple)
        and len(numbers) in lengths
        and all(isinstance(number, Real) and not isinstance(number, bool) for number in numbers)
        and all(abs(number) < 2**31 and math.isfinite(number) for number in numbers)
    ):
        raise ValueError(f"expected a point {layout} of finite numbers, got {value!r}.")
    return tuple(number.item() if isinstance(number, np.generic) else number for number in numbers)
