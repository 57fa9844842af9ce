"""Keras configuration. The import takes seconds: use it only for training and GPU inference."""

import os
from importlib.util import find_spec

from ctc_tool.utils.parallel import count_usable_cores
from ctc_tool.utils.stderr import suppress_stderr

# (module, backend) in order of preference. Without a plugin, JAX has no GPU support.
BACKEND_MODULES = (
    ("tensorflow", "tensorflow"),
    ("jax_plugins", "jax"),
    ("torch", "torch"),
    ("jax", "jax"),
)

os.environ.setdefault(
    "KERAS_BACKEND",
    next((backend for module, backend in BACKEND_MODULES if find_spec(module)), "tensorflow"),
)
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(count_usable_cores()))
# TensorFlow disables oneDNN on AMD processors by default, although it speeds up training there.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# Allocate GPU memory on demand. By default, TensorFlow reserves all of it, and JAX three quarters.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

with suppress_stderr():
    import keras

__all__ = ["describe_device", "get_device_type", "keras"]


def get_device_type() -> str:
    """Return the type of the backend's default device, such as `cpu` or `gpu`."""
    match keras.backend.backend():
        case "tensorflow":
            import tensorflow as tf

            return "gpu" if tf.config.get_visible_devices("GPU") else "cpu"
        case "jax":
            import jax

            return jax.default_backend()
        case "torch":
            return keras.ops.zeros(1).device.type.replace("cuda", "gpu")
    return "cpu"


def describe_device() -> str:
    """Return the Keras device and backend, such as `cpu (tensorflow)`."""
    return f"{get_device_type()} ({keras.backend.backend()})"
