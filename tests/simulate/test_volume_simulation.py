import numpy as np
import pytest

from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import open_movie
from ctc_tool.simulate import simulate


@pytest.mark.parametrize(("slices", "anisotropy"), [(30, 1), (6, 6), (2, 3)])
def test_labels_of_each_volume_are_the_tracks_alive_in_it(slices, anisotropy):
    movie = simulate(12, 64, 12, diameter=12, cycle=10, slices=slices, anisotropy=anisotropy)
    assert movie.images.shape == movie.labels.shape == (12, slices, 64, 64)
    assert sum(track.parent > 0 for track in movie.tracks) >= 8
    for t, labels in enumerate(movie.labels):
        expected = {track.label for track in movie.tracks if track.begin <= t <= track.end}
        assert set(np.unique(labels)) == {0, *expected}


def test_blur_is_wider_along_z_than_along_x():
    image, labels = simulate(1, 80, 1, seed=1, diameter=28, slices=80).frame(0)
    z, y, x = np.argwhere(labels).mean(0).round().astype(int)

    def measure_glow(shift, axis):
        is_near_center = np.abs(np.moveaxis(np.indices(labels.shape), 0, -1) - (z, y, x)) < 5
        is_outside = np.roll(labels > 0, shift, axis) & ~np.roll(labels > 0, shift - 1, axis)
        is_outside &= (labels == 0) & np.delete(is_near_center, axis, -1).all(-1)
        return image[is_outside].mean() - np.median(image)

    assert measure_glow(3, axis=0) > 2 * measure_glow(3, axis=2) > 0


def test_written_volumes_declare_their_anisotropy(tmp_path, run_cli):
    arguments = ["--frames", 2, "--size", 48, "--cells", 2, "--slices", 8, "--anisotropy", 3]
    assert run_cli("simulate", "--out", tmp_path, *arguments)[0] == 0
    movie = open_movie(tmp_path / "01")
    assert movie.calibration.spacing == (1.5, 0.5, 0.5)
    assert np.array_equal(movie[1], simulate(2, 48, 2, slices=8, anisotropy=3).images[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slices": 0}, "slices is 0"),
        ({"anisotropy": 3}, "slices is 1"),
        ({"slices": 5, "anisotropy": 13}, "at most 12"),
        ({"slices": 5, "look": "transmitted"}, "fluorescence"),
    ],
)
def test_invalid_volume_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)
