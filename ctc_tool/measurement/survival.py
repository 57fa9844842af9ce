"""The Kaplan-Meier estimate of the distribution of cell cycle lengths."""

import math
from dataclasses import dataclass

import numpy as np

from ctc_tool.core.table import Table

# Tolerance for the rounding error of a cumulative product that equals 0.5.
_MEDIAN_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SurvivalCurve:
    """A right-continuous step function: the probability that a duration exceeds a time.

    Attributes:
        times: (steps,) the distinct event times, ascending. The function is 1 before the first.
        survival: (steps,) the value from each of `times` on.
        event_count: The number of observed events.
        censored_count: The number of right-censored durations.
        max_time: The longest duration, observed or censored. The curve ends there.
    """

    times: np.ndarray
    survival: np.ndarray
    event_count: int
    censored_count: int
    max_time: float

    @property
    def median(self) -> float:
        """The first time at which the survival is at most 0.5; NaN if it stays above 0.5."""
        times = self.times[self.survival <= 0.5 + _MEDIAN_TOLERANCE]
        return float(times[0]) if len(times) else math.nan

    def evaluate_at(self, times: np.ndarray) -> np.ndarray:
        """Return the survival at `times`; NaN after `max_time`, unless it has reached 0."""
        values = np.r_[1.0, self.survival][np.searchsorted(self.times, times, side="right")]
        return np.where((times > self.max_time) & (values > 0), np.nan, values)


def estimate_survival(durations: np.ndarray, is_observed: np.ndarray) -> SurvivalCurve:
    """Return the Kaplan-Meier estimate.

    Args:
        durations: (n,) times to the event, or to censoring.
        is_observed: (n,) False where the true duration is only known to exceed the given one.
    """
    times, event_counts = np.unique(durations[is_observed], return_counts=True)
    at_risk_counts = len(durations) - np.searchsorted(np.sort(durations), times)
    return SurvivalCurve(
        times=times,
        survival=np.cumprod(1 - event_counts / at_risk_counts),
        event_count=int(is_observed.sum()),
        censored_count=int((~is_observed).sum()),
        max_time=float(durations.max(initial=0)),
    )


def estimate_cycle_survival(cycle_table: Table) -> SurvivalCurve:
    """Return the fraction of cells that have not divided, by frames since their birth.

    Only cells with an observed birth enter. Those without an observed division are censored at
    `cycle_length - 1`: they may have divided right after their last frame.

    Args:
        cycle_table: The output of `build_cycle_table`.
    """
    has_birth = cycle_table["mother"] != 0
    is_complete = cycle_table["complete"][has_birth]
    return estimate_survival(cycle_table["cycle_length"][has_birth] - ~is_complete, is_complete)
