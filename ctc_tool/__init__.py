"""Cell masks and lineages from time-lapse microscopy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctc_tool.core.dataframe_hook import set_dataframe_builder
from ctc_tool.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from ctc_tool.api import Result, edit, export, link, load, save, score, segment, track, train

__all__ = ["Result", "edit", "export", "link", "load", "save", "score", "segment", "track", "train"]
_PUBLIC_MODULES = ("errors", "metrics", "report", "simulate")


def __getattr__(name: str) -> Any:
    """Import the API lazily, to keep the start-up time of the command line low."""
    if name in _PUBLIC_MODULES:
        return import_module(f"ctc_tool.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("ctc_tool.api"), name)


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES, "__version__"]


def _build_dataframe(*args: Any, **kwargs: Any) -> Any:
    from ctc_tool.pipeline.export import build_dataframe

    return build_dataframe(*args, **kwargs)


set_dataframe_builder(_build_dataframe)
