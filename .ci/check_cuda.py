"""Checks, inside the GPU image, that all of TensorFlow's CUDA dependencies resolve.

Without a driver, TensorFlow never loads the CUDA libraries, so this script calls its loader
functions directly.
"""

import ctypes
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

CUDA_LIBRARIES = ("CudaRuntime", "Cublas", "CublasLt", "Cudnn", "Cufft", "Cupti", "Cusolver")
CUDA_LIBRARIES += ("Cusparse", "Nccl", "Nvrtc", "Nvshmem")
# Provided by the host's driver.
DRIVER_LIBRARIES = ("libcuda.so", "libnvidia-ml.so")

TENSORFLOW_DIRECTORY = Path(tf.__file__).parent
NVIDIA_DIRECTORY = TENSORFLOW_DIRECTORY.with_name("nvidia")


def can_load_library(library: str) -> bool:
    """Call `absl::StatusOr<void*> tsl::internal::DsoLoader::Get<library>DsoHandle()`."""
    name = f"Get{library}DsoHandle"
    framework = ctypes.CDLL(str(TENSORFLOW_DIRECTORY / "libtensorflow_framework.so.2"))
    status_and_handle = (ctypes.c_void_p * 2)()
    framework[f"_ZN3tsl8internal9DsoLoader{len(name)}{name}Ev"](status_and_handle)
    return status_and_handle[1] is not None


def find_unresolved_dependencies(library: Path) -> list[str]:
    lines = subprocess.check_output(["ldd", library], text=True).splitlines()
    missing = [line.split()[0] for line in lines if "not found" in line]
    return [
        f"{name} for {library.name}" for name in missing if not name.startswith(DRIVER_LIBRARIES)
    ]


missing_dependencies = [library for library in CUDA_LIBRARIES if not can_load_library(library)]
missing_dependencies += [
    name
    for library in NVIDIA_DIRECTORY.glob("*/lib/lib*.so.*")
    for name in find_unresolved_dependencies(library)
]
# XLA compiles kernels with these files.
missing_dependencies += [
    name for name in ("ptxas", "libdevice.10.bc") if not any(NVIDIA_DIRECTORY.rglob(name))
]
if missing_dependencies or not tf.test.is_built_with_cuda():
    sys.exit(f"Not found: {', '.join(missing_dependencies) or 'CUDA support in TensorFlow'}")
print(f"TensorFlow {tf.__version__} loads {', '.join(CUDA_LIBRARIES)}.")
