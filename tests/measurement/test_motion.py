"""Speeds, paths and the MSD against closed forms and direct sums."""

import numpy as np
import pytest

from tests.support.labelled_results import create_result, render_points


@pytest.mark.parametrize(
    ("step", "spacing", "length", "length_um"),
    [((3, 4), (2, 0.625), 5, 6.5), ((1, 2, 2), (6, 1, 1.5), 3, 7)],
)
def test_straight_motion_has_closed_form_values(step, spacing, length, length_um):
    positions = np.arange(6)[:, None, None] * step
    result = create_result(render_points(positions, [22] * len(step)), None, spacing, 10)
    assert result.to_dataframe("tracks").loc[0].to_dict() == pytest.approx(
        {
            **{"cell": 1, "duration": 5, "duration_min": 50, "straightness": 1},
            **{"path_length": 5 * length, "net_displacement": 5 * length, "mean_speed": length},
            **{"path_length_um": 5 * length_um, "net_displacement_um": 5 * length_um},
            "mean_speed_um_per_min": length_um / 10,
        }
    )
    np.testing.assert_allclose(result.to_dataframe().speed_um_per_min[1:], length_um / 10)
    msd, lags = result.to_dataframe("msd"), np.arange(1, 6)
    expected = [lags, 10 * lags, 6 - lags, (length * lags) ** 2, (length_um * lags) ** 2]
    np.testing.assert_allclose(msd[["lag", "lag_min", "pair_count", "msd", "msd_um2"]].T, expected)


def test_random_walks_with_gaps_equal_direct_sums():
    rng = np.random.default_rng(0)
    positions = rng.integers(0, 20, (40, 8, 2)) + np.arange(8)[:, None] * [0, 20]
    is_present = rng.random((40, 8)) < 0.7
    is_present &= np.arange(40)[:, None] < [40, 33, 32, 17, 16, 5, 3, 2]
    is_present[0] = True
    positions[~is_present] = -1
    result = create_result(render_points(positions, (20, 160)))
    msd, tracks = (result.to_dataframe(name) for name in ("msd", "tracks"))
    assert len(tracks) == 8
    for index, row in enumerate(tracks.itertuples()):
        times = np.flatnonzero(is_present[:, index])
        points = positions[times, index]
        assert row.duration == times[-1]
        assert row.path_length == pytest.approx(np.hypot(*np.diff(points, axis=0).T).sum())
        assert row.net_displacement == pytest.approx(np.hypot(*points[-1] - points[0]))
        lags, squares = times - times[:, None], ((points - points[:, None]) ** 2).sum(-1)
        expected = [
            (lag, squares[lags == lag].mean(), (lags == lag).sum())
            for lag in np.unique(lags[lags > 0])
        ]
        actual = msd.loc[msd.cell == row.cell, ["lag", "msd", "pair_count"]]
        np.testing.assert_allclose(actual, np.reshape(expected, (-1, 3)), atol=1e-9)


def test_division_steps_are_flagged_and_left_out_of_tracks(family):
    cells = family.to_dataframe().set_index(["track", "frame"])
    kinds = cells.link_kind[[(1, 0), (1, 1), (4, 2), (6, 5)]]
    assert kinds.tolist() == ["", "same", "division", "gap"]
    tracks = family.to_dataframe("tracks").set_index("cell")
    assert tracks.index.tolist() == family.to_dataframe("cycles").cell.tolist()
    assert tracks.loc[4, ["duration", "path_length"]].tolist() == [3, 8]
    assert tracks.loc[7, ["duration", "path_length"]].tolist() == [0, 0]
    assert tracks.loc[7, ["straightness", "mean_speed"]].isna().all()


def test_interpolated_positions_are_left_out(family):
    assert family.to_dataframe("tracks").set_index("cell").duration[5] == 0
    assert 5 not in family.to_dataframe("msd").cell.tolist()


def test_resting_cell_has_zero_speed_and_msd():
    result = create_result(render_points(np.full((9, 1, 2), 3), (8, 8)))
    assert result.to_dataframe("tracks").mean_speed.tolist() == [0]
    assert result.to_dataframe("msd").msd.tolist() == [0] * 8
