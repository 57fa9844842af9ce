"""End-to-end tests of the review page in headless Chromium and Firefox."""

import threading
from contextlib import contextmanager

import pytest
from selenium.webdriver import Keys

import ctc_tool
from ctc_tool.io.edit_file import list_pending_edits, read_result_edits
from ctc_tool.review.server import open_review_server
from tests.support.browser import BROWSER_NAMES, find_programs, start_browser, wait_until
from tests.support.edits import DISTANT, LOWER, UPPER, create_scene, describe_result
from tests.support.review_page import (
    click_image_point,
    open_review_page,
    wait_for_frames,
    wait_for_step,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=BROWSER_NAMES)
def page(request):
    if not find_programs(request.param):
        pytest.skip(f"needs {request.param} and its WebDriver server on PATH")
    with start_browser(request.param) as page:
        page.set_viewport(1280, 800)
        yield page


@contextmanager
def review_directory(page, directory):
    """Serve `directory`, and open its page. A script error fails the test."""
    with open_review_server(directory, directory.parent / "movie.tif") as (url, server):
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            page.script_errors.clear()
            open_review_page(page, url)
            yield
            assert not page.script_errors
        finally:
            server.shutdown()


def press_key(page, *keys):
    page.press_keys(*keys)
    return wait_for_step(page)


def list_actions(directory):
    return [edit.action for edit in read_result_edits(directory)]


def test_swap_is_corrected_with_one_click_and_review_resumes(page, directory):
    with review_directory(page, directory):
        wait_for_frames(page, 5, 6, 7)
        assert (
            page.get_text("#review-items [aria-current] small") == "Frame 6 · track 2 · long step"
        )
        assert press_key(page, "a") == "Accepted."
        assert page.get_text("#counts").endswith("Edits 1 To review 1")
        assert press_key(page, Keys.CONTROL, "z") == "Undone."
        assert page.get_text("#selection-title") == "Track 2"
        page.press_keys("n")
        wait_until((directory / ".ctc-tool-review.json").exists)
        wait_until(lambda: '"y":50' in (directory / ".ctc-tool-review.json").read_text())
    with review_directory(page, directory):
        assert page.get_text("#selection-title") == "Track 1"
        click_image_point(page, "#before", *LOWER[5][:2])
        assert wait_for_step(page) == "Linked."
        assert page.get_text("#selection-title") == "Track 2"
        assert "long step" not in page.get_text("#review-items")
        assert press_key(page, "f").startswith("This contradicts the earlier")
        assert press_key(page, "o") == "The track starts here."
        assert page.get_text("#before-pane") == "Frame 5 · no predecessor"
        press_key(page, "z")
        page.driver.get("about:blank")
        wait_until(lambda: list_pending_edits(directory), [])
    corrected = create_scene(UPPER, LOWER, DISTANT)
    assert describe_result(ctc_tool.load(directory)) == describe_result(corrected)


def test_keys_and_clicks_edit_masks(page, directory):
    with review_directory(page, directory):
        page.press_keys("0", Keys.RIGHT, Keys.RIGHT)
        wait_for_frames(page, 7, 8, 9)
        y, x, _ = DISTANT[8]
        click_image_point(page, "#movie", y, x)
        assert press_key(page, "d") == "Deleted in frame 8."
        page.press_keys("c")
        click_image_point(page, "#movie", y, x)
        wait_for_step(page)
        assert press_key(page, "o") == "Added."
        page.press_keys("s")
        for offset in (-4, 4):
            click_image_point(page, "#before", y - 1, x + offset)
        assert wait_for_step(page) == "Split in frame 7."
        assert page.get_text("#counts").startswith("Detections 85")
        page.press_keys("m")
        for offset in (-4, 4):
            click_image_point(page, "#before", y - 1, x + offset)
        wait_for_step(page)
        assert press_key(page, "o") == "Merged in frame 7."
        assert press_key(page, "w") == "The masks and tracks contain all edits."
        assert list_actions(directory) == ["delete", "add", "split", "merge"]
        assert list_pending_edits(directory) == []
