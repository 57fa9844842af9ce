"""`track_layer` on mock layers. test_viewer.py covers the widget."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import ctc_tool
from ctc_tool.errors import InputError
from ctc_tool.napari.tracking import track_layer
from ctc_tool.simulate import simulate

MOVIE = simulate(4, 96, 3, seed=2, speed=0.05, cycle=500)


class MockQuantity(NamedTuple):
    """The part of pint's interface that the plugin uses: `magnitude` times the unit `base`."""

    magnitude: float
    base: str

    def __rmul__(self, factor):
        return MockQuantity(factor * self.magnitude, self.base)

    def is_compatible_with(self, unit):
        return unit == self.base

    def m_as(self, unit):
        return self.magnitude


def create_layer(data, /, **attributes):
    defaults = {"name": "movie", "multiscale": False, "ndim": data.ndim, "data": data}
    defaults |= {"scale": np.ones(data.ndim), "translate": np.zeros(data.ndim)}
    defaults |= {"units": [MockQuantity(1, "pixel")] * data.ndim}
    return SimpleNamespace(**defaults | attributes, rotate=None, shear=None, affine=None)


def test_layer_units_calibrate_saved_result(tmp_path):
    units = [MockQuantity(1 / 60, "minute"), *[MockQuantity(1e-3, "um")] * 2]
    layer = create_layer(MOVIE.images, scale=(120, 500, 500), translate=(0, 7, 9), units=units)
    labels, tracks = track_layer(layer, create_layer(MOVIE.labels), tmp_path, frame_interval=5)
    result = ctc_tool.load(tmp_path)
    assert (result.metadata.pixel_size, result.metadata.frame_interval) == pytest.approx((0.5, 5))
    assert np.array_equal(labels[0], result.labels)
    assert (tracks[1]["scale"], tracks[1]["translate"]) == ((120, 500, 500), (0, 7, 9))


def test_layers_are_placed_at_tracked_channel(fake_network):
    data = np.stack([np.zeros_like(MOVIE.images), MOVIE.images], 1)
    layer = create_layer(data, multiscale=True, data=[data, data[..., ::2, ::2]])
    labels, tracks = track_layer(layer, channel=1, diameter=24, fast=True)
    assert (labels[0].shape, labels[1]["translate"]) == ((4, 1, 96, 96), (0, 1, 0, 0))
    assert tracks[0].shape[1] == 5 and not tracks[0][:, 2].any()


def test_still_image_and_foreign_output_directory_are_rejected(tmp_path):
    with pytest.raises(InputError, match="movie has 2 dimensions"):
        track_layer(create_layer(MOVIE.images[0]))
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match=tmp_path.name):
        track_layer(create_layer(MOVIE.images), output_directory=tmp_path)
