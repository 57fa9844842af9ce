"""Selection of the CPU or GPU for inference."""

import logging
from functools import cache
from typing import Literal

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.models.runtime.cuda_driver import is_gpu_visible
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

INSTALL_HINT = "install the `gpu` extra, or use the GPU image"
MAX_REASON_LENGTH = 300


def check_device_name(requested_device: str) -> None:
    """Raise `InputError` unless the name is `auto`, `cpu` or `gpu`. It does not access the GPU."""
    if requested_device not in ("auto", "cpu", "gpu"):
        raise InputError(f"Unknown device {requested_device!r}. Choose auto, cpu or gpu.")


def resolve_device(requested_device: str) -> Literal["cpu", "gpu"]:
    """Resolve `auto`, `cpu` or `gpu`. With `auto`, warn if a GPU is visible but unusable.

    Unless the request is `cpu`, this initializes CUDA and imports Keras on a machine with a GPU.
    Call it only for a run that segments with a network.
    """
    check_device_name(requested_device)
    if requested_device == "cpu":
        return "cpu"
    is_visible = is_gpu_visible()
    unavailable_reason = (
        _find_backend_problem() if is_visible else "no NVIDIA driver with a GPU is visible"
    )
    if unavailable_reason is None:
        return "gpu"
    if requested_device == "gpu":
        raise CtcToolError(
            f"No usable GPU: {unavailable_reason}. To run without one, use "
            f"{format_argument('device', 'cpu')}."
        )
    if is_visible:
        logger.warning(f"A GPU is visible but unusable, so the CPU is used: {unavailable_reason}.")
    return "cpu"


@cache
def _find_backend_problem() -> str | None:
    """Return why Keras cannot run a convolution on the GPU, or None if it can."""
    try:
        from ctc_tool.models.backend import get_device_type, keras
        from ctc_tool.models.runtime.keras import check_convolution

        if get_device_type() != "gpu":
            backend = keras.backend.backend()
            return f"the Keras backend {backend} cannot load the CUDA libraries ({INSTALL_HINT})"
        check_convolution()
    except ModuleNotFoundError as error:
        return f"the package {error.name} is not installed ({INSTALL_HINT})"
    except Exception as error:  # Each backend has its own exception types.
        logger.debug("The GPU test failed.", exc_info=True)
        message = " ".join(str(error).split())[-MAX_REASON_LENGTH:].rstrip(".")
        return f"a test convolution failed ({type(error).__name__}: {message})"
    return None
