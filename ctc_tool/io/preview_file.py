"""The PNG file of a segmentation preview. A text chunk identifies it as replaceable output."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_file, check_output_file
from ctc_tool.utils.arguments import format_argument

if TYPE_CHECKING:
    from PIL.Image import Image

_TEXT_KEY, _TEXT_VALUE = "Software", "ctc-tool preview"
# The chunk directly follows the PNG header.
_HEADER_BYTE_COUNT = 128


def is_preview_file(path: Path) -> bool:
    """Return whether `write_preview_file` wrote `path`."""
    if path.suffix.lower() == ".png":
        with suppress(OSError), path.open("rb") as file:
            return f"{_TEXT_KEY}\0{_TEXT_VALUE}".encode() in file.read(_HEADER_BYTE_COUNT)
    return False


def check_preview_path(path: Path) -> None:
    """Raise `InputError` unless a preview may be written to `path`."""
    if path.suffix.lower() != ".png":
        raise InputError(
            f"{path} is not a PNG file name. End {format_argument('preview')} in .png."
        )
    check_output_file(path, is_preview_file, "preview")


def write_preview_file(path: Path, image: "Image") -> None:
    """Write `image` atomically. An existing file is replaced only if it is a preview."""
    from PIL.PngImagePlugin import PngInfo

    text_chunks = PngInfo()
    text_chunks.add_text(_TEXT_KEY, _TEXT_VALUE)
    with atomic_write_file(path, is_preview_file) as pending_path:
        image.save(pending_path, pnginfo=text_chunks, compress_level=1)
