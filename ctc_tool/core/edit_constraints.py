"""Earlier edits as constraints on a lineage.

An edit is a statement about the cells at its points, so its state follows from the lineage alone:
it is active while the lineage satisfies it. Otherwise, a later edit has superseded it.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from ctc_tool.core.editable_lineage import BACKWARD, FORWARD, EditableLineage
from ctc_tool.core.edits import Edit


def find_constrained_nodes(lineage: EditableLineage, edit: Edit) -> list[int] | None:
    """Return the nodes that `edit` constrains; None if the lineage does not satisfy it.

    For `link`, these are the nodes of the path from source to target, as cells may be added to a
    gap. `unlink` and `delete` are satisfied if their cells no longer exist.
    """
    found = list(map(lineage.find_node, edit.points))
    nodes = [node for node in found if node is not None]
    if len(nodes) < len(found):
        return nodes if edit.action in ("unlink", "delete") else None
    match edit.action:
        case "link":
            return lineage.find_path(*nodes)
        case "unlink":
            is_satisfied = not lineage.graph.has_edge(*nodes)
        case "start" | "end":
            direction = BACKWARD if edit.action == "start" else FORWARD
            is_satisfied = not lineage.get_neighbors(nodes[0], direction)
        case "merge":
            is_satisfied = len(set(nodes)) == 1
        case "split":
            is_satisfied = len(set(nodes)) == len(nodes)
        case _:
            is_satisfied = edit.action == "add"
    return nodes if is_satisfied else None


class EditConstraints:
    """The active edits of a lineage, indexed by the nodes that they constrain."""

    def __init__(self, lineage: EditableLineage, edits: Iterable[Edit]) -> None:
        self._lineage = lineage
        # The value is the equal edit that was activated first, for its `origin`.
        self._active: dict[Edit, Edit] = {}
        # Entries are never removed, so that they are still there after a rollback.
        self._edits_by_node: dict[int, dict[Edit, None]] = defaultdict(dict)
        self._deletions_by_frame: dict[int, dict[Edit, None]] = defaultdict(dict)
        for edit in edits:
            self.activate(edit)

    def __contains__(self, edit: Edit) -> bool:
        return edit in self._active

    def activate(self, edit: Edit) -> None:
        """Make `edit` a constraint if the lineage satisfies it."""
        if self._resolve(edit) is not None:
            self._active.setdefault(edit, edit)
            if edit.action == "delete":
                t = int(edit.points[0][0]) - self._lineage.metadata.frame_offset
                self._deletions_by_frame[t][edit] = None

    def release(self, edit: Edit) -> None:
        """Remove `edit` from the constraints."""
        self._active.pop(edit, None)

    def find_violations(self, modified_nodes: Iterable[int]) -> list[Edit]:
        """Return the constraints that no longer hold, and index the others by their new nodes."""
        candidates: dict[Edit, None] = {}
        for node in sorted(modified_nodes):
            candidates |= self._edits_by_node.get(node, {})
            candidates |= self._deletions_by_frame.get(self._lineage.get_frame(node), {})
        return [
            self._active[edit]
            for edit in candidates
            if edit in self._active and self._resolve(edit) is None
        ]

    def list_constraints(self, node: int, *actions: str) -> list[tuple[Edit, list[int]]]:
        """Return the active edits of `actions` that constrain `node`, each with all its nodes."""
        return [
            (self._active[edit], nodes)
            for edit in list(self._edits_by_node.get(node, ()))
            if edit.action in actions
            and edit in self._active
            and node in (nodes := self._resolve(edit) or [])
        ]

    def is_link_pinned(self, source: int, target: int) -> bool:
        """Return whether a `link` edit requires this link."""
        paths = self.list_constraints(target, "link")
        return any((source, target) in pairwise(path) for _, path in paths)

    def _resolve(self, edit: Edit) -> list[int] | None:
        nodes = find_constrained_nodes(self._lineage, edit)
        for node in nodes or ():
            self._edits_by_node[node][edit] = None
        return nodes
