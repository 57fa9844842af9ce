"""The HTTP server of the review page."""

import secrets
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from ctc_tool.errors import InputError
from ctc_tool.io.images.sources import ImageSource
from ctc_tool.review.application import LOOPBACK_ADDRESS, create_application
from ctc_tool.review.controller import ReviewController, StaleRevisionError
from ctc_tool.utils.arguments import (
    format_argument,
    get_argument_formatter,
    use_argument_formatter,
)


class ReviewServer(NamedTuple):
    """A listening server, and the `url` of its page, which includes the token."""

    url: str
    http_server: BaseWSGIServer


class _RequestHandler(WSGIRequestHandler):
    def log_request(self, *_: object) -> None:  # type: ignore[override]
        """Omit the access log, because each URL contains the token."""


@contextmanager
def open_review_server(
    directory: Path,
    images: ImageSource | None = None,
    port: int = 0,
    z: int | str = "max",
    model: str | Path | None = None,
) -> Iterator[ReviewServer]:
    """Yield a server on the loopback interface. On exit, write the edits into the result.

    Args:
        directory: The result, which is edited in place.
        images: The movie that was tracked. Default: the one recorded in the result.
        port: 0 selects a free port.
        z: For a 3D result, the index of the slice to show, or "max" for a maximum projection.
        model: The model that relinks; see `ctc_tool.edit`.

    Raises:
        InputError: An input is invalid, or `port` is unavailable.
    """
    # Werkzeug would end the process if it could not bind the port itself.
    with _create_listening_socket(port) as listener:
        controller, token = ReviewController(directory, images, z, model), secrets.token_urlsafe()
        application, formatter = create_application(controller, token), get_argument_formatter()

        def handle_request(*arguments: Any) -> Iterable[bytes]:
            with use_argument_formatter(formatter):  # A request's thread inherits no context.
                return application(*arguments)

        server = make_server(
            LOOPBACK_ADDRESS,
            port,
            handle_request,
            threaded=True,
            request_handler=_RequestHandler,
            fd=listener.fileno(),
        )
    try:
        yield ReviewServer(f"http://{LOOPBACK_ADDRESS}:{server.port}/?token={token}", server)
    finally:
        server.server_close()
        try:
            controller.save_result()
        except StaleRevisionError:  # The controller has read the other program's changes.
            controller.save_result()


def _create_listening_socket(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Omit {format_argument('port')} to "
            "use a free port."
        ) from error
