import numpy as np
import pytest
from scipy.special import expit

from ctc_tool.config.settings import NetworkSettings
from ctc_tool.errors import InputError
from ctc_tool.models.registry import find_model
from ctc_tool.models.runtime.loading import load_segmentation_predictor
from ctc_tool.segmentation.normalization import normalize_frame
from ctc_tool.segmentation.prediction import MapPredictor, Plane
from ctc_tool.segmentation.segmenter import Segmenter
from ctc_tool.segmentation.tiling import PADDING, compute_tile_spans, extract_tile
from ctc_tool.simulate import simulate
from tests.support.fake_predictor import FakePredictor


def create_rectangle_plane(index, shape=(40, 70)):
    """Return a plane with one asymmetrically located rectangle, which differs for each `index`."""
    frame = np.zeros(shape, np.float32)
    frame[5 : 15 + index, 45 - index : 65] = 1
    return Plane([frame], shape)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "zoom"), [((500, 200), 1), ((120, 290), 1.7)])
def test_tiled_prediction_equals_whole_frame_prediction(shape, zoom):
    model = find_model("general")
    network, predictor = model.settings.network, load_segmentation_predictor(model, "cpu")
    frames = simulate(2 * network.context + 1, max(shape), 60, seed=2, diameter=24 / zoom).images
    window = [normalize_frame(frame[: shape[0], : shape[1]], 1, network) for frame in frames]
    expected, tiled = (
        MapPredictor(predictor, network, 2, (zoom, zoom), tile_size=tile_size).predict_plane(
            Plane(window, shape), workers=2
        )
        for tile_size in (1024, 192)
    )
    assert expected.marker.max() > 200
    assert np.abs(expected.marker.astype(int) - tiled.marker).max() <= 1
    assert np.abs(expected.foreground.astype(int) - tiled.foreground).max() <= 1


@pytest.mark.parametrize("stride", [4, 16])
@pytest.mark.parametrize("tile_size", [64, 192, 1792])
def test_tiles_have_one_length_and_cover_axis_with_overlap(stride, tile_size):
    for size in range(1, 4000, 37):
        outputs, inputs = zip(*compute_tile_spans(size, stride, tile_size), strict=True)
        end = outputs[-1].stop
        assert size <= end < size + stride
        assert [span.start for span in outputs] == [0, *(span.stop for span in outputs[:-1])]
        [length] = {span.stop - span.start for span in inputs}
        assert length <= tile_size + 16 * stride
        for output_span, input_span in zip(outputs, inputs, strict=True):
            assert input_span.start % stride == input_span.stop % stride == 0
            assert 0 <= input_span.start <= max(0, output_span.start - 8 * stride)
            assert end >= input_span.stop >= min(end, output_span.stop + 8 * stride)


@pytest.mark.parametrize("shape", [(1, 3), (20, 50)])
@pytest.mark.parametrize("box", [np.s_[0:48, 0:64], np.s_[16:24, 4:40], np.s_[24:64, 56:80]])
def test_tile_is_part_of_reflection_padded_frame(shape, box):
    frame = np.random.default_rng(0).random(shape, np.float32)
    expected = np.pad(frame, [(PADDING, 80)], "symmetric")[box]
    assert np.array_equal(extract_tile(frame, shape, box), expected)


@pytest.mark.parametrize("flip_count", [1, 2, 4, 8])
def test_flipped_predictions_are_aligned_before_averaging(flip_count, fake_predictor):
    plane = create_rectangle_plane(0)
    maps = MapPredictor(fake_predictor, NetworkSettings(), flip_count).predict_plane(plane)
    assert len(fake_predictor.batch_shapes) == flip_count
    assert np.array_equal(maps.foreground, 255 * plane.window[0])


@pytest.mark.parametrize("flip_count", [1, 8])
def test_maps_are_rounded_sigmoid_of_logits(flip_count, fake_predictor):
    fake_predictor.predict = lambda batch: {"foreground": batch, "marker": -batch}
    logits = np.float32([[*np.linspace(-8, 8, 200), -1e4, -90, 0, 90, 1e4]])
    map_predictor = MapPredictor(fake_predictor, NetworkSettings(), flip_count)
    maps = map_predictor.predict_plane(Plane([logits], logits.shape))
    assert np.abs(maps.foreground - 255 * expit(logits)).max() < 0.501
    assert np.abs(maps.marker - 255 * expit(-logits)).max() < 0.501


@pytest.mark.parametrize("tile_size", [64, 1024])
@pytest.mark.parametrize("flip_count", [1, 2, 8])
@pytest.mark.parametrize("batch_size", [2, 16])
def test_series_has_one_batch_shape_and_keeps_planes_apart(batch_size, flip_count, tile_size):
    planes = [create_rectangle_plane(index) for index in range(11)]
    planes[3].window[0].fill(0)
    predictor, network = FakePredictor(batch_size), NetworkSettings(widths=(8,))
    map_predictor = MapPredictor(predictor, network, flip_count, tile_size=tile_size)
    series = map_predictor.predict_series(iter(planes), len(planes), workers=3)
    for plane, maps in zip(planes, series, strict=True):
        assert np.array_equal(maps.foreground, 255 * plane.window[0])
    [shape] = {(size, *sorted(image_shape)) for size, *image_shape in predictor.batch_shapes}
    assert shape[0] >= min(batch_size, len(planes))


def test_single_plane_is_not_padded_to_full_batch():
    predictor = FakePredictor(batch_size=16)
    MapPredictor(predictor, NetworkSettings(), 2).predict_plane(create_rectangle_plane(0))
    assert [shape[0] for shape in predictor.batch_shapes] == [2]


def test_zoom_applies_per_axis(fake_predictor):
    plane = create_rectangle_plane(0)
    map_predictor = MapPredictor(fake_predictor, NetworkSettings(), zoom=(3, 1))
    maps = map_predictor.predict_plane(plane)
    assert fake_predictor.batch_shapes == [(1, 144, 96, 1)]
    assert np.array_equal(maps.foreground > 127, plane.window[0])


def test_moving_padding_gives_at_most_two_input_shapes(fake_predictor):
    frames = simulate(6, 160, 8, seed=1).images.copy()
    for t, frame in enumerate(frames):
        frame[: 3 + 9 * t] = 0
    segmenter = Segmenter(frames, fake_predictor, find_model("general").settings, 24)
    for t in range(len(frames)):
        foreground = segmenter.predict_maps(t).foreground
        assert foreground.any()
        assert not foreground[: 3 + 9 * t].any()
    assert len(set(fake_predictor.batch_shapes)) <= 2


@pytest.mark.parametrize("diameter", [9, 24, 50])
def test_maps_are_aligned_with_frame_at_any_scale(diameter, fake_predictor):
    frame = np.zeros((90, 131), np.float32)
    frame[20:50, 80:120] = 1
    settings = find_model("general").settings
    maps = Segmenter([frame], fake_predictor, settings, diameter).predict_maps(0)
    assert np.argwhere(maps.foreground > 127).mean(0) == pytest.approx((34.5, 99.5), abs=0.51)


def test_segmenter_rejects_diameter_that_exceeds_max_scaled_side():
    with pytest.raises(InputError, match="Check `diameter`"):
        Segmenter([np.zeros((2, 8192))], None, find_model("general").settings, 3)
