"""The `edit` stage: corrections in any supported form, applied to a result or its directory."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ctc_tool.core.edits import Edit, parse_edit
from ctc_tool.core.lineage import count_divisions
from ctc_tool.core.result import Result
from ctc_tool.errors import InputError
from ctc_tool.io.edit_file import read_edit_file
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.io.images.suffixes import IMAGE_FILE_SUFFIXES
from ctc_tool.io.result_files import EDITS_FILE
from ctc_tool.io.results import atomic_edit_result, read_result
from ctc_tool.io.track_graphs import read_geff, read_trackmate
from ctc_tool.pipeline.edit.editor import LineageEditor
from ctc_tool.pipeline.edit.graph_import import derive_edits
from ctc_tool.pipeline.edit.relinking import RelinkRequest
from ctc_tool.pipeline.edit.repainting import apply_repainted_masks, rebuild_result
from ctc_tool.pipeline.save import save_result, write_result
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

EditObjects = Mapping[str, Any] | Edit | Iterable[Mapping[str, Any] | Edit]
# Edits; or the path of an edit file, TrackMate XML, GEFF or label images; or a label array.
Corrections = EditObjects | ImageSource


def open_editor(source: Result | str | Path, model: str | Path | None = None) -> LineageEditor:
    """Return an editor of a copy of a result, or of the result in a directory.

    A directory's masks may have been repainted. Its pending edits are applied, one step each.
    """
    if isinstance(source, Result):
        return LineageEditor(source, model)
    request = RelinkRequest()
    result, pending_edits = read_result(source, partial(rebuild_result, request))
    editor = LineageEditor(result, model)
    editor.relink(request)
    for edit in pending_edits:
        editor.apply_edits([edit], is_replay=True)
    return editor


def edit_result(
    source: Result | str | Path,
    corrections: Corrections | None,
    override: bool = False,
    model: str | Path | None = None,
) -> Result:
    """Return a corrected copy of a result. `ctc_tool.edit` describes the arguments."""
    editor = open_editor(source, model)
    path = Path(corrections) if isinstance(corrections, str | Path) else None
    suffix = path.suffix.lower() if path else None
    edits: Iterable[Edit]
    if corrections is None:
        return editor.get_result()
    if path and (suffix in (".xml", ".geff") or _is_geff(path)):
        read_graph = read_trackmate if suffix == ".xml" else read_geff
        edits = derive_edits(editor.lineage, read_graph(path, editor.lineage.metadata))
    elif hasattr(corrections, "shape") or (
        path and (suffix in IMAGE_FILE_SUFFIXES or path.is_dir())
    ):
        return _repaint_masks(editor, corrections, override, model)
    else:
        edits = editor.skip_applied_edits(
            read_edit_file(path) if path else parse_edits(corrections)
        )
    editor.apply_edits(replace(edit, override=True) if override else edit for edit in edits)
    return editor.get_result()


def edit_directory(
    directory: Path,
    corrections: Path | None,
    out: Path | None = None,
    override: bool = False,
    model: str | Path | None = None,
) -> None:
    """Correct the result in `directory`, and write it atomically to `out` or in place."""
    if out is None or out.resolve() == directory.resolve():
        # The result is read under the lock, so concurrent editors build on each other's edits.
        with atomic_edit_result(directory) as staging_directory:
            result = edit_result(directory, corrections, override, model)
            write_result(result, staging_directory)
    else:
        result = edit_result(directory, corrections, override, model)
        save_result(result, out)
    logger.info(
        f"Wrote {out or directory}: {len(result.lineage)} detections, {len(result.tracks)} tracks, "
        f"{count_divisions(result.lineage)} divisions, {len(result.edits)} edits in {EDITS_FILE}."
    )


def parse_edits(objects: Any) -> list[Edit]:
    """Return the edits of `EditObjects`. Errors name an object's position, from 1, as its line."""
    is_single = isinstance(objects, Mapping | Edit) or not isinstance(objects, Iterable)
    return [
        parse_edit(
            fields.to_dict() if isinstance(fields, Edit) else fields, f"line {number} of the edits"
        )
        for number, fields in enumerate([objects] if is_single else objects, 1)
    ]


def _is_geff(path: Path) -> bool:
    return (path / "nodes").is_dir() and (path / "edges").is_dir()


def _repaint_masks(
    editor: LineageEditor, masks: Any, override: bool, model: str | Path | None
) -> Result:
    request = RelinkRequest()
    repainted = LineageEditor(apply_repainted_masks(editor.get_result(), masks, request), model)
    repainted.relink(request)
    for edit in editor.edits:
        is_violated = edit in editor.constraints and not repainted.is_satisfied(edit)
        if is_violated and not override:
            raise InputError(
                f'The repainted masks contradict the "{edit.action}" in {edit.origin}. Repaint a '
                f"copy that was made after that edit, or set {format_argument('override', True)}."
            )
    return repainted.get_result()
