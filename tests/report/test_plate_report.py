"""Exports and reports of a batch directory with a plate map."""

import io
import json
import re
import shutil
from base64 import b64decode
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy.stats import ttest_ind

import ctc_tool
from ctc_tool.errors import InputError
from ctc_tool.io.batch_manifest import JobRecord, write_job_record
from ctc_tool.report.plate import write_plate_report
from ctc_tool.report.plate.plots import average_curves
from tests.support.browser import BROWSER_NAMES, find_programs, start_browser, wait_until
from tests.support.labelled_results import create_result, render_points

MARKUP = "<script>$x$"
# Pixels per frame, by movie. Each condition has two.
SPEEDS = {"A1": 1, "A2": 2, "B1": 4, "B #2": 6}
PLATE_MAP = f"Movie;Condition;dose\nb1;{MARKUP};=1+1\nB #2;{MARKUP};-0,5\n\nA1;DMSO;0\nA2;DMSO;0\n"


@pytest.fixture(scope="module")
def batch_template(tmp_path_factory):
    root = tmp_path_factory.mktemp("plate")
    for name, speed in SPEEDS.items():
        labels = np.zeros((5, 48, 64), np.uint16)
        for t in range(5):
            labels[t, 14:34, 4 + speed * t : 24 + speed * t] = 1
        path = root / f"{name}.tif"
        tifffile.imwrite(path, 100 * speed * labels, photometric="minisblack")
        result = ctc_tool.track(path, masks=labels, pixel_size=0.5, frame_interval=10)
        ctc_tool.save(result, root / "results" / name)
        write_job_record(root / "results" / name, JobRecord(str(path), None, "", ""))
    (root / "plate.csv").write_text(PLATE_MAP, "utf-8-sig")
    return root


@pytest.fixture
def batch(batch_template, tmp_path, monkeypatch):
    shutil.copytree(batch_template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_plots(monkeypatch):
    """Skip the slow encoding of figures."""
    monkeypatch.setattr("ctc_tool.report.plate.plots._render_plot", lambda *_: {"svg": b""})


def read_download(page, name):
    return b64decode(re.search(rf'download="{name}" href="data:[^,]+,([^"]*)"', page)[1])


def read_table(page, name):
    return pd.read_csv(io.BytesIO(read_download(page, name)), index_col="movie")


def test_batch_export_has_conditions_and_intensities_of_every_movie(batch, run_cli):
    assert run_cli("export", "results", "--conditions", "plate.csv", "--out", "all.csv")[0] == 0
    table = pd.read_csv("all.csv").groupby("movie").first()
    assert table.mean_intensity_c0.to_dict() == {name: 100 * n for name, n in SPEEDS.items()}
    assert table.condition.to_dict() == {"A1": "DMSO", "A2": "DMSO", "B1": MARKUP, "B #2": MARKUP}
    assert table.dose["B1"] == "'=1+1"
    assert run_cli("export", "results", "--no-images", "--out", "all.csv")[0] == 0
    assert pd.read_csv("all.csv").filter(like="intensity").empty


def test_batch_without_recorded_sources_uses_the_paths_of_its_manifest(batch):
    for path in Path("results").glob("*/run.json"):
        fields = json.loads(path.read_text())
        del fields["source"]
        path.write_text(json.dumps(fields))
    ctc_tool.export("results", "all.csv")
    assert pd.read_csv("all.csv").mean_intensity_c0.notna().all()


@pytest.mark.parametrize("command", [["export", "--out=a.csv"], ["report", "--out=a.html"]])
def test_unmatched_names_are_listed_and_nothing_is_written(batch, run_cli, command):
    Path("plate.csv").write_text(PLATE_MAP.replace("A2", "A3"))
    exit_code, _, stderr = run_cli(*command, "results", "--conditions", "plate.csv")
    assert exit_code == 2
    assert "no result: 'A3'. Results without a row: 'A2'" in stderr
    assert not list(Path().glob("a[._]*"))


def test_condition_column_must_not_replace_a_measurement(batch):
    Path("plate.csv").write_text(PLATE_MAP.replace("dose", "cell"))
    with pytest.raises(InputError, match="column 'cell' of `conditions` is also a column"):
        ctc_tool.export("results", "a.csv", "cycles", conditions="plate.csv")


@pytest.mark.slow
def test_plate_report_compares_movies_and_links_their_pages(batch, run_cli, tmp_path):
    assert run_cli("report", "results", "--conditions", "plate.csv", "--out", "plate.html")[0] == 0
    page = Path("plate.html").read_text()
    movies = read_table(page, "movies.csv")
    expected_speeds = {name: speed * 0.5 / 10 for name, speed in SPEEDS.items()}
    assert movies["Mean speed (µm/min)"].to_dict() == pytest.approx(expected_speeds)
    np.testing.assert_allclose(movies["MSD exponent α"], 2)
    msd = read_table(page, "msd-curves.csv").loc["A2"]
    np.testing.assert_allclose(msd["MSD (µm²)"], (0.1 * msd["Lag (min)"]) ** 2)
    speed_section = re.search(r'id="speed".*?</section>', page, re.S)[0]
    p_value = ttest_ind([1, 2], [4, 6], equal_var=False).pvalue
    assert re.findall(r"<td>([^<]*)</td>", speed_section)[-6:] == [
        *("2", "0.0750", "0.0354", "−0.175", "−0.521 to +0.171", f"{p_value:.3f}")
    ]

    links = re.findall(r'href="(plate_movies/[^"]*)"', page)
    assert len(set(links)) == 4
    assert all(Path(unquote(link)).is_file() for link in links)
    assert "<script" not in page
    assert str(tmp_path) not in page
    assert b">&lt;script&gt;$x$</text>" in read_download(page, "speed-movies.svg")
    assert read_download(page, "growth-curves.pdf").startswith(b"%PDF")
    assert read_download(page, "cycle-curves.png").startswith(b"\x89PNG")


@pytest.mark.slow
def test_browsers_save_a_plot_and_open_a_movie_page(batch, tmp_path_factory):
    if not (browser_names := list(filter(find_programs, BROWSER_NAMES))):
        pytest.skip("needs a browser and its WebDriver server on PATH")
    write_plate_report("results", "plate.html", "plate.csv")
    for name in browser_names:
        with start_browser(name, tmp_path_factory.mktemp("downloads")) as page:
            page.open_file("plate.html")
            assert page.evaluate("[...document.images].filter((i) => i.naturalWidth).length") == 8
            page.find_element('[download="growth-curves.png"]').click()
            assert page.pop_download("growth-curves.png").startswith(b"\x89PNG")
            page.find_element("#movies tbody tr:nth-child(2) a").click()
            wait_until(lambda: page.driver.title.startswith(f"B #2 ({MARKUP})"))


def create_colony(cycle_length, frame_count=13, **calibration):
    """Return a result whose single founder doubles every `cycle_length` frames."""
    positions, parents = np.full((frame_count, 32, 2), -1), {}
    for t in range(frame_count):
        first_label = 2 ** (t // cycle_length)
        for label in range(first_label, 2 * first_label):
            positions[t, label - 1], parents[label] = (2, 1 + label), label // 2
    return create_result(render_points(positions, (5, 40)), parents, **calibration)


def test_growth_and_cycle_length_have_closed_form_values(tmp_path, without_plots):
    results = {
        "fast": create_colony(1, 5, frame_interval=120),
        "slow": create_colony(4, frame_interval=30),
        "arrested": create_colony(8, frame_interval=30),
    }
    conditions = {"fast": "control", "slow": "drug", "arrested": "drug"}
    write_plate_report(results, tmp_path / "a.html", conditions)
    page = (tmp_path / "a.html").read_text()
    movies = read_table(page, "movies.csv")
    assert movies["Growth rate (doublings/h)"]["fast"] == pytest.approx(0.5)
    np.testing.assert_equal(movies["Median cycle length (h)"].tolist(), [2, 2, np.nan])
    assert movies["Mean speed (px/h)"]["slow"] == 0  # Only divisions move these cells.
    for text in ("not reached in 1", "&gt; 2.00", "frame intervals differ", "No images"):
        assert text in page


def test_conditions_are_grouped_by_the_chosen_columns(family, tmp_path, without_plots):
    plate_map, results = tmp_path / "plate.csv", {"A1": family, "A2": family}
    plate_map.write_text("movie,drug,dose\nA1,x,1\nA2,x,2")
    with pytest.raises(InputError, match="Set `group_by` to one or more of drug, dose"):
        write_plate_report(results, tmp_path / "a.html", plate_map)
    write_plate_report(results, tmp_path / "a.html", plate_map, group_by=["Drug", "dose"])
    movies = read_table((tmp_path / "a.html").read_text(), "movies.csv")
    assert movies.condition.tolist() == ["x, 1", "x, 2"]


def test_incomparable_calibrations_are_rejected(make_family, tmp_path):
    results = [make_family(), make_family(pixel_size=1), make_family(pixel_size=2)]
    with pytest.raises(InputError, match="differ in pixel size, and it is unknown for 0"):
        write_plate_report(results, tmp_path / "a.html")


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_movies_without_cells_give_a_report(empty_result, tmp_path):
    write_plate_report([empty_result] * 2, tmp_path / "a.html")
    assert b"No data" in read_download((tmp_path / "a.html").read_text(), "growth-curves.svg")


def test_only_a_plate_report_is_overwritten(family, tmp_path, without_plots):
    for _ in range(2):
        write_plate_report([family], tmp_path / "a.html")
    (tmp_path / "b.html").write_text("notes")
    with pytest.raises(InputError, match="not an earlier output"):
        write_plate_report([family], tmp_path / "b.html")


def test_mean_survival_ends_where_a_movie_is_censored():
    curves = [(np.array([0, 2.0]), np.array([1, 0.0])), (np.array([0, 3.0]), np.array([1, 0.5]))]
    assert average_curves(curves, is_survival=True)[1].tolist() == [1, 0.5, 0.25]
    curves.append((np.array([0, 2.0]), np.array([1, 1.0])))
    assert np.isnan(average_curves(curves, is_survival=True)[1][-1])
