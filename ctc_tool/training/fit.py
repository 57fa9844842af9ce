"""The training loop: a schedule over steps or minutes, checkpoints and resume."""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

import numpy as np

from ctc_tool.config.settings import REQUIRED_OUTPUTS, TrainingSettings
from ctc_tool.errors import CtcToolError
from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.models.backend import keras
from ctc_tool.training.loss import compute_map_loss
from ctc_tool.utils.parallel import count_usable_cores, map_in_order
from ctc_tool.utils.progress import progress_bar

logger = logging.getLogger(__name__)

WARMUP_FRACTION = 0.02
CHECKPOINT_INTERVAL_SECONDS = 30
VALIDATION_COUNT = 15
# The bounds of the number of threads that draw batches. More would contend for the GIL.
SAMPLING_THREAD_RANGE = (2, 6)
# The key in a checkpoint of each field of `TrainingHistory`.
STORED_HISTORY_KEYS = {
    "training_losses": "losses",
    "elapsed_seconds": "seconds",
    "validation_losses": "validation",
}

# (inputs, targets)
Batch = tuple[Any, np.ndarray]
# Takes the completed fraction of training and a random generator. Must be thread-safe.
BatchSource = Callable[[float, np.random.Generator], Batch]


@dataclass
class TrainingHistory:
    """The loss per step, the total training time, and (step, validation loss) pairs."""

    training_losses: list[float] = field(default_factory=list)
    elapsed_seconds: float = 0.0
    validation_losses: list[tuple[int, float]] = field(default_factory=list)


def fit_network(
    network: keras.Model,
    sample_batch: BatchSource,
    settings: TrainingSettings,
    checkpoint_path: Path,
    minutes: float | None = None,
    seed: int = 0,
    loss: Callable[[Any, Any], Any] | None = None,
    sample_validation_batches: Callable[[], list[Batch]] = list,
    update_data: Callable[[float], bool] = lambda progress: False,
) -> TrainingHistory:
    """Train `network` in place, resuming from `checkpoint_path` if it exists.

    Args:
        minutes: The training time, which replaces `settings.steps` if given.
        loss: A function of (targets, logits); by default `compute_map_loss` for `REQUIRED_OUTPUTS`.
        sample_validation_batches: Returns an empty list to skip validation.
        update_data: Called before each step with the completed fraction of training. Returns
            whether the data of `sample_batch` has changed, which discards the prefetched batches.
    """
    loss = loss or partial(
        compute_map_loss, outputs=REQUIRED_OUTPUTS, overlap_weight=settings.overlap_loss
    )
    network.compile(_create_optimizer(settings), loss)
    network.optimizer.build(network.trainable_variables)
    variables = [*network.weights, *network.optimizer.variables]
    history = TrainingHistory()
    if checkpoint_path.exists():
        history = load_checkpoint(variables, checkpoint_path)

    def get_progress(step: int) -> float:
        if minutes is not None:
            return history.elapsed_seconds / (60 * minutes)
        return step / settings.steps if settings.steps else 1

    def draw_batch(step: int) -> Batch:
        # One seed per step: neither the threads nor a resume change the batches.
        return sample_batch(min(1, get_progress(step)), np.random.default_rng([seed, step]))

    losses, last_checkpoint_seconds = history.training_losses, history.elapsed_seconds
    with (
        progress_bar("Training", 1) as update_progress,
        closing(_Prefetcher(draw_batch)) as batches,
    ):
        while (progress := get_progress(len(losses))) < 1:
            start_time = time.monotonic()
            if update_data(progress):
                batches.close()
            network.optimizer.learning_rate.assign(compute_learning_rate(progress, settings))
            network.reset_metrics()
            losses.append(float(network.train_on_batch(*batches.get_batch(len(losses)))))
            if not np.isfinite(losses[-1]):
                raise CtcToolError(
                    f"The loss is {losses[-1]} at step {len(losses)}. Lower "
                    f"training.learning_rate, which is {settings.learning_rate:g}."
                )
            is_validation_due = progress * VALIDATION_COUNT >= len(history.validation_losses) + 1
            if is_validation_due and (validation_batches := sample_validation_batches()):
                validation_loss = _compute_mean_loss(network, validation_batches)
                history.validation_losses.append((len(losses), validation_loss))
            history.elapsed_seconds += time.monotonic() - start_time
            update_progress(progress)
            unsaved_seconds = history.elapsed_seconds - last_checkpoint_seconds
            if unsaved_seconds > CHECKPOINT_INTERVAL_SECONDS or get_progress(len(losses)) >= 1:
                save_checkpoint(variables, history, checkpoint_path)
                last_checkpoint_seconds = history.elapsed_seconds
                logger.info(f"step {len(losses)}: loss {np.mean(losses[-100:]):.4f}")
    return history


class _Prefetcher:
    """Draws the batches of the following steps on threads, while the current step runs."""

    def __init__(self, draw_batch: Callable[[int], Batch]) -> None:
        self._draw_batch = draw_batch
        self._batches: Generator[Batch, None, None] | None = None

    def get_batch(self, step: int) -> Batch:
        """Return the batch of `step`. Between calls of `close`, steps must be consecutive."""
        if self._batches is None:
            workers = int(np.clip(count_usable_cores() // 2, *SAMPLING_THREAD_RANGE))
            self._batches = cast(Generator, map_in_order(self._draw_batch, count(step), workers))
        return next(self._batches)

    def close(self) -> None:
        """Discard the prefetched batches, and stop the threads until the next `get_batch`."""
        if self._batches is not None:
            self._batches.close()
        self._batches = None


def _compute_mean_loss(network: keras.Model, batches: list[Batch]) -> float:
    losses = []
    for batch in batches:
        network.reset_metrics()
        losses.append(float(network.test_on_batch(*batch)))
    return float(np.mean(losses))


def compute_learning_rate(progress: float, settings: TrainingSettings) -> float:
    """Return the learning rate at `progress` in [0, 1]: linear warm-up, then linear decay."""
    rate = np.interp(progress, [0, 1], [settings.learning_rate, settings.final_learning_rate])
    return float(rate * min(1, 0.1 + progress / WARMUP_FRACTION))


def _create_optimizer(settings: TrainingSettings) -> keras.optimizers.Optimizer:
    if settings.optimiser == "adam":
        return keras.optimizers.Adam()
    return ConvolutionMuon(weight_decay=0.05, momentum=0.9)


class ConvolutionMuon(keras.optimizers.Muon):
    """Muon for convolution kernels, reshaped to matrices. Keras's Muon would use AdamW for them."""

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) < 2 or "head" in variable.path

    def zeropower_via_newtonschulz5(self, x: Any, steps: int) -> Any:
        matrix = keras.ops.reshape(x, (-1, x.shape[-1]))
        update = super().lr_adjust(super().zeropower_via_newtonschulz5(matrix, steps))
        return keras.ops.reshape(update, x.shape)

    def lr_adjust(self, x: Any) -> Any:
        return x


def save_checkpoint(variables: list[Any], history: TrainingHistory, path: Path) -> None:
    """Atomically write the network and optimizer `variables` and `history` as `.npz`."""
    values = [variable.numpy() for variable in variables]
    with atomic_write_file(path, Path.is_file) as staging_path:
        stored_history = {key: getattr(history, name) for name, key in STORED_HISTORY_KEYS.items()}
        np.savez(staging_path, *values, **stored_history)


def load_checkpoint(variables: list[Any], path: Path) -> TrainingHistory:
    """Assign the values of a checkpoint to `variables`, and return its history."""
    with np.load(path) as arrays:
        for index, variable in enumerate(variables):
            variable.assign(arrays[f"arr_{index}"])
        history = TrainingHistory(
            **{name: arrays[key].tolist() for name, key in STORED_HISTORY_KEYS.items()}
        )
    logger.info(f"Resuming at step {len(history.training_losses)}")
    return history
