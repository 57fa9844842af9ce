"""Cell Tracking Challenge evaluation: object matching, error lists, scores and validation."""

from ctc_tool.io.ctc.track_rules import Breach
from ctc_tool.metrics.evaluation import Evaluation, score
from ctc_tool.metrics.graph_errors import Error
from ctc_tool.metrics.sources import Source
from ctc_tool.metrics.validation import ValidationReport, check_result, validate

__all__ = [
    "Breach",
    "Error",
    "Evaluation",
    "Source",
    "ValidationReport",
    "check_result",
    "score",
    "validate",
]
