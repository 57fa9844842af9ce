"""The stage positions of a source, and the selection of one by name or number."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ctc_tool.errors import InputError
from ctc_tool.utils.arguments import format_argument

Content = TypeVar("Content")


@dataclass(frozen=True)
class Position(Generic[Content]):
    """One position, whose headers are validated only when it is opened.

    Attributes:
        key: The identifier in `run.json` and batch state; "" if the source has no positions.
        open_content: Returns the position's stack or frame index.
        alias: Another name that selects the position.
        index: The 0-based index within a container, which also selects the position.
        files: The files with the position's pixels, if the dataset may span several files.
        is_listed: False for a position in other files than those that the user named.
    """

    key: str
    open_content: Callable[[], Content]
    alias: str = ""
    index: int | None = None
    files: tuple[Path, ...] = ()
    is_listed: bool = True


def build_named_positions(
    names: Sequence[str | None], open_content: Callable[[int], Content]
) -> list[Position[Content]]:
    """Return one position per name. The keys are indices unless all names are distinct."""
    are_distinct = all(names) and len(set(names)) == len(names)

    def build_position(index: int, name: str) -> Position[Content]:
        key, alias = (name, "") if are_distinct else (str(index), name)
        return Position(key, lambda: open_content(index), alias, index)

    return [build_position(index, name or "") for index, name in enumerate(names)]


def select_position(
    name: str, positions: list[Position[Content]], requested: str | None, is_optional: bool = False
) -> tuple[str | None, Position[Content]]:
    """Return the key and the position that `requested` selects.

    `pos3`, `03` and `3` are equivalent. A number is an index only if no position has a number as
    its name, so that a mistyped name never selects another position.

    Args:
        name: The source, for messages.
        positions: The positions of the source.
        requested: A key, an alias or an index. May be None if there is a single position.
        is_optional: Whether a single position is selected even if `requested` does not match it.

    Returns:
        The key is None if the source has a single position that `requested` does not name.
    """
    listed = [position for position in positions if position.is_listed]
    accepts_index = not any(
        [type(token) for token in _normalize_name(position.key)] == [int] for position in positions
    ) and all(position.index is not None for position in positions)
    if requested is not None:
        tokens = _normalize_name(requested)
        for matches in (
            [position for position in positions if position.key == requested],
            [position for position in positions if _normalize_name(position.alias) == tokens],
            [position for position in positions if _normalize_name(position.key) == tokens],
            [position for position in positions if accepts_index and [position.index] == tokens],
        ):
            if len(matches) == 1:
                return matches[0].key, matches[0]
    if len(listed) == 1 and (requested is None or is_optional):
        return listed[0].key if len(positions) > 1 else None, listed[0]
    if not positions[0].key:
        raise InputError(
            f"{name} has no position {requested}: it has no positions. Omit "
            f"{format_argument('position')}."
        )
    reason = "contains several positions" if requested is None else f"has no position {requested}"
    choices = ", ".join(
        f"{position.key} ({position.alias})" if position.alias else position.key
        for position in positions
    )
    raise InputError(
        f"{name} {reason}. Choose one with {format_argument('position')}: {choices}"
        f"{'; or its index, from 0' if accepts_index else ''}."
    )


def tokenize_name(name: str) -> list[str]:
    """Split a name into runs of digits and runs of letters."""
    return re.findall(r"\d+|[^\W\d_]+", name)


def _normalize_name(name: str) -> list[int | str]:
    tokens = tokenize_name(re.sub(r"^(position|pos|xy|series|scene)", "", name.lower()))
    return [int(token) if token.isdecimal() else token for token in tokens]
