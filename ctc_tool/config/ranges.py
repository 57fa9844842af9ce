"""Parsing of the index ranges of the `frames` and `crop` options."""

import operator
from numbers import Integral
from typing import Any

from ctc_tool.errors import InputError
from ctc_tool.utils.arguments import format_argument

# Half-open and 0-based. A stop of None is the end of the axis.
IndexRange = tuple[int, int | None]


def parse_frame_range(value: Any) -> IndexRange:
    """Convert "A:B", a slice, a range or a (start, stop) pair. Either bound may be omitted."""
    try:
        return _parse_range(value)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{format_argument('frames')} is {value!r}. Expected START:STOP with "
            "0 <= START < STOP and no step, such as 0:100. STOP is exclusive."
        ) from error


def parse_crop(value: Any) -> tuple[IndexRange, IndexRange]:
    """Convert "Y0:Y1,X0:X1", or a pair of the ranges that `parse_frame_range` accepts."""
    try:
        rows, columns = value.split(",") if isinstance(value, str) else value
        return _parse_range(rows), _parse_range(columns)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{format_argument('crop')} is {value!r}. Expected Y0:Y1,X0:X1 in pixels, with "
            "0 <= Y0 < Y1 and 0 <= X0 < X1, such as 0:512,100:612. Y1 and X1 are exclusive."
        ) from error


def parse_frame_list(value: Any, frame_count: int) -> list[int]:
    """Convert "0,10,20:30", or an index, a slice or an iterable of those, to distinct indices.

    They keep their order. A range may extend beyond `frame_count`, but must start before it.
    """
    indices: list[int] = []
    try:
        items = value.split(",") if isinstance(value, str) else value
        for item in [items] if isinstance(items, Integral | slice) else items:
            if isinstance(item, str) and ":" not in item:
                item = int(item)
            start, stop = _parse_range((item, item + 1) if isinstance(item, Integral) else item)
            if start >= frame_count:
                raise InputError(
                    f"{format_argument('frames')} includes {start}, but there are only "
                    f"{frame_count} frames. Frames count from 0."
                )
            indices += range(start, min(stop or frame_count, frame_count))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{format_argument('frames')} is {value!r}. Expected frame indices from 0 and "
            "START:STOP ranges, such as 0,10,20:30. STOP is exclusive."
        ) from error
    return list(dict.fromkeys(indices))


def _parse_range(value: Any) -> IndexRange:
    if isinstance(value, str):
        value = [int(bound) if bound.strip() else None for bound in value.split(":")]
    elif isinstance(value, slice | range) and value.step in (None, 1):
        value = value.start, value.stop
    elif isinstance(value, range):
        raise ValueError(value)
    start, stop = (None if bound is None else operator.index(bound) for bound in value)
    start = start or 0
    if start < 0 or (stop is not None and stop <= start):
        raise ValueError(value)
    return start, stop
