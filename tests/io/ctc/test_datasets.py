import pytest

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.datasets import find_sequence, list_datasets

DATASET_NAME = "DIC-C2DH-HeLa"


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    (tmp_path / "parent" / "cwd").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "parent" / "cwd")
    monkeypatch.delenv("CTC_DATA", raising=False)


def create_dataset(root, dataset=DATASET_NAME):
    for name in ("01", "02", "01_GT"):
        (root / dataset / name).mkdir(parents=True)
    return root / dataset


@pytest.mark.parametrize(
    ("dataset", "sequence"),
    [(DATASET_NAME, "01"), ("dic-c2dh-hela", "1"), (f"{DATASET_NAME}/", "01/")],
)
def test_lookup_ignores_case_padding_and_trailing_slash(tmp_path, dataset, sequence):
    directory = create_dataset(tmp_path / "a b+é細胞")
    assert find_sequence(dataset, sequence, directory.parent) == (directory, "01")


def test_dataset_can_be_given_as_path(tmp_path, monkeypatch):
    directory = create_dataset(tmp_path / "elsewhere")
    assert find_sequence(str(directory), "2") == (directory, "02")
    monkeypatch.chdir(directory)
    assert find_sequence(".", "2") == (directory, "02")


def test_symlinked_dataset_keeps_link_name(tmp_path):
    (tmp_path / DATASET_NAME).symlink_to(create_dataset(tmp_path, "download"))
    assert find_sequence(DATASET_NAME, "01", tmp_path) == (tmp_path / DATASET_NAME, "01")


def test_search_order_is_argument_environment_cwd_parent(tmp_path, monkeypatch):
    monkeypatch.setenv("CTC_DATA", str(tmp_path / "configured"))
    for root in ("parent", "parent/cwd", "configured"):
        directory = create_dataset(tmp_path / root)
        assert find_sequence(DATASET_NAME, "01")[0] == directory
    explicit_directory = create_dataset(tmp_path / "explicit")
    assert find_sequence(DATASET_NAME, "01", explicit_directory.parent)[0] == explicit_directory


def test_missing_dataset_error_lists_search_path_and_fetch_command(tmp_path):
    with pytest.raises(InputError, match=f"ctc-tool fetch {DATASET_NAME} ") as error:
        find_sequence("dic-c2dh-hela", "01")
    assert f"{tmp_path / 'parent' / 'cwd'} or {tmp_path / 'parent'}" in str(error.value)


def test_data_argument_replaces_search_path(tmp_path):
    create_dataset(tmp_path / "parent")
    with pytest.raises(InputError, match=f"fetch {DATASET_NAME} --data '.*my data'"):
        find_sequence(DATASET_NAME, "01", tmp_path / "my data")


@pytest.mark.parametrize(
    ("query", "expected_suggestion"),
    [("DIC-C2DH-HeLo", DATASET_NAME), ("psc", "PhC-C2DL-PSC"), ("my-cels", "my-cells")],
)
def test_unknown_dataset_error_suggests_similar_names(tmp_path, query, expected_suggestion):
    create_dataset(tmp_path, "my-cells")
    with pytest.raises(InputError, match=f"Did you mean {expected_suggestion}"):
        find_sequence(query, "01", tmp_path)


def test_unknown_sequence_error_lists_available_sequences(tmp_path):
    create_dataset(tmp_path)
    with pytest.raises(InputError, match=r"no sequence 3\. Choose 01 or 02"):
        find_sequence(DATASET_NAME, "3", tmp_path)


def test_list_datasets_skips_directories_without_sequences(tmp_path):
    directory = create_dataset(tmp_path)
    create_dataset(tmp_path / "test")
    assert list_datasets(tmp_path) == [directory]
