"""Forward passes in full float32 precision with deterministic algorithms, per Keras backend.

By default, recent GPUs round the operands of convolutions to TF32, and the backends select
algorithms by timing them. Masks would then differ from the CPU's, and from run to run.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ctc_tool.models.backend import keras

# Maps a backend's tensor to another. Calls must not overlap: TensorFlow and PyTorch have only
# process-wide flags, which each call sets and then restores.
ForwardPass = Callable[[Any], Any]


def compile_forward_pass(function: Callable[..., Any], network: keras.Model) -> ForwardPass:
    """Compile `function`, which applies `network` with its current weights to a batch."""
    compilers = {"tensorflow": _compile_for_tensorflow, "jax": _compile_for_jax}
    return compilers.get(keras.backend.backend(), _wrap_for_torch)(function, network)


def _compile_for_tensorflow(function: Callable[..., Any], network: keras.Model) -> ForwardPass:
    import tensorflow as tf
    from tensorflow.python.framework import config  # The public API cannot disable determinism.

    signature = [tf.TensorSpec(network.input_shape, tf.float32)]
    graph = tf.function(function, input_signature=signature, autograph=False)

    def run_graph(batch: Any) -> Any:
        with ExitStack() as stack:
            if config.tensor_float_32_execution_enabled():
                config.enable_tensor_float_32_execution(False)
                stack.callback(config.enable_tensor_float_32_execution, True)
            if not config.is_op_determinism_enabled():
                config.enable_op_determinism()
                stack.callback(config.disable_op_determinism)
            return graph(batch)

    return run_graph


def _compile_for_jax(function: Callable[..., Any], network: keras.Model) -> ForwardPass:
    import jax

    def apply_weights(weights: list[Any], batch: Any) -> Any:
        with (
            jax.default_matmul_precision("highest"),
            keras.StatelessScope(zip(network.variables, weights, strict=True)),
        ):
            return function(batch)

    compiled = jax.jit(apply_weights, compiler_options={"xla_gpu_deterministic_ops": True})
    # Waiting for the result frees the activations before the next batch starts.
    return lambda batch: compiled([x.value for x in network.variables], batch).block_until_ready()


def _wrap_for_torch(function: Callable[..., Any], _: keras.Model) -> ForwardPass:
    import torch

    cudnn = torch.backends.cudnn

    def run_eagerly(batch: Any) -> Any:
        flags = cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark
        cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark = "ieee", True, False
        try:
            with torch.no_grad(), torch.autocast("cuda", enabled=False):
                return function(batch).contiguous()
        finally:
            cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark = flags

    return run_eagerly
