"""`SW/submission.json`: the results in a submission, for resuming it and adding to it."""

import json
import re
import shlex
from pathlib import Path

from pydantic import BaseModel

from ctc_tool.errors import InputError
from ctc_tool.io.run_file import RUN_METADATA_FILE
from ctc_tool.utils.arguments import format_argument
from ctc_tool.workflows.submission.directory import SubmissionDirectory
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY, EntryFile, SubmittedResult

MANIFEST_FILE = f"{SOFTWARE_DIRECTORY}/submission.json"
FORMAT_VERSION = 1


class SubmissionManifest(BaseModel):
    """The content of `MANIFEST_FILE`. The field names are its keys: do not rename them.

    Attributes:
        results: The results, by their directory relative to the submission.
        training_commands: The arguments of `train`, by the name of a generalizability model.
        wheel_python_version: The Python version of the bundled wheels; None without wheels.
        has_tensorflow_wheels: Whether the wheels include TensorFlow and the CUDA libraries.
    """

    format_version: int = FORMAT_VERSION
    results: dict[str, SubmittedResult] = {}
    training_commands: dict[str, list[str]] = {}
    wheel_python_version: str | None = None
    has_tensorflow_wheels: bool = False


def read_manifest(directory: SubmissionDirectory) -> SubmissionManifest:
    """Return the manifest, without the results whose directories the user has deleted.

    Raises:
        InputError: The submission is damaged, or was written in a newer format.
    """
    remedy = f"Give {format_argument('out')} a new directory."
    try:
        if MANIFEST_FILE not in directory.checksums:
            return _reconstruct_manifest(directory)
        content = json.loads((directory.path / MANIFEST_FILE).read_bytes())
        is_newer = content["format_version"] > FORMAT_VERSION
        manifest = None if is_newer else SubmissionManifest.model_validate(content)
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        reason = " ".join(str(error).split()[:20])
        raise InputError(f"{directory.path} is a damaged submission: {reason}. {remedy}") from error
    if manifest is None:
        raise InputError(f"{directory.path} was written by a newer version of ctc-tool. {remedy}")
    manifest.results = {
        name: result
        for name, result in manifest.results.items()
        if (directory.path / name).is_dir()
    }
    return manifest


def _reconstruct_manifest(directory: SubmissionDirectory) -> SubmissionManifest:
    """Return the manifest of an empty submission, or of one by ctc-tool 0.3.0, which has none."""
    software_directory = directory.path / SOFTWARE_DIRECTORY
    readme = software_directory / "README.md"
    is_trial_run = readme.is_file() and b"This is a rehearsal" in readme.read_bytes()
    results = {}
    for name in directory.checksums:
        match = re.fullmatch(rf"([^/]+)/(\d+)_RES/{RUN_METADATA_FILE}", name)
        if match and (directory.path / name).parent.is_dir():
            entry_file = _parse_entry_file(software_directory / f"{match[1]}-{match[2]}.sh")
            results[entry_file.result_directory] = SubmittedResult.model_validate(
                json.loads((directory.path / name).read_bytes())
                | {"entry_file": entry_file, "is_training_sequence": is_trial_run}
            )
    version_file = software_directory / "wheels" / "python-version"
    version = version_file.read_text().strip() if version_file.is_file() else None
    return SubmissionManifest(results=results, wheel_python_version=version)


def _parse_entry_file(path: Path) -> EntryFile:
    """Parse the arguments that an entry file of ctc-tool 0.3.0 passes to launch.sh."""
    command = path.read_text("utf-8", "surrogateescape").partition('/launch.sh" ')[2]
    dataset, sequence, mode, device, *arguments = shlex.split(command, comments=True)
    return EntryFile(
        dataset=dataset,
        sequence=sequence,
        mode="linking" if mode == "linking" else "tracking",
        device=device,
        arguments=tuple(arguments),
    )
