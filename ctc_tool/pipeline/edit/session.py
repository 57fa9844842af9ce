"""An interactive editing session: steps with undo, a live review queue, and a journal on disk.

Each step rewrites only the directory's `edits.jsonl`. `save_result` writes the masks and tracks.
If the process ends in between, the next session or `edit` replays the pending edits.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from ctc_tool.core.result import Result
from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.io.edit_file import format_edit_file
from ctc_tool.io.result_files import CTC_LAYOUT, EDITS_FILE, hash_result
from ctc_tool.io.results import atomic_edit_result, lock_result
from ctc_tool.io.run_file import RUN_METADATA_FILE
from ctc_tool.measurement.review_queue import ReviewItem, ReviewQueue
from ctc_tool.pipeline.edit.corrections import EditObjects, open_editor, parse_edits
from ctc_tool.pipeline.save import write_result


class ConcurrentEditError(InputError):
    """Another program has changed the session's directory. A new session includes its changes."""


@dataclass(frozen=True)
class Changes:
    """The effect of one step.

    Attributes:
        modified_nodes: The nodes that are new, or whose links or label may have changed.
        removed_nodes: The nodes that no longer exist.
        frames: The frame indices of both.
        review_items: The changed items of the queue by node; None for those that have left it.
    """

    modified_nodes: set[int]
    removed_nodes: set[int]
    frames: set[int]
    review_items: dict[int, ReviewItem | None]


class EditSession:
    """A result that is edited step by step. It is not thread-safe.

    Attributes:
        directory: Where the steps are stored; None for a session in memory.
        lineage: The current lineage, to be read only.
        queue: The current review queue.
    """

    def __init__(self, source: Result | str | Path, model: str | Path | None = None) -> None:
        """Open a copy of a result in memory, or a result directory with its pending edits."""
        self.directory = None if isinstance(source, Result) else Path(source)
        if self.directory is None:
            self._editor = open_editor(source, model)
        else:
            with lock_result(self.directory):
                self._stored_content = _read_stored_content(self.directory)
                self._result_hash = hash_result(self.directory)
                self._editor = open_editor(source, model)
        self.lineage = self._editor.lineage
        self.queue = ReviewQueue(self.lineage, self._editor.constraints)
        # The number of edits that the files of `directory` contain.
        self._saved_edit_count = len(self._editor.edits) - self._editor.step_count

    @property
    def result(self) -> Result:
        """The current result, valid until the next step. Its `tracks` take linear time."""
        return self._editor.get_result()

    @property
    def edit_count(self) -> int:
        """The number of edits, including those of earlier sessions."""
        return len(self._editor.edits)

    @property
    def can_undo(self) -> bool:
        """Whether there is a step to undo."""
        return self._editor.step_count > 0

    @property
    def has_pending_edits(self) -> bool:
        """Whether there are edits that `save_result` has not written into the masks and tracks."""
        return self.edit_count > self._saved_edit_count

    def apply_edits(self, edits: EditObjects) -> Changes:
        """Apply one or more edits as one step, and store them. On an error, nothing changes.

        Raises:
            InputError: An edit is invalid, names no cell, or contradicts an earlier one.
            ConcurrentEditError: The directory has changed.
        """
        new_edits = [edit for edit in parse_edits(edits) if edit not in self._editor.constraints]
        nodes = self._editor.apply_edits(
            replace(edit, origin=f"line {number} of {EDITS_FILE}")
            for number, edit in enumerate(new_edits, self.edit_count + 1)
        )
        try:
            self._write_journal()
        except BaseException:
            self._editor.undo_step()
            raise
        return self._collect_changes(nodes)

    def accept_item(self, node: int) -> Changes:
        """Confirm the links, division and track ends that the review item of `node` covers."""
        return self.apply_edits(self.queue.create_acceptance(node))

    def undo_step(self) -> Changes:
        """Revert the last step. If `save_result` had written it, the result is saved again."""
        if not self.can_undo:
            raise InputError("There is no step to undo.")
        edits = self._editor.edits.copy()
        nodes = self._editor.undo_step()
        try:
            if len(self._editor.edits) < self._saved_edit_count:
                self.save_result()
            else:
                self._write_journal()
        except BaseException:
            redone = self._editor.apply_edits(edits[len(self._editor.edits) :], is_replay=True)
            self.queue.update_items(nodes | redone)
            raise
        return self._collect_changes(nodes)

    def save_result(self) -> None:
        """Write the current masks and tracks into the directory, if the session has one."""
        if (directory := self.directory) is not None:
            with atomic_edit_result(directory) as staging_directory:
                self._check_directory_state(directory, hash_result(directory))
                write_result(self.result, staging_directory)
                (staging_directory / EDITS_FILE).write_bytes(format_edit_file(self._editor.edits))
                state = _read_stored_content(staging_directory), hash_result(staging_directory)
            self._stored_content, self._result_hash = state
        self._saved_edit_count = len(self._editor.edits)

    def _write_journal(self) -> None:
        if (directory := self.directory) is None:
            return
        path, content = directory / EDITS_FILE, format_edit_file(self._editor.edits)
        with lock_result(directory):
            self._check_directory_state(directory, self._result_hash)
            if content:
                with atomic_write_file(path, lambda _: True) as pending_path:
                    pending_path.write_bytes(content)
            else:
                path.unlink(missing_ok=True)
            self._stored_content = _read_stored_content(directory)

    def _check_directory_state(self, directory: Path, result_hash: str) -> None:
        if (_read_stored_content(directory), result_hash) != (
            self._stored_content,
            self._result_hash,
        ):
            raise ConcurrentEditError(
                f"Another program has changed {directory}. The earlier steps of this review are "
                f"in its {EDITS_FILE}. Open it again to continue."
            )

    def _collect_changes(self, nodes: set[int]) -> Changes:
        removed_nodes = {node for node in nodes if node not in self.lineage}
        frames = set(map(self.lineage.get_frame, nodes))
        return Changes(nodes - removed_nodes, removed_nodes, frames, self.queue.update_items(nodes))


def _read_stored_content(directory: Path) -> list[bytes]:
    """Return the content of the small files, which is cheap enough to compare at each step."""
    paths = (directory / name for name in (EDITS_FILE, RUN_METADATA_FILE, CTC_LAYOUT.track_file))
    return [path.read_bytes() if path.exists() else b"" for path in paths]
