"""Queries to the CUDA driver. They take milliseconds, whereas importing a backend takes seconds."""

import ctypes

DRIVER_LIBRARY = "libcuda.so.1"


def is_gpu_visible() -> bool:
    """Return whether an NVIDIA driver is installed and `CUDA_VISIBLE_DEVICES` leaves a GPU."""
    return _load_driver() is not None


def get_free_memory() -> int | None:
    """Return the free memory of the first visible GPU in bytes, or None if it is unknown."""
    driver, device, context = _load_driver(), ctypes.c_int(), ctypes.c_void_p()
    if (
        driver is None
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    ):
        return None
    free_bytes, total_bytes = ctypes.c_size_t(), ctypes.c_size_t()
    if not driver.cuCtxPushCurrent_v2(context):
        driver.cuMemGetInfo_v2(ctypes.byref(free_bytes), ctypes.byref(total_bytes))
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    driver.cuDevicePrimaryCtxRelease_v2(device)
    return free_bytes.value if total_bytes.value else None


def _load_driver() -> ctypes.CDLL | None:
    """Return the initialized driver if it has a GPU. Its functions return 0 on success."""
    try:
        driver = ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return None
    device_count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(device_count)):
        return None
    return driver if device_count.value else None
