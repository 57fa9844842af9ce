"""Export of a trained network as NumPy weights and as a LiteRT file, on any Keras backend."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ctc_tool.models.backend import keras
from ctc_tool.training.litert_graph import LiteRTGraph

layers = keras.layers


def save_weights(network: keras.Model, path: Path) -> None:
    """Save the weights as `.npz`, and round those of `network` to the saved values.

    Kernels are stored as float16. Vectors remain float32, because variances can overflow float16.
    """
    weights = [
        array.astype(np.float16) if array.ndim > 1 else array for array in network.get_weights()
    ]
    np.savez_compressed(path, *weights)
    network.set_weights([array.astype(np.float32) for array in weights])


def save_litert(network: keras.Model, path: Path) -> None:
    """Save a LiteRT file with float16 kernels, batch size 1 and a dynamic image size.

    Raises:
        NotImplementedError: `network` has a layer that the networks of this package do not use.
    """
    graph = LiteRTGraph()
    # Both by the `id` of a Keras tensor.
    tensors = {id(network.input): graph.add_image(network.input.shape[-1])}
    consumers = defaultdict(list)
    for operation in network.operations:
        for tensor in keras.tree.flatten(operation.input):
            consumers[id(tensor)].append(operation)
    for operation in network.operations:
        if id(operation.output) in tensors:
            continue
        inputs = [tensors[id(tensor)] for tensor in keras.tree.flatten(operation.input)]
        if isinstance(operation, layers.Conv2D):
            fused_layers = [operation]
            for layer_class in (layers.BatchNormalization, layers.ReLU):
                successors = consumers[id(fused_layers[-1].output)]
                if len(successors) == 1 and isinstance(successors[0], layer_class):
                    fused_layers += successors
            output = _add_convolution(graph, fused_layers, inputs[0])
            tensors |= {id(layer.output): output for layer in fused_layers}
        else:
            tensors[id(operation.output)] = _add_operation(graph, operation, inputs)
    path.write_bytes(graph.serialize(tensors[id(network.input)], tensors[id(network.output)]))


def _add_convolution(graph: LiteRTGraph, fused_layers: list[Any], image: int) -> int:
    """Add a convolution, with any following batch normalization and ReLU folded into it."""
    convolution, *successors = fused_layers
    weights = convolution.get_weights()
    kernel, bias = weights[0], weights[1] if convolution.use_bias else np.zeros(convolution.filters)
    has_relu = convolution.activation is keras.activations.relu
    for layer in successors:
        if isinstance(layer, layers.ReLU):
            has_relu = True
        else:
            gamma, beta, mean, variance = layer.get_weights()
            factor = gamma / np.sqrt(variance + layer.epsilon)
            kernel, bias = kernel * factor, (bias - mean) * factor + beta
    options = schema.Conv2DOptionsT(
        padding=getattr(schema.Padding, convolution.padding.upper()),
        strideH=convolution.strides[0],
        strideW=convolution.strides[1],
        fusedActivationFunction=getattr(
            schema.ActivationFunctionType, "RELU" if has_relu else "NONE"
        ),
    )
    # LiteRT's kernels are (output, y, x, input).
    constants = np.moveaxis(kernel, -1, 0).astype(np.float16), bias.astype(np.float32)
    inputs = [image, *map(graph.add_constant, constants)]
    return graph.add_operator("CONV_2D", inputs, convolution.filters, options)


def _add_operation(graph: LiteRTGraph, operation: Any, inputs: list[int]) -> int:
    """Add a Keras operation that has no weights."""
    kind, channel_count = type(operation).__name__, operation.output.shape[-1]
    if kind == "UpSampling2D":
        return _add_bilinear_upsampling(graph, inputs[0], channel_count)
    operators = {
        "Add": ("ADD", schema.AddOptionsT()),
        "Concatenate": ("CONCATENATION", schema.ConcatenationOptionsT(axis=3)),
        "DepthToSpace": ("DEPTH_TO_SPACE", schema.DepthToSpaceOptionsT(blockSize=2)),
        "MaxPooling2D": (
            "MAX_POOL_2D",
            schema.Pool2DOptionsT(
                padding=schema.Padding.VALID, strideW=2, strideH=2, filterWidth=2, filterHeight=2
            ),
        ),
        "UnitNormalization": ("L2_NORMALIZATION", schema.L2NormOptionsT()),
    }
    if kind not in operators:
        raise NotImplementedError(f"The LiteRT export does not support the Keras layer {kind}.")
    name, options = operators[kind]
    return graph.add_operator(name, inputs, channel_count, options)


def _add_bilinear_upsampling(graph: LiteRTGraph, image: int, channel_count: int) -> int:
    """Upsample by 2. The output size is computed from the shape of `image`."""
    shape = graph.add_integer_operator(
        "SHAPE", [image], 4, schema.ShapeOptionsT(outType=schema.TensorType.INT32)
    )
    start, length = (graph.add_constant(np.array([value], np.int32)) for value in (1, 2))
    size = graph.add_integer_operator("SLICE", [shape, start, length], 2)
    doubled_size = graph.add_integer_operator("ADD", [size, size], 2, schema.AddOptionsT())
    options = schema.ResizeBilinearOptionsT(halfPixelCenters=True)
    return graph.add_operator("RESIZE_BILINEAR", [image, doubled_size], channel_count, options)
