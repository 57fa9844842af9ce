"""The review server's access checks and routes, through Flask's test client."""

import json

import numpy as np
import pytest

import ctc_tool
from ctc_tool.core.selection import Selection
from ctc_tool.io.edit_file import list_pending_edits
from ctc_tool.pipeline.edit.corrections import edit_directory
from ctc_tool.report.page_data import build_page_data
from ctc_tool.review.application import create_application
from ctc_tool.review.controller import ReviewController
from tests.support.edits import (
    DISTANT,
    LOWER,
    UPPER,
    create_scene,
    create_swapped_labels,
    describe_result,
    get_point,
)
from tests.support.files import snapshot_directory
from tests.support.labelled_results import create_result

TOKEN = "secret"
# In the result of the `directory` fixture, track 2 continues the cell of track 1 from frame 6 on.
LINK = {"action": "link", "locations": [{"t": 5, "label": 1}, {"t": 6, "label": 2}]}
DELETE = {"action": "delete", "locations": [{"t": 3, "label": 3}]}


class ReviewClient:
    """Sends requests as the page does, and tracks the revision."""

    def __init__(self, directory, images=None, **options):
        images = directory.parent / "movie.tif" if images is None else images
        controller = ReviewController(directory, images, **options)
        self.http = create_application(controller, TOKEN).test_client()
        self.data = self.send_request("data").json
        self.revision = self.data["revision"]

    def send_request(self, path, body=None):
        method = "GET" if body is None else "POST"
        return self.http.open(f"/{path}?token={TOKEN}", method=method, json=body)

    def send_step(self, step):
        response = self.send_request("step", {"revision": self.revision} | step)
        self.revision = response.json.get("revision", self.revision)
        return response


@pytest.fixture
def client(directory):
    return ReviewClient(directory)


def read_edits(directory):
    return list(map(json.loads, (directory / "edits.jsonl").read_text().splitlines()))


def test_every_route_checks_token_host_and_origin(client, directory):
    before = snapshot_directory(directory)
    refusals = [
        ("", {}, 403),
        ("token=wrong", {}, 403),
        ("token=größer", {}, 403),
        (f"token={TOKEN}", {"Host": "example.invalid"}, 400),
        (f"token={TOKEN}", {"Host": "localhost.example.invalid"}, 400),
        (f"token={TOKEN}", {"Origin": "http://example.invalid"}, 403),
        (f"token={TOKEN}", {"Origin": "http://localhost:1"}, 403),
        (f"token={TOKEN}", {"Origin": "null"}, 403),
    ]
    rules = list(client.http.application.url_map.iter_rules())
    assert len(rules) == 7
    for rule in rules:
        method = "POST" if "POST" in rule.methods else "GET"
        for query, headers, expected_status in refusals:
            url, body = f"{rule.rule.replace('<int:t>', '0')}?{query}", {"revision": 1} | LINK
            response = client.http.open(url, method=method, headers=headers, json=body)
            assert (response.status_code, list(response.json)) == (expected_status, ["message"])
    assert snapshot_directory(directory) == before


def test_page_is_served_through_tunnel_and_cannot_be_framed(client):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    response = client.http.get(f"/?token={TOKEN}", headers=headers)
    assert (response.status_code, response.mimetype) == (200, "text/html")
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_step_is_journaled_and_then_written(client, directory):
    assert client.send_step(LINK).json["has_pending_edits"]
    expected = {"action": "link", "source": get_point(UPPER, 5), "target": get_point(UPPER, 6)}
    assert read_edits(directory) == [expected]
    assert len(list_pending_edits(directory)) == 1
    assert client.send_request("save", {}).status_code == 200
    assert list_pending_edits(directory) == []
    corrected = create_scene(UPPER, LOWER, DISTANT)
    assert describe_result(ctc_tool.load(directory)) == describe_result(corrected)


def list_track_rows(data, previous=None):
    """Return each track's fields and detections by label. Unchanged rows come from `previous`."""
    tracks = {}
    for track in map(dict, data["tracks"]):
        start, length = track.pop("first_detection"), track["end"] - track["begin"] + 1
        if start is None:
            rows = previous[track["label"]][1]
        else:
            rows = {name: data["detections"][name][start : start + length] for name in "yx"}
            rows["confidence"] = data["detections"]["confidence"][start : start + length]
        tracks[track["label"]] = (track, rows)
    return tracks


def test_updates_add_up_to_data_of_offline_report(client, directory):
    seeds = [{"t": 9, "label": 1, "position": [30, x]} for x in (44, 52)]
    steps = [
        LINK,
        DELETE,
        {"action": "split", "locations": seeds},
        {"action": "add", "locations": [{"t": 2, "position": [70.4, 70]}]},
        {"action": "undo"},
        {"action": "end", "locations": [{"t": 8, "label": 2}]},
    ]
    tracks, items = list_track_rows(client.data), client.data["items"]
    for step in steps:
        update = client.send_step(step).json
        assert any(track["first_detection"] is None for track in update["tracks"])
        tracks = list_track_rows(update, tracks)
        items = {node: item for node, item in (items | update["items"]).items() if item}
        assert items == client.send_request("data").json["items"]
    expected = list_track_rows(build_page_data(ctc_tool.edit(directory, None), None, []))
    for track, _ in (*tracks.values(), *expected.values()):
        if any(other["parent"] == track["label"] for other, _ in expected.values()):
            del track["fate"]  # The page reads it only for a track without children.
    assert tracks == expected


def test_invalid_requests_get_message_and_change_nothing(client, directory):
    before = snapshot_directory(directory)
    cell = {"t": 3, "label": 3}
    for step, message in [
        ({"action": "undo"}, "no step to undo"),
        ({"action": "accept"}, "Choose from"),
        ({"action": "link", "locations": [cell]}, 'requires the key "target"'),
        ({"action": "delete", "locations": [{"t": 3, "label": 99}]}, "Track 99 has no cell"),
        ({"action": "delete", "locations": [{"t": -1, "label": 3}]}, "Track 3 has no cell"),
        ({"action": "merge", "locations": [cell, cell]}, "The points are in the same cell"),
        ({"action": "add", "locations": [{"t": 3, "position": [-9, 5]}]}, "outside the result"),
        ({"action": "add", "locations": [{"t": 3, "position": [1e99, 5]}]}, "less than"),
        (DELETE | {"options": {"extent": "all"}}, "Choose from auto"),
    ]:
        response = client.send_step(step)
        assert response.status_code == 400
        assert message in response.json["message"]
    assert client.send_request("images/12").status_code == 404
    assert snapshot_directory(directory) == before


def test_contradiction_needs_override(client, directory):
    client.send_step(DELETE)
    client.send_step(LINK)
    step = {"action": "end", "locations": [{"t": 5, "label": 1}]}
    assert client.send_step(step).json == {
        "message": 'This contradicts the earlier "link" in line 2 of edits.jsonl.',
        "can_override": True,
    }
    assert client.send_step(step | {"options": {"override": True}}).status_code == 200
    assert len(read_edits(directory)) == 3


def test_step_of_outdated_page_is_refused(client, directory):
    client.send_step(LINK)
    assert client.send_step(DELETE | {"revision": client.data["revision"]}).status_code == 409
    assert len(read_edits(directory)) == 1


def test_edit_by_another_program_is_kept(client, directory, tmp_path):
    client.send_step(LINK)
    (tmp_path / "e.jsonl").write_text(json.dumps({"action": "end", "cell": get_point(LOWER, 9)}))
    edit_directory(directory, tmp_path / "e.jsonl")
    assert client.send_step(DELETE).status_code == 409
    client.revision = client.send_request("data").json["revision"]
    assert client.send_step(DELETE).json["counts"]["Edits"] == 3
    assert [edit["action"] for edit in read_edits(directory)] == ["link", "end", "delete"]


@pytest.mark.parametrize("z, expected_z", [("max", 4), (2, 2)])
def test_clicks_become_source_points_in_3d(tmp_path, z, expected_z):
    labels = np.zeros((12, 6, 128, 160), np.uint16)
    labels[:, 1:4] = create_swapped_labels()[:, None]
    result = create_result(labels)
    result.metadata.selection = Selection((1, 13), ((10, 138), (0, 160)))
    ctc_tool.save(result, tmp_path / "result")
    movie = np.zeros((13, 6, 138, 160), np.uint8)
    movie[3, 4, 80, 70] = 255
    client = ReviewClient(tmp_path / "result", movie, z=z)
    assert client.send_request("images/2").mimetype == "image/jpeg"
    client.send_step({"action": "add", "locations": [{"t": 2, "position": [70, 70]}]})
    client.send_step(DELETE)
    points = [edit["cell"] for edit in read_edits(tmp_path / "result")]
    assert points == [[3, expected_z, 80, 70], [4, 2, 33, 140]]
