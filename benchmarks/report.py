"""Measure a report's size, its write time, and its latency in headless Chromium and Firefox.

PYTHONPATH=. python benchmarks/report.py RES IMAGES OUT.html [GT]
"""

import statistics
import sys
import time
from pathlib import Path

from ctc_tool.report import write_report
from tests.support.browser import BROWSER_NAMES, start_browser, wait_until

# Returns the render latency in milliseconds of each of the last frames, which have the most cells.
MEASURE_LATENCIES_SCRIPT = """async () => {
  const [slider, movie] = ["#scrub", "#movie"].map((id) => document.querySelector(id));
  const latencies = [];
  for (let t = Number(slider.max); t >= Math.max(0, slider.max - 30); t--) {
    const start = performance.now();
    slider.value = t;
    slider.dispatchEvent(new Event("input"));
    while (Number(movie.dataset.frame) !== t) await new Promise(requestAnimationFrame);
    latencies.push(performance.now() - start);
  }
  return latencies;
}"""


def main(result: str, images: str, output_path: str, truth: str | None = None) -> None:
    start, start_cpu = time.perf_counter(), time.process_time()
    write_report(result, images, output_path, truth)
    print(
        f"write  {time.perf_counter() - start:.1f} s ({time.process_time() - start_cpu:.1f} s CPU)"
    )
    print(f"size   {Path(output_path).stat().st_size / 1e6:.1f} MB")
    for browser_name in BROWSER_NAMES:
        measure_browser(browser_name, output_path)


def measure_browser(browser_name: str, report_path: str) -> None:
    with start_browser(browser_name) as page:
        print(browser_name, page.driver.capabilities["browserVersion"])
        page.set_viewport(1440, 900)
        start = time.perf_counter()
        page.open_file(report_path)
        wait_until(lambda: page.get_property("#movie", "dataset.frame"), "0")
        print(f"open   {time.perf_counter() - start:.1f} s")
        latencies = page.evaluate(f"({MEASURE_LATENCIES_SCRIPT})()")
        print(f"step   median {statistics.median(latencies):.0f} ms, max {max(latencies):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
