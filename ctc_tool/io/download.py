"""HTTP downloads that are retried and resumed."""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import requests

from ctc_tool.errors import CtcToolError
from ctc_tool.utils.progress import progress_bar

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
# The delays before consecutive retries. An attempt that extends the file restarts the sequence.
RETRY_DELAYS_SECONDS = (1, 2, 4, 8)
TRANSIENT_STATUS_CODES = {408, 429, 500, 502, 503, 504}
CHUNK_BYTES = 1 << 16


def download_file(url: str, path: Path, check_size: Callable[[int, int], None]) -> None:
    """Download `url` to `path`, continuing after the bytes that `path` already contains.

    The caller must verify the content, because the remote file may change between attempts.

    Args:
        url: An HTTP or HTTPS address.
        path: The target. It keeps the received bytes if the download fails.
        check_size: Called with the total and the remaining byte count, if the server reports
            them, before the content is read. May raise.

    Raises:
        CtcToolError: The server reported a permanent error, or all retries failed.
    """
    delays, largest_size = iter(RETRY_DELAYS_SECONDS), _get_file_size(path)
    while True:
        try:
            return _download_remainder(url, path, check_size)
        except requests.RequestException as error:
            if (size := _get_file_size(path)) > largest_size:
                delays, largest_size = iter(RETRY_DELAYS_SECONDS), size
            delay = next(delays, None)
            if delay is None or not _is_transient_error(error):
                raise CtcToolError(
                    f"The download of {url} failed: {error}. Run the command again to resume it, "
                    "or download the file with a browser and extract it manually."
                ) from error
            logger.info(f"The download stopped at {size / 1e6:.0f} MB. Retrying in {delay} s.")
            time.sleep(delay)


def _download_remainder(url: str, path: Path, check_size: Callable[[int, int], None]) -> None:
    offset = _get_file_size(path)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # No bytes follow `offset`.
        response.raise_for_status()
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        total_bytes = None
        if content_bytes := int(response.headers.get("Content-Length", 0)):
            total_bytes = offset + content_bytes if is_resumed else content_bytes
            check_size(total_bytes, total_bytes - offset)
        with (
            path.open("ab" if is_resumed else "wb") as file,
            progress_bar("Downloading", total_bytes) as set_progress,
        ):
            for chunk in response.iter_content(CHUNK_BYTES):
                file.write(chunk)
                set_progress(file.tell())


def _is_transient_error(error: requests.RequestException) -> bool:
    if isinstance(error, requests.HTTPError):
        return error.response.status_code in TRANSIENT_STATUS_CODES
    return isinstance(
        error,
        requests.ConnectionError | requests.Timeout | requests.exceptions.ChunkedEncodingError,
    )


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
