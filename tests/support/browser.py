"""Headless Chromium and Firefox, as distributions package them, driven through Selenium."""

import os
import shutil
import time
from pathlib import Path

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By

BROWSER_NAMES = ("chromium", "firefox")
TIMEOUT_SECONDS = 20
POLL_INTERVAL_SECONDS = 0.01
MODIFIER_KEYS = (Keys.SHIFT, Keys.CONTROL)


def find_programs(browser_name):
    """Return the paths of the browser and its WebDriver server; None if either is not on PATH."""
    if browser_name == "chromium":
        paths = shutil.which("chromium"), shutil.which("chromedriver")
    else:
        paths = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    return paths if all(paths) else None


def start_browser(browser_name, download_directory=None):
    """Return a `BrowserPage` in a new browser, which `with` or `close` terminates."""
    # With explicit paths, Selenium does not try to download a browser or a driver.
    browser_path, driver_path = find_programs(browser_name)
    if browser_name == "chromium":
        options = webdriver.ChromeOptions()
        for switch in ("headless", "disable-gpu", "disable-component-update", "disable-quic"):
            options.add_argument(f"--{switch}")
        options.add_argument("--disable-smooth-scrolling")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        preferences = {"profile.default_content_setting_values.automatic_downloads": 1}
        if download_directory:
            preferences["download.default_directory"] = str(download_directory)
        options.add_experimental_option("prefs", preferences)
        create_driver, service = webdriver.Chrome, webdriver.ChromeService(driver_path)
    else:
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        options.set_preference("general.smoothScroll", False)
        if download_directory:
            options.set_preference("browser.download.folderList", 2)
            options.set_preference("browser.download.dir", str(download_directory))
            options.set_preference("browser.download.alwaysOpenPanel", False)
        create_driver, service = webdriver.Firefox, webdriver.FirefoxService(driver_path)
    options.binary_location, options.enable_bidi = browser_path, True
    return BrowserPage(create_driver(options, service), download_directory)


def wait_until(get_value, expected=True):
    """Poll `get_value` until it equals `expected`. Fail after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (value := get_value()) != expected:
        assert time.monotonic() < deadline, f"Expected {expected!r}, got {value!r}."
        time.sleep(POLL_INTERVAL_SECONDS)


class BrowserPage:
    """One tab. Input goes through the browser's input pipeline; coordinates are CSS pixels.

    Attributes:
        driver: The Selenium driver.
        script_errors: The texts of the uncaught exceptions so far.
    """

    def __init__(self, driver, download_directory):
        self.driver, self.script_errors = driver, []
        self._download_directory, self._viewport = download_directory, None
        driver.script.add_javascript_error_handler(
            lambda error: self.script_errors.append(error.text)
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.driver.quit()

    def set_viewport(self, width, height):
        viewport = {"width": width, "height": height}
        if viewport != self._viewport:
            context = self.driver.current_window_handle
            self.driver.browsing_context.set_viewport(context=context, viewport=viewport)
            self._viewport = viewport

    def open_file(self, path, fragment=""):
        """Load `path` through file:// as a new document, even if it is already open."""
        query = f"?{time.monotonic_ns()}"
        self.driver.get(Path(path).resolve().as_uri() + query + fragment)

    def evaluate(self, expression, *arguments):
        """Return the awaited value of a JavaScript expression, which can read `arguments`."""
        return self.driver.execute_script(f"return {expression}", *arguments)

    def get_property(self, selector, expression):
        """Return `element.expression` for the first element that matches `selector`."""
        return self.evaluate(f"document.querySelector(arguments[0])?.{expression}", selector)

    def get_text(self, selector):
        """Return the rendered text of an element, with whitespace collapsed."""
        return " ".join(self.get_property(selector, "innerText").split())

    def get_box(self, selector):
        """Return the keys of the element's `DOMRect`, relative to the viewport."""
        return self.get_property(selector, "getBoundingClientRect().toJSON()")

    def get_center(self, selector):
        box = self.get_box(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def find_element(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def click_element(self, selector):
        """Click the element's centre, which must be in the viewport. This never scrolls."""
        self.click_point(*self.get_center(selector))

    def click_point(self, x, y):
        self.drag_pointers([(x, y)], kind="mouse")

    def drag_pointers(self, *paths, kind):
        """Press one "mouse" or "touch" pointer per path of (x, y) points, and move them at once."""
        actions = ActionBuilder(self.driver, duration=0)
        for index, (start, *points) in enumerate(paths):
            pointer = actions.add_pointer_input(kind, f"{kind}-{index}")
            pointer.create_pointer_move(0, *map(round, start))
            pointer.create_pointer_down(button=0)
            for point in points:
                pointer.create_pointer_move(0, *map(round, point))
            pointer.create_pointer_up(0)
        actions.perform()

    def press_keys(self, *keys):
        """Type `keys` into the focused element. Leading `MODIFIER_KEYS` are held meanwhile."""
        modifiers = [key for key in keys if key in MODIFIER_KEYS]
        actions = ActionChains(self.driver, duration=0)
        for key in modifiers:
            actions.key_down(key)
        actions.send_keys(*keys[len(modifiers) :])
        for key in modifiers:
            actions.key_up(key)
        actions.perform()

    def turn_wheel(self, x, y, delta_y, *, hold_control=False):
        actions = ActionChains(self.driver, duration=0)
        if hold_control:
            actions.key_down(Keys.CONTROL)
        actions.scroll_from_origin(ScrollOrigin.from_viewport(round(x), round(y)), 0, delta_y)
        if hold_control:
            actions.key_up(Keys.CONTROL)
        actions.perform()

    def wait_for_redraw(self):
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def pop_download(self, file_name):
        """Wait for a download to finish, delete the file, and return its bytes."""
        path = self._download_directory / file_name
        wait_until(lambda: list(path.parent.iterdir()) == [path] and path.stat().st_size > 0)
        content = path.read_bytes()
        path.unlink()
        return content
