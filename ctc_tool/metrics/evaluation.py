"""Evaluation of one result against one ground truth."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io.ctc.ground_truth import is_result_directory, is_truth_directory
from ctc_tool.io.ctc.track_rules import Breach, find_track_breaches, format_frame_numbers
from ctc_tool.metrics.graph import GraphMatching, TrackGraph
from ctc_tool.metrics.graph_errors import Error, find_detection_errors, find_link_errors
from ctc_tool.metrics.matching import ImageMatch, SequenceMatches, match_sources
from ctc_tool.metrics.measures import Scores, compute_scores
from ctc_tool.metrics.sources import (
    FrameSlice,
    Source,
    open_result,
    open_truth,
    select_truth_frames,
)

if TYPE_CHECKING:
    from ctc_tool.core.result import Result


@dataclass(frozen=True)
class Evaluation:
    """The scores and errors of a result.

    Attributes:
        scores: Values by py-ctcmetrics's measure names; None for an undefined measure.
        errors: The graph edits that DET, TRA and LNK count.
        outlines: The instance mask matches that SEG averages, by (frame, z index or None).
        notes: Caveats about the scores, as sentences for the user.
        penalize_extra: Whether DET includes the cost of false positives.
    """

    scores: Scores
    errors: list[Error]
    outlines: dict[FrameSlice, ImageMatch]
    notes: list[str]
    penalize_extra: bool


def score(
    result: "str | PathLike[str] | Result | Source",
    truth: str | PathLike[str] | Source,
    penalize_extra: bool = True,
    workers: int | None = None,
) -> Evaluation:
    """Compute every challenge measure that is defined for `result` and `truth`.

    Args:
        result: A directory such as `01_RES`, or a result in memory.
        truth: A directory such as `01_GT`, or a ground truth in memory. For a result of a frame
            range, only that range is scored.
        penalize_extra: If False, DET ignores false positives, for partially annotated sequences.
        workers: The thread count; by default one per core.

    Raises:
        InputError: An input is unreadable, or the inputs differ in frames or shape.
        CtcToolError: The result's tracks are inconsistent with its masks.
    """
    result, truth = _open_sources(result, truth)
    matches = match_sources(result, truth, workers)
    matching = _match_graphs(result, truth, matches)
    errors = find_detection_errors(matches.markers)
    if matching:
        errors += find_link_errors(matching)
    scores = compute_scores(matches, errors, matching, penalize_extra)
    notes = _collect_notes(result, truth)
    return Evaluation(scores, errors, matches.instance_masks, notes, penalize_extra)


def _open_sources(
    result: "str | PathLike[str] | Result | Source", truth: str | PathLike[str] | Source
) -> tuple[Source, Source]:
    if isinstance(result, str | PathLike):
        if (
            not isinstance(truth, Source)
            and is_truth_directory(Path(result))
            and is_result_directory(Path(truth))
        ):
            raise InputError(
                f"The arguments are swapped: {result} is a ground truth and {truth} is a result. "
                "Pass the result first."
            )
        result = open_result(Path(result))
    elif not isinstance(result, Source):
        result = Source.from_result(result)
    truth = truth if isinstance(truth, Source) else open_truth(Path(truth))
    return result, select_truth_frames(truth, result)


def _match_graphs(result: Source, truth: Source, matches: SequenceMatches) -> GraphMatching | None:
    """Validate both lineages and match them. Return None if tracks or markers are missing."""
    markers = matches.markers
    if result.tracks is None or truth.tracks is None or not markers:
        return None
    if breaches := find_track_breaches(
        truth.tracks, {t: match.truth_labels.tolist() for t, match in markers.items()}
    ):
        raise InputError(
            f"The tracks of {truth.name} do not match its markers. {_summarize_breaches(breaches)} "
            "Correct the ground truth, or fetch it again."
        )
    if breaches := find_track_breaches(
        result.tracks, {t: match.result_labels.tolist() for t, match in markers.items()}
    ):
        raise CtcToolError(
            f"The tracks of {result.name} are not valid. {_summarize_breaches(breaches)} "
            "`ctc-tool validate` lists all format violations."
        )
    return GraphMatching(TrackGraph(truth.tracks), TrackGraph(result.tracks), markers)


def _summarize_breaches(breaches: list[Breach]) -> str:
    return f"{breaches[0]} ({len(breaches) - 1} more.)" if len(breaches) > 1 else str(breaches[0])


def _collect_notes(result: Source, truth: Source) -> list[str]:
    notes = []
    if truth.selected_frames:
        start, stop = truth.selected_frames
        notes.append(f"Only frames {start} to {stop - 1} of {truth.name} are scored.")
    if result.frames_seen_in_training > 0:
        notes.append(
            f"The model of {result.name} was trained on this sequence "
            f"({result.frames_seen_in_training} of its frames): the scores show fit, not accuracy."
        )
    if truth.frames:
        notes += [
            f"There is no track file in {source.name}, so tracking is not scored."
            for source in (result, truth)
            if source.tracks is None
        ]
        if unannotated_frames := sorted(result.frames.keys() - truth.frames):
            notes.append(
                f"{truth.name} has no markers for {format_frame_numbers(unannotated_frames)}: "
                "objects there count as false positives."
            )
    return notes
