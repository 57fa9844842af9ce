"""A reviewer who answers review items from the gold truth, within what a page shows of each.

At an item, the reviewer sees its cell, with mother and daughters, up to `VIEW_RADIUS` frames before
and after. They make at most `MAX_CORRECTIONS` edits there, and accept the item if it is then right.
The exception is a false cell: they play its track to delete it, or to cut it where it becomes true.
"""

from collections.abc import Iterator
from typing import Any

from ctc_tool.core.editable_lineage import BACKWARD, FORWARD, EditableLineage
from ctc_tool.core.mask import compute_overlap_area
from ctc_tool.errors import InputError
from ctc_tool.pipeline.edit.propagation import are_masks_touching
from ctc_tool.pipeline.edit.session import EditSession

VIEW_RADIUS = 3
MAX_CORRECTIONS = 3

EditFields = dict[str, Any]


class SimulatedReviewer:
    """`truth` is the lineage of the gold markers. `correction_count` counts the edits made."""

    def __init__(self, session: EditSession, truth: EditableLineage) -> None:
        self.session, self.lineage, self.truth = session, session.lineage, truth
        self.correction_count = 0

    def answer_item(self, node: int) -> list[int]:
        """Make one decision. Return the nodes whose items it has dealt with."""
        point = self.lineage.get_point(node)
        t = self.lineage.get_frame(node)
        visible = self._list_visible_nodes([node], t)
        attempted: list[EditFields] = []
        while len(attempted) < MAX_CORRECTIONS:
            corrections = self._find_corrections(visible, t)
            edit = next((edit for edit in corrections if edit not in attempted), None)
            if edit is None:
                break
            attempted.append(edit)
            try:
                self.session.apply_edits(edit | {"override": True})
            except InputError:
                continue
            self.correction_count += 1
            edited = map(self.lineage.find_node, _list_points(edit))
            roots = [n for n in (*visible, *edited) if n is not None and n in self.lineage]
            visible = self._list_visible_nodes(roots, t)
        current = self.lineage.find_node(point)
        if current is not None and self.is_item_correct(current):
            self.session.accept_item(current)
        return [node] if current is None else [node, current]

    def is_item_correct(self, node: int) -> bool:
        """Return whether the cell, its incoming link and its division or end match the truth."""
        successors = self.lineage.get_neighbors(node, FORWARD)
        directions = [BACKWARD] if len(successors) == 1 else [BACKWARD, FORWARD]
        markers = self._find_markers(node)
        return len(markers) == 1 and all(
            sorted(map(self._find_markers, self.lineage.get_neighbors(node, direction)))
            == sorted([marker] for marker in self.truth.get_neighbors(markers[0], direction))
            for direction in directions
        )

    def _list_visible_nodes(self, roots: list[int], t: int) -> list[int]:
        """Return the ancestors and descendants of `roots` in view, nearest to frame `t` first."""
        lineage = self.lineage

        def is_visible(node: int) -> bool:
            return abs(lineage.get_frame(node) - t) <= VIEW_RADIUS

        nodes = list(dict.fromkeys(filter(is_visible, roots)))
        for node in nodes:
            for direction in (BACKWARD, FORWARD):
                neighbors = lineage.get_neighbors(node, direction)
                nodes += [n for n in neighbors if is_visible(n) and n not in nodes]
        return sorted(nodes, key=lambda node: abs(lineage.get_frame(node) - t))

    def _find_corrections(self, nodes: list[int], t: int) -> Iterator[EditFields]:
        """Yield the edits that the visible `nodes` need: first for masks, then for links."""
        lineage, truth = self.lineage, self.truth
        markers = {node: self._find_markers(node) for node in nodes}
        for node in sorted(nodes, key=lineage.get_frame):
            if len(markers[node]) > 1:
                yield {"action": "split", "cells": self._list_seeds(node, markers[node])}
        unmarked = [node for node in nodes if not markers[node]]
        for node in sorted(unmarked, key=lambda node: -lineage.get_frame(node)):
            if (sister := self._find_sister(node)) is not None:
                yield {"action": "merge", "cells": list(map(lineage.get_point, (sister, node)))}
        for node in unmarked:
            yield from self._remove_false_cell(node, t)
        for node in nodes:
            for direction in (BACKWARD, FORWARD) if len(markers[node]) == 1 else ():
                expected = truth.get_neighbors(markers[node][0], direction)
                yield from self._fill_gaps(node, direction)
                if all(abs(truth.get_frame(marker) - t) <= VIEW_RADIUS for marker in expected):
                    yield from self._correct_links(node, direction, expected)

    def _remove_false_cell(self, node: int, t: int) -> Iterator[EditFields]:
        """Yield the edit that removes a cell without a marker, if that can be done from here."""
        lineage, point = self.lineage, self.lineage.get_point(node)
        # On each side of the false cells, the first node that is a true cell.
        bounds = {
            direction: next(
                filter(self._find_markers, lineage.iterate_tracklet(node, direction)), None
            )
            for direction in (BACKWARD, FORWARD)
        }
        true_cells = {direction: cell for direction, cell in bounds.items() if cell is not None}
        if not true_cells:
            yield {"action": "delete", "cell": point, "extent": "track"}
        elif len(true_cells) == 1:
            [(direction, cell)] = true_cells.items()
            other = lineage.get_point(lineage.get_neighbors(cell, -direction)[0])
            source, target = [other, lineage.get_point(cell)][::direction]
            yield {"action": "unlink", "source": source, "target": target}
        elif all(abs(lineage.get_frame(cell) - t) <= VIEW_RADIUS for cell in true_cells.values()):
            yield {"action": "delete", "cell": point, "extent": "frame"}

    def _fill_gaps(self, node: int, direction: int) -> Iterator[EditFields]:
        """Yield an interpolation for a correct link over frames in which the cell is visible."""
        lineage = self.lineage
        for other in lineage.get_neighbors(node, direction):
            link = [node, other][::direction]
            sources, targets = map(self._find_markers, link)
            path = sources and targets and self.truth.find_path(sources[0], targets[0])
            frame_distance = abs(lineage.get_frame(other) - lineage.get_frame(node))
            if path and len(path) == frame_distance + 1 > 2:
                source, target = map(lineage.get_point, link)
                yield {"action": "link", "source": source, "target": target, "interpolate": True}

    def _correct_links(
        self, node: int, direction: int, expected: list[int]
    ) -> Iterator[EditFields]:
        """Yield the edits that give `node` the markers `expected` as its neighbors."""
        lineage, point = self.lineage, self.lineage.get_point(node)
        neighbors = lineage.get_neighbors(node, direction)
        if neighbors and not expected:
            yield {"action": "end" if direction == FORWARD else "start", "cell": point}
        cells = list(map(self._find_cell, expected))

        def create_edit(action: str, other: int) -> EditFields:
            source, target = [point, lineage.get_point(other)][::direction]
            return {"action": action, "source": source, "target": target}

        for marker, cell in zip(expected, cells, strict=True):
            marker_point = self.truth.get_point(marker)
            if cell is None and (occluder := lineage.find_node(marker_point)) is None:
                yield {"action": "add", "cell": marker_point}
            elif cell is None:
                if not self._find_markers(occluder):
                    yield {"action": "delete", "cell": marker_point, "extent": "frame"}
            elif len(markers := self._find_markers(cell)) > 1:
                yield {"action": "split", "cells": self._list_seeds(cell, markers)}
            elif cell not in neighbors:
                yield create_edit("link", cell)
        if None not in cells:
            yield from (create_edit("unlink", other) for other in neighbors if other not in cells)

    def _find_markers(self, node: int) -> list[int]:
        """Return the markers of which the node's mask covers more than half."""
        mask, truth = self.lineage.get_mask(node), self.truth
        return [
            marker
            for marker in truth.find_nodes_in_box(self.lineage.get_frame(node), mask.box)
            if 2 * compute_overlap_area(truth.get_mask(marker), mask) > truth.get_mask(marker).area
        ]

    def _find_cell(self, marker: int) -> int | None:
        box, t = self.truth.get_mask(marker).box, self.truth.get_frame(marker)
        nodes = self.lineage.find_nodes_in_box(t, box)
        return next((node for node in nodes if marker in self._find_markers(node)), None)

    def _find_sister(self, node: int) -> int | None:
        """Return the nearby cell of the same frame and mother, if the truth has not divided yet."""
        lineage = self.lineage
        first = lineage.get_tracklet(node)[0]
        for mother in lineage.get_neighbors(first, BACKWARD):
            for other in lineage.find_nearest_nodes(lineage.get_frame(node), node, 4)[1:]:
                if (
                    lineage.find_path(mother, other)
                    and are_masks_touching(lineage, [node, other])
                    and self._is_undivided(mother, other)
                ):
                    return other
        return None

    def _is_undivided(self, mother: int, node: int) -> bool:
        """Return whether `node` has no marker, or only that of the same true cell as `mother`."""
        markers = self._find_markers(node)
        cells = [cell for m in self._find_markers(mother) for cell in self.truth.get_tracklet(m)]
        return len(markers) <= 1 and set(markers) <= set(cells)

    def _list_seeds(self, node: int, markers: list[int]) -> list[tuple[float, ...]]:
        """Return, per marker, the pixel of the node's mask that is nearest to its centroid."""
        return [self.lineage.get_point(node, self.truth.get_mask(m).position) for m in markers]


def _list_points(edit: EditFields) -> list:
    return edit.get("cells") or [edit[key] for key in ("cell", "source", "target") if key in edit]
