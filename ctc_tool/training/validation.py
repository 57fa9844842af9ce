"""Evaluation on held-out frames: SEG, and the network's hypotheses with their truth."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ctc_tool.baselines.frame_segmentation import segment_maps
from ctc_tool.config.key_usage import RunScope
from ctc_tool.config.settings import Settings
from ctc_tool.core.detections import Detections
from ctc_tool.core.mask import Mask, render_label_image
from ctc_tool.core.table import Table
from ctc_tool.metrics.matching import match_images
from ctc_tool.models.mlp import Classifier
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.hypotheses import propose_hypotheses
from ctc_tool.tracking.frame_selection import select_hypotheses
from ctc_tool.training.hypothesis_labels import label_frame
from ctc_tool.training.sources import TrainingSequence, map_source_items
from ctc_tool.training.tune import PredictionSample, count_false_positives, create_sample_predictor

# The loss of SEG that fewer false positives can make up for.
MAX_SEG_LOSS = 0.02


@dataclass(frozen=True)
class LabelledHypotheses:
    """The hypotheses of a frame of `shape`, and their features with the truth of `label_frame`."""

    shape: tuple[int, ...]
    masks: list[Mask]
    features: Table


@dataclass(frozen=True)
class FrameEvaluation:
    """A network's result on frame `t`.

    Attributes:
        jaccard: Per annotated mask, the Jaccard index of its matching prediction, or 0.
        false_positive_count: 0 unless the frame is known to be fully labelled.
    """

    t: int
    jaccard: np.ndarray
    false_positive_count: int
    hypotheses: LabelledHypotheses


@dataclass(frozen=True)
class SegmentationScore:
    """SEG over `cell_count` annotated masks, and the number of predictions that are no cell."""

    seg: float
    cell_count: int
    false_positive_count: int

    @classmethod
    def from_frames(cls, evaluations: Sequence[Sequence[FrameEvaluation]]) -> "SegmentationScore":
        frames = list(chain(*evaluations))
        jaccard = [value for frame in frames for value in frame.jaccard]
        false_positive_count = sum(frame.false_positive_count for frame in frames)
        return cls(float(np.mean(jaccard or [0])), len(jaccard), false_positive_count)

    @property
    def penalized_seg(self) -> float:
        """SEG in which each false positive counts as a cell with a Jaccard index of 0."""
        return self.seg * self.cell_count / max(1, self.cell_count + self.false_positive_count)

    def is_worse_than(self, other: "SegmentationScore") -> bool:
        return self.penalized_seg < other.penalized_seg or self.seg < other.seg - MAX_SEG_LOSS


@dataclass(frozen=True)
class ValidationReport:
    """The scores of the parent model and of the trained network.

    Attributes:
        subject: The annotations that were scored, such as "2 held-out frames".
        before: None without a parent model.
        kept_parent: The name of the parent model if the new model has its network, else None.
    """

    subject: str
    before: SegmentationScore | None
    after: SegmentationScore
    kept_parent: str | None = None

    def __str__(self) -> str:
        before, after = self.before, self.after
        lines = [f"SEG on {self.subject} ({after.cell_count} cells): "]
        lines[0] += (
            f"{before.seg:.3f} before, {after.seg:.3f} after." if before else f"{after.seg:.3f}."
        )
        if before and (before.false_positive_count or after.false_positive_count):
            lines.append(
                f"False positives: {before.false_positive_count} before, "
                f"{after.false_positive_count} after."
            )
        if self.kept_parent:
            lines.append(
                "Training made the masks worse, so the model keeps the network of its parent, "
                f"{self.kept_parent}."
            )
        return "\n".join(lines)


def evaluate_frames(
    sources: Sequence[TrainingSequence],
    frames_by_source: Sequence[Sequence[int]],
    predictor: Predictor,
    settings: Settings,
    classifier: Classifier | None,
) -> list[list[FrameEvaluation]]:
    """Evaluate each source's frames. Masks are selected without links, as in a still image.

    Args:
        classifier: The hypothesis classifier, which must not have seen these frames. If it is
            None, the masks come from the thresholds alone.
    """
    feature_names = classifier.feature_names if classifier else ()

    def select_masks(sample: PredictionSample, hypotheses: LabelledHypotheses) -> list[Mask]:
        if classifier is None or not RunScope(settings).uses_hypotheses:
            return segment_maps(sample.maps, settings.segmentation, sample.diameter, sample.scale)
        frame = hypotheses.masks, hypotheses.features
        detections = Detections.from_frames([frame], hypotheses.shape)
        return select_hypotheses(detections, {"hypothesis": classifier}).masks

    def create_function(source: TrainingSequence) -> Callable[[int], FrameEvaluation]:
        predict_sample = create_sample_predictor(source, predictor, settings)

        def evaluate_frame(t: int) -> FrameEvaluation:
            sample, annotation = predict_sample(t), source.build_annotation(t)
            hypotheses = label_hypotheses(sample, settings, feature_names)
            masks = select_masks(sample, hypotheses)
            prediction = render_label_image(enumerate(masks, 1), sample.frame.shape)
            match = match_images(annotation.instance_masks, prediction)
            false_positive_count = (
                count_false_positives(masks, match, annotation)
                if annotation.is_fully_labelled
                else 0
            )
            return FrameEvaluation(t, match.jaccard, false_positive_count, hypotheses)

        return evaluate_frame

    return map_source_items(create_function, sources, frames_by_source, "Validating")


def label_hypotheses(
    sample: PredictionSample, settings: Settings, feature_names: Collection[str] = ()
) -> LabelledHypotheses:
    """Return the hypotheses in the maps of `sample`, with their truth."""
    hypotheses = propose_hypotheses(
        sample.maps, settings.segmentation, sample.diameter, feature_names
    )
    masks, features = label_frame(hypotheses, sample.frame, sample.annotation)
    return LabelledHypotheses(sample.frame.shape, masks, features)
