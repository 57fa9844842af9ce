"""Rendering of the movie with contours and trails as an H.264 video."""

import subprocess
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np

from ctc_tool.core.result import Result
from ctc_tool.core.tracks import find_lineage_roots
from ctc_tool.report.display_frames import DisplayFrames, resize_image
from ctc_tool.report.style import TRAIL_FRAMES, extract_contours, get_lineage_color
from ctc_tool.report.units import format_frame_times
from ctc_tool.utils.parallel import map_in_order
from ctc_tool.utils.progress import track_progress

FRAMES_PER_SECOND = 10
LONG_SIDE_RANGE = (1024, 1920)  # pixels; small frames are upscaled, so that contours stay thin
FRACTION_BITS = 4  # OpenCV takes sub-pixel coordinates as fixed-point numbers


def write_video(
    path: Path, signature: str, result: Result, display_frames: DisplayFrames, z: int | None
) -> None:
    """Write an MP4 file with one video frame per frame of `result`.

    Args:
        path: The output file.
        signature: The metadata comment, which is stored at the start of the file.
        result: The tracks to draw, with the calibration for the timestamps.
        display_frames: The output of `create_display_frames`.
        z: The displayed slice of a 3D result; None for the projection.

    Raises:
        OSError: ffmpeg failed.
    """
    metadata, nodes = result.metadata, result.lineage.nodes
    long_side = max(metadata.shape[-2:])
    scale = float(np.clip(long_side, *LONG_SIDE_RANGE) / long_side)
    frame_times = format_frame_times(metadata)
    roots = find_lineage_roots(result.tracks)
    nodes_by_frame = defaultdict(list)
    for track in result.tracks:
        color = get_lineage_color(roots[track.label])
        for t, node in enumerate(track.nodes, track.begin):
            nodes_by_frame[t].append((node, color))

    def convert_to_fixed_point(points: np.ndarray) -> np.ndarray:
        return np.rint(((points + 0.5) * scale - 0.5) * 2**FRACTION_BITS).astype(np.int32)

    def render_frame(t: int) -> np.ndarray:
        frame = cv2.cvtColor(resize_image(display_frames(t), scale), cv2.COLOR_GRAY2RGB)
        for node, color in nodes_by_frame.get(t, ()):
            contours = list(map(convert_to_fixed_point, extract_contours(nodes[node]["mask"], z)))
            if not contours:
                continue
            trail = [convert_to_fixed_point(_get_trail_positions(result, node))]
            cv2.polylines(frame, trail, False, color, 1, cv2.LINE_AA, FRACTION_BITS)
            cv2.polylines(frame, contours, True, color, 2, cv2.LINE_AA, FRACTION_BITS)
        timestamp = f"  {frame_times[t]}" if frame_times else ""
        _draw_caption(frame, f"Frame {metadata.frame_offset + t}{timestamp}")
        # 4:2:0 chroma subsampling requires an even width and height.
        return np.pad(frame, [(0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")

    frames = map_in_order(render_frame, range(metadata.frame_count))
    frames_with_progress = track_progress(frames, "Encoding video", metadata.frame_count)
    _encode_video(frames_with_progress, render_frame(0).shape, path, signature)


def _encode_video(
    frames: Iterable[np.ndarray], shape: tuple[int, ...], path: Path, comment: str
) -> None:
    """Pipe uint8 RGB `frames` of `shape` (y, x, 3) to ffmpeg.

    imageio's writer is not used, because it discards ffmpeg's exit code and stderr.
    """
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        *f"-v error -xerror -f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]}".split(),
        *f"-r {FRAMES_PER_SECOND} -i - -vcodec libx264 -pix_fmt yuv420p -preset veryfast".split(),
        *("-crf", "20", "-movflags", "+faststart", "-metadata", f"comment={comment}"),
        f"file:{path}",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as encoder:
        assert encoder.stdin
        with suppress(BrokenPipeError):  # An early exit is reported below, from stderr.
            for frame in frames:
                encoder.stdin.write(frame.tobytes())
        stderr_lines = encoder.communicate()[1].decode(errors="replace").splitlines()
    if encoder.returncode:
        raise OSError(f"ffmpeg failed: {stderr_lines[0] if stderr_lines else encoder.returncode}")


def _get_trail_positions(result: Result, node: int) -> np.ndarray:
    """Return the (n, 2) positions (x, y) of `node` and of up to `TRAIL_FRAMES` ancestors."""
    lineage, trail = result.lineage, [node]
    while len(trail) <= TRAIL_FRAMES and lineage.pred[trail[-1]]:
        trail += lineage.pred[trail[-1]]
    return np.array([lineage.nodes[ancestor]["position"][:-3:-1] for ancestor in trail])


def _draw_caption(frame: np.ndarray, text: str) -> None:
    """Draw `text` with a drop shadow at the top left of `frame`, in place."""
    for origin, color in (((13, 29), (0, 0, 0)), ((12, 28), (255, 255, 255))):
        cv2.putText(frame, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.7, color, 1, cv2.LINE_AA)
