"""Save a screenshot of the demo's report as report.png. Requires chromium and chromedriver.

PYTHONPATH=. python docs/make_report_picture.py demo/report.html
"""

import io
import sys
from pathlib import Path

from PIL import Image
from selenium.webdriver import Keys

from tests.support.browser import start_browser, wait_until

FRAME_INDEX = 52

with start_browser("chromium") as page:
    page.set_viewport(1440, 900)
    page.open_file(sys.argv[1], f"#frame={FRAME_INDEX}")
    wait_until(lambda: page.get_property("#movie", "dataset.frame"), str(FRAME_INDEX))
    page.click_element("[data-tab=divisions]")
    # Select the topmost cell of the trees, and show the whole frame again.
    page.get_property("#tree-scroll", "focus()")
    page.press_keys(Keys.DOWN)
    page.click_element("#reset-view")
    page.click_element("h1")
    page.wait_for_redraw()
    screenshot = Image.open(io.BytesIO(page.driver.get_screenshot_as_png()))
screenshot.save(Path(__file__).with_name("report.png"), optimize=True)
