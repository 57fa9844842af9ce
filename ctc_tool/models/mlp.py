"""Inference with the small classifiers that score hypotheses, links and divisions."""

from dataclasses import dataclass

import numpy as np

from ctc_tool.core.table import Table, count_rows
from ctc_tool.errors import InputError

ROWS_PER_CHUNK = 1 << 12
MAX_LOGIT = 15


@dataclass(frozen=True)
class Classifier:
    """An ensemble of perceptrons with one hidden layer, merged into one network.

    Attributes:
        feature_names: The k features that it reads, in the order of its weights.
        feature_range: (2, k) minimum and maximum of each feature in training.
        hidden_weights: (k + 1, units), with the biases in the last row.
        output_weights: (units + 1,), with the bias last.
    """

    feature_names: tuple[str, ...]
    feature_range: np.ndarray
    hidden_weights: np.ndarray
    output_weights: np.ndarray

    def __post_init__(self) -> None:
        if self.feature_range.shape != (2, len(self.feature_names)):
            raise ValueError(
                f"{len(self.feature_names)} feature names do not match a feature range of shape "
                f"{self.feature_range.shape}"
            )

    @classmethod
    def from_linear(cls, coefficients: dict[str, float], bias: float) -> "Classifier":
        """Return the classifier whose log odds are `bias` plus a weighted sum of features."""
        weights = np.array([*coefficients.values(), 0.0])
        feature_range = np.outer([-np.inf, np.inf], np.ones(len(coefficients)))
        # x = max(x, 0) - max(-x, 0)
        hidden_weights = np.column_stack([weights, -weights])
        return cls(tuple(coefficients), feature_range, hidden_weights, np.array([1, -1, bias]))

    def predict_logits(self, features: Table) -> np.ndarray:
        """Return the (n,) log odds of n rows. Columns outside `feature_names` are ignored.

        Raises:
            InputError: `features` lacks one of `feature_names`.
        """
        if missing := [name for name in self.feature_names if name not in features]:
            raise InputError(
                f"The model reads the feature {missing[0]!r}, which this version does not "
                "compute. Upgrade ctc-tool, or use another model."
            )
        logits = np.empty(count_rows(features))
        for start in range(0, len(logits), ROWS_PER_CHUNK):
            chunk = slice(start, start + ROWS_PER_CHUNK)
            # The last row of ones multiplies the biases.
            inputs = np.ones((len(self.feature_names) + 1, len(logits[chunk])))
            for row, name, low, high in zip(
                inputs, self.feature_names, *self.feature_range, strict=False
            ):
                np.clip(features[name][chunk], low, high, out=row)
            units = self.hidden_weights.T @ inputs
            np.maximum(units, 0, out=units)
            logits[chunk] = self.output_weights[:-1] @ units + self.output_weights[-1]
        # Rounding hides the last bits, which vary with the linear algebra library's threads.
        return logits.clip(-MAX_LOGIT, MAX_LOGIT).round(4)
