"""Runs the examples of the manual and of `--help`, with a small movie at each path they use."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import tifffile
import typer
from imageio.v3 import imwrite

import ctc_tool
from ctc_tool.cli.application import app
from ctc_tool.config.parameters import resolve_training_settings
from ctc_tool.simulate import simulate, write_simulation
from ctc_tool.utils.resources import WEIGHTS_DIRECTORY

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands
DIC = "DIC-C2DH-HeLa"

# Matches a native or containerized command line. The arguments exclude a trailing comment.
COMMAND_PATTERN = re.compile(
    r"(?:\w+=\S+ )*(?:ctc-tool|\./run\.sh|(?P<container>(?:docker|apptainer) run .*? ctc-tool\S*))"
    r" (?P<arguments>.*?)(?:  .*| #.*)?"
)
# Commands with these arguments need network access, are slow or block, and are tested elsewhere.
PARSE_ONLY_ARGUMENTS = {"fetch", "--scheduler", "train", "demo", "review"}
SPEEDUP_ARGUMENTS = {
    "simulate": ["--frames=3", "--size=192"],
    "batch": ["--workers=1", "--diameter=24", "--fast"],
}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    root, movie = tmp_path_factory.mktemp("docs"), simulate(13, 64, 2, speed=0.05)
    write_simulation(movie, root / DIC)
    result = ctc_tool.link(movie.labels)
    for name in ("result", "results/earlier", f"{DIC}/01_RES", f"runs/{DIC}/01_RES"):
        ctc_tool.save(result, root / name)
    for name in (".", "MyCells", f"data/{DIC}", f"ctc-data/{DIC}"):
        shutil.copytree(root / DIC, root / name, dirs_exist_ok=True)
    shutil.copytree(root / DIC / "01", root / "ctc-data/test" / DIC / "01")
    tifffile.imwrite(root / "movie.tif", movie.images)
    channels = np.stack([~movie.images[:2], movie.images[:2]], 1)
    for t in range(2):
        for name, pixels in {
            f"frames/t{t}.tif": movie.images[t],
            f"frames/t{t}_cp_masks.png": movie.labels[t],
            f"plate/A1_t{t}_GFP.tif": movie.images[t],
            f"plate/B2_t{t}_GFP.tif": movie.images[t],
            f"plate/A1/img/t{t}.tif": movie.images[t],
            f"plate/A1/masks/t{t}.tif": movie.labels[t],
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            imwrite(root / name, pixels)
    for name in ("movie.ome.tif", "plate/A1.ome.tif"):
        tifffile.imwrite(root / name, channels, metadata={"axes": "TCYX"})
    (root / "plate.csv").write_text("movie,condition\nA1,control\n")
    (root / "my-model").symlink_to(WEIGHTS_DIRECTORY / "general")
    return root


@pytest.fixture
def home_directory(example_directory, tmp_path, monkeypatch, run_cli):
    """Copy the example files into the working directory, and make that `$HOME`."""
    shutil.copytree(example_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("HOME", str(tmp_path))


def split_arguments(arguments):
    """Split and expand `arguments` with bash. Insert `run` before a dataset, as run.sh does."""
    script = f"CTC_DATA=~/ctc-data; printf '%s\\0' {arguments}"
    tokens = subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]
    return ["run", *tokens] if tokens[1:] and tokens[1].isdecimal() and "-" in tokens[0] else tokens


def parse_command(tokens):
    """Parse a command without running it. Raises on an invalid option or value."""
    if "--help" not in tokens and tokens != ["--version"]:
        COMMANDS[tokens[0]].make_context(tokens[0], tokens[1:])


def run_example_commands(lines, run_cli):
    for match in filter(None, (COMMAND_PATTERN.fullmatch(line.strip()) for line in lines)):
        tokens = split_arguments(match["arguments"])
        if tokens[0] in ("test", "lint") and match[0].startswith("./run.sh"):
            continue
        parse_command(tokens)
        uses_external_path = any(
            token.startswith("/") and not Path(token).is_relative_to(Path.home())
            for token in tokens
        )
        if PARSE_ONLY_ARGUMENTS.isdisjoint(tokens) and not (
            match["container"] or uses_external_path
        ):
            exit_code, _, stderr = run_cli(*tokens, *SPEEDUP_ARGUMENTS.get(tokens[0], []))
            assert exit_code == 0, f"{match[0]}\n{stderr}"


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def parametrize_matching_pages(pattern):
    pages = [page for page in PAGES if re.search(pattern, page.read_text(), re.M)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@parametrize_matching_pages(r"ctc-tool |run\.sh ")
@pytest.mark.slow
def test_shell_examples_run(page, home_directory, run_cli):
    text = page.read_text().replace("\\\n", "")
    code_blocks = re.findall(r"^```(?:sh|bash)\n(?s:.*?)^```|^    .*", text, re.M)
    run_example_commands("\n".join(code_blocks).splitlines(), run_cli)
    for inline_command in re.findall(r"`(?:ctc-tool|\./run\.sh) ([^`]+)`", text):
        tokens = split_arguments(inline_command)
        if len(tokens) == 1:
            assert tokens[0] in (*COMMANDS, "test", "lint", "...", "--help", "--version")
        else:
            parse_command(tokens)


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.slow
def test_help_examples_parse(name, home_directory):
    lines = COMMANDS[name].help.replace("Example:", "").splitlines()
    matches = [match for line in lines if (match := COMMAND_PATTERN.fullmatch(line.strip()))]
    assert matches
    for match in matches:
        parse_command(split_arguments(match["arguments"]))


@parametrize_matching_pages("^```python")
@pytest.mark.slow
def test_python_examples_run(page, home_directory, monkeypatch):
    """napari and SLURM are mocked, and subprocess commands are parsed but not run."""
    slurm = MagicMock()
    slurm.SLURMCluster().__enter__().scheduler_address = "tcp://HOST:8786"
    monkeypatch.setitem(sys.modules, "dask_jobqueue", slurm)
    monkeypatch.setattr(sys, "argv", ["plate.py", "plate/A1/img"])
    monkeypatch.setattr(sys, "exit", lambda code: None)
    monkeypatch.setattr(subprocess, "call", lambda tokens: parse_command(tokens[1:]))
    namespace = {"viewer": MagicMock(spec=["add_labels", "add_tracks"])}
    for block in find_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


@parametrize_matching_pages("^```toml")
def test_parameter_file_examples_are_valid(page, home_directory, run_cli, fake_network):
    for block in find_code_blocks(page, "toml"):
        Path("example.toml").write_text(block)
        resolve_training_settings(None, "default", Path("example.toml"), None)
        if "[network]" not in block:
            tokens = ["track", "frames", "--parameters", "example.toml", "--out", "result"]
            assert run_cli(*tokens)[0] == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
    for name in re.findall(r"python (?:-m )?benchmarks[./]([\w.]*\w)", text):
        path = name.removesuffix(".py").replace(".", "/")
        assert (ROOT / "benchmarks" / f"{path}.py").exists()


def test_readme_links_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
