"""The plugin in a real viewer. Requires napari, Qt, a display and the installed package."""

import os
import sys
import threading
import time

import numpy as np
import pytest

import ctc_tool
from ctc_tool.simulate import simulate, write_simulation

if sys.platform == "linux" and "DISPLAY" not in os.environ:
    pytest.skip("requires a display", allow_module_level=True)
napari = pytest.importorskip("napari")
pytestmark = pytest.mark.slow

MOVIE = simulate(6, 128, 4, seed=3, speed=0.05, cycle=500)
TIMEOUT_SECONDS = 60


@pytest.fixture(scope="module")
def shared_viewer():
    viewer = napari.Viewer(show=True)
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(shared_viewer):
    yield shared_viewer
    shared_viewer.layers.clear()


@pytest.fixture
def widget(viewer):
    dock, widget = viewer.window.add_plugin_dock_widget("ctc-tool", "Track cells")
    yield widget
    viewer.window.remove_dock_widget(dock)


def wait_until_finished(widget):
    from qtpy.QtWidgets import QApplication

    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not widget.track_button.enabled:
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.01)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_reader_opens_result_with_scale_and_features(dimensions, make_family, viewer, tmp_path):
    result = make_family(dimensions, spacing=(2, 0.5, 0.5), frame_interval=10)
    ctc_tool.save(result, tmp_path / "result")
    labels, tracks = viewer.open(tmp_path / "result", plugin="ctc-tool")
    assert tuple(labels.scale) == tuple(tracks.scale) == (10, *(2, 0.5, 0.5)[-dimensions:])
    viewer.dims.set_point(0, 20)
    assert labels.get_value((20, *(2, 2.5, 8)[-dimensions:]), world=True) == 4
    tracks.color_by = "speed"
    assert len(np.unique(tracks.track_colors, axis=0)) > 2
    viewer.dims.ndisplay = 3
    viewer.dims.ndisplay = 2


def test_painted_labels_are_read_back_by_edit(viewer, tmp_path):
    write_simulation(MOVIE, tmp_path)
    result = ctc_tool.track(tmp_path / "01", MOVIE.labels)
    ctc_tool.save(result, tmp_path / "result")
    image, labels, _ = viewer.open(tmp_path / "result", plugin="ctc-tool")
    assert np.array_equal(image.data[3], MOVIE.images[3])
    viewer.dims.set_point(0, 5)
    point = (5, *np.argwhere(result.labels[5] == 1)[0])
    labels.fill(point, 0)
    labels.undo()
    assert np.array_equal(labels.data, result.labels)
    labels.brush_size = 3
    labels.paint(point, 0)
    labels.fill((5, *np.argwhere(result.labels[5] == 2)[0]), 0)
    expected = np.asarray(labels.data)
    assert expected[point] == 0 and 2 not in expected[5]
    labels.save(str(tmp_path / "repainted.tif"))
    edited = ctc_tool.edit(tmp_path / "result", tmp_path / "repainted.tif")
    assert np.array_equal(edited.labels, expected)


def test_widget_tracks_layer_in_worker_thread(viewer, widget, tmp_path, monkeypatch):
    release_event = threading.Event()

    def track_after_release(*arguments, **options):
        assert release_event.wait(TIMEOUT_SECONDS)
        return ctc_tool.track(*arguments, **options)

    monkeypatch.setattr("ctc_tool.napari.tracking.track", track_after_release)
    viewer.add_image(MOVIE.images, name="movie", scale=(120, 500, 500), units=("s", "nm", "nm"))
    widget.diameter.value, widget.fast.value = 24, True
    widget.output_directory.value = tmp_path / "result"
    widget.track_button.native.click()
    assert not widget.track_button.enabled and len(viewer.layers) == 1
    release_event.set()
    wait_until_finished(widget)
    assert widget.status.value == "Finished."
    result = ctc_tool.load(tmp_path / "result")
    assert len(result.tracks) == len(MOVIE.tracks)
    assert (result.metadata.pixel_size, result.metadata.frame_interval) == pytest.approx((0.5, 2))
    assert np.array_equal(viewer.layers["movie labels"].data, result.labels)
    assert tuple(viewer.layers["movie tracks"].scale) == (120, 500, 500)
    assert widget.masks.value is None


def test_widget_requests_channel_and_links_masks(viewer, widget):
    viewer.add_image(np.stack([MOVIE.images // 2, MOVIE.images], 1), name="movie")
    widget.track_button.native.click()
    wait_until_finished(widget)
    assert "set `channel`" in widget.status.value
    widget.masks.value, widget.channel.value = viewer.add_labels(MOVIE.labels), "1"
    widget.track_button.native.click()
    wait_until_finished(widget)
    labels = viewer.layers["movie labels"]
    assert tuple(labels.translate) == (0, 1, 0, 0)
    assert np.array_equal(labels.data[:, 0] > 0, MOVIE.labels > 0)
