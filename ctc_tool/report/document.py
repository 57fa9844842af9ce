"""Assembly of the page from its templates and scripts, and of the self-contained HTML file."""

import gzip
import json
import re
from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.metrics import Evaluation
from ctc_tool.report.display_frames import DisplayFrames, encode_jpeg
from ctc_tool.report.page_data import FrameContours
from ctc_tool.report.score_rows import build_score_rows
from ctc_tool.report.style import TRAIL_FRAMES
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress
from ctc_tool.utils.version import __version__

TEMPLATE_DIRECTORY = Path(__file__).with_name("page")
SCRIPT_DIRECTORY = TEMPLATE_DIRECTORY / "scripts"
MAX_FILE_BYTES = 48_000_000
# Fraction of MAX_FILE_BYTES that the frames always get. With millions of detections, the file
# therefore exceeds MAX_FILE_BYTES.
MIN_FRAME_BYTES_FRACTION = 0.25
DATASET_NAME_PATTERN = re.compile(r"(BF|DIC|Fluo|PhC)-[CN][23]D[HL]-.+")


def load_template(path: Path) -> jinja2.Template:
    """Load the template at `path`, which may extend or include those of `TEMPLATE_DIRECTORY`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, TEMPLATE_DIRECTORY]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(path.name)


def build_page_context(
    title: str, metadata: RunMetadata, z: int | None = None, evaluation: Evaluation | None = None
) -> dict[str, Any]:
    """Return the variables of `page.html`.

    Args:
        title: The page heading.
        metadata: The result's metadata. Its paths are not used.
        z: The displayed slice of a 3D result; None for the projection.
        evaluation: The scores and notes to show, or None without a ground truth.
    """
    return {
        "title": title,
        "run_details": _format_run_details(metadata, z),
        "scores": build_score_rows(evaluation.scores) if evaluation else [],
        "notes": [note[0].upper() + note[1:] for note in evaluation.notes] if evaluation else [],
        "trail_frames": TRAIL_FRAMES,
        "has_plots": True,
        "script_urls": build_import_map("report", SCRIPT_DIRECTORY),
    }


def build_import_map(package_name: str, directory: Path) -> dict[str, str]:
    """Return a data URL for each module in `directory`, by "`package_name`/file name".

    Browsers load no module files from a file:// page, so the import map embeds them.
    """
    return {
        f"{package_name}/{path.name}": f"data:text/javascript;base64,{_encode_script(path)}"
        for path in sorted(directory.glob("*.js"))
    }


def format_title(result_directory: Path) -> str:
    """Return the directory's name. Its parent may be a user name, so only a dataset's is added."""
    directory = result_directory.resolve()
    is_in_dataset = DATASET_NAME_PATTERN.fullmatch(directory.parent.name)
    return f"{directory.parent.name} / {directory.name}" if is_in_dataset else directory.name


def write_page(
    path: Path,
    context: dict[str, Any],
    data: dict[str, Any],
    contours: list[FrameContours],
    display_frames: DisplayFrames,
) -> None:
    """Write the HTML report. Frames are streamed, and compressed to fit `MAX_FILE_BYTES`.

    Args:
        path: The output file.
        context: The output of `build_page_context`, and the `signature` for the `generator` tag.
        data: The output of `build_page_data`.
        contours: The output of `encode_frame_contours` for each frame.
        display_frames: The output of `create_display_frames`.
    """
    encoded_data, encoded_contours = _encode_json(data), _encode_json(contours)
    free_bytes = max(
        MAX_FILE_BYTES - len(encoded_data) - len(encoded_contours),
        MIN_FRAME_BYTES_FRACTION * MAX_FILE_BYTES,
    )
    frame_count = len(contours)
    max_jpeg_bytes = free_bytes / frame_count * 3 / 4  # Base64 stores 3 bytes in 4 characters.

    def encode_frame(t: int) -> str:
        return b64encode(encode_jpeg(display_frames(t), max_jpeg_bytes)).decode()

    chunks = load_template(TEMPLATE_DIRECTORY / "report.html").generate(
        context,
        data=encoded_data,
        contours=encoded_contours,
        frames=track_progress(
            map_in_order(encode_frame, range(frame_count)), "Encoding frames", frame_count
        ),
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(chunks)


def _encode_script(path: Path) -> str:
    """Return the script in Base64, with the name that stack traces show for it."""
    return b64encode(path.read_bytes() + f"//# sourceURL={path.name}".encode()).decode()


def _encode_json(value: object) -> str:
    json_text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return b64encode(gzip.compress(json_text.encode(), compresslevel=5, mtime=0)).decode()


def _format_run_details(metadata: RunMetadata, z: int | None) -> list[str]:
    size = " × ".join(map(str, reversed(metadata.shape)))
    unit = "voxels" if len(metadata.shape) == 3 else "pixels"
    frame_noun = "frame" if metadata.frame_count == 1 else "frames"
    details = [f"{metadata.frame_count:,} {frame_noun} of {size} {unit}"]
    if metadata.selection.crop:
        top, left = metadata.coordinate_offset[-2:]
        details.append(f"cropped from x {left}, y {top}")
    shown_z = metadata.selection.z if z is None else z
    if isinstance(shown_z, int):
        details.append(f"slice {shown_z}")
    elif shown_z == "max" or len(metadata.shape) == 3:
        details.append("maximum projection")
    provenance = {"model": metadata.model, "method": metadata.method}
    details += [f"{name} {value}" for name, value in provenance.items() if value]
    return [*details, f"ctc-tool {__version__}"]
