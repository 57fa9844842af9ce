"""End-to-end tests of the HTML report, opened from file:// in headless Chromium and Firefox."""

import csv
import io
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from ctc_tool import metrics
from ctc_tool.core.result import Result
from ctc_tool.core.run_metadata import RunMetadata
from ctc_tool.core.selection import Selection
from ctc_tool.report import write_report
from tests.support.browser import BROWSER_NAMES, find_programs, start_browser, wait_until
from tests.support.report_page import (
    CELL_SIZE,
    MARKUP_DIRECTORY_NAME,
    capture_canvas,
    find_marker_pixels,
    get_view,
    is_uncovered,
    locate_cell,
    locate_tree_point,
    wait_for_frame,
    write_dataset,
)

pytestmark = pytest.mark.slow

DESKTOP, NARROW, PHONE = (1280, 800), (1000, 800), (390, 800)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module", params=BROWSER_NAMES)
def browser(request, tmp_path_factory):
    """One tab per browser, which the tests share."""
    if not find_programs(request.param):
        pytest.skip(f"needs {request.param} and its WebDriver server on PATH")
    with start_browser(request.param, tmp_path_factory.mktemp("downloads")) as page:
        yield page


@pytest.fixture
def open_report(browser, dataset):
    """A function that loads a report. A script error or a network request fails the test."""

    def load_report(viewport=DESKTOP, fragment="", path=dataset / "report.html"):
        browser.set_viewport(*viewport)
        browser.open_file(path, fragment)
        wait_until(lambda: browser.get_property("#movie", "dataset.frame") is not None)
        return browser

    browser.script_errors.clear()
    yield load_report
    assert not browser.script_errors
    urls = browser.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)")
    assert all(url.startswith("data:") for url in urls)


def test_playback_controls_change_frame_and_clock(open_report):
    page = open_report()
    page.press_keys(Keys.END, Keys.LEFT)
    wait_for_frame(page, 10)
    assert page.get_text("#frame-time") == "Frame 10 / 11 · 5 h 30 min"
    box = page.get_box("#scrub")
    page.click_point(box["x"] + 2, box["y"] + box["height"] / 2)
    page.click_element("#next-frame")
    wait_for_frame(page, 1)
    page.click_element("#play")
    wait_until(lambda: page.get_property("#movie", "dataset.frame") != "1")
    assert page.get_text("#play") == "Pause"


def test_layer_checkboxes_change_canvas_and_keep_arrow_keys(open_report):
    page = open_report(fragment="#frame=5")
    wait_for_frame(page, 5)
    images = {capture_canvas(page, "#movie")}
    for layer in ("errors", "trails", "contours", "labels"):
        page.click_element(f"[data-layer={layer}]")
        images.add(capture_canvas(page, "#movie"))
    assert len(images) == 5
    page.press_keys(Keys.RIGHT)
    wait_for_frame(page, 6)


def test_arrow_keys_step_in_menus_without_changing_them(open_report):
    page = open_report()
    for t, selector in enumerate(("#frame-rate", "#review-filter"), 1):
        value = page.get_property(selector, "value")
        page.get_property(selector, "focus()")
        page.press_keys(Keys.RIGHT)
        wait_for_frame(page, t)
        assert page.get_property(selector, "value") == value


def test_space_activates_focused_button_and_otherwise_plays(open_report):
    page = open_report()
    page.get_property("[data-tab=scores]", "focus()")
    page.press_keys(" ")
    assert page.get_property("[data-panel=scores]", "hidden") is False
    assert page.get_text("#play") == "Play"
    page.get_property("#movie", "focus()")
    page.press_keys(" ")
    assert page.get_text("#play") == "Pause"


def test_keyboard_zooms_pans_and_reaches_tree_and_list(open_report):
    page = open_report()
    scale, x, y = get_view(page)
    page.press_keys("+++-")
    page.press_keys(Keys.SHIFT, Keys.RIGHT, Keys.UP)
    offset = 60 / (2.25 * scale)
    assert get_view(page) == pytest.approx((2.25 * scale, x + offset, y - offset))
    page.press_keys("0")
    assert get_view(page) == (scale, x, y)
    page.get_property("#track-search", "focus()")
    page.press_keys(Keys.TAB, Keys.DOWN, Keys.DOWN)
    assert page.get_text("#selection-title") == "Track 2"
    # The four tab buttons and the menu precede the list, which is one tab stop.
    page.press_keys(Keys.TAB * 6, Keys.ENTER, Keys.DOWN)
    assert page.get_text("#selection") == "Missed cells · Frame 0 · true track 11"
    page.press_keys(Keys.TAB)
    assert page.evaluate("document.activeElement.closest('#plots') !== null")


def test_find_track_selects_reports_missing_track_and_keeps_arrow_keys(open_report):
    page = open_report()
    page.click_element("#track-search")
    page.press_keys("5", Keys.RIGHT)
    wait_for_frame(page, 10)
    assert page.get_text("#selection-title") == "Track 5"
    assert page.get_text("#track-search-status") == ""
    page.press_keys("0")
    assert page.get_text("#track-search-status") == "Not found"
    assert page.get_property("#selection", "hidden")


def test_clicked_cell_is_marked_and_captioned_outside_picture(open_report):
    page = open_report()
    tree, movie_box = capture_canvas(page, "#tree"), page.get_box("#movie")
    center = locate_cell(page, 2, 0)
    page.click_point(*center + 5)
    assert page.get_text("#selection").startswith("Track 2 · frames 0–11 · 56.3 µm²")
    assert page.get_box("#movie") == movie_box
    assert page.get_box("#selection")["top"] >= movie_box["bottom"]
    distances = np.linalg.norm(find_marker_pixels(page) - center, axis=1)
    cell_radius = CELL_SIZE / 2 * get_view(page)[0]
    assert distances.min() < 2 and 4 < distances.max() < cell_radius
    assert capture_canvas(page, "#tree") != tree
    page.press_keys(Keys.ESCAPE)
    assert capture_canvas(page, "#tree") == tree


def test_tree_click_pauses_zooms_and_marks_cell_and_fork_selects_mother(open_report):
    page = open_report()
    fit_scale = get_view(page)[0]
    page.press_keys(" ")
    page.click_point(*locate_tree_point(page, 7, 0.5))
    wait_for_frame(page, 7)
    assert (page.get_text("#play"), page.get_text("#selection-title")) == ("Play", "Track 3")
    assert get_view(page)[0] > 1.5 * fit_scale
    assert find_marker_pixels(page).mean(0) == pytest.approx(page.get_center("#movie"), abs=2)
    page.click_point(*locate_tree_point(page, 3, 0.75))
    wait_for_frame(page, 3)
    assert page.get_text("#selection-title") == "Track 1"
    page.click_point(*locate_tree_point(page, 1, 8))
    wait_for_frame(page, 1)
    assert page.get_property("#selection", "hidden") is False


def test_gap_link_names_relatives_and_arrow_keys_reach_both_ends(open_report):
    page = open_report()
    page.click_element("[data-tab=links]")
    page.press_keys("+" * 6)
    page.click_element("#review-items button")
    wait_for_frame(page, 9)
    assert page.get_text("#selection") == (
        "Track 5 · frames 9–11 · 56.3 µm² · link confidence 0.25 Same cell as 4, "
        "missing in frames 7–8 · daughter of 1 · sister 3 · present at the end"
    )
    view = get_view(page)
    page.press_keys(Keys.LEFT)
    wait_for_frame(page, 6)
    assert page.get_text("#selection-relatives").endswith("continues as 5 after a gap")
    assert get_view(page) == view
    page.press_keys(Keys.RIGHT)
    wait_for_frame(page, 9)
    page.press_keys(",")
    wait_for_frame(page, 8)
    page.click_element("#selection-relatives [title='Show track 3']")
    assert page.get_text("#selection-relatives") == "Daughter of 1 · sister 4 · divides into 6, 7"


def test_error_list_loads_all_items_and_filter_resets_scroll_position(open_report, dataset):
    page = open_report()
    error_count = len(metrics.score(dataset / MARKUP_DIRECTORY_NAME, dataset / "GT").errors)
    assert page.get_property("#review-items", "childElementCount") < error_count
    wait_until(
        lambda: page.evaluate(
            "(arguments[0].scrollTop = 1e6, arguments[0].childElementCount)",
            page.find_element("#review-items"),
        ),
        error_count,
    )
    Select(page.find_element("#review-filter")).select_by_visible_text("Missed links (220)")
    assert page.get_property("#review-items", "scrollTop") == 0
    page.press_keys("nnb")
    assert page.get_text("#selection") == "Missed links · Frame 0 → 1 · true track 10"


def test_scores_axes_and_help_are_labelled(open_report, dataset):
    page = open_report(fragment="#track=3")
    assert page.get_text("h1") == MARKUP_DIRECTORY_NAME
    scores = metrics.score(dataset / MARKUP_DIRECTORY_NAME, dataset / "GT").scores
    assert f"TRA {scores['TRA']:.3f}" in page.get_text("#scores")
    page.click_element("[data-tab=scores]")
    assert "gt_divisions 2 The number of true divisions." in page.get_text("[data-panel=scores]")
    assert page.get_text("#tree-axis-title") == "Time (h)"
    for name, axis_titles in {
        "intensity": "Time (h)Mean intensity",
        "growth": "Time (h)Cell count",
        "cycle-length": "Time since birth (h)Fraction undivided",
        "speed": "Time (h)Speed (µm/h)",
    }.items():
        assert axis_titles in page.get_property(f"#{name} svg", "textContent")
    page.press_keys("?")
    for text in ("Legend", "interpolated mask", "Kaplan-Meier", "Branching correctness"):
        assert text in page.get_text("#help[open]")
    page.press_keys(Keys.ESCAPE)
    assert page.get_property("#help", "open") is False
    assert page.get_property("#selection", "hidden") is False


def test_intensity_plot_follows_selection_and_plots_are_saved(open_report):
    page = open_report(fragment="#track=5&frame=10")
    assert page.get_property("#intensity .cursor", "textContent") == "100 · 1,100"
    page.click_element("#channels input")
    page.click_element("#intensity [value=csv]")
    text = page.pop_download("intensity-track-4.csv").decode("utf-8-sig")
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["Frame", "Time (h)", "Track", "Mean intensity, channel 1"]
    assert rows[3:8] == [
        ["3", "1.65", "1", "1030"],
        ["4", "2.2", "4", "1040"],
        ["5", "2.75", "4", ""],
        ["6", "3.3", "4", "1060"],
        ["9", "4.95", "5", "1090"],
    ]
    page.click_element("#cycle-length [value=svg]")
    texts = ElementTree.fromstring(page.pop_download("cycle-length.svg")).itertext()
    assert {"Median 3.85 h · 1 of 4 divided", "Fraction undivided"} <= set(texts)
    page.click_element("#speed [value=png]")
    image = Image.open(io.BytesIO(page.pop_download("speed.png"))).convert("RGB")
    assert {(255, 255, 255), (0, 114, 178)} <= {color for _, color in image.getcolors(2**16)}
    page.click_element("#growth [value=csv]")
    assert page.pop_download("growth.csv").endswith(b"11,6.05,4\r\n")


def test_plot_click_pauses_and_seeks(open_report):
    page = open_report()
    page.press_keys(" ")
    box = page.get_box("#growth .line")
    page.click_point(box["x"] + box["width"] * 4 / 11, box["y"] + 10)
    wait_for_frame(page, 4)
    assert page.get_text("#play") == "Play"


def test_wheel_zooms_and_drag_pans_if_page_cannot_scroll(open_report):
    page = open_report()
    fit_scale, (x, y) = get_view(page)[0], page.get_center("#movie")
    page.turn_wheel(x, y, -120)
    wait_until(lambda: get_view(page)[0] > fit_scale)
    scale, _, view_y = get_view(page)
    page.drag_pointers([(x, y), (x, y + 10), (x, y + 30)], kind="mouse")
    assert get_view(page)[2] == pytest.approx(view_y - 30 / scale)


def test_data_can_be_replaced_while_second_viewer_shows_previous_frame(open_report):
    page = open_report(fragment="#track=3&frame=7")
    view = get_view(page)
    module = """
      import { setData, state } from "report/state.js";
      import { createViewer } from "report/viewer.js";
      const canvas = document.querySelector("h1").appendChild(document.createElement("canvas"));
      const loadFrame = async () => ({ image: new OffscreenCanvas(1, 1), contours: {} });
      createViewer(canvas, { loadFrame }, { getFrameIndex: () => state.t - 1 });
      canvas.style.cssText = "position: fixed; width: 50px; height: 50px";
      const text = atob(document.querySelector("#data").textContent);
      const blob = new Blob([Uint8Array.from(text, (character) => character.charCodeAt(0))]);
      const stream = blob.stream().pipeThrough(new DecompressionStream("gzip"));
      const data = await new Response(stream).json();
      data.tracks.find(({ label }) => label === 3).parent = 0;
      data.counts.Divisions = 1;
      data.review_lists[0].items.length = 3;
      setData(data);
    """
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), arguments[0]))",
        {"type": "module", "text": module},
    )
    wait_for_frame(page, 6, "h1 canvas")
    assert page.get_text("#selection-relatives").startswith("Appears without a mother")
    assert page.get_text("#counts").endswith("Divisions 1")
    assert page.get_property("#review-items", "childElementCount") == 3
    assert get_view(page) == view


def test_page_shows_source_frame_numbers_and_handles_empty_result(open_report, tmp_path):
    metadata = RunMetadata(shape=(33, 47), frame_count=1, selection=Selection(frames=(7, 8)))
    write_report(Result(nx.DiGraph(), metadata), np.zeros((9, 33, 47)), tmp_path / "report.html")
    page = open_report(path=tmp_path / "report.html")
    for selector in ("#movie", "#tree-scroll", "#growth svg", "#speed svg"):
        page.click_element(selector)
    page.press_keys("n")
    assert page.get_text("#frame-time") == "Frame 7 / 7"
    assert page.get_property("#speed svg", "textContent").startswith("No cell")


@pytest.mark.parametrize("viewport", [NARROW, PHONE], ids=["narrow", "phone"])
def test_movie_stays_visible_while_tree_and_list_are_used(open_report, viewport):
    page = open_report(viewport)
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport[0]
    assert is_uncovered(page, "#play")
    page.get_property("#lineages", "scrollIntoView({ block: 'end' })")
    page.click_point(*locate_tree_point(page, 7, 0.5))
    wait_for_frame(page, 7)
    assert is_uncovered(page, "#movie") and is_uncovered(page, "#caption")
    page.get_property("#lists", "scrollIntoView()")
    scroll_y = page.evaluate("scrollY")
    page.click_element("#review-items button")
    wait_for_frame(page, 0)
    assert scroll_y > 100
    assert page.evaluate("scrollY") == pytest.approx(scroll_y, abs=1)  # Firefox rounds it again.
    assert is_uncovered(page, "#movie") and is_uncovered(page, "#review-items")


def test_movie_takes_whole_height_of_short_window(open_report):
    page = open_report((1280, 640))
    assert page.get_box("#movie")["height"] > 400
    assert is_uncovered(page, "#play") and is_uncovered(page, "#intensity")


def test_movie_lets_page_scroll_and_zooms_by_pinch_or_control_wheel(open_report):
    page = open_report(PHONE)
    fit_scale, (x, y) = get_view(page)[0], page.get_center("#movie")
    page.drag_pointers(
        [(x - 30, y), (x - 45, y), (x - 60, y)],
        [(x + 30, y), (x + 45, y), (x + 60, y)],
        kind="touch",
    )
    assert get_view(page)[0] == pytest.approx(2 * fit_scale, rel=0.05)
    assert page.get_property("#selection", "hidden")
    page.turn_wheel(x, y, -100, hold_control=True)
    wait_until(lambda: get_view(page)[0] > 2.2 * fit_scale)
    view = get_view(page)
    page.turn_wheel(x, y, 50)
    wait_until(lambda: page.evaluate("scrollY") > 0)
    # Firefox does not scroll on synthetic touches, so check that nothing cancels them.
    page.evaluate("addEventListener('touchmove', (e) => (document.title = e.defaultPrevented))")
    page.drag_pointers([(x, y), (x, y - 40), (x, y - 80)], kind="touch")
    wait_until(lambda: page.evaluate("document.title"), "false")
    assert (
        page.evaluate("getComputedStyle(document.querySelector('#movie')).touchAction") == "pan-y"
    )
    assert get_view(page) == view
