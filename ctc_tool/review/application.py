"""The Flask application of the review page: its access checks and routes."""

import secrets
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, jsonify, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from ctc_tool.core.edits import EditError
from ctc_tool.errors import CtcToolError
from ctc_tool.report.document import (
    build_import_map,
    build_page_context,
    format_title,
    load_template,
)
from ctc_tool.review.controller import ReviewController, StaleRevisionError
from ctc_tool.review.messages import QueuePosition, Step

TEMPLATE_DIRECTORY = Path(__file__).with_name("page")
LOOPBACK_ADDRESS = "127.0.0.1"
MAX_REQUEST_BYTES = 2**16
RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; connect-src 'self'; style-src 'unsafe-inline'; "
        "script-src 'unsafe-inline' data:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With "no-referrer", browsers may send the page's own requests with the origin "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

ErrorResponse = tuple[dict[str, Any], int]


def create_application(controller: ReviewController, token: str) -> Flask:
    """Return the application. Each request needs `token` as the query parameter of that name."""
    application = Flask(__name__, static_folder=None)
    _add_access_checks(application, token)
    _add_routes(application, controller)
    for error_type in (CtcToolError, OSError, ValidationError, HTTPException):
        application.register_error_handler(error_type, _create_error_response)
    return application


def _add_access_checks(application: Flask, token: str) -> None:
    # The Host check prevents DNS rebinding. It ignores the port, which an SSH tunnel may change.
    application.config.update(
        TRUSTED_HOSTS=[LOOPBACK_ADDRESS, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES
    )

    @application.before_request
    def check_request() -> None:
        # `request.host` raises a 400 error unless the host is trusted.
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "The Origin header is not that of the review page.")
        # A cookie would also be sent to other users' servers on this host, whatever their port.
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "The token is missing or wrong. Open the URL that the command printed.")

    @application.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(RESPONSE_HEADERS)
        return response


def _add_routes(application: Flask, controller: ReviewController) -> None:
    def check_frame_index(t: int) -> int:
        if t >= controller.metadata.frame_count:
            abort(404, f"The result has no frame index {t}.")
        return t

    @application.get("/")
    def render_page() -> bytes:
        title = format_title(controller.directory)
        context = build_page_context(title, controller.metadata, controller.z)
        context["script_urls"] |= build_import_map("review", TEMPLATE_DIRECTORY / "scripts")
        text = load_template(TEMPLATE_DIRECTORY / "review.html").render(context, has_plots=False)
        return text.encode(errors="replace")

    @application.get("/data")
    def get_page_data() -> dict[str, Any]:
        return controller.get_page_data()

    @application.get("/images/<int:t>")
    def get_image(t: int) -> Response:
        return Response(controller.encode_image(check_frame_index(t)), mimetype="image/jpeg")

    @application.get("/contours/<int:t>")
    def get_contours(t: int) -> Response:
        return jsonify(controller.encode_contours(check_frame_index(t)))

    @application.post("/step")
    def apply_step() -> dict[str, Any]:
        return controller.apply_step(Step.model_validate_json(request.get_data()))

    @application.post("/position")
    def store_position() -> dict[str, Any]:
        controller.store_position(QueuePosition.model_validate_json(request.get_data()))
        return {}

    @application.post("/save")
    def save_result() -> dict[str, Any]:
        controller.save_result()
        return {}

    # The order of `counts` is that of the page.
    application.json.sort_keys = False  # type: ignore[attr-defined]


def _create_error_response(error: Exception) -> ErrorResponse:
    """Return the `message` that the page shows, and whether to offer an override."""
    match error:
        case HTTPException():
            return {"message": error.description}, error.code or 500
        case StaleRevisionError():
            return {"message": str(error)}, 409
        case EditError(contradicted_edit=edit) if edit is not None:
            message = f'This contradicts the earlier "{edit.action}" in {edit.origin}.'
            return {"message": message, "can_override": True}, 400
        case EditError():
            return {"message": error.reason[0].upper() + error.reason[1:]}, 400
        case OSError():
            return {"message": f"{error}. Check the permissions and the disk's free space."}, 500
    return {"message": str(error)}, 400
