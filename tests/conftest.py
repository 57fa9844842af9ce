import logging
import math
import sys
import threading

import numpy as np
import pytest
import tifffile

from ctc_tool.cli import main
from ctc_tool.core.lineage import build_lineage, create_node_attributes
from ctc_tool.core.mask import Mask
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.models.registry import find_model
from ctc_tool.pipeline.resolve_config import RunConfig
from tests.support.fake_predictor import FakePredictor


@pytest.fixture
def frames():
    """Return 11 random uint8 frames, so that lexicographic and numeric file order differ."""
    return np.random.default_rng(0).integers(0, 256, (11, 33, 47), np.uint8)


@pytest.fixture
def write_frames(tmp_path):
    """Return a function that writes one file per frame below `tmp_path` and returns its parent."""

    def write_frame_files(frames, name="t{:03}.tif", start=0, directory="movie", **options):
        from imageio.v3 import imwrite

        directory = tmp_path / directory
        directory.mkdir(parents=True, exist_ok=True)
        write_image = imwrite if name.endswith(".png") else tifffile.imwrite
        for number, frame in enumerate(frames, start):
            write_image(directory / name.format(number), frame, **options)
        return directory

    return write_frame_files


@pytest.fixture
def make_family():
    """Return a factory of a result with every link kind and fate.

    Numbers are track labels; r marks an interpolated detection.

    frame  0   1   2   3   4   5   6
           1 - 1 + 4 - 4 . . . 6 + 7
                 |               + 8
                 + 5 - 5r
           2 - 2                       (at the image border)
           3
    """

    def build_result(dimensions=2, **metadata):
        origins = [
            *[(0, 10, 10), (0, 20, 0), (0, 26, 30), (1, 13, 14), (1, 20, 0), (2, 4, 14)],
            *[(2, 16, 14), (3, 4, 16), (3, 16, 14), (5, 4, 22), (6, 2, 22), (6, 8, 22)],
        ]
        pixels = np.ones((2, 3, 6)[-dimensions:], bool)
        nodes = [
            (
                node,
                create_node_attributes(
                    t, Mask.from_pixels(pixels, (1, y, x)[-dimensions:]), interpolated=node == 8
                ),
            )
            for node, (t, y, x) in enumerate(origins)
        ]
        links = [
            *[(0, 3, 0.1 + 0.8 / 3), (1, 4, math.nan), (3, 5, 0.8), (3, 6, 0.7), (5, 7, 1.0)],
            *[(6, 8, 0.5), (7, 9, 0.25), (9, 10, 0.9), (9, 11, 0.6)],
        ]
        shape = (4, 33, 47)[-dimensions:]
        return Result(
            build_lineage(nodes, links), RunMetadata(shape=shape, frame_count=7, **metadata)
        )

    return build_result


@pytest.fixture
def family(make_family):
    return make_family()


@pytest.fixture
def empty_result():
    return Result(build_lineage([], []), RunMetadata(shape=(33, 47), frame_count=2))


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capfd):
    """Run `ctc-tool ARGUMENTS...` in-process in `tmp_path`; return (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CTC_DATA", raising=False)

    def run_cli(*arguments):
        capfd.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit_info:
            patch.setattr("signal.signal", lambda *_: None)
            patch.setattr(sys, "argv", ["ctc-tool", *map(str, arguments)])
            main()
        return exit_info.value.code, *capfd.readouterr()

    return run_cli


@pytest.fixture
def fake_predictor():
    return FakePredictor()


@pytest.fixture
def fake_network(fake_predictor, monkeypatch):
    """Make every run in this process segment with `fake_predictor`."""
    fake_predictor.frame_channel = find_model("general").settings.network.context
    monkeypatch.setattr(RunConfig, "predictor", fake_predictor)
    return fake_predictor


@pytest.fixture
def lock_contended(caplog):
    """An event that is set when a writer starts waiting for an output directory's lock."""
    event, logger = threading.Event(), logging.getLogger("ctc_tool.io.locking")
    caplog.set_level(logging.INFO, logger.name)

    def set_event(record):
        event.set()
        return True

    logger.addFilter(set_event)
    yield event
    logger.removeFilter(set_event)
