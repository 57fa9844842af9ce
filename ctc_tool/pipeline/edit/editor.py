"""Application of edits to a result in memory, with undo.

Edits are applied one by one, so a file, its lines in separate calls and the replay of a session
give the same masks and links. Each edit has a direct effect, which must not violate an earlier
edit. The solver then relinks the cells that it has freed.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctc_tool.config.settings import TrackingSettings
from ctc_tool.core.edit_constraints import EditConstraints, find_constrained_nodes
from ctc_tool.core.editable_lineage import FORWARD, EditableLineage
from ctc_tool.core.edits import MASK_ACTIONS, Edit, EditError, Point
from ctc_tool.core.lineage_graph import LineageGraph
from ctc_tool.core.result import Result
from ctc_tool.models.registry import find_model
from ctc_tool.pipeline.edit import link_actions, mask_actions
from ctc_tool.pipeline.edit.relinking import Relinker, RelinkRequest
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)


@dataclass
class _Step:
    """One call of `apply_edits`: the state before it, and its changes to the constraints."""

    checkpoint: int
    edit_count: int
    # An edit, and whether it was activated or released.
    constraint_changes: list[tuple[Edit, bool]] = field(default_factory=list)


class LineageEditor:
    """A copy of a result, to which edits are applied.

    Attributes:
        lineage: The current lineage.
        constraints: The edits that it satisfies.
        edits: All edits so far, including those that the result already had.
    """

    def __init__(self, result: Result, model: str | Path | None = None) -> None:
        """`model` provides the linker. Default: the result's if it is shipped, else `general`."""
        labels = {node: track.label for track in result.tracks for node in track.nodes}
        graph = LineageGraph.from_elements(
            result.lineage.nodes(data=True), result.lineage.edges(data=True)
        )
        graph.graph.update(result.lineage.graph)
        self.lineage = EditableLineage(Result(graph, result.metadata, labels))
        self.edits = list(result.edits)
        self.constraints = EditConstraints(self.lineage, self.edits)
        linker = find_model(model, result.metadata.model).load_linker()
        self._relinker = Relinker(self.lineage, self.constraints, linker, _get_settings(result))
        self._steps: list[_Step] = []

    @property
    def step_count(self) -> int:
        """The number of steps that can be undone."""
        return len(self._steps)

    def get_result(self) -> Result:
        """Return the current result. It shares the lineage, so it is valid until the next step."""
        digests = [edit.compute_digest() for edit in self.edits]
        metadata = self.lineage.metadata.model_copy(update={"applied_edits": digests})
        return Result(self.lineage.graph, metadata, self.lineage.labels, tuple(self.edits))

    def apply_edits(self, edits: Iterable[Edit], is_replay: bool = False) -> set[int]:
        """Apply edits as one step, and return the modified nodes. On an error, nothing changes.

        Args:
            is_replay: Whether `edits` were accepted before, so that none is refused because an
                earlier one has had the same effect.

        Raises:
            InputError: An edit names no cell, or contradicts an earlier one.
        """
        step = _Step(self.lineage.get_checkpoint(), len(self.edits))
        self._steps.append(step)
        try:
            for edit in edits:
                self._apply_edit(edit, step, is_replay)
            self.lineage.update_labels(self.lineage.list_modified_nodes(step.checkpoint))
        except BaseException:
            self.undo_step()
            raise
        return self._list_step_nodes(step)

    def undo_step(self) -> set[int]:
        """Revert the last call of `apply_edits`, and return the modified nodes."""
        step = self._steps.pop()
        nodes = self._list_step_nodes(step)
        self.lineage.roll_back(step.checkpoint)
        del self.edits[step.edit_count :]
        for edit, was_activated in reversed(step.constraint_changes):
            (self.constraints.release if was_activated else self.constraints.activate)(edit)
        return nodes

    def relink(self, request: RelinkRequest) -> None:
        """Run the local solve for changes that were made without an edit."""
        checkpoint = self.lineage.get_checkpoint()
        self._relinker.relink(request)
        self.lineage.update_labels(self.lineage.list_modified_nodes(checkpoint))
        for edit in self.edits:
            self.constraints.activate(edit)

    def is_satisfied(self, edit: Edit) -> bool:
        """Return whether the lineage is as `edit` states."""
        return find_constrained_nodes(self.lineage, edit) is not None

    def skip_applied_edits(self, edits: Sequence[Edit]) -> list[Edit]:
        """Return `edits` without those that are stored already, so a file can be applied again.

        A stored edit that was superseded is kept, unless an active one follows it in `edits`.
        """
        stored = set(self.edits)
        last_index = max(
            (i for i, edit in enumerate(edits) if edit in self.constraints), default=-1
        )
        return [edit for i, edit in enumerate(edits) if i > last_index or edit not in stored]

    def _list_step_nodes(self, step: _Step) -> set[int]:
        """Return the nodes that a step has modified, confirmed or released."""
        points = [point for edit, _ in step.constraint_changes for point in edit.points]
        nodes = {node for node in map(self.lineage.find_node, points) if node is not None}
        return nodes | self.lineage.list_modified_nodes(step.checkpoint)

    def _apply_edit(self, edit: Edit, step: _Step, is_replay: bool) -> None:
        lineage, checkpoint = self.lineage, self.lineage.get_checkpoint()
        if edit.action in MASK_ACTIONS and self._is_anticipated(edit, step, is_replay):
            request, violations = RelinkRequest(), list[Edit]()
        else:
            request, violations = self._apply_direct_effect(edit)
        if violations and edit.extent == "auto" and edit.action in ("delete", "merge", "split"):
            # Propagation is a guess, so it yields to earlier edits.
            lineage.roll_back(checkpoint)
            request, violations = self._apply_direct_effect(replace(edit, extent="frame"))
        if violations and not edit.override:
            raise EditError(
                edit.origin,
                f'"{edit.action}" contradicts the "{violations[0].action}" in '
                f"{violations[0].origin}. Remove one of them, or set "
                f"{format_argument('override', True)} to supersede the earlier.",
                violations[0],
            )
        for violation in self._find_violations(checkpoint):
            self.constraints.release(violation)
            step.constraint_changes.append((violation, False))
        self._log_propagation(edit, checkpoint)
        self.edits.append(edit)
        if edit not in self.constraints:
            self.constraints.activate(edit)
            step.constraint_changes.append((edit, True))
        if edit.relink:
            self._relinker.relink(request)
        if edit.interpolate:
            self._interpolate_link(edit, checkpoint)

    def _log_propagation(self, edit: Edit, checkpoint: int) -> None:
        lineage = self.lineage
        removed_nodes = (n for n in lineage.list_modified_nodes(checkpoint) if n not in lineage)
        frames = {lineage.get_frame(node) + lineage.metadata.frame_offset for node in removed_nodes}
        if len(frames) > 1:
            logger.info(
                f'The "{edit.action}" in {edit.origin} extends over frames {min(frames)} to '
                f"{max(frames)}."
            )

    def _interpolate_link(self, edit: Edit, checkpoint: int) -> None:
        """Fill the gaps of a `link` edit, unless that would restore a deleted cell."""
        lineage, gap_checkpoint = self.lineage, self.lineage.get_checkpoint()
        link_actions.interpolate_gaps(lineage, find_constrained_nodes(lineage, edit) or [])
        if self._find_violations(checkpoint):
            lineage.roll_back(gap_checkpoint)

    def _is_anticipated(self, edit: Edit, step: _Step, is_replay: bool) -> bool:
        """Return whether an earlier edit of the step has had the effect of a mask edit."""
        lineage = self.lineage
        if not (all(map(lineage.is_inside_movie, edit.points)) and self.is_satisfied(edit)):
            return False
        if is_replay or edit in self.edits[step.edit_count :]:
            return True
        t, position = lineage.convert_point(edit.points[0])
        box = tuple(slice(round(value), round(value) + 1) for value in position.tolist())
        return edit.action != "add" and any(
            node not in lineage
            and lineage.get_frame(node) == t
            and lineage.get_mask(node).intersects_box(box)
            for node in lineage.list_modified_nodes(step.checkpoint)
        )

    def _apply_direct_effect(self, edit: Edit) -> tuple[RelinkRequest, list[Edit]]:
        """Modify the lineage. Return what is left to the solver, and the contradicted edits."""
        lineage, checkpoint = self.lineage, self.lineage.get_checkpoint()
        nodes, first_new_node = self._find_nodes(edit), lineage.next_node
        match edit.action:
            case "link":
                request = link_actions.link_cells(lineage, self.constraints, edit, *nodes)
            case "unlink":
                request = link_actions.unlink_cells(lineage, edit, *nodes)
            case "start":
                request = link_actions.remove_links(lineage, nodes)
            case "end":
                successors = lineage.get_neighbors(nodes[0], FORWARD)
                request = link_actions.remove_links(lineage, successors)
            case "delete":
                request = mask_actions.delete_cell(lineage, edit, nodes[0])
            case "merge":
                request = mask_actions.merge_cells(lineage, edit, nodes)
            case "split":
                request = mask_actions.split_cell(lineage, edit, nodes[0])
            case _:
                request = mask_actions.add_cell(lineage, edit)
        if edit.action not in MASK_ACTIONS:
            return request, self._find_violations(checkpoint)
        superseded = self._restore_pinned_links(edit, checkpoint, first_new_node)
        return request, [e for e in self._find_violations(checkpoint) if e not in superseded]

    def _restore_pinned_links(self, edit: Edit, checkpoint: int, first_new_node: int) -> list[Edit]:
        """Transfer the `link` edits on replaced masks to the cells that now contain their points.

        Returns:
            The links between two masks that were both split. Their points do not tell which parts
            belong together, so the split supersedes them.
        """
        lineage, superseded, linked_targets = self.lineage, [], set()
        for violation in self._find_violations(checkpoint):
            if violation.action != "link":
                continue
            source, target = map(lineage.find_node, violation.points)
            if source is None or target is None:
                continue
            if edit.action == "split" and (edit.override or min(source, target) >= first_new_node):
                superseded.append(violation)
            elif not lineage.find_path(source, target) and target not in linked_targets:
                successors = lineage.get_neighbors(source, FORWARD)
                if len(successors) < link_actions.MAX_DAUGHTER_COUNT:
                    lineage.add_link(source, target, link_actions.USER_CONFIDENCE)
                    linked_targets.add(target)
        return superseded

    def _find_violations(self, checkpoint: int) -> list[Edit]:
        return self.constraints.find_violations(self.lineage.list_modified_nodes(checkpoint))

    def _find_nodes(self, edit: Edit) -> list[int]:
        """Return the distinct nodes at the edit's points, or raise `InputError`."""
        nodes = []
        for point in edit.points:
            self._check_point(edit, point)
            node = self.lineage.find_node(point)
            if node is not None and edit.action == "add":
                raise edit.create_error(
                    f"the point {list(point)} is inside a cell. Delete or split that cell instead."
                )
            if node is None and edit.action != "add":
                raise edit.create_error(f"the point {list(point)} is in no cell.")
            nodes += [] if node is None or node in nodes else [node]
        if edit.action == "merge" and len(nodes) == 1:
            raise edit.create_error("the points are in the same cell. Give one in each cell.")
        if edit.action == "split" and len(nodes) > 1:
            raise edit.create_error("the seeds are in different cells. Give seeds inside one mask.")
        return nodes

    def _check_point(self, edit: Edit, point: Point) -> None:
        metadata = self.lineage.metadata
        if not self.lineage.is_inside_movie(point):
            extent = zip(
                "tzyx" if len(metadata.shape) == 3 else "tyx",
                (metadata.frame_offset, *metadata.coordinate_offset),
                (metadata.frame_count, *metadata.shape),
                strict=True,
            )
            ranges = ", ".join(f"{axis} = {a} to {a + size - 1}" for axis, a, size in extent)
            raise edit.create_error(
                f"the point {list(point)} is outside the result, whose points are [{ranges}]."
            )


def _get_settings(result: Result) -> TrackingSettings:
    """Return the recorded settings that concern the global linker."""
    recorded = result.metadata.settings.get("tracking", {})
    names = recorded.keys() & {"max_gap", "max_distance", "divisions", "division_bias"}
    return TrackingSettings(**{name: recorded[name] for name in names})
