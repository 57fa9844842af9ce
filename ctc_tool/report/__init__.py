"""Reports: one result as a self-contained HTML page or a video, or a comparison of many."""

from ctc_tool.report.plate import write_plate_report
from ctc_tool.report.writer import write_report

__all__ = ["write_plate_report", "write_report"]
