"""The plate report, which compares the movies of an experiment between conditions."""

from ctc_tool.report.plate.writer import write_plate_report

__all__ = ["write_plate_report"]
