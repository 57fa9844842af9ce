"""One result of a submission: its entry file, and the run that produced it.

The field names of the classes here are keys of `SW/submission.json`: do not rename them.
"""

from typing import Any, Literal

from pydantic import BaseModel

SOFTWARE_DIRECTORY = "SW"

# `linking` links `NN_ERR_SEG`. `marked-lineages` is `tracking` followed by lineage selection.
Mode = Literal["tracking", "linking", "marked-lineages"]


class EntryFile(BaseModel, frozen=True):
    """The script that reproduces one result.

    Attributes:
        dataset: The dataset's directory name.
        sequence: The sequence number, such as `01`.
        configuration: A generalizability configuration, such as `allGT`; None for a regular result.
        device: `cpu` or `gpu`.
        arguments: Command-line arguments of `run`, with paths relative to `SW/`.
    """

    dataset: str
    sequence: str
    configuration: str | None = None
    mode: Mode
    device: str
    arguments: tuple[str, ...]

    @property
    def suffix(self) -> str:
        """The configuration as it is appended to file names; empty for a regular result."""
        return f"-{self.configuration}" if self.configuration else ""

    @property
    def file_name(self) -> str:
        return f"{self.dataset}-{self.sequence}{self.suffix}.sh"

    @property
    def result_directory(self) -> str:
        """The result's path relative to the submission directory."""
        return f"{self.dataset}/{self.sequence}_RES{self.suffix}"


class SubmittedResult(BaseModel):
    """A validated result in a submission.

    Attributes:
        is_training_sequence: Whether the sequence has a ground truth, as in a trial run.
        input_hash: The hash of the frames, input masks and markers. None if it is unknown.
        version: The version of ctc-tool that produced the result.
        previous_software: The directory of that software, relative to `SW/`, if a later `submit`
            has replaced the copy in `SW/`.
        trained_on: The kinds of ground truth of each training sequence of the model, by name.
        settings: The values that were used, as {section: {key: value}}.
    """

    entry_file: EntryFile
    is_training_sequence: bool
    input_hash: str | None = None
    version: str
    previous_software: str | None = None
    model: str | None
    model_checksum: str | None
    trained_on: dict[str, str] = {}
    method: str | None
    settings: dict[str, Any]
