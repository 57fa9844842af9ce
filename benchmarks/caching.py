"""Disk caches for the benchmarks' intermediate results."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar
from unittest import mock

from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.models.manifest import NETWORK_LITERT_FILE
from ctc_tool.models.model import Model
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.segmenter import Segmenter

Value = TypeVar("Value")


def load_cached(directory: Path, key: str, compute: Callable[[], Value]) -> Value:
    """Return the value that `directory` holds for `key`, after computing it if there is none."""
    path = directory / f"{key.replace('/', '-')}.pickle"
    if path.exists():
        return pickle.loads(path.read_bytes())
    value = compute()
    with atomic_write_file(path, Path.is_file) as staging_path:
        staging_path.write_bytes(pickle.dumps(value))
    return value


def get_network_key(model: Model) -> str:
    return model.manifest.checksums[NETWORK_LITERT_FILE][:12]


@contextmanager
def cache_maps(directory: Path, model: Model, sequence_name: str) -> Iterator[None]:
    """Share one pass of the network of `model` between all methods and linkers."""
    predict_maps = Segmenter.predict_maps
    directory = directory / f"maps-{get_network_key(model)}"

    def load_maps(segmenter: Segmenter, t: int) -> ProbabilityMaps:
        settings = segmenter.settings.segmentation
        key = f"{sequence_name}-{segmenter.diameter}-{settings.flips}-{settings.offset}-{t}"
        return load_cached(directory, key, lambda: predict_maps(segmenter, t))

    with mock.patch.object(Segmenter, "predict_maps", load_maps):
        yield
