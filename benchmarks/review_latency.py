"""The time from a key or click on the review page until all three frames show its effect.

python -m benchmarks.review_latency RES IMAGES [--items N] [--browser NAME]

It reviews a temporary copy of RES with the `review` command and a headless browser.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from benchmarks.usage import print_table_header, print_table_row
from tests.support.browser import BROWSER_NAMES, BrowserPage, start_browser, wait_until
from tests.support.review_page import click_image_point, open_review_page, wait_for_step

# Records the times of the last input and of the last redraw, and counts the unanswered requests.
# It is added as a module, because Firefox hides the import map from WebDriver's scripts.
INSTRUMENTATION_MODULE = """
  import { state } from "report/state.js";
  window.pageState = state;
  window.timing = { input: 0, redraw: 0, requestCount: 0 };
  for (const type of ["keydown", "pointerup"])
    addEventListener(type, (event) => (timing.input = event.timeStamp), true);
  const observer = new MutationObserver(() => (timing.redraw = performance.now()));
  for (const canvas of document.querySelectorAll(".viewer"))
    observer.observe(canvas, { attributeFilter: ["data-frame"] });
  const sendRequest = fetch;
  window.fetch = (...parameters) => {
    timing.requestCount++;
    return sendRequest(...parameters).finally(() => timing.requestCount--);
  };
"""
IS_IDLE_SCRIPT = "!timing.requestCount && performance.now() - timing.redraw > 300"
# In pixels, from the centroid.
SEED_OFFSET = 2


def measure_steps(page: BrowserPage, item_count: int) -> dict[str, list[float]]:
    """Return the latencies in seconds by kind of step. Refused steps are left out."""
    latencies = defaultdict(list)

    def record_step(name: str) -> None:
        wait_for_step(page)
        time.sleep(0.3)  # Polling would compete with the page for the processor.
        wait_until(lambda: page.evaluate(IS_IDLE_SCRIPT))
        if not page.get_property("#status", "classList.contains('error')"):
            latencies[name].append(page.evaluate("timing.redraw - timing.input") / 1000)

    page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), arguments[0]))",
        {"type": "module", "text": INSTRUMENTATION_MODULE},
    )
    wait_until(lambda: page.evaluate("'timing' in window"))
    for index in range(item_count):
        item = page.evaluate("pageState.reviewItem")
        name, key = [("Split", "s"), ("Delete", "d"), ("Remove a link", "f")][index % 3]
        page.press_keys(key)
        for offset in (-SEED_OFFSET, SEED_OFFSET) if name == "Split" else ():
            click_image_point(page, "#movie", item["y"], item["x"] + offset)
        record_step(name)
        for name, key in (("Undo", "z"), ("Accept and show the next item", "a")):
            page.press_keys(key)
            record_step(name)
    return latencies


def measure_cpu_seconds(*process_ids: int) -> np.ndarray:
    """Return the CPU time of each process together with its living descendants."""
    trees = [(root, *root.children(recursive=True)) for root in map(psutil.Process, process_ids)]
    return np.array([sum(sum(process.cpu_times()[:2]) for process in tree) for tree in trees])


def measure_review(result: Path, images: str, item_count: int, browser_name: str) -> None:
    command = [sys.executable, "-m", "ctc_tool", "review", str(result), "--images", images]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            latencies = {"Start the server": [time.perf_counter() - start]}
            with start_browser(browser_name) as page:
                page.set_viewport(1440, 900)
                start = time.perf_counter()
                open_review_page(page, url)
                latencies["Open the page"] = [time.perf_counter() - start]
                process_ids = process.pid, page.driver.service.process.pid
                start_cpu = measure_cpu_seconds(*process_ids)
                latencies |= measure_steps(page, item_count)
                cpu_seconds = (measure_cpu_seconds(*process_ids) - start_cpu) / (3 * item_count)
                start = time.perf_counter()
                page.press_keys("w")
                wait_for_step(page)
                latencies["Write the masks"] = [time.perf_counter() - start]
        finally:
            process.terminate()
    print_table_header(browser_name, ["Step", "Count", "Median (s)", "Maximum (s)"])
    for name, values in latencies.items():
        print_table_row(
            [name, len(values), *(f"{f(values):.2f}" for f in (statistics.median, max))]
        )
    print("\nCPU time per step: server {:.2f} s, browser {:.2f} s.".format(*cpu_seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path, metavar="RES")
    parser.add_argument("images", metavar="IMAGES")
    parser.add_argument("--items", type=int, default=30, metavar="N")
    parser.add_argument("--browser", choices=BROWSER_NAMES, default=BROWSER_NAMES[0])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copytree(arguments.result, Path(directory) / "result")
        measure_review(copy, arguments.images, arguments.items, arguments.browser)
