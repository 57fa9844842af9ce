"""A model directory, verified against its manifest.

Loading executes no code: arrays are read without pickle, and networks are built from settings.
"""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctc_tool.config.settings import Settings
from ctc_tool.errors import InputError
from ctc_tool.models.linker_model import LinkerModel, deserialize_linker
from ctc_tool.models.manifest import (
    FORMAT_VERSION,
    LINKER_FILE,
    MANIFEST_FILE,
    Manifest,
)
from ctc_tool.models.migrations import migrate_linker_arrays, migrate_manifest
from ctc_tool.models.outputs import NetworkOutput
from ctc_tool.utils.hashing import hash_file


@dataclass(frozen=True)
class Model:
    """A model. `checksum` is the SHA-256 of the manifest, which has the other files' checksums."""

    name: str
    directory: Path
    manifest: Manifest
    checksum: str

    @property
    def settings(self) -> Settings:
        return self.manifest.settings

    @property
    def fingerprints(self) -> set[str]:
        """The hashes of all training frames."""
        return {
            fingerprint
            for sequence in self.manifest.trained_on
            for fingerprint in sequence.fingerprints.split()
        }

    def get_file_path(self, name: str) -> Path:
        """Return the path of a file that the manifest lists, or raise `InputError`."""
        if name not in self.manifest.checksums:
            raise InputError(f"The model {self.directory} lacks the required file {name}.")
        return self.directory / name

    def load_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays of the `.npz` file `name`."""
        path = self.get_file_path(name)
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} is not an .npz archive of arrays without pickled objects. "
                "Use another model."
            ) from error

    def load_linker(self) -> LinkerModel:
        """Return the classifiers of `linker.npz`, migrated to the current format."""
        path = self.get_file_path(LINKER_FILE)
        arrays = migrate_linker_arrays(self.load_arrays(LINKER_FILE), self.manifest.format_version)
        try:
            return deserialize_linker(arrays)
        except KeyError as error:
            raise InputError(f"{path} lacks the array {error}. Use another model.") from error
        except ValueError as error:
            raise InputError(f"{path} is inconsistent: {error}. Use another model.") from error

    def get_network_outputs(
        self, file_name: str, required_names: Iterable[str]
    ) -> tuple[NetworkOutput, ...]:
        """Return the outputs of the network in `file_name`, which must include `required_names`."""
        outputs = self.manifest.network_outputs.get(file_name, ())
        if missing := sorted({*required_names} - {output.name for output in outputs}):
            raise InputError(
                f"{self.directory / file_name} has no output {missing[0]!r}. Use another model."
            )
        return outputs


def load_model(directory: Path) -> Model:
    """Read and migrate the manifest in `directory`, and verify the checksums that it lists.

    Raises:
        InputError: The manifest is invalid or too new, or a file is missing or modified.
    """
    path = directory / MANIFEST_FILE
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format_version"] > FORMAT_VERSION
        manifest = None if is_newer else Manifest.model_validate(migrate_manifest(content))
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{path} is damaged. Copy the model again.") from error
    if manifest is None:
        raise InputError(
            f"{path} has the newer format {content['format_version']}; this version reads formats "
            f"up to {FORMAT_VERSION}. Upgrade ctc-tool."
        )
    for name, expected_checksum in manifest.checksums.items():
        file = directory / name
        if file.name != name or len(name) > 255 or not name.isprintable():
            raise InputError(f"{path} is damaged. Copy the model again.")
        if not file.is_file() or hash_file(file) != expected_checksum:
            raise InputError(f"{file} is missing or fails its checksum. Copy the model again.")
    return Model(directory.resolve().name, directory, manifest, hash_file(path))
