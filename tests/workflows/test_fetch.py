"""`fetch` against an HTTP server on loopback."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from ctc_tool.errors import CtcToolError, InputError
from ctc_tool.io import download
from ctc_tool.workflows.fetch import fetch_dataset
from tests.support.files import snapshot_files

DATASET = "Fluo-N2DH-SIM+"
TRAINING_URL_PATH, TEST_URL_PATH = (
    f"/training-datasets/{DATASET}.zip",
    f"/test-datasets/{DATASET}.zip",
)
EXPECTED_FILES = {f"{DATASET}/01/t000.tif": b"training"}


def create_zip_archive(files, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def mirror(monkeypatch):
    """A loopback server of `archives`, by URL path.

    It answers with each of `error_codes` first, truncates responses to `max_bytes`, and appends
    the first byte offset of each response to `offsets`.
    """
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(download, "CHUNK_BYTES", 10)  # An incomplete chunk is discarded.
    mirror = SimpleNamespace(
        max_bytes=None, supports_ranges=True, error_codes=[], offsets=[], archives={}
    )
    mirror.archives[TRAINING_URL_PATH] = create_zip_archive(
        {f"{DATASET}/01/t000.tif": "training", "__MACOSX/._01": ""}
    )
    mirror.archives[TEST_URL_PATH] = create_zip_archive({f"{DATASET}/01/t000.tif": "test"})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if mirror.error_codes or self.path not in mirror.archives:
                self.send_error(mirror.error_codes.pop(0) if mirror.error_codes else 404)
                return
            byte_range = self.headers.get("Range") if mirror.supports_ranges else None
            offset = int(byte_range.removeprefix("bytes=").rstrip("-")) if byte_range else 0
            content = mirror.archives[self.path][offset:]
            mirror.offsets.append(offset)
            self.send_response(416 if not content else 206 if offset else 200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content[: mirror.max_bytes])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        mirror.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield mirror
        server.shutdown()


def test_training_and_test_sets_use_separate_directories(mirror, tmp_path, run_cli):
    arguments = ["fetch", DATASET.lower(), "--data", str(tmp_path), "--mirror", mirror.url]
    assert run_cli(*arguments)[0] == 0
    assert run_cli(*arguments, "--test")[0] == 0
    assert snapshot_files(tmp_path) == {
        f"{DATASET}/01/t000.tif": b"training",
        f"test/{DATASET}/01/t000.tif": b"test",
    }


def test_default_data_directory_is_ctc_data(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("CTC_DATA", str(tmp_path / "new"))
    assert fetch_dataset(DATASET, mirror=mirror.url) == tmp_path / "new" / DATASET


def test_existing_dataset_is_not_overwritten(mirror, tmp_path):
    (fetch_dataset(DATASET, tmp_path, mirror=mirror.url) / "01" / "t000.tif").write_text("edited")
    fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert snapshot_files(tmp_path) == {f"{DATASET}/01/t000.tif": b"edited"}


def test_directory_with_unrelated_files_is_rejected(mirror, tmp_path):
    (tmp_path / DATASET).mkdir()
    (tmp_path / DATASET / "notes.txt").write_text("user data")
    with pytest.raises(InputError, match=r"notes\.txt"):
        fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert snapshot_files(tmp_path) == {f"{DATASET}/notes.txt": b"user data"}


def test_interrupted_download_is_resumed_while_it_progresses(mirror, tmp_path):
    mirror.max_bytes = 50
    fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert mirror.offsets == list(range(0, len(mirror.archives[TRAINING_URL_PATH]), 50))
    assert snapshot_files(tmp_path) == EXPECTED_FILES


def test_transient_server_errors_are_retried(mirror, tmp_path):
    mirror.error_codes = [503, 429]
    fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert snapshot_files(tmp_path) == EXPECTED_FILES


def test_permanent_server_error_is_not_retried(mirror, tmp_path):
    mirror.error_codes = [403]
    with pytest.raises(CtcToolError, match="403"):
        fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def partial_download(mirror, tmp_path):
    """Fail a download into `tmp_path` after 100 bytes."""
    mirror.max_bytes, mirror.supports_ranges = 100, False
    with pytest.raises(CtcToolError, match=r"download of .* failed"):
        fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    mirror.max_bytes, mirror.supports_ranges, mirror.offsets = None, True, []


@pytest.mark.parametrize(("supports_ranges", "expected_offset"), [(True, 100), (False, 0)])
def test_failed_download_extracts_nothing_and_next_run_completes_it(
    mirror, tmp_path, partial_download, supports_ranges, expected_offset
):
    assert [path.name for path in tmp_path.iterdir()] == [f".{DATASET}.zip.part"]
    mirror.supports_ranges = supports_ranges
    fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert mirror.offsets == [expected_offset]
    assert snapshot_files(tmp_path) == EXPECTED_FILES


def test_archive_that_changed_between_attempts_is_discarded(mirror, tmp_path, partial_download):
    mirror.archives[TRAINING_URL_PATH] = create_zip_archive({f"{DATASET}/01/t000.tif": "new" * 99})
    with pytest.raises(CtcToolError, match="not a valid ZIP"):
        fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert snapshot_files(tmp_path) == {f"{DATASET}/01/t000.tif": b"new" * 99}


@pytest.mark.parametrize(
    ("archive", "expected_message"),
    [
        (
            create_zip_archive({f"{DATASET}/01/t000.tif": "", f"{DATASET}/../../outside": ""}),
            "unsafe path",
        ),
        (create_zip_archive({f"{DATASET}/01/t000.tif": "", "/outside": ""}), "unsafe path"),
        (create_zip_archive({f"{DATASET}/..\\..\\outside": ""}), "unsafe path"),
        (create_zip_archive({"Other/01/t000.tif": ""}), "contains no directory"),
        (
            create_zip_archive({f"{DATASET}/a": "", f"{DATASET}/b": "valid"}).replace(
                b"valid", b"wrong"
            ),
            "not a valid ZIP",
        ),
        (b"<html>Please log in</html>", "not a valid ZIP"),
    ],
    ids=["parent", "absolute", "backslashes", "other dataset", "bad checksum", "not an archive"],
)
def test_invalid_archive_leaves_no_files(mirror, tmp_path, archive, expected_message):
    mirror.archives[TRAINING_URL_PATH] = archive
    with pytest.raises(CtcToolError, match=expected_message):
        fetch_dataset(DATASET, tmp_path / "data", mirror=mirror.url)
    assert not snapshot_files(tmp_path)
    assert not (tmp_path / "data" / DATASET).exists()


def test_insufficient_disk_space_is_detected_before_download(mirror, tmp_path, monkeypatch):
    archive_bytes = len(mirror.archives[TRAINING_URL_PATH])
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2 * archive_bytes - 1))
    with pytest.raises(CtcToolError, match="exceeds the free space"):
        fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert not snapshot_files(tmp_path)


def test_archive_is_kept_if_extraction_does_not_fit(mirror, tmp_path, monkeypatch):
    archive = create_zip_archive({f"{DATASET}/01/t000.tif": bytes(10_000)}, zipfile.ZIP_DEFLATED)
    mirror.archives[TRAINING_URL_PATH] = archive
    with monkeypatch.context() as patch, pytest.raises(CtcToolError, match="exceeds the free"):
        patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=9_999))
        fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    fetch_dataset(DATASET, tmp_path, mirror=mirror.url)
    assert mirror.offsets == [0, len(archive)]
    assert snapshot_files(tmp_path) == {f"{DATASET}/01/t000.tif": bytes(10_000)}


def test_missing_archive_reports_http_status(mirror, tmp_path):
    with pytest.raises(CtcToolError, match="404"):
        fetch_dataset("PhC-C2DL-PSC", tmp_path, mirror=mirror.url)


def test_unknown_dataset_error_suggests_similar_names(mirror, tmp_path):
    with pytest.raises(InputError, match="Did you mean DIC-C2DH-HeLa"):
        fetch_dataset("DIC-HeLa", tmp_path, mirror=mirror.url)
