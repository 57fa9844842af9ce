"""Inference with Keras on any backend. Importing this module imports Keras, which takes seconds."""

import logging
import math
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from ctc_tool.errors import CtcToolError
from ctc_tool.models.backend import get_device_type, keras
from ctc_tool.models.outputs import NetworkOutput, split_outputs
from ctc_tool.models.runtime.compilation import compile_forward_pass
from ctc_tool.models.runtime.cuda_driver import get_free_memory
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

# Larger batches are no faster, because copies between host and GPU dominate.
MAX_BATCH_PIXELS = 2**22
MAX_BATCH_SIZE = 32
# The free memory required per pixel of a batch: activations, cuDNN's workspace and queued batches.
BYTES_PER_BATCH_PIXEL = 1024
# Matches the type name or message of the backends' and cuDNN's out-of-memory errors.
OUT_OF_MEMORY_PATTERN = re.compile(
    "resource_?exhausted|out ?of ?memory|alloc_failed", re.IGNORECASE
)

# Serializes the forward passes of all networks. Copies to and from the GPU overlap with them.
_FORWARD_PASS_LOCK = threading.Lock()


class KerasPredictor:
    """A `Predictor` for a Keras network, on the backend's default device."""

    def __init__(self, network: keras.Model, outputs: Sequence[NetworkOutput]) -> None:
        self._outputs = outputs
        # Channels first, because the host processes contiguous channels several times faster.
        self._forward_pass = compile_forward_pass(
            lambda batch: keras.ops.transpose(network(batch, training=False), (0, 3, 1, 2)), network
        )
        free_bytes = get_free_memory() if get_device_type() == "gpu" else None
        self._batch_pixel_count = MAX_BATCH_PIXELS
        if free_bytes is not None:
            self._batch_pixel_count = min(MAX_BATCH_PIXELS, free_bytes // BYTES_PER_BATCH_PIXEL)
        # By image shape, after an out-of-memory error.
        self._max_batch_sizes: dict[tuple[int, ...], int] = {}

    def get_batch_size(self, image_shape: tuple[int, ...]) -> int:
        """See `Predictor.get_batch_size`. It follows the GPU memory that was free at the start."""
        image_count = max(1, self._batch_pixel_count // math.prod(image_shape))
        return min(MAX_BATCH_SIZE, 1 << int(math.log2(image_count)))

    def predict(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """See `Predictor.predict`. A batch that does not fit in memory is halved until it does.

        Raises:
            CtcToolError: A single image does not fit in memory.
        """
        image_shape = batch.shape[1:3]
        while True:
            size = min(len(batch), self._max_batch_sizes.get(image_shape, len(batch)))
            try:
                parts = [self._run_batch(batch[i : i + size]) for i in range(0, len(batch), size)]
                break
            except Exception as error:
                if not OUT_OF_MEMORY_PATTERN.search(f"{type(error).__name__} {error}"):
                    raise
                if size == 1:
                    raise CtcToolError(
                        f"The GPU has too little free memory for one tile of {image_shape[0]} × "
                        f"{image_shape[1]} pixels. Stop other programs that use it, or set "
                        f"{format_argument('device', 'cpu')}."
                    ) from error
            if size // 2 < self._max_batch_sizes.get(image_shape, size):
                self._max_batch_sizes[image_shape] = size // 2
                logger.info(f"The GPU ran out of memory. Reducing the batch size to {size // 2}.")
        tensor = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return split_outputs(np.moveaxis(tensor, 1, -1), self._outputs)

    def _run_batch(self, batch: np.ndarray) -> np.ndarray:
        """Return the (batch, channels, y, x) output."""
        tensor = keras.ops.convert_to_tensor(batch)
        with _FORWARD_PASS_LOCK:
            tensor = self._forward_pass(tensor)
        # `keras.ops.convert_to_numpy` would make a second copy on the host.
        return np.asarray(tensor.cpu() if keras.backend.backend() == "torch" else tensor)


def build_with_weights(build: Callable[[], keras.Model], weights: list[np.ndarray]) -> keras.Model:
    """Return `build()` in float32 with `weights`, whatever defaults the caller gave Keras."""
    config = keras.config
    with ExitStack() as stack:
        stack.callback(config.set_dtype_policy, config.dtype_policy())
        stack.callback(config.set_image_data_format, config.image_data_format())
        config.set_dtype_policy("float32")
        config.set_image_data_format("channels_last")
        # The scope defers initialization until its end. Random initializers are replaced before
        # then, because JAX compiles each for its shape, which takes over 10 s for a network.
        with keras.StatelessScope():
            network = build()
            for variable in network.weights:
                variable._initializer = np.zeros
    network.set_weights([array.astype(np.float32) for array in weights])
    return network


def check_convolution() -> None:
    """Run a small convolution through `KerasPredictor`; raise on failure or a wrong result."""
    generator = np.random.default_rng(0)
    batch = generator.standard_normal((1, 16, 16, 8), np.float32)
    kernel = generator.standard_normal((3, 3, 8, 8), np.float32)

    def build_convolution() -> keras.Model:
        image = keras.Input((None, None, 8))
        return keras.Model(image, keras.layers.Conv2D(8, 3, use_bias=False)(image))

    network, output = build_with_weights(build_convolution, [kernel]), "convolution"
    actual = KerasPredictor(network, [NetworkOutput(name=output, channel_count=8)]).predict(batch)
    windows = np.lib.stride_tricks.sliding_window_view(batch, (3, 3), (1, 2))
    error = np.abs(actual[output] - np.einsum("byxcij,ijco->byxo", windows, kernel)).max()
    if not error < 0.1:  # The outputs are about 10.
        raise ArithmeticError(f"the result is off by {error:.2g}")
