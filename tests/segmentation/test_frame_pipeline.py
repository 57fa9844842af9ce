import os
import pickle
import threading

import pytest

from ctc_tool.errors import InputError
from ctc_tool.models.registry import find_model
from ctc_tool.segmentation import frame_pipeline
from ctc_tool.segmentation.frame_pipeline import compute_process_count, process_frames
from ctc_tool.segmentation.hypotheses import propose_hypotheses
from ctc_tool.segmentation.segmenter import Segmenter
from ctc_tool.simulate import simulate
from tests.support.fake_predictor import FakePredictor

FRAMES = simulate(11, 96, 6, seed=1).images
SETTINGS = find_model("general").settings


class RecordedFrames:
    """A long movie that records which frames are read, and cannot read `damaged_index`."""

    def __init__(self, damaged_index=None):
        self.damaged_index, self.read_indices = damaged_index, set()

    def __len__(self):
        return 1000

    def __getitem__(self, t):
        self.read_indices.add(t)
        if t == self.damaged_index:
            raise InputError(f"Frame {t} is damaged.")
        return FRAMES[t % len(FRAMES), :32, :32]


def serialize_hypotheses(frame, maps):
    hypotheses = propose_hypotheses(maps, SETTINGS.segmentation, 24)
    assert hypotheses.masks
    return os.getpid(), (frame.tobytes(), hypotheses.masks, pickle.dumps(hypotheses.features))


def run_pipeline(batch_size, workers, frames=FRAMES, postprocess=serialize_hypotheses):
    segmenter = Segmenter(frames, FakePredictor(batch_size), SETTINGS, 24, workers)
    assert segmenter.has_multiframe_batches() == (batch_size > 1)
    return process_frames(segmenter, postprocess, workers)


@pytest.mark.parametrize(("batch_size", "workers"), [(1, 3), (16, 1), (16, 3)])
def test_results_do_not_depend_on_batch_size_or_workers(batch_size, workers):
    assert list(run_pipeline(batch_size, workers)) == list(run_pipeline(1, 1))


@pytest.mark.slow
def test_processes_give_the_results_of_threads(monkeypatch):
    _, expected = zip(*run_pipeline(1, 1), strict=True)
    monkeypatch.setattr(frame_pipeline, "compute_process_count", lambda *_: 2)
    process_ids, actual = zip(*run_pipeline(16, 2), strict=True)
    assert actual == expected
    assert len(set(process_ids) - {os.getpid()}) == 2


@pytest.mark.parametrize("batch_size", [1, 16])
def test_reading_is_bounded_and_stops_with_consumer(batch_size):
    frames, thread_count = RecordedFrames(), threading.active_count()
    outputs = run_pipeline(batch_size, 2, frames, lambda *_: None)
    next(outputs)
    outputs.close()
    assert threading.active_count() == thread_count
    assert max(frames.read_indices) < 10 * batch_size


@pytest.mark.parametrize("batch_size", [1, 16])
def test_read_error_reaches_consumer_and_stops_threads(batch_size):
    thread_count = threading.active_count()
    with pytest.raises(InputError, match="Frame 30 is damaged"):
        list(run_pipeline(batch_size, 2, RecordedFrames(30), lambda *_: None))
    assert threading.active_count() == thread_count


@pytest.mark.parametrize(
    ("core_count", "workers", "frame_count", "expected"),
    [(2, 2, 300, 0), (2, 16, 300, 0), (16, 2, 300, 0), (16, 16, 30, 0), (8, 8, 300, 8)],
)
def test_processes_need_many_cores_and_much_work(
    core_count, workers, frame_count, expected, monkeypatch
):
    monkeypatch.setattr(frame_pipeline, "count_usable_cores", lambda: core_count)
    assert compute_process_count(frame_count * 576 * 720, workers) == expected
