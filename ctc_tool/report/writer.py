"""`write_report`: a result as a self-contained HTML page or a video."""

from dataclasses import replace
from pathlib import Path

from ctc_tool import metrics
from ctc_tool.core.result import Result
from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_file, check_output_file
from ctc_tool.io.images.result_movie import open_result_movie
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.io.results import load_result
from ctc_tool.metrics.sources import Source, open_result, open_truth, select_truth_frames
from ctc_tool.report.display_frames import create_display_frames, parse_z_index
from ctc_tool.report.document import build_page_context, format_title, write_page
from ctc_tool.report.page_data import build_page_data, encode_frame_contours, group_masks_by_frame
from ctc_tool.report.review_items import build_confidence_lists, build_error_list
from ctc_tool.report.video import write_video
from ctc_tool.utils.arguments import format_argument
from ctc_tool.utils.progress import track_progress

# Both formats store this within their first SIGNATURE_SEARCH_BYTES. It distinguishes a previous
# report, which may be overwritten, from any other file.
SIGNATURE = "report-by-ctc-tool"
SIGNATURE_SEARCH_BYTES = 2**20


def write_report(
    result: Result | str | Path,
    images: ImageSource | None = None,
    out: str | Path = "report.html",
    truth: str | Path | None = None,
    title: str | None = None,
    *,
    z: int | str = "max",
) -> None:
    """Write an HTML page or an MP4 video, depending on the suffix of `out`.

    Args:
        result: A result or its directory.
        images: The movie that was tracked; by default the one recorded in the result.
        out: A path ending in `.html`, `.htm` or `.mp4`. Only a previous report is overwritten.
        truth: A directory such as `01_GT`; the page then shows the scores and every error.
        title: The page heading; by default the name of the result's directory.
        z: For a 3D result, the index of the slice to show, or "max" for a maximum projection.

    Raises:
        InputError: An input is invalid, or `out` exists and is not a report.
    """
    out = Path(out)
    is_video = out.suffix.lower() == ".mp4"
    if not is_video and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"{out} ends in neither .html nor .mp4. Try {format_argument('out', 'report.html')}."
        )
    if is_video and truth is not None:
        raise InputError(
            f"{out} is a video and cannot show scores. Omit {format_argument('truth')}, or write "
            "an .html file."
        )
    check_output_file(out, _is_previous_output)

    loaded_result = result if isinstance(result, Result) else load_result(result)
    z_index = parse_z_index(z, loaded_result.metadata.shape)
    movie = open_result_movie(loaded_result.metadata, images)
    metadata = loaded_result.metadata.fill_calibration(movie.calibration)
    loaded_result = replace(loaded_result, metadata=metadata)
    display_frames = create_display_frames(movie, z_index)
    if is_video:
        with atomic_write_file(out, _is_previous_output) as staging_path:
            write_video(staging_path, SIGNATURE, loaded_result, display_frames, z_index)
        return
    review_lists, evaluation = build_confidence_lists(loaded_result), None
    if truth is not None:
        result_source, truth_source = _open_anonymous_sources(result, Path(truth))
        evaluation = metrics.score(result_source, truth_source)
        review_lists.insert(0, build_error_list(evaluation.errors, loaded_result, truth_source))
    data = build_page_data(loaded_result, movie, review_lists, z_index)
    frames = track_progress(group_masks_by_frame(loaded_result), "Extracting contours", len(movie))
    contours = [encode_frame_contours(masks, z_index) for masks in frames]
    default_title = "Tracked cells" if isinstance(result, Result) else format_title(Path(result))
    context = build_page_context(title or default_title, metadata, z_index, evaluation)
    with atomic_write_file(out, _is_previous_output) as staging_path:
        write_page(staging_path, context | {"signature": SIGNATURE}, data, contours, display_frames)


def _open_anonymous_sources(result: Result | str | Path, truth: Path) -> tuple[Source, Source]:
    """Open the inputs of scoring. The page shows its notes, so their names must not be paths."""
    source = Source.from_result(result) if isinstance(result, Result) else open_result(Path(result))
    truth_source = select_truth_frames(open_truth(truth), source)
    return replace(source, name="the result"), replace(truth_source, name="the ground truth")


def _is_previous_output(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(SIGNATURE_SEARCH_BYTES)
