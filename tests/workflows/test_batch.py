"""Batches in local processes, and on a Dask cluster that listens on loopback only."""

import csv
import logging
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster

import ctc_tool
from ctc_tool.config.options import InputOptions, RunOptions
from ctc_tool.errors import InputError
from ctc_tool.io.atomic import lock_directory
from ctc_tool.io.batch_manifest import list_batch_results
from ctc_tool.io.images.movie import open_movie
from ctc_tool.io.images.sources import list_positions
from ctc_tool.models.manifest import MANIFEST_FILE
from ctc_tool.models.registry import find_model
from ctc_tool.simulate import simulate
from ctc_tool.workflows.batch import cluster, tasks
from ctc_tool.workflows.batch.directories import assign_directories
from ctc_tool.workflows.batch.input_hashing import InputHasher
from ctc_tool.workflows.batch.jobs import find_jobs
from ctc_tool.workflows.batch.run import run_batch
from tests.support.cli import start_cli_process
from tests.support.files import snapshot_files

MASK_TEMPLATE = "{dir}/masks.tif"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A scheduler and two worker processes on loopback, with Dask's default settings."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=logging.CRITICAL,
        ) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    """Runs after the module-scoped `client`, so its workers have a different working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_on_cluster(client):
    """Return a function that runs a batch into `out` on the cluster of `client`."""

    def run_on_cluster(*movies, masks=MASK_TEMPLATE, input_options=None, **options):
        address = client.scheduler.address
        return run_batch(movies, Path("out"), RunOptions(**options), masks, input_options, address)

    return run_on_cluster


def write_stack(path, frames):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, frames, photometric="minisblack")


def write_well(name, seed=0, frame_count=3):
    """Write `img.tif` and `masks.tif` into the directory `name`, and return the former's path."""
    simulation = simulate(frames=frame_count, size=96, cells=4, seed=seed)
    write_stack(f"{name}/img.tif", simulation.images)
    write_stack(f"{name}/masks.tif", simulation.labels)
    return f"{name}/img.tif"


def modify_pixel(path):
    """Flip one bit of a stack, preserving the file's size and modification time."""
    original_stat, frames = Path(path).stat(), tifffile.imread(path)
    frames[1, 0, 0] ^= 1
    write_stack(path, frames)
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))


def get_statuses(rows):
    return [row.status for row in rows]


@pytest.mark.slow
def test_results_match_serial_run_after_worker_is_killed(client):
    movies = [write_well(f"A{n}", n, frame_count=6) for n in range(4)]
    pids = client.run(os.getpid)
    options = ["--diameter", "24", "--fast", "--device", "cpu"]
    process = start_cli_process(
        "batch", *movies, "--out", "out", "--scheduler", client.scheduler.address, *options
    )
    busy_workers = []
    while not busy_workers and process.poll() is None:
        time.sleep(0.01)
        busy_workers = [
            worker for worker, keys in client.processing().items() if "tracking" in str(keys)
        ]
    os.kill(pids[busy_workers[0]], signal.SIGKILL)
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert client.cluster.scheduler.task_prefixes["tracking"].suspicious > 0
    for n, movie in enumerate(movies):
        result = ctc_tool.track(movie, diameter=24, fast=True, device="cpu")
        ctc_tool.save(result, f"serial/{n}")
        assert result.tracks
        assert snapshot_files(f"out/A{n}") == snapshot_files(f"serial/{n}")


@pytest.mark.slow
def test_local_batch_isolates_invalid_movies_and_summarizes_all():
    movies = [write_well("=1+1"), write_well("A2", 1), write_well("truncated"), "absent"]
    Path("truncated/img.tif").write_bytes(b"II")
    process = start_cli_process(
        "batch", *movies, "--masks", MASK_TEMPLATE, "--out", "out", "--workers", "1"
    )
    stdout, stderr = process.communicate()
    assert process.returncode == 1
    assert "2 done, 0 skipped, 2 failed" in stderr
    assert "Traceback" not in stderr
    assert [line.split()[0] for line in stdout.splitlines()] == ["movie", *movies]
    rows = list(csv.DictReader(Path("out/summary.csv").read_text().splitlines()))
    assert [(row["movie"], row["status"], row["result"]) for row in rows] == [
        ("'=1+1/img.tif", "done", "'=1+1"),
        ("A2/img.tif", "done", "A2"),
        ("truncated/img.tif", "failed", ""),
        ("absent", "failed", ""),
    ]
    assert "truncated/img.tif" in rows[2]["error"]
    assert int(rows[1]["tracks"]) == len(ctc_tool.load("out/A2").tracks) > 0


@pytest.mark.parametrize(
    "modify_files",
    [
        lambda: modify_pixel("A1/img.tif"),
        lambda: modify_pixel("A1/masks.tif"),
        lambda: Path("out/A1/mask002.tif").unlink(),
        lambda: shutil.rmtree("out/A1"),
    ],
    ids=["image", "masks", "file deleted", "directory deleted"],
)
@pytest.mark.slow
def test_only_changed_movies_are_rerun(run_on_cluster, modify_files):
    movies = write_well("A1"), write_well("A2", 1)
    assert get_statuses(run_on_cluster(*movies)) == ["done", "done"]
    modify_files()
    assert get_statuses(run_on_cluster(*movies)) == ["done", "skipped"]
    assert get_statuses(run_on_cluster(*movies)) == ["skipped", "skipped"]


@pytest.mark.slow
def test_settings_model_and_version_invalidate_result_but_workers_and_extra_files_do_not(
    run_on_cluster, monkeypatch
):
    movie, parameters = write_well("A1"), Path("my.toml")
    run_on_cluster(movie)
    for name in ("notes.txt", "TRA_log.txt"):
        Path("out/img", name).write_text("user data")
    assert get_statuses(run_on_cluster(movie, workers=2)) == ["skipped"]
    assert get_statuses(run_on_cluster(movie, pixel_size=0.5)) == ["done"]
    for gap in (1, 2):
        parameters.write_text(f"[tracking]\nmax_gap = {gap}")
        assert get_statuses(run_on_cluster(movie, parameters=parameters)) == ["done"]
    shutil.copytree(find_model(None).directory, "model", copy_function=shutil.copyfile)
    assert get_statuses(run_on_cluster(movie, parameters=parameters, model="model")) == ["skipped"]
    Path("model", MANIFEST_FILE).write_bytes(Path("model", MANIFEST_FILE).read_bytes() + b"\n")
    assert get_statuses(run_on_cluster(movie, parameters=parameters, model="model")) == ["done"]
    assert Path("out/img/notes.txt").read_text() == "user data"
    monkeypatch.setattr(tasks, "__version__", "99")
    (row,) = run_on_cluster(movie, parameters=parameters, model="model")
    assert "differs from the client's" in row.error


@pytest.mark.slow
def test_diameter_is_estimated_per_movie(run_on_cluster):
    images = np.asarray(simulate(frames=2, size=128, cells=5).images)
    write_stack("small.tif", images)
    write_stack("large.tif", images.repeat(2, axis=1).repeat(2, axis=2))
    small, large = run_on_cluster("small.tif", "large.tif", masks=None, fast=True)
    assert large.diameter == pytest.approx(2 * small.diameter, rel=0.2)
    ctc_tool.save(ctc_tool.track("large.tif", fast=True), "serial")
    assert snapshot_files("out/large") == snapshot_files("serial")
    (row,) = run_on_cluster("large.tif", masks=None, fast=True)
    assert (row.status, row.diameter) == ("skipped", large.diameter)


@pytest.mark.parametrize(
    "options", [{}, {"pixel_size": 0.5}], ids=["same options", "other options"]
)
@pytest.mark.slow
def test_edited_result_fails_alone_and_is_kept(run_on_cluster, options):
    movies = write_well("A1"), write_well("A2", 1)
    run_on_cluster(*movies)
    shutil.copyfile("out/A2/mask001.tif", "out/A1/mask001.tif")
    edited_snapshot = snapshot_files("out/A1")
    edited, unedited = run_on_cluster(*movies, **options)
    assert (edited.status, unedited.status) == ("failed", "done" if options else "skipped")
    assert "mask001.tif changed" in edited.error
    assert snapshot_files("out/A1") == edited_snapshot


def write_positions(path, stacks):
    """Write one OME image per item of `stacks`, which maps a position name to (t, y, x) frames."""
    with tifffile.TiffWriter(path, ome=True) as writer:
        for name, frames in stacks.items():
            metadata = {"axes": "TYX", "Name": name}
            writer.write(np.asarray(frames), photometric="minisblack", metadata=metadata)


@pytest.mark.parametrize("masks", ["masks.ome.tif", "{position}/masks.tif"])
@pytest.mark.slow
def test_multi_position_file_is_expanded(run_on_cluster, masks):
    simulations = [simulate(frames=3, size=96, cells=3 + n, seed=n) for n in range(2)]
    write_positions("plate.ome.tif", {f"B{n}": s.images for n, s in enumerate(simulations)})
    write_positions("masks.ome.tif", {f"B{n}": s.labels for n, s in enumerate(simulations)})
    positions = list_positions("plate.ome.tif")
    for position, simulation in zip(positions, simulations, strict=True):
        write_stack(f"{position}/masks.tif", simulation.labels)
    rows = run_on_cluster("plate.ome.tif", masks=masks)
    assert [(row.status, row.position, row.result) for row in rows] == [
        ("done", position, f"plate_{position}") for position in positions
    ]
    for entry, simulation in zip(list_batch_results(Path("out")), simulations, strict=True):
        result = ctc_tool.load(entry.directory)
        assert entry.position == result.metadata.position
        np.testing.assert_array_equal(
            np.asarray(result.labels) > 0, np.asarray(simulation.labels) > 0
        )
    (row,) = run_on_cluster(
        "plate.ome.tif", masks=masks, input_options=InputOptions(position=positions[1])
    )
    assert (row.status, row.result) == ("skipped", rows[1].result)
    (row,) = run_on_cluster("plate.ome.tif", masks=f"{positions[0]}/masks.tif")
    assert "has 2 positions" in row.error and "{position}" in row.error


@pytest.mark.slow
def test_selection_is_applied_and_invalidates_result(run_on_cluster):
    write_well("A1")
    for name in ("img", "masks"):  # Equal frames, so that only the selection differs.
        write_stack(f"A1/{name}.tif", tifffile.imread(f"A1/{name}.tif")[[0, 0, 0]])
    for start, expected_status in ((0, "done"), (1, "done"), (1, "skipped")):
        selection = InputOptions(frames=(start, start + 2), crop="8:88,0:96")
        (row,) = run_on_cluster("A1/img.tif", input_options=selection)
        metadata = ctc_tool.load("out/img").metadata
        assert (row.status, row.frames) == (expected_status, 2)
        assert (metadata.frame_offset, metadata.shape) == (start, (80, 96))


def test_input_hash_is_independent_of_read_order_and_reads_each_frame_once(frames):
    read_indices, movie = [], open_movie(frames)
    counted_movie = replace(movie, read_frame=lambda t: read_indices.append(t) or frames[t])
    hasher = InputHasher(counted_movie, None)
    for t in (7, 2):
        np.testing.assert_array_equal(hasher.movie[t], frames[t])
    assert hasher.compute_hash() == InputHasher(movie, None).compute_hash()
    assert sorted(read_indices) == list(range(len(frames)))
    assert hasher.compute_hash() != InputHasher(open_movie(frames[::-1]), None).compute_hash()


@pytest.mark.slow
def test_batch_state_of_version_0_3_is_recognised(run_on_cluster):
    shutil.copytree(Path(__file__).parents[1] / "released" / "batch-0.3.0", ".", dirs_exist_ok=True)
    assert [entry.directory.name for entry in list_batch_results(Path("out"))] == ["A1", "A2"]
    Path("plate").rename("moved")
    Path("moved/A1").rename("moved/renamed")
    Path("out/A2/res_track.txt").write_text("")
    edited_snapshot = snapshot_files("out/A2")
    rows = run_on_cluster("moved/*/img.tif", pixel_size=0.5)
    assert [(row.status, row.result) for row in rows] == [("failed", ""), ("done", "A1")]
    assert "differ from those that the batch wrote" in rows[0].error
    assert snapshot_files("out/A2") == edited_snapshot


@pytest.mark.slow
def test_result_directories_are_stable_across_runs_and_moves(run_on_cluster):
    first, second = write_well("old/A1"), write_well("old/A2")
    assert [row.result for row in (*run_on_cluster(first), *run_on_cluster(second))] == [
        "img",
        "A2_img",
    ]
    modify_pixel(second)
    rows = run_on_cluster(second, first, write_well("other/A1", 1))
    assert [row.result for row in rows] == ["A2_img", "img", "other_A1"]
    Path("old").rename("new")
    rows = run_on_cluster("new/*/img.tif")
    assert [(row.result, row.status) for row in rows] == [("img", "skipped"), ("A2_img", "skipped")]


@pytest.mark.slow
def test_concurrent_batches_wait_for_output_lock(run_on_cluster, lock_contended):
    movie = write_well("A1")
    with ThreadPoolExecutor(1) as pool:
        with lock_directory(Path("out")):
            future = pool.submit(run_on_cluster, movie)
            assert lock_contended.wait(60)
            assert not list(Path("out").glob("[!.]*"))
        assert get_statuses(future.result()) == ["done"]


@pytest.mark.slow
def test_user_files_are_not_overwritten(run_on_cluster):
    movies = write_well("out/A1"), write_well("out/A2", 1)
    initial_snapshot = snapshot_files("out/A1")
    Path("out/summary.csv").write_text("user data")
    with pytest.raises(InputError, match=r"summary\.csv exists"):
        run_on_cluster(*movies)
    Path("out/summary.csv").rename("out/renamed.csv")
    assert [row.result for row in run_on_cluster(*movies)] == ["A1_img", "A2_img"]
    shutil.rmtree("out/A1_img")
    write_well("out/A1_img")
    assert get_statuses(run_on_cluster(*movies)) == ["failed", "skipped"]
    assert snapshot_files("out/A1") == snapshot_files("out/A1_img") == initial_snapshot
    assert Path("out/renamed.csv").read_text() == "user data"


@pytest.mark.parametrize(
    ("movies", "expected_names"),
    [
        (["p/A1/img", "p/A2/img"], ["A1", "A2"]),
        (["p/A1.ome.tif", "p/B1.zarr"], ["A1", "B1"]),
        (["d1/A1/img", "d1/A2/img", "d2/A1/img"], ["d1_A1", "d1_A2", "d2_A1"]),
        (["p/A1_*.tif", "p/A2_t[0-9]*.tif"], ["A1", "A2_t"]),
        (["p/a.tif", "p/a.tiff", "p/A.zarr"], ["a", "p_a", "A-2"]),
        (["p/a", "p/a/b"], ["a", "b"]),
        (["p/.x", "p/summary.csv"], ["x", "p_summary.csv"]),
    ],
)
def test_directory_names_use_distinguishing_path_components(tmp_path, movies, expected_names):
    jobs = find_jobs(movies, Path("out"), None, InputOptions())
    directories = assign_directories(jobs, dict.fromkeys(jobs, ()), tmp_path)
    assert [directory.name for directory in directories.values()] == expected_names


def test_directory_wildcards_select_movies_and_file_wildcards_select_frames():
    for name in ("A1/t0", "A1/t1", "A[2]/t0", "A[2]/t1", "out/t0"):
        write_stack(f"plate/{name}.tif", np.zeros((4, 4), np.uint8))

    def find_job_names(*arguments):
        return [job.name for job in find_jobs(arguments, Path("plate/out"), None, InputOptions())]

    assert find_job_names("plate/*", "plate/A1") == ["plate/A1", "plate/A[2]"]
    assert find_job_names("plate/A*/t*.tif") == ["plate/A1/t*.tif", "plate/A[[]2]/t*.tif"]


@pytest.mark.parametrize(
    ("template", "expected_masks"),
    [
        ("{dir}/masks", "plate/A[1]/masks"),
        ("masks/{dirname}_{name}.tif", "masks/A[1]_img.tif"),
        ("{path}_masks", "plate/A[1]/img.tif_masks"),
        ("{dir}/*_cp_masks.png", "plate/A[[]1]/*_cp_masks.png"),
    ],
)
def test_mask_template_placeholders_are_expanded(template, expected_masks):
    (job,) = find_jobs([write_well("plate/A[1]")], Path("out"), template, InputOptions())
    assert job.masks == str(Path(expected_masks).absolute())


def test_invalid_options_abort_before_output_is_written():
    movies = write_well("A1"), write_well("A2")
    with pytest.raises(InputError, match="for both A1/img"):
        run_batch(movies, Path("out"), RunOptions(), "masks/{name}.tif")
    with pytest.raises(InputError, match="no method"):
        run_batch(movies, Path("out"), RunOptions(method="unknown"), MASK_TEMPLATE)
    assert not Path("out").exists()


def test_unreachable_scheduler_error_names_address(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        with pytest.raises(InputError, match=f"Cannot connect to a Dask scheduler at {address}"):
            run_batch([write_well("A1")], Path("out"), RunOptions(), scheduler=address)
    assert not Path("out").exists()


def test_malformed_scheduler_address_error_shows_expected_form():
    with pytest.raises(InputError, match="the form tcp://HOST:8786"):
        run_batch([write_well("A1")], Path("out"), RunOptions(), scheduler="tcp://127.0.0.1:port")
