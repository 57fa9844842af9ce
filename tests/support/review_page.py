"""Input to the review page in a `BrowserPage`, and queries on it."""

from tests.support.browser import wait_until

PANES = ("#before", "#movie", "#after")


def open_review_page(page, url):
    page.driver.get(url)
    wait_until(lambda: page.get_property("#after", "dataset.frame") is not None)


def wait_for_step(page):
    """Wait until the page shows the effect of the last input, and return its status text."""
    wait_until(lambda: page.evaluate("document.body.ariaBusy !== 'true'"))
    return page.get_text("#status-text")


def wait_for_frames(page, *frames):
    """Wait until the three panes have drawn these frame indices."""
    wait_until(
        lambda: [page.get_property(pane, "dataset.frame") for pane in PANES], list(map(str, frames))
    )


def locate_image_point(page, pane, y, x):
    """Return the viewport coordinates (x, y) of an image point in one of `PANES`."""
    page.wait_for_redraw()
    view = page.evaluate("({ ...document.querySelector(arguments[0]).dataset })", pane)
    center_x, center_y = page.get_center(pane)
    scale = float(view["scale"])
    return center_x + scale * (x - float(view["x"])), center_y + scale * (y - float(view["y"]))


def click_image_point(page, pane, y, x):
    page.click_point(*locate_image_point(page, pane, y, x))
