"""Reading, prediction and post-processing of a movie, overlapped through bounded queues."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Protocol, TypeVar

import numpy as np

from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.segmenter import Segmenter
from ctc_tool.utils.allocator import raise_malloc_thresholds
from ctc_tool.utils.parallel import count_usable_cores, map_in_order, max_concurrent_frames
from ctc_tool.utils.subprocess_pool import SubprocessPool

ReturnValue = TypeVar("ReturnValue")

# Post-processing holds the GIL about half the time, which limits threads from about 4 cores on.
MIN_PROCESS_COUNT = 4
# Each process needs about 100 MB.
MAX_PROCESS_COUNT = 32
# Post-processing this many pixels takes about as long as starting a process.
MIN_PIXELS_PER_PROCESS = 2**23


class MapSource(Protocol):
    """The frames of a movie and their probability maps. Thread-safe."""

    @property
    def frame_count(self) -> int: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def read_frame(self) -> Callable[[int], np.ndarray]: ...

    def predict_maps(self, t: int) -> ProbabilityMaps: ...


def process_frames(
    source: MapSource,
    postprocess: Callable[[np.ndarray, ProbabilityMaps], ReturnValue],
    workers: int,
) -> Generator[ReturnValue, None, None]:
    """Yield `postprocess(frame, maps)` for each frame of `source`, in order.

    Args:
        postprocess: A pure, picklable function. With many cores, it runs in other processes.
        workers: The number of frames to process concurrently, as far as memory allows.
    """
    raise_malloc_thresholds()
    workers = max_concurrent_frames(source.shape, workers)
    process_count = compute_process_count(source.frame_count * math.prod(source.shape), workers)
    with SubprocessPool(postprocess, process_count) as pool:

        def process_frame(t: int) -> ReturnValue:
            maps = source.predict_maps(t)
            return pool.call_function(source.read_frame(t), maps)

        if isinstance(source, Segmenter) and source.has_multiframe_batches():
            with closing(source.iterate_maps()) as inputs:
                yield from map_in_order(lambda pair: pool.call_function(*pair), inputs, workers)
        else:
            # One thread per frame does all stages: it has the least memory use and cache misses.
            yield from map_in_order(process_frame, range(source.frame_count), workers)


def compute_process_count(pixel_count: int, workers: int) -> int:
    """Return the number of processes for a movie of `pixel_count` pixels, or 0 to use threads."""
    process_count = min(
        workers, count_usable_cores(), MAX_PROCESS_COUNT, pixel_count // MIN_PIXELS_PER_PROCESS
    )
    return process_count if process_count >= MIN_PROCESS_COUNT else 0
