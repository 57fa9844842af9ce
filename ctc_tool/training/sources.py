"""A labelled 2D sequence as training reads it: annotations, network inputs and predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from typing import TypeVar

import numpy as np

from ctc_tool.baselines.frame_segmentation import segment_maps
from ctc_tool.config.settings import NetworkSettings, SegmentationSettings, Settings
from ctc_tool.core.mask import render_label_image
from ctc_tool.io.ctc.labelled_sequence import LabelledSequence
from ctc_tool.metrics.matching import find_covering_labels
from ctc_tool.models.runtime.predictor import Predictor
from ctc_tool.segmentation.normalization import build_context_window, compute_scale, normalize_frame
from ctc_tool.segmentation.padding import remove_padding
from ctc_tool.segmentation.probability_maps import ProbabilityMaps
from ctc_tool.segmentation.segmenter import Segmenter
from ctc_tool.training.annotation import Annotation, exclude_region, merge_annotations
from ctc_tool.training.cell_maps import find_division_labels
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress

# A low marker threshold, because a cell missing from the pseudo-labels is trained as background.
PSEUDO_LABEL_SETTINGS = SegmentationSettings(t_m=0.35)
# In cell diameters: the margin excluded from the loss around a cell of unknown outline.
IGNORED_REGION_MARGIN = 0.5

Item = TypeVar("Item")
Output = TypeVar("Output")


@dataclass(frozen=True)
class TrainingSequence:
    """A labelled sequence with the settings of its dataset.

    Attributes:
        diameter: The cell diameter in pixels.
        field_of_interest: The width in pixels of the border in which annotation is incomplete.
        is_complete: Whether every cell has a mask in the frames without markers.
        held_out_frames: The indices of the labelled frames that serve for validation.
    """

    sequence: LabelledSequence
    diameter: float
    field_of_interest: int
    is_complete: bool
    held_out_frames: tuple[int, ...] = ()

    @cached_property
    def division_labels(self) -> dict[int, tuple[list[int], list[int]]]:
        """The track labels of mothers and daughters; see `find_division_labels`."""
        return find_division_labels(self.sequence.tracks or ())

    def build_annotation(
        self, t: int, maps: ProbabilityMaps | None = None, is_reliable: bool = False
    ) -> Annotation:
        """Return `merge_annotations` for frame `t`, with pseudo-labels from `maps` if given."""
        sequence = self.sequence
        annotation = merge_annotations(
            sequence.read_gold_masks(t),
            sequence.read_silver_masks(t),
            sequence.read_markers(t),
            self.diameter,
            self.field_of_interest,
            self.create_pseudo_labels(maps) if maps else None,
            self.is_complete,
            is_reliable,
        )
        if (region := sequence.read_ignored_region(t)) is not None:
            annotation = exclude_region(annotation, region, IGNORED_REGION_MARGIN * self.diameter)
        if (padding := self._find_padding(t)).any():
            annotation = exclude_region(annotation, padding, 0)
        if not sequence.tracks or annotation.markers is None:
            return annotation
        instance_by_track = find_covering_labels(annotation.markers, annotation.instance_masks)
        has_instance = np.flatnonzero(instance_by_track)
        mothers, daughters = (
            instance_by_track[np.intersect1d(has_instance, np.array(tracks, int))]
            for tracks in self.division_labels.get(t, ([], []))
        )
        return replace(annotation, division_labels=(mothers, daughters))

    def create_pseudo_labels(self, maps: ProbabilityMaps) -> np.ndarray:
        """Return the (y, x) label image of `maps`, segmented with `PSEUDO_LABEL_SETTINGS`."""
        masks = segment_maps(maps, PSEUDO_LABEL_SETTINGS, self.diameter, 1)
        return render_label_image(enumerate(masks, 1), maps.marker.shape)

    def create_window_reader(self, network: NetworkSettings) -> Callable[[int], list[np.ndarray]]:
        """Return a function from a frame index to its normalized context window.

        The frames are downsampled, but never upsampled, and shared between windows.
        """
        movie, scale = self.sequence.movie, min(1, compute_scale(self.diameter, network))
        get_frame = cache(lambda t: normalize_frame(remove_padding(movie[t])[0], scale, network))
        return lambda t: build_context_window(get_frame, t, len(movie), network.context)

    def create_map_predictor(
        self, predictor: Predictor, settings: Settings
    ) -> Callable[[int], ProbabilityMaps]:
        """Return a function from a frame index to its maps, as a run would predict them."""
        return Segmenter(self.sequence.movie, predictor, settings, self.diameter).predict_maps

    def _find_padding(self, t: int) -> np.ndarray:
        """Return a boolean image of the constant padding, which the network sees mirrored."""
        frame, (top, bottom, left, right) = remove_padding(self.sequence.movie[t])
        is_padding = np.ones(frame.shape, bool)
        is_padding[top:bottom, left:right] = False
        return is_padding


def map_source_items(
    create_function: Callable[[TrainingSequence], Callable[[Item], Output]],
    sources: Sequence[TrainingSequence],
    items_by_source: Sequence[Sequence[Item]],
    description: str,
) -> list[list[Output]]:
    """Return `create_function(source)(item)` for each source's items, under one progress bar.

    The items of all sources share one thread pool, because a still is a source of one frame.
    """

    def generate_calls() -> Iterator[tuple[Callable[[Item], Output], Item]]:
        for source, items in zip(sources, items_by_source, strict=True):
            if items:
                function = create_function(source)
                yield from ((function, item) for item in items)

    outputs = map_in_order(lambda call: call[0](call[1]), generate_calls())
    remaining = iter(list(track_progress(outputs, description, sum(map(len, items_by_source)))))
    return [list(islice(remaining, len(items))) for items in items_by_source]


def sample_evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` distinct, evenly spaced items, in order."""
    if not items:
        return []
    indices = np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))
    return [items[index] for index in indices]
