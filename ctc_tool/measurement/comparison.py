"""Comparison of conditions, with one value per movie."""

import math
from dataclasses import dataclass

import numpy as np

CONFIDENCE_LEVEL = 0.95


@dataclass(frozen=True)
class ConditionStatistics:
    """One condition, and Welch's t-test against the reference. Undefined values are NaN.

    Attributes:
        movie_count: The number of movies with a value.
        mean: The mean of their values.
        standard_deviation: Their sample standard deviation.
        difference: `mean` minus the reference's.
        margin: The half-width of the confidence interval of `difference`.
        p_value: Two-sided, with Holm's adjustment for the number of conditions.
    """

    movie_count: int
    mean: float
    standard_deviation: float
    difference: float
    margin: float
    p_value: float


def compare_conditions(groups: list[np.ndarray]) -> list[ConditionStatistics]:
    """Compare each group of values with the first one. NaN values are left out."""
    from scipy.special import stdtr, stdtrit

    groups = [values[~np.isnan(values)] for values in groups]
    counts = np.array([len(values) for values in groups])
    means = np.array([values.mean() if len(values) else math.nan for values in groups])
    variances = np.array([values.var(ddof=1) if len(values) > 1 else math.nan for values in groups])
    differences = np.r_[math.nan, means[1:] - means[0]]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_variances = variances / counts
        standard_errors = np.sqrt(mean_variances + mean_variances[0])
        terms = mean_variances**2 / (counts - 1)
        degrees_of_freedom = standard_errors**4 / (terms + terms[0])
        p_values = 2 * stdtr(degrees_of_freedom, -np.abs(differences) / standard_errors)
    margins = stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2) * standard_errors
    margins[0] = math.nan
    columns = counts, means, np.sqrt(variances), differences, margins, _adjust_holm(p_values)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [ConditionStatistics(*row) for row in rows]


def _adjust_holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), math.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
