"""The data schedule of training: held-out frames, pseudo-label updates and hard examples."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ctc_tool.config.settings import Settings
from ctc_tool.io.atomic import atomic_write_file
from ctc_tool.metrics.matching import match_images
from ctc_tool.models.backend import keras
from ctc_tool.models.outputs import list_segmentation_outputs
from ctc_tool.models.runtime.litert import LiteRTPredictor
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.training.batches import sample_batch
from ctc_tool.training.examples import Example, add_pseudo_labels, mine_hard_examples
from ctc_tool.training.export import save_litert
from ctc_tool.training.model_settings import update_section
from ctc_tool.training.sources import TrainingSequence, map_source_items, sample_evenly

logger = logging.getLogger(__name__)

# Fractions of training at which pseudo-labels and hard examples are updated.
UPDATE_SCHEDULE = (0.15, 0.5)
# The fraction of training at which the held-out frames join the training set, if they do.
MERGE_PROGRESS = 0.8
# The median Jaccard index from which a parent model's pseudo-labels are reliable.
MIN_RELIABLE_JACCARD = 0.8
RELIABILITY_FRAME_COUNT = 8
VALIDATION_BATCH_COUNT = 3


class TrainingSampler:
    """Samples training and validation batches for `network`.

    Every prediction uses a snapshot of the network in `directory`. A resumed run finds it there,
    so it has the same pseudo-labels, and no snapshot has seen the held-out frames.

    Attributes:
        directory: The checkpoint directory.
        should_merge: Whether the held-out frames join the training set at `MERGE_PROGRESS`.
        examples: The examples of each source.
    """

    def __init__(
        self,
        sources: list[TrainingSequence],
        examples: list[list[Example]],
        settings: Settings,
        network: keras.Model,
        directory: Path,
        should_merge: bool,
    ) -> None:
        self.sources, self.network, self.directory = sources, network, directory
        # Pseudo-labels need no test-time augmentation.
        self.settings = update_section(settings, "segmentation", flips=1)
        self.examples, self.should_merge = examples, should_merge
        self._update_count, self._is_merged = 0, False
        self._split_examples()

    def pseudo_label_with_parent(self) -> bool:
        """Before fine-tuning, pseudo-label the sequences that the network already segments well.

        This prevents overfitting to a few atypical annotated masks.

        Returns:
            Whether most instance masks are now pseudo-labels.
        """
        annotated_count, predictor = self._count_masks(), self._load_snapshot("parent")
        frames = [
            []
            if all(example.is_fully_labelled for example in examples)
            else sample_evenly(
                sorted({*source.sequence.segmented_frames} - {*source.held_out_frames}),
                RELIABILITY_FRAME_COUNT,
            )
            for source, examples in zip(self.sources, self.examples, strict=True)
        ]
        create_function = partial(self._create_jaccard_function, predictor)
        is_reliable = [
            np.median([*chain(*jaccard)] or [0]) >= MIN_RELIABLE_JACCARD
            for jaccard in map_source_items(create_function, self.sources, frames, "Predicting")
        ]
        self._update_examples(predictor, is_reliable, from_parent=True)
        return self._count_masks() > 2 * annotated_count

    def update_data(self, progress: float) -> bool:
        """Apply the updates that are due at `progress` in [0, 1]. Return whether there were any."""
        due_count = sum(progress >= fraction for fraction in UPDATE_SCHEDULE)
        if is_update_due := due_count > self._update_count:
            self._update_count = due_count
            predictor = self._load_snapshot(f"update-{due_count}")
            self._update_examples(predictor, [True] * len(self.sources), from_parent=False)
        if is_merge_due := self.should_merge and not self._is_merged and progress >= MERGE_PROGRESS:
            self.load_held_out_predictor()
            self._is_merged = True
            self._split_examples()
        return is_update_due or is_merge_due

    def load_held_out_predictor(self) -> Predictor:
        """Return the latest state of the network that has not seen the held-out frames."""
        return self._load_snapshot("held-out")

    def sample_batch(
        self, progress: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a training batch for `progress` in [0, 1]. Thread-safe."""
        return sample_batch(self._training_examples, self.settings, progress, rng)

    def sample_validation_batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return fixed crops of the held-out frames; none after they joined the training set."""
        examples, rng = self._validation_examples, np.random.default_rng(0)
        settings = update_section(self.settings, "training", mistake_share=0)
        batch_count = VALIDATION_BATCH_COUNT if examples else 0
        return [sample_batch(examples, settings, 0, rng) for _ in range(batch_count)]

    def _count_masks(self) -> int:
        return sum(example.mask_count for example in chain(*self._training_examples))

    def _split_examples(self) -> None:
        """Set the training and the validation examples of each source that has any."""
        training, validation = [], []
        for source, examples in zip(self.sources, self.examples, strict=True):
            held_out = set(() if self._is_merged else source.held_out_frames)
            training.append([example for example in examples if example.t not in held_out])
            validation.append([example for example in examples if example.t in held_out])
        self._training_examples = [examples for examples in training if examples]
        self._validation_examples = [examples for examples in validation if examples]

    def _update_examples(
        self, predictor: Predictor, is_selected: list[bool], from_parent: bool
    ) -> None:
        """Update the pseudo-labels of the selected sources and, during training, hard examples."""
        should_mine = bool(self.settings.training.mistake_share) and not from_parent

        def create_function(source: TrainingSequence) -> Callable[[Example], Example]:
            predict_maps = source.create_map_predictor(predictor, self.settings)

            def update_example(example: Example) -> Example:
                maps = predict_maps(example.t)
                if not example.is_fully_labelled:
                    example = add_pseudo_labels(example, source, self.settings, maps, from_parent)
                return mine_hard_examples(example, source, maps) if should_mine else example

            return update_example

        outdated = [
            [
                example
                for example in examples
                if flag and (should_mine or not example.is_fully_labelled)
            ]
            for examples, flag in zip(self.examples, is_selected, strict=True)
        ]
        if not all(example.is_fully_labelled for example in chain(*outdated)):
            logger.info("Searching the training frames for unannotated cells.")
        updated = map_source_items(create_function, self.sources, outdated, "Predicting")
        self.examples = [
            list({example.t: example for example in chain(*examples)}.values())
            for examples in zip(self.examples, updated, strict=True)
        ]
        self._split_examples()

    def _create_jaccard_function(
        self, predictor: Predictor, source: TrainingSequence
    ) -> Callable[[int], np.ndarray]:
        """Return a function from a frame index to the Jaccard index of each annotated mask."""
        predict_maps = source.create_map_predictor(predictor, self.settings)

        def compute_jaccard(t: int) -> np.ndarray:
            prediction = source.create_pseudo_labels(predict_maps(t))
            return match_images(source.build_annotation(t).instance_masks, prediction).jaccard

        return compute_jaccard

    def _load_snapshot(self, name: str) -> Predictor:
        """Return the snapshot `name`. If it does not exist, it is taken of the current weights."""
        path = self.directory / f"{name}.tflite"
        if not path.exists():
            with atomic_write_file(path, Path.is_file) as staging_path:
                save_litert(self.network, staging_path)
        return LiteRTPredictor(path, list_segmentation_outputs(self.settings.network))
