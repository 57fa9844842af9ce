"""Construction of a LiteRT flatbuffer, operator by operator, with LiteRT's own schema."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SCHEMA_VERSION = 3
FILE_IDENTIFIER = b"TFL3"
# The image side that tensors declare. The interpreter infers the real shapes from its input, which
# must allow every downsampling step before it is first resized.
PLACEHOLDER_SIDE = 64
TENSOR_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "float16": schema.TensorType.FLOAT16,
    "int32": schema.TensorType.INT32,
}
# The operators that need a later version than 1: for float16, and for half-pixel centres.
OPERATOR_VERSIONS = {"DEQUANTIZE": 3, "RESIZE_BILINEAR": 3}


class LiteRTGraph:
    """A graph on (1, y, x, channels) float32 images of dynamic size. Tensors are indices."""

    def __init__(self) -> None:
        self._tensors: list[Any] = []
        self._operators: list[Any] = []
        self._operator_indices: dict[str, int] = {}
        self._buffers = [schema.BufferT()]  # Buffer 0 means that a tensor has no data.

    def add_image(self, channel_count: int) -> int:
        """Add an image tensor."""
        index = self._add_tensor([1, PLACEHOLDER_SIDE, PLACEHOLDER_SIDE, channel_count], "float32")
        self._tensors[index].shapeSignature = [1, -1, -1, channel_count]
        return index

    def add_constant(self, array: np.ndarray) -> int:
        """Add a constant of a dtype in `TENSOR_TYPES`. float16 is read as float32."""
        index = self._add_tensor(list(array.shape), array.dtype.name)
        self._tensors[index].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        if array.dtype != np.float16:
            return index
        return self._append_operator(
            "DEQUANTIZE", [index], self._add_tensor(list(array.shape), "float32"), None
        )

    def add_operator(
        self, name: str, inputs: list[int], channel_count: int, options: Any = None
    ) -> int:
        """Add the `BuiltinOperator` called `name`, and return its output image.

        Args:
            options: An instance of the operator's options class in the schema, such as
                `Conv2DOptionsT`.
        """
        return self._append_operator(name, inputs, self.add_image(channel_count), options)

    def add_integer_operator(
        self, name: str, inputs: list[int], length: int, options: Any = None
    ) -> int:
        """Like `add_operator`, for an operator whose output is a (length,) int32 vector."""
        return self._append_operator(name, inputs, self._add_tensor([length], "int32"), options)

    def serialize(self, input_tensor: int, output_tensor: int) -> bytes:
        """Return the content of a `.tflite` file."""
        codes = [
            schema.OperatorCodeT(
                deprecatedBuiltinCode=getattr(schema.BuiltinOperator, name),
                builtinCode=getattr(schema.BuiltinOperator, name),
                version=OPERATOR_VERSIONS.get(name, 1),
            )
            for name in self._operator_indices
        ]
        subgraph = schema.SubGraphT(
            tensors=self._tensors,
            inputs=[input_tensor],
            outputs=[output_tensor],
            operators=self._operators,
        )
        model = schema.ModelT(
            version=SCHEMA_VERSION, operatorCodes=codes, subgraphs=[subgraph], buffers=self._buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), FILE_IDENTIFIER)
        return bytes(builder.Output())

    def _add_tensor(self, shape: list[int], dtype_name: str) -> int:
        index = len(self._tensors)
        self._tensors.append(
            schema.TensorT(shape=shape, type=TENSOR_TYPES[dtype_name], name=f"tensor_{index}")
        )
        return index

    def _append_operator(self, name: str, inputs: list[int], output: int, options: Any) -> int:
        index = self._operator_indices.setdefault(name, len(self._operator_indices))
        operator = schema.OperatorT(opcodeIndex=index, inputs=inputs, outputs=[output])
        if options is not None:
            options_name = type(options).__name__.removesuffix("T")
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options_name)
        self._operators.append(operator)
        return output
