"""Reading of a single TIFF image, and the validation that all image readers share."""

import importlib
import logging
import math
import operator
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ctc_tool.errors import CtcToolError, InputError

MAX_PLANE_SIDE = 16384
MAX_FRAME_VALUES = 2**31
TRUNCATION_MESSAGE = "the pixel data extends beyond the end of the file"

# tifffile only logs these errors, and returns the readable part of the file. A crashed
# Micro-Manager acquisition has an incomplete header, but intact pages.
_CORRUPTION_PATTERN = re.compile(
    r"^(?!<tifffile\.read_micromanager_metadata>).*"
    r"(corrupted|invalid page offset|first page|is missing|failed to read|reshape)"
)
# The messages of exceptions that a missing codec package or a changed interface causes.
_INCOMPATIBILITY_PATTERN = re.compile(
    r"requires the '\w+' package|unexpected keyword argument|^module '[\w.]+' has no attribute"
)
_thread_state = threading.local()


def read_image(path: Path) -> np.ndarray:
    """Read the first series of a TIFF file as a (y, x) or (z, y, x) array."""
    with translate_decoder_errors(path), tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        check_frame_size(series.shape, series.axes, path)
        check_tiff_complete(series)
        return series.asarray()


def check_frame_size(shape: tuple[int, ...], axes: str, name: object) -> None:
    """Raise `InputError` if a frame exceeds the size limits, before any memory is allocated.

    Args:
        shape: The frame shape that the file header declares.
        axes: One letter per axis of `shape`.
        name: The source, for the error message.
    """
    plane_pixel_count = math.prod(
        size for size, axis in zip(shape, axes, strict=True) if axis in "YX"
    )
    if plane_pixel_count > MAX_PLANE_SIDE**2 or math.prod(shape) > MAX_FRAME_VALUES:
        raise InputError(
            f"{name} declares a frame of {format_shape(shape)}, beyond the limit of "
            f"{MAX_PLANE_SIDE}x{MAX_PLANE_SIDE} pixels per plane and {MAX_FRAME_VALUES:,} values "
            "per frame. If the file is valid, crop or bin it."
        )


def check_tiff_complete(series: tifffile.TiffPageSeries) -> None:
    """Raise `ValueError` if the pixel data extends beyond the end of the file.

    Call it inside `translate_decoder_errors`.
    """
    if series.dataoffset is None:
        check_pages_complete(page for page in series if page is not None)
    elif series.dataoffset + series.nbytes > series.keyframe.parent.filehandle.size:
        raise ValueError(TRUNCATION_MESSAGE)


def check_pages_complete(pages: Iterable[Any]) -> None:
    """Like `check_tiff_complete`, for TIFF pages."""
    for page in pages:
        end_offsets = map(operator.add, page.dataoffsets, page.databytecounts)
        if max(end_offsets, default=0) > page.parent.filehandle.size:
            raise ValueError(TRUNCATION_MESSAGE)


def import_library(module_name: str, path: Path) -> Any:
    """Import the library that reads `path`, or raise a `CtcToolError` about the installation."""
    try:
        return importlib.import_module(module_name)
    except Exception as error:  # Incompatible dependencies raise any type of exception.
        raise _create_installation_error(
            path, f"importing {module_name} failed: {error}"
        ) from error


def format_shape(shape: tuple[int, ...]) -> str:
    """Return text such as "512x512"."""
    return "x".join(map(str, shape))


@contextmanager
def translate_decoder_errors(name: object) -> Iterator[None]:
    """Convert decoder exceptions and logged corruption errors to an `InputError` about `name`."""
    tifffile.logger().addFilter(_capture_log_record)
    outer_messages = getattr(_thread_state, "messages", None)
    messages = _thread_state.messages = []
    try:
        yield
        if corruption_message := next(filter(_CORRUPTION_PATTERN.search, messages), None):
            raise ValueError(re.sub(r"<tifffile.*?> ", "", corruption_message))
    except (CtcToolError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"Cannot open {name}: {error.strerror or error}. Check the path and its permissions."
        ) from error
    except Exception as error:  # Each codec defines its own exception types.
        if isinstance(error, ImportError) or _INCOMPATIBILITY_PATTERN.search(str(error)):
            raise _create_installation_error(name, str(error)) from error
        raise InputError(
            f"{name} is empty, truncated or no image ({error}). Copy or export it again."
        ) from error
    finally:
        _thread_state.messages = outer_messages


@contextmanager
def ignore_decoder_messages(pattern: re.Pattern[str]) -> Iterator[None]:
    """Inside `translate_decoder_errors`, discard the logged messages that match `pattern`."""
    yield
    if messages := getattr(_thread_state, "messages", None):
        messages[:] = [message for message in messages if not pattern.search(message)]


def _create_installation_error(name: object, reason: str) -> CtcToolError:
    return CtcToolError(
        f"A library for reading {name} is missing or incompatible ({reason}). The file is not at "
        'fault. Reinstall ctc-tool with its readers: pip install -U ".[formats]"'
    )


def _capture_log_record(record: logging.LogRecord) -> bool:
    """Logging filter that captures, and suppresses, records inside `translate_decoder_errors`."""
    messages = getattr(_thread_state, "messages", None)
    if messages is not None:
        messages.append(record.getMessage())
    return messages is None
