"""Matplotlib figures as reproducible files, with text that stays text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_CREATOR = "figure-by-ctc-tool"
# The Okabe-Ito palette, which is distinguishable with colour vision deficiencies.
CATEGORY_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STYLE: dict[str, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": FIGURE_CREATOR,
    "text.parse_math": False,
}
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Creator": FIGURE_CREATOR, "Date": None},
    "pdf": {"Creator": FIGURE_CREATOR, "CreationDate": None},
    "png": {"Software": FIGURE_CREATOR},
}


@contextmanager
def create_figure(width: float, height: float) -> Iterator["Figure"]:
    """Yield a figure of this size in inches. Draw and encode it inside the block."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):
        yield Figure((width, height), layout="constrained")


def encode_figure(figure: "Figure", format: str) -> bytes:
    """Return the content of an "svg", "pdf" or "png" file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, metadata=_METADATA[format])
    return buffer.getvalue()


def get_category_colors(count: int) -> list[str]:
    """Return `count` distinct colours, as hexadecimal strings."""
    if count <= len(CATEGORY_COLORS):
        return list(CATEGORY_COLORS[:count])
    from matplotlib import colormaps, colors

    return [colors.to_hex(colormaps["turbo"]((index + 0.5) / count)) for index in range(count)]
