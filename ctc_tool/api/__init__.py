"""The public Python API, re-exported by `ctc_tool`."""

from ctc_tool.api.editing import edit
from ctc_tool.api.exporting import export
from ctc_tool.api.functions import link, segment, track
from ctc_tool.api.training import train
from ctc_tool.core.result import Result
from ctc_tool.io.results import load_result as load
from ctc_tool.metrics import score
from ctc_tool.pipeline.save import save_result as save

__all__ = ["Result", "edit", "export", "link", "load", "save", "score", "segment", "track", "train"]
