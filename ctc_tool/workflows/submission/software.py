"""The content of `SW/`: a copy of the tool, any custom models and parameters, and entry files.

Functions return files as {path relative to the submission directory: content}.
"""

import json
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from ctc_tool.config.options import CALIBRATION_OPTIONS, EXECUTION_OPTIONS, RunOptions
from ctc_tool.models.manifest import MANIFEST_FILE
from ctc_tool.models.model import Model
from ctc_tool.utils.resources import (
    PACKAGE_DIRECTORY,
    WEIGHTS_DIRECTORY,
    copy_directory,
    copy_project,
)
from ctc_tool.workflows.submission.directory import hash_content, list_tree
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY, EntryFile

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
# Subdirectories of `SW/`. Their entries are named by content, so that several can coexist.
CUSTOM_MODEL_DIRECTORY = "models"
CUSTOM_PARAMETER_DIRECTORY = "chosen-parameters"
HASH_LENGTH = 12

ENTRY_FILE_TEMPLATE = """\
#!/usr/bin/env bash
# Reads the sequence and writes its result in the parent directory of SW/. See README.md.
exec bash "$(dirname -- "$0")/launch.sh" {arguments}
"""

Files = dict[str, bytes]


def read_software() -> Files:
    """Return the files of this installation of ctc-tool, and the scripts that launch it."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        copy_project(directory)
        copy_directory(PACKAGE_DIRECTORY, directory / PACKAGE_DIRECTORY.name)
        paths = {name: directory / name for name in list_tree(directory)}
        paths |= {path.name: path for path in TEMPLATE_DIRECTORY.glob("*.sh")}
        return {f"{SOFTWARE_DIRECTORY}/{name}": path.read_bytes() for name, path in paths.items()}


def bundle_options(options: RunOptions) -> tuple[dict[str, Any], Files]:
    """Return `options` as keyword arguments of `run` in `SW/`, and the files that they name.

    The model and the options that describe the machine are omitted.
    """
    excluded_names = ("model", *CALIBRATION_OPTIONS, *EXECUTION_OPTIONS)
    arguments = {
        option.name: getattr(options, option.name)
        for option in fields(options)
        if option.name not in excluded_names
    }
    if isinstance(options.parameters, Mapping):
        assignments = [
            f"{section}.{key}={json.dumps(value)}"
            for section, values in options.parameters.items()
            for key, value in values.items()
        ]
        arguments |= {"parameters": None, "set": (*assignments, *(options.set or ()))}
    elif options.parameters is not None:
        content = Path(options.parameters).read_bytes()
        name = f"{CUSTOM_PARAMETER_DIRECTORY}/{hash_content(content)[:HASH_LENGTH]}.toml"
        return arguments | {"parameters": name}, {f"{SOFTWARE_DIRECTORY}/{name}": content}
    return arguments, {}


def bundle_model(model: Model) -> tuple[str, Files]:
    """Return the `model` argument that selects `model` in `SW/`, and the files that it needs.

    Only the manifest's files and the model card are included, not checkpoints or images.
    """
    if model.directory.parent == WEIGHTS_DIRECTORY:
        return model.name, {}
    directory = f"{CUSTOM_MODEL_DIRECTORY}/{model.checksum[:HASH_LENGTH]}/{model.name}"
    card_names = [path.name for path in model.directory.glob("README.md")]
    return directory, {
        f"{SOFTWARE_DIRECTORY}/{directory}/{name}": (model.directory / name).read_bytes()
        for name in (MANIFEST_FILE, *model.manifest.checksums, *card_names)
    }


def render_entry_file(entry_file: EntryFile) -> Files:
    """Return the script that passes the fields of `entry_file` to launch.sh."""
    arguments = [
        *(entry_file.dataset, entry_file.sequence + entry_file.suffix),
        *(entry_file.mode, entry_file.device, *entry_file.arguments),
    ]
    script = ENTRY_FILE_TEMPLATE.format(arguments=shlex.join(arguments))
    return {f"{SOFTWARE_DIRECTORY}/{entry_file.file_name}": encode_script(script)}


def encode_script(script: str) -> bytes:
    """Encode a shell script, preserving file names that are not valid UTF-8."""
    return script.encode("utf-8", "surrogateescape")
