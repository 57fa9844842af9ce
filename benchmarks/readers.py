"""Time the opening and reading of each image format against its plain reader library.

The files are generated. Each figure is the least CPU time of three runs, with imports excluded.

Usage: python -m benchmarks.readers
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import liffile
import nd2
import numpy as np
import tifffile
from pylibCZIrw import czi

from ctc_tool.io.images.movie import open_movie
from tests.support import microscope_files

FRAME_COUNT, SIDE = 60, 1024
APPENDED_FRAME_COUNT, APPENDED_SIDE = 10_000, 64
CHANNELS = ["Phase", "GFP"]


def measure_seconds(function: Callable[[], object], run_count: int = 3) -> float:
    durations = []
    for _ in range(run_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def read_with_ctc_tool(path: Path) -> None:
    for _ in open_movie(path, default_to_first_channel=True):
        pass


def read_tiff_files(path: Path) -> None:
    for file in sorted(path.iterdir()):
        tifffile.imread(file)


def read_tiff_pages(path: Path) -> None:
    with tifffile.TiffFile(path) as tiff:
        for page in tiff.series[0][:: len(CHANNELS)]:
            page.asarray(maxworkers=1)


def read_tiff_series(path: Path) -> None:
    with tifffile.TiffFile(path) as tiff:
        for series in tiff.series:
            series.asarray()


def read_nd2(path: Path) -> None:
    with nd2.ND2File(path) as file:
        for t in range(FRAME_COUNT):
            file.read_frame(t)[0].copy()


def read_czi(path: Path) -> None:
    with czi.open_czi(str(path)) as file:
        for t in range(FRAME_COUNT):
            file.read(plane={"T": t, "C": 0})


def read_lif(path: Path) -> None:
    with liffile.LifFile(path) as file:
        for t in range(FRAME_COUNT):
            file.images[0].frame(T=t, C=0)


def read_video(path: Path) -> None:
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def write_cases(directory: Path) -> Iterator[tuple[str, Path, Callable[[Path], None]]]:
    """Yield a description, a generated source, and the function that reads it with its library."""
    shape = (1, FRAME_COUNT, len(CHANNELS), 1, SIDE, SIDE)
    pixels = np.random.default_rng(0).integers(100, 164, shape, np.uint16)
    (path := directory / "frames").mkdir()
    for t, frame in enumerate(pixels[0, :, 0, 0]):
        tifffile.imwrite(path / f"t{t:03}.tif", frame, compression="lzw")
    yield "TIFF file per frame, LZW", path, read_tiff_files
    tifffile.imwrite(path := directory / "a.ome.tif", pixels[0], metadata={"axes": "TCZYX"})
    yield "OME-TIFF", path, read_tiff_pages
    planes = {(c, 0, t, 0): pixels[0, t, c, 0] for t, c in np.ndindex(shape[1:3])}
    summary = {"Frames": FRAME_COUNT, "Channels": len(CHANNELS)}
    microscope_files.write_micro_manager_file(path := directory / "a_MMStack.tif", planes, summary)
    yield "Micro-Manager", path, read_tiff_pages
    microscope_files.write_nd2(path := directory / "a.nd2", pixels, ["A1"], CHANNELS)
    yield "ND2", path, read_nd2
    microscope_files.write_czi(path := directory / "a.czi", pixels, CHANNELS)
    yield "CZI", path, read_czi
    microscope_files.write_lif(path := directory / "a.lif", pixels, ["A1"], CHANNELS)
    yield "LIF", path, read_lif
    frames, options = pixels[0, :, 0, 0].astype(np.uint8), ("-preset", "veryfast", "-g", 30)
    path = microscope_files.write_video(
        directory / "a.mp4", frames, "-pix_fmt", "yuv420p", *options
    )
    yield "MP4, H.264", path, read_video
    with tifffile.TiffWriter(path := directory / "appended.tif") as tiff:
        for _ in range(APPENDED_FRAME_COUNT):
            tiff.write(frames[0, :APPENDED_SIDE, :APPENDED_SIDE])
    yield f"TIFF of {APPENDED_FRAME_COUNT:,} appended frames", path, read_tiff_series


def main() -> None:
    print("| Format | ctc-tool, s | Library, s |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        for description, path, read_with_library in write_cases(Path(directory)):
            seconds = measure_seconds(partial(read_with_ctc_tool, path))
            run_count = 1 if read_with_library is read_tiff_series else 3
            library_seconds = measure_seconds(partial(read_with_library, path), run_count)
            print(f"| {description} | {seconds:.3f} | {library_seconds:.3f} |", flush=True)


if __name__ == "__main__":
    main()
