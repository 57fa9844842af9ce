"""Inference on a CPU with LiteRT."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctc_tool.errors import InputError
from ctc_tool.models.outputs import NetworkOutput, split_outputs
from ctc_tool.utils.stderr import suppress_stderr

# Up to this size, tall and wide images have separate interpreters. Flips with a transposition
# alternate between them, and each change of shape costs a fifth of a forward pass.
MAX_SMALL_IMAGE_PIXELS = 2**20


class LiteRTPredictor:
    """A `Predictor` for a `.tflite` file.

    Each concurrent call has its own single-threaded interpreter, so the outputs do not depend on
    the number of threads.
    """

    def __init__(self, path: Path, outputs: Sequence[NetworkOutput]) -> None:
        self._content, self._outputs = path.read_bytes(), outputs
        try:
            with suppress_stderr():  # LiteRT logs its first use from native code.
                interpreter = self._create_interpreter()
                interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} is not a valid LiteRT network. Use another model.") from error
        self._idle_interpreters = {False: [interpreter], True: []}  # By `is_small_and_tall`.

    def predict(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """See `Predictor.predict`. Images run sequentially: the file has a batch size of 1."""
        height, width = batch.shape[1:3]
        is_small_and_tall = height > width and height * width <= MAX_SMALL_IMAGE_PIXELS
        idle_interpreters = self._idle_interpreters[is_small_and_tall]
        try:
            interpreter = idle_interpreters.pop()
        except IndexError:
            interpreter = self._create_interpreter()
        input_details = interpreter.get_input_details()[0]
        if tuple(input_details["shape"][1:]) != batch.shape[1:]:
            interpreter.resize_tensor_input(input_details["index"], (1, *batch.shape[1:]))
        interpreter.allocate_tensors()
        planes = [_invoke_interpreter(interpreter, image) for image in batch]
        idle_interpreters.append(interpreter)
        tensor = planes[0][None] if len(batch) == 1 else np.stack(planes)
        return split_outputs(np.moveaxis(tensor, 1, -1), self._outputs)

    def get_batch_size(self, image_shape: tuple[int, ...]) -> int:
        """See `Predictor.get_batch_size`. On a CPU, larger batches only need more memory."""
        return 1

    def _create_interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(model_content=self._content, num_threads=1)


def _invoke_interpreter(interpreter: Any, image: np.ndarray) -> np.ndarray:
    """Return the (channels, y, x) output for a (y, x, channels) image.

    Contiguous channels are several times faster to process than interleaved ones. The transposition
    is also the only copy out of the interpreter's buffer.
    """
    import cv2

    interpreter.tensor(interpreter.get_input_details()[0]["index"])()[0] = image
    interpreter.invoke()
    output = interpreter.tensor(interpreter.get_output_details()[0]["index"])()[0]
    height, width, channel_count = output.shape
    return cv2.transpose(output.reshape(-1, channel_count)).reshape(channel_count, height, width)
