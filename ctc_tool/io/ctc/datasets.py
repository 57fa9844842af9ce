"""Resolution of dataset and sequence names to CTC directories, `<Dataset>/<NN>`."""

import difflib
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.utils.arguments import build_option_words, format_argument

CHALLENGE_DATASETS = (
    "BF-C2DL-HSC",
    "BF-C2DL-MuSC",
    "DIC-C2DH-HeLa",
    "Fluo-C2DL-Huh7",
    "Fluo-C2DL-MSC",
    "Fluo-C3DH-A549",
    "Fluo-C3DH-A549-SIM",
    "Fluo-C3DH-H157",
    "Fluo-C3DL-MDA231",
    "Fluo-N2DH-GOWT1",
    "Fluo-N2DH-SIM+",
    "Fluo-N2DL-HeLa",
    "Fluo-N3DH-CE",
    "Fluo-N3DH-CHO",
    "Fluo-N3DH-SIM+",
    "Fluo-N3DL-DRO",
    "Fluo-N3DL-TRIC",
    "Fluo-N3DL-TRIF",
    "PhC-C2DH-U373",
    "PhC-C2DL-PSC",
)


def get_data_directories(data: Path | None) -> list[Path]:
    """Return the search path: `data` if given, else $CTC_DATA, `.` and `..`."""
    if data is not None:
        return [data.absolute()]
    environment_path = os.environ.get("CTC_DATA")
    return [
        *([Path(environment_path).absolute()] if environment_path else []),
        Path.cwd(),
        Path.cwd().parent,
    ]


def find_sequence(dataset: str, sequence: str, data: Path | None = None) -> tuple[Path, str]:
    """Return the dataset directory and the sequence name, as they are spelt on disk.

    `dic-c2dh-hela 1` and `DIC-C2DH-HeLa/ 01/` both resolve to `DIC-C2DH-HeLa/01`.
    """
    directory = find_dataset(dataset, data)
    sequence_names = list_sequences(directory)
    requested_name = sequence.rstrip("/")
    if requested_name in sequence_names:
        return directory, requested_name
    for name in sequence_names:
        if requested_name.isdecimal() and int(requested_name) == int(name):
            return directory, name
    if sequence_names:
        raise InputError(
            f"{directory} has no sequence {sequence}. Choose {' or '.join(sequence_names)}."
        )
    raise InputError(f"{directory} contains no sequence. Put the frames into {directory / '01'}.")


def find_dataset(dataset: str, data: Path | None = None) -> Path:
    """Return the directory of `dataset`, which is a case-insensitive name or a path."""
    candidate_paths = [
        Path(os.path.normpath(root / dataset)) for root in get_data_directories(data)
    ]
    for path in candidate_paths:
        if name := match_case_insensitive(path.name, _list_subdirectories(path.parent)):
            return path.with_name(name)

    requested_name = candidate_paths[0].name
    searched_directories = list(dict.fromkeys(path.parent for path in candidate_paths))
    message = f"No dataset {requested_name} in {' or '.join(map(str, searched_directories))}."
    if name := match_case_insensitive(requested_name, CHALLENGE_DATASETS):
        command = shlex.join(["fetch", name, *build_option_words(data=data)])
        raise InputError(
            f"{message} Set its location with {format_argument('data')}, or download it: "
            f"ctc-tool {command} (in a checkout: ./run.sh {command})"
        )
    local_names = [
        name for directory in searched_directories for name in _list_subdirectories(directory)
    ]
    raise InputError(
        f"{message}{format_suggestions(requested_name, [*CHALLENGE_DATASETS, *local_names])} "
        f"Set its location with {format_argument('data')}, "
        "or download a challenge dataset: ctc-tool fetch DATASET"
    )


def list_datasets(directory: Path) -> list[Path]:
    """Return the subdirectories that contain at least one sequence."""
    return [
        directory / name
        for name in _list_subdirectories(directory)
        if list_sequences(directory / name)
    ]


def list_sequences(dataset_directory: Path) -> list[str]:
    """Return the sorted names of the subdirectories that consist of digits."""
    return [name for name in _list_subdirectories(dataset_directory) if name.isdecimal()]


def match_case_insensitive(query: str, names: Iterable[str]) -> str | None:
    """Return the exact match of `query` in `names`, else a case-insensitive match, else None."""
    matches = [name for name in names if name.casefold() == query.casefold()]
    return query if query in matches else next(iter(matches), None)


def format_suggestions(query: str, names: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the `names` similar to `query`, or "" if there are none."""
    name_by_casefold = {name.casefold(): name for name in names}
    matches = difflib.get_close_matches(query.casefold(), name_by_casefold)
    matches += [
        name for name in name_by_casefold if query.casefold() in name and name not in matches
    ]
    return (
        f" Did you mean {' or '.join(name_by_casefold[name] for name in matches)}?"
        if matches
        else ""
    )


def _list_subdirectories(directory: Path) -> list[str]:
    """Return the sorted non-hidden subdirectory names; [] for a missing or unreadable directory."""
    _, names, _ = next(os.walk(directory), (None, [], None))
    return sorted(name for name in names if not name.startswith("."))
