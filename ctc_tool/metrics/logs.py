"""`SEG_log.txt`, `DET_log.txt` and `TRA_log.txt`, in the official programs' format."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.metrics.evaluation import Evaluation
from ctc_tool.metrics.graph_errors import ERROR_COSTS, Error, ErrorKind
from ctc_tool.metrics.measures import get_detection_costs
from ctc_tool.utils.arguments import format_argument

_SECTION_HEADINGS: dict[ErrorKind, str] = {
    "NS": "Splitting Operations",
    "FN": "False Negative Vertices",
    "FP": "False Positive Vertices",
    "ED": "Redundant Edges To Be Deleted",
    "EA": "Edges To Be Added",
    "EC": "Edges with Wrong Semantics",
}
_SEPARATOR_WIDTHS = {"SEG": 56, "DET": 56, "TRA": 81}


def write_logs(evaluation: Evaluation, directory: Path) -> list[Path]:
    """Write a log into `directory` for each defined measure, and return the logs' paths."""
    if not os.access(directory, os.W_OK):
        raise InputError(
            f"{directory} is read-only. Score a copy of it, or omit {format_argument('logs')}."
        )
    bodies = {
        "SEG": _format_seg_lines(evaluation),
        "DET": _format_error_lines(
            evaluation.errors, get_detection_costs(evaluation.penalize_extra)
        ),
        "TRA": _format_error_lines(evaluation.errors, ERROR_COSTS),
    }
    paths = []
    for name, body in bodies.items():
        if (value := evaluation.scores[name]) is not None:
            lines = [*body, "=" * _SEPARATOR_WIDTHS[name], f"{name} measure: {value:.6f}"]
            paths.append(directory / f"{name}_log.txt")
            with atomic_write_file(paths[-1], Path.is_file) as staging_path:
                staging_path.write_text("\n".join(lines) + "\n")
    return paths


def _format_heading(text: str) -> str:
    return f"----------{text}----------"


def _format_seg_lines(evaluation: Evaluation) -> Iterator[str]:
    for (t, z), match in evaluation.outlines.items():
        yield _format_heading(f"T={t} Z={z or 0}")
        for label, jaccard in zip(match.truth_labels.tolist(), match.jaccard.tolist(), strict=True):
            yield f"GT_label={label} J={jaccard:g}"


def _format_error_lines(errors: list[Error], costs: Mapping[ErrorKind, float]) -> Iterator[str]:
    for kind, cost in costs.items():
        yield _format_heading(f"{_SECTION_HEADINGS[kind]} (Penalty={cost:g})")
        yield from (_format_error(error) for error in errors if error.kind == kind)


def _format_error(error: Error) -> str:
    label_key = "GT_label" if error.has_truth_labels else "Label"
    source = f"T={error.frame} {label_key}={error.labels[0]}"
    if error.target_frame is None:
        return source
    return f"[{source}] -> [T={error.target_frame} {label_key}={error.labels[1]}]"
