import shutil

import pytest

from ctc_tool.simulate import simulate, write_simulation


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """The read-only dataset `Cells`: three fully annotated sequences of 8 frames, diameter 16."""
    directory = tmp_path_factory.mktemp("data") / "Cells"
    for number in (1, 2, 3):
        write_simulation(simulate(8, 128, 8, seed=number + 9, diameter=16), directory, f"0{number}")
    return directory


@pytest.fixture
def sparse_dataset(dataset, tmp_path):
    """A writable copy of sequence 01, with masks for frames 1 and 5 only and no tracks."""
    directory = tmp_path / "Sparse"
    shutil.copytree(dataset / "01", directory / "01")
    (directory / "01_GT/SEG").mkdir(parents=True)
    for name in ("man_seg001.tif", "man_seg005.tif"):
        shutil.copy(dataset / "01_GT/SEG" / name, directory / "01_GT/SEG")
    return directory
