"""The end-to-end demo: simulate a movie, track it, score it and write the report."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from ctc_tool import metrics
from ctc_tool.config.options import RunOptions
from ctc_tool.errors import InputError
from ctc_tool.io.atomic import atomic_write_directory
from ctc_tool.io.checksums import Checksums, compute_checksums, find_changed_file, format_checksums
from ctc_tool.io.images.movie import open_movie
from ctc_tool.io.result_files import is_result_file
from ctc_tool.io.results import check_result_directory
from ctc_tool.pipeline.save import save_tracker_output
from ctc_tool.pipeline.track import track_movie
from ctc_tool.report import write_report
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.utils.arguments import format_argument

logger = logging.getLogger(__name__)

FRAME_COUNT = 64
REPORT_FILE = "report.html"
INDEX_FILE = "ctc-tool-demo.txt"
SIMULATION_DIRECTORIES, RESULT_DIRECTORY = ("01", "01_GT", "01_ERR_SEG"), "01_RES"
# The checksums of `SIMULATION_DIRECTORIES`. The result has its own.
CHECKSUM_FILE = ".ctc-tool-demo.sha256"
OUTPUT_DESCRIPTIONS = {
    REPORT_FILE: "the interactive report; open it in a browser",
    "01": "the simulated movie",
    "01_GT": "the ground truth",
    "01_ERR_SEG": "the ground-truth masks with shuffled labels, as input for linking",
    RESULT_DIRECTORY: "the tracking result",
    INDEX_FILE: "this index; rerunning the demo replaces the listed files",
}


def run_demo(output_directory: Path) -> metrics.Evaluation:
    """Write the files of `OUTPUT_DESCRIPTIONS` and return the result's evaluation.

    Args:
        output_directory: New, empty, or the output of a previous demo, which is replaced.

    Raises:
        InputError: `output_directory` contains unrelated files, or a demo that was edited.
    """
    with atomic_write_directory(
        output_directory,
        is_previous_output=lambda directory: (directory / INDEX_FILE).is_file(),
        should_keep=lambda entry: entry.name not in OUTPUT_DESCRIPTIONS,
        completion_markers=INDEX_FILE,
    ) as staging_directory:
        _check_demo_is_unedited(output_directory)
        logger.info(f"Simulating {FRAME_COUNT} frames of dividing and colliding cells.")
        simulation = simulate(FRAME_COUNT, size=384, cells=8, cycle=22, growth=12)
        write_simulation(simulation, staging_directory)
        images, truth = staging_directory / "01", staging_directory / "01_GT"
        result = track_movie(open_movie(images), RunOptions())
        # A relative path, because the movie leaves the staging directory.
        result = replace(result, metadata=result.metadata.with_source_path(images.name))
        save_tracker_output(result, staging_directory / RESULT_DIRECTORY, None)
        write_report(result, images, staging_directory / REPORT_FILE, truth, "Simulated cells")
        (staging_directory / INDEX_FILE).write_text(
            "".join(f"{name:20}{text}\n" for name, text in OUTPUT_DESCRIPTIONS.items())
        )
        checksums = _compute_simulation_checksums(staging_directory)
        (staging_directory / CHECKSUM_FILE).write_bytes(format_checksums(checksums))
        _check_demo_is_unedited(output_directory)
        _copy_user_files(output_directory / RESULT_DIRECTORY, staging_directory / RESULT_DIRECTORY)
    return metrics.score(output_directory / RESULT_DIRECTORY, output_directory / "01_GT")


def _check_demo_is_unedited(directory: Path) -> None:
    """Raise `InputError` if replacing the demo in `directory` would discard manual edits."""
    check_result_directory(directory / RESULT_DIRECTORY)
    if (directory / CHECKSUM_FILE).exists() and (
        name := find_changed_file(
            _compute_simulation_checksums(directory), directory / CHECKSUM_FILE
        )
    ):
        raise InputError(
            f"{directory} was not replaced, because {name} changed after the demo wrote it. Give "
            f"{format_argument('out')} another directory, or delete this one to discard the edit."
        )


def _compute_simulation_checksums(directory: Path) -> Checksums:
    return compute_checksums(directory, (directory / name for name in SIMULATION_DIRECTORIES))


def _copy_user_files(previous_result: Path, new_result: Path) -> None:
    """Keep the entries, such as exports, that the user added to the previous result."""
    if previous_result.is_dir():
        result_names = [
            path.name for path in previous_result.iterdir() if is_result_file(path.name)
        ]
        shutil.copytree(
            previous_result,
            new_result,
            symlinks=True,
            ignore=lambda directory, _: result_names if Path(directory) == previous_result else (),
            dirs_exist_ok=True,
        )
