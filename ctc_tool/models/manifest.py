"""`model.json`: a model's settings, training data, network outputs and file checksums.

The field names of the classes here are keys of that file: do not rename them.
"""

from pathlib import Path

from pydantic import BaseModel

from ctc_tool.config.settings import Settings
from ctc_tool.models.outputs import SIAMESE_OUTPUTS, NetworkOutput, list_segmentation_outputs
from ctc_tool.utils.hashing import hash_file

FORMAT_VERSION = 4
MANIFEST_FILE = "model.json"
NETWORK_WEIGHTS_FILE = "weights.npz"
NETWORK_LITERT_FILE = "network.tflite"
LINKER_FILE = "linker.npz"
SIAMESE_FILE = "siamese.tflite"


class TrainedSequence(BaseModel):
    """A sequence in a model's training data.

    Attributes:
        name: `<dataset>/<sequence>`.
        truth: The kinds of annotation used, such as `GT+ST`.
        fingerprints: The `fingerprint_frame` hash of each labelled frame, separated by spaces.
    """

    name: str
    truth: str
    fingerprints: str


class Manifest(BaseModel):
    """The content of `model.json`.

    Attributes:
        format_version: The format of the stored files, also after their migration.
        network_outputs: The outputs of each network in channel order, by its LiteRT file's name.
        checksums: The SHA-256 of each other file, by name.
    """

    format_version: int = FORMAT_VERSION
    settings: Settings
    trained_on: list[TrainedSequence]
    network_outputs: dict[str, tuple[NetworkOutput, ...]]
    checksums: dict[str, str]


def write_manifest(directory: Path, settings: Settings, trained_on: list[TrainedSequence]) -> None:
    """Write `model.json` with the checksums of the weight files, which must be complete."""
    files = [
        directory / name
        for name in (NETWORK_WEIGHTS_FILE, NETWORK_LITERT_FILE, LINKER_FILE, SIAMESE_FILE)
    ]
    checksums = {file.name: hash_file(file) for file in files if file.exists()}
    outputs = {
        NETWORK_LITERT_FILE: list_segmentation_outputs(settings.network),
        SIAMESE_FILE: SIAMESE_OUTPUTS,
    }
    manifest = Manifest(
        settings=settings, trained_on=trained_on, network_outputs=outputs, checksums=checksums
    )
    (directory / MANIFEST_FILE).write_text(
        manifest.model_dump_json(indent=1) + "\n", encoding="utf-8"
    )
