"""A perceptron with one hidden layer, trained with Adam on gradients that its caller supplies."""

from collections.abc import Sequence

import numpy as np

from ctc_tool.models.mlp import Classifier

UNIT_COUNT = 32
LEARNING_RATE = 6e-3


class Perceptron:
    """Maps (n, k) float32 features to (n,) log odds."""

    def __init__(
        self, sample: np.ndarray, rng: np.random.Generator, weight_decay: float, bias: float = 0
    ) -> None:
        """Initialize randomly. `sample` holds rows from which the inputs are standardized."""
        feature_count = sample.shape[1]
        self.center = sample.sum(0) / max(1, len(sample))
        self.scale = np.sqrt(np.square(sample - self.center).sum(0) / max(1, len(sample))) + 0.05
        hidden = rng.normal(0, feature_count**-0.5, (feature_count + 1, UNIT_COUNT))
        output = np.append(rng.normal(0, 0.3 * UNIT_COUNT**-0.5, UNIT_COUNT), bias)
        self.weights = [hidden.astype(np.float32), output.astype(np.float32)]
        self._gradients = [np.zeros_like(array) for array in self.weights]
        self._moments = [np.zeros((2, *array.shape), np.float32) for array in self.weights]
        self._rng, self._weight_decay, self._step = rng, weight_decay, 0

    def predict(self, features: np.ndarray, swap_fraction: float = 0) -> np.ndarray:
        """Return the log odds, and keep the activations for `accumulate`.

        Args:
            swap_fraction: The fraction of the inputs to replace by those of other rows.
        """
        inputs = (features - self.center) / self.scale
        if swap_fraction and len(inputs):
            columns = np.flatnonzero(self._rng.random(inputs.shape[1]) < swap_fraction)
            inputs[:, columns] = inputs[:, columns][self._rng.permutation(len(inputs))]
        hidden, output = self.weights
        self._inputs, self._units = inputs, np.maximum(inputs @ hidden[:-1] + hidden[-1], 0)
        return self._units @ output[:-1] + output[-1]

    def accumulate(self, logit_gradients: np.ndarray) -> None:
        """Backpropagate the (n,) derivatives of the loss by the last `predict`'s outputs."""
        rows = np.flatnonzero(np.abs(logit_gradients) > 1e-8)
        delta, units = logit_gradients[rows].astype(np.float32), self._units[rows]
        unit_delta = np.outer(delta, self.weights[1][:-1]) * (units > 0)
        self._gradients[0] += np.vstack([self._inputs[rows].T @ unit_delta, unit_delta.sum(0)])
        self._gradients[1] += np.append(delta @ units, delta.sum())

    def update(self, progress: float) -> None:
        """Apply the accumulated gradients. `progress` is the completed fraction of training."""
        self._step += 1
        rate = LEARNING_RATE * min(1, 2 - 2 * progress) * (1 - 0.99**self._step) ** 0.5
        for array, gradient, (mean, square) in zip(
            self.weights, self._gradients, self._moments, strict=True
        ):
            gradient[:-1] += self._weight_decay * array[:-1]
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            array -= rate * mean / (np.sqrt(square) + 1e-8)
            gradient[:] = 0


def merge_perceptrons(
    members: Sequence[Perceptron], names: tuple[str, ...], feature_range: np.ndarray
) -> Classifier:
    """Return the classifier that averages the log odds of `members`."""
    layers = []
    for member in members:
        kernel = member.weights[0][:-1] / member.scale[:, None]
        layers.append(np.vstack([kernel, member.weights[0][-1] - member.center @ kernel]))
    outputs = np.array([member.weights[1] for member in members]) / len(members)
    output_weights = np.append(outputs[:, :-1], outputs[:, -1].sum())
    return Classifier(names, feature_range, np.hstack(layers), output_weights)
