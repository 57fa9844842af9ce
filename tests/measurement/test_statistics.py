"""Kaplan-Meier estimates and comparisons of conditions against SciPy."""

import numpy as np
import pytest
from scipy import stats

from ctc_tool.measurement.comparison import compare_conditions
from ctc_tool.measurement.cycles import build_cycle_table
from ctc_tool.measurement.survival import estimate_cycle_survival, estimate_survival


def test_survival_equals_scipy():
    rng = np.random.default_rng(0)
    durations, is_observed = rng.integers(1, 20, 100), rng.random(100) < 0.6
    data = stats.CensoredData.right_censored(durations, ~is_observed)
    times = np.arange(20)
    actual = estimate_survival(durations, is_observed).evaluate_at(times)
    np.testing.assert_allclose(actual, stats.ecdf(data).sf.evaluate(times))


def test_cycle_median_is_unbiased_when_the_movie_ends_early():
    rng = np.random.default_rng(0)
    lengths, remaining_frames = rng.integers(1, 20, 50_000), rng.integers(1, 16, 50_000)
    table = {
        "mother": np.ones(len(lengths), int),
        "complete": lengths < remaining_frames,
        "cycle_length": np.minimum(lengths, remaining_frames),
    }
    survival, times = estimate_cycle_survival(table), np.arange(14)
    assert np.median(lengths[table["complete"]]) < 6
    assert survival.median == 10
    np.testing.assert_allclose(survival.evaluate_at(times), 1 - times / 19, atol=0.015)


def test_median_is_unknown_if_most_cells_stay_undivided():
    survival = estimate_survival(np.array([3, 9, 9]), np.array([True, False, False]))
    assert np.isnan(survival.median)
    assert np.isnan(survival.evaluate_at(np.array([10]))).all()


def test_cells_without_observed_birth_are_left_out(family):
    survival = estimate_cycle_survival(build_cycle_table(family))
    assert (survival.event_count, survival.censored_count, survival.median) == (1, 3, 4)


def test_comparison_equals_welch_test_with_holm_adjustment():
    groups = [np.array(values) for values in ([1, 2, 4.0], [6, 9, 8, 7.5], [3, 7.0], [5, np.nan])]
    reference, first, second, single = compare_conditions(groups)
    tests = [stats.ttest_ind(values, groups[0], equal_var=False) for values in groups[1:3]]
    assert [first.p_value, second.p_value] == pytest.approx([2 * tests[0].pvalue, tests[1].pvalue])
    interval = first.difference - first.margin, first.difference + first.margin
    assert interval == pytest.approx(tuple(tests[0].confidence_interval()))
    assert (single.movie_count, single.mean) == (1, 5)
    assert np.isnan([reference.p_value, single.p_value, single.margin]).all()
