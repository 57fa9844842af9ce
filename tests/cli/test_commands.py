"""Input variants on the command line: an equivalent result, or one error and no output."""

import csv
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile

from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY
from tests.support.files import snapshot_directory

SIMULATION = simulate(4, 96, 3, seed=1, speed=0.05)
IMAGES = SIMULATION.images
# The objects do not touch, so binary masks have the same connected components.
LABELS = np.zeros(IMAGES.shape, np.uint16)
LABELS[:, 10:30, 10:30], LABELS[:, 50:70, 10:26], LABELS[:, 40:56, 60:80] = 3, 1, 2
LINK_COMMAND = "track A/01 --masks A/01_ERR_SEG"


@pytest.fixture(autouse=True)
def write_dataset(run_cli):
    write_simulation(SIMULATION, Path("A"))


def write_stack(name, pixels, axes, **metadata):
    tifffile.imwrite(name, pixels, photometric="minisblack", metadata={"axes": axes, **metadata})


def truncate_file(name, byte_count):
    Path(name).write_bytes(Path(name).read_bytes()[:byte_count])


def create_text_writer(name, content):
    return partial(Path(name).write_text, content)


def write_movie_with_nan():
    pixels = np.float32(IMAGES)
    pixels[3, 5, 5] = np.nan
    write_stack("a.tif", pixels, "TYX")


def write_two_positions():
    Path("plate").mkdir()
    for position in (1, 2):
        for t, image in enumerate(IMAGES):
            tifffile.imwrite(f"plate/pos{position}_t{t}.tif", image)


def write_oversized_header():
    tifffile.imwrite("a.tif", IMAGES[0], compression="zlib", metadata=None)
    with tifffile.TiffFile("a.tif", mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(1_000_000)


def write_truncated_model(name):
    truncate_file(shutil.copytree(WEIGHTS_DIRECTORY / "general", Path("model")) / name, 500)


def do_nothing():
    pass


# Per case: a setup function, the command, and substrings of the error (file, cause and fix).
INVALID_INPUT_CASES = {
    "channels": (
        lambda: write_stack("a.ome.tif", np.stack([IMAGES, ~IMAGES], 1), "TCYX"),
        "track a.ome.tif",
        ["a.ome.tif", "several channels", "--channel: 0, 1"],
    ),
    "positions": (write_two_positions, "track plate", ["plate", "several pos", "--position: 1, 2"]),
    **{
        name: (create_text_writer(name, "x"), f"track {name}", [name, "no image"])
        for name in ("a.nd2", "a.lif", "a.mp4")
    },
    "pickle": (
        create_text_writer("a_seg.npy", "x"),
        "track A/01 --masks a_seg.npy",
        ["a_seg.npy", "pickle", "--save_tif"],
    ),
    "missing frame": (
        Path("A/01/t002.tif").unlink,
        "track A/01",
        ["A/01", "missing frame 2", "Restore"],
    ),
    "frame shape": (
        partial(tifffile.imwrite, "A/01/t002.tif", IMAGES[2, :50]),
        "track A/01",
        ["t002.tif", "is 50x96", "replace"],
    ),
    "truncated": (
        lambda: truncate_file("A/01/t002.tif", 900),
        "track A/01",
        ["t002.tif", "truncated", "again"],
    ),
    "empty": (create_text_writer("A/01/t002.tif", ""), "run A 01", ["t002.tif", "empty", "again"]),
    "nan": (
        write_movie_with_nan,
        "track a.tif --diameter 24",
        ["Frame 3 of a.tif", "NaN", "Replace"],
    ),
    "3d": (
        lambda: write_stack("a.ome.tif", np.stack([IMAGES] * 5, 1), "TZYX"),
        "track a.ome.tif --method lux",
        ["a.ome.tif", "requires 2D images", "--method default"],
    ),
    "header": (write_oversized_header, "track a.tif", ["a.tif", "beyond the limit", "crop"]),
    "dataset name": (
        do_nothing,
        "run DIC-HeLa 01",
        ["No dataset DIC-HeLa", "Did you mean DIC-C2DH-HeLa"],
    ),
    "missing mask": (
        Path("A/01_ERR_SEG/mask000.tif").unlink,
        LINK_COMMAND,
        ["01_ERR_SEG", "no mask for frame 0", "one mask for each"],
    ),
    "mask shape": (
        lambda: write_stack("m.tif", LABELS[:, :50], "TYX"),
        "track A/01 --masks m.tif",
        ["Frame 0 of m.tif", "is 50x96", "Give masks"],
    ),
    "swapped": (do_nothing, "score A/01_GT A/01_ERR_SEG", ["A/01_GT", "swapped"]),
    "out is images": (do_nothing, "track A/01 --out A/01", ["A/01 holds", "new or empty"]),
    "out is masks": (
        do_nothing,
        f"{LINK_COMMAND} --out A/01_ERR_SEG",
        ["01_ERR_SEG holds", "new or empty"],
    ),
    "out is truth": (do_nothing, "run A 01 --out A/01_GT/TRA", ["TRA holds", "new or empty"]),
    "out is a file": (
        do_nothing,
        f"{LINK_COMMAND} --out A/01/t000.tif",
        ["t000.tif is not a", "another"],
    ),
    "parameter key": (
        create_text_writer("p.toml", "[tracking]\nmax_gaps = 3"),
        "track A/01 --parameters p.toml",
        ["p.toml", "tracking.max_gaps: no such key", "docs/parameters.md"],
    ),
    "parameter value": (
        create_text_writer("p.toml", "[tracking]\nmax_gap = -3"),
        "track A/01 --parameters p.toml",
        ["p.toml", "tracking.max_gap: input should be greater", "docs/parameters.md"],
    ),
    "missing parameter file": (
        do_nothing,
        "track A/01 --parameters p.toml",
        ["p.toml", "No such", "Check"],
    ),
    **{
        name: (
            partial(write_truncated_model, name),
            "track A/01 --model model",
            [name, cause, "Copy the model"],
        )
        for name, cause in (("weights.npz", "checksum"), ("model.json", "damaged"))
    },
}


@pytest.mark.parametrize("case", INVALID_INPUT_CASES)
def test_invalid_input_gives_one_error_and_modifies_nothing(run_cli, case):
    set_up_input, command_line, expected_substrings = INVALID_INPUT_CASES[case]
    set_up_input()
    initial_snapshot = snapshot_directory(".")
    output_arguments = (
        ["--out", "new/out"]
        if command_line.startswith("track") and "--out" not in command_line
        else []
    )
    exit_code, stdout, stderr = run_cli(*command_line.split(), *output_arguments)
    (message,) = [line for line in stderr.splitlines() if not line.startswith("Model ")]
    assert (exit_code, stdout) == (2, "")
    assert message.startswith("Error: ")
    assert all(text in message for text in expected_substrings), message
    assert snapshot_directory(".") == initial_snapshot


@pytest.mark.parametrize(
    "masks",
    [
        np.uint8(LABELS),
        np.int32(LABELS) * 70_000,
        np.uint32(LABELS) * 10**9,
        np.float32(LABELS),
        np.uint8(LABELS > 0),
        np.uint8(LABELS > 0) * 255,
    ],
    ids=["uint8", "int32", "uint32", "float", "0/1", "0/255"],
)
def test_result_is_independent_of_mask_dtype(run_cli, masks):
    write_stack("m.tif", masks, "TYX")
    write_stack("reference.tif", LABELS, "TYX")
    assert run_cli("track", "A/01", "--masks", "reference.tif", "--out", "reference")[0] == 0
    assert run_cli("track", "A/01", "--masks", "m.tif", "--out", "out")[0] == 0
    assert snapshot_directory("out") == snapshot_directory("reference")
    assert len(Path("out/res_track.txt").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("frame_count", "last_name"), [(4, "mask0003.tif"), (1001, "mask1000.tif")]
)
def test_mask_names_use_input_digit_count(run_cli, write_frames, frame_count, last_name):
    labels = np.zeros((frame_count, 8, 8), np.uint8)
    labels[-2:, 2:6, 2:6] = 1
    directory = write_frames(labels, "t{:04}.tif", start=1)
    assert run_cli("track", directory, "--masks", directory, "--out", "out")[0] == 0
    names = sorted(path.name for path in Path("out").glob("mask*"))
    assert (len(names), names[0], names[-1]) == (frame_count, "mask0000.tif", last_name)
    assert tifffile.imread(f"out/{last_name}").any() and run_cli("validate", "out")[0] == 0


def test_image_calibration_propagates_to_export(run_cli):
    write_stack("a.ome.tif", IMAGES, "TYX", PhysicalSizeX=0.5, TimeIncrement=120)
    assert run_cli("track", "a.ome.tif", "--masks", "A/01_ERR_SEG", "--out", "out")[0] == 0
    assert run_cli("export", "out", "--format", "csv", "--out", "a.csv")[0] == 0
    *_, row = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert float(row["time_min"]) == 2 * int(row["frame"]) > 0
    assert float(row["area_um2"]) == int(row["area"]) / 4


@pytest.mark.parametrize("name", ["<script>&'\"", "=1+1", "é + 细胞"])
def test_special_characters_in_names_are_escaped(run_cli, name):
    assert run_cli(*LINK_COMMAND.split(), "--out", "reference")[0] == 0
    Path("A").rename(name)
    write_stack(f"{name}.tif", IMAGES, "TYX")
    result, images = f"{name}/01_RES", ["--images", f"{name}.tif"]
    for arguments in (
        ["run", name, "1", "--masks", f"{name}/01_ERR_SEG"],
        ["score", result, "--csv", "scores.csv"],
        ["export", result, *images, "--format", "trackmate", "--out", f"{name}.xml"],
        ["report", result, *images, "--out", "a.html"],
        ["report", "reference", *images, "--out", "reference.html"],
    ):
        assert run_cli(*arguments)[0] == 0
    actual, expected = snapshot_directory(result), snapshot_directory("reference")
    # run.json records the movie's path.
    differing_names = {file for file in actual | expected if actual.get(file) != expected.get(file)}
    assert differing_names == {"run.json", "checksums.sha256"}
    actual_run, expected_run = (json.loads(files["run.json"]) for files in (actual, expected))
    assert actual_run["source"].pop("path") == f"{name}/01"
    del expected_run["source"]["path"]
    assert actual_run == expected_run
    (row,) = csv.DictReader(Path("scores.csv").read_text("utf-8").splitlines())
    assert row["dataset"] == (f"'{name}" if name.startswith("=") else name)
    image_data = ElementTree.parse(f"{name}.xml").find(".//ImageData")
    assert image_data.get("filename") == f"{name}_hyperstack.tif"
    special_page, reference_page = (
        Path(page).read_text("utf-8") for page in ("a.html", "reference.html")
    )
    assert special_page.count("<script") == reference_page.count("<script")


@pytest.mark.slow
def test_ambiguous_lattice_links_within_cpu_and_memory_limits(run_cli):
    lattice = np.kron(np.arange(1, 2026, dtype="u2").reshape(45, 45), np.ones((4, 4), "u2"))
    write_stack("m.tif", np.array([np.pad(lattice, (n, 2 - n)) for n in (0, 2, 0)]), "TYX")
    ulimit_wrapper = ["bash", "-c", 'ulimit -t 120 && ulimit -d 2000000 && exec "$@"', "bash"]
    arguments = ["-m", "ctc_tool", "track", "m.tif", "--masks=m.tif", "--out=out", "--workers=1"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each thread allocates memory.
    subprocess.run([*ulimit_wrapper, sys.executable, *arguments], env=environment, check=True)
    assert run_cli("validate", "out")[0] == 0


def test_memory_error_is_reported_without_traceback(run_cli, monkeypatch):
    monkeypatch.setattr(
        "ctc_tool.pipeline.track.track_movie", lambda *_, **__: np.empty(2**62, np.uint8)
    )
    exit_code, _, stderr = run_cli("track", "A/01", "--out", "out")
    assert exit_code == 1 and stderr.startswith("Error: Out of memory.")
