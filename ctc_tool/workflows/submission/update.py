"""Additions to a submission. After each commit, every entry file reproduces its result."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from ctc_tool.errors import InputError
from ctc_tool.io.result_files import is_result_file
from ctc_tool.utils.arguments import format_argument
from ctc_tool.workflows.submission.directory import (
    SubmissionDirectory,
    encode_json,
    hash_content,
    write_files,
)
from ctc_tool.workflows.submission.documents import render_documents
from ctc_tool.workflows.submission.jobs import Job
from ctc_tool.workflows.submission.manifest import MANIFEST_FILE, SubmissionManifest, read_manifest
from ctc_tool.workflows.submission.pins import download_wheels
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY, SubmittedResult
from ctc_tool.workflows.submission.software import (
    CUSTOM_MODEL_DIRECTORY,
    CUSTOM_PARAMETER_DIRECTORY,
    HASH_LENGTH,
    Files,
    encode_script,
    read_software,
)

WHEEL_DIRECTORY = f"{SOFTWARE_DIRECTORY}/wheels"
PREVIOUS_SOFTWARE_DIRECTORY = "previous-software"
# In each copy of previous software: the entry files for which launch.sh selects that copy.
ENTRY_FILE_LIST = "entry-files.txt"
# Entries of `SW/` whose files are deleted when nothing refers to them.
_COLLECTED_NAMES = (
    CUSTOM_MODEL_DIRECTORY,
    CUSTOM_PARAMETER_DIRECTORY,
    "chosen-parameters.toml",  # Written by ctc-tool 0.3.0.
    PREVIOUS_SOFTWARE_DIRECTORY,
)


class Submission:
    """A submission that `jobs` are being added to.

    Attributes:
        manifest: The content as of the last commit.
        drafts: The new draft of each edited document, by the document's name.
    """

    def __init__(self, directory: SubmissionDirectory, jobs: Sequence[Job]) -> None:
        self.directory, self.manifest = directory, read_manifest(directory)
        self.drafts: dict[str, str] = {}
        self._entry_files, self._software = [job.entry_file for job in jobs], read_software()
        self._software_checksums = {
            name: hash_content(content) for name, content in self._software.items()
        }

    def is_up_to_date(self, job: Job) -> bool:
        """Return whether the submission has a complete result from the same inputs as `job`."""
        name = job.entry_file.result_directory
        result = self.manifest.results.get(name)
        return (
            result is not None
            and job.model is not None
            and result.entry_file == job.entry_file
            and result.input_hash == job.source.input_hash
            and result.is_training_sequence == job.source.is_training_sequence
            and result.model_checksum == job.model.checksum
            and result.previous_software is None
            and self._get_stored_software() == self._software_checksums
            and all(
                (self.directory.path / file).exists() for file in self.directory.list_files(name)
            )
        )

    def check_jobs(self, jobs: Sequence[Job]) -> None:
        """Raise `InputError` if committing `jobs` would lose an edit or another kind of result."""
        names = [*self.directory.select_outdated(self._software)]
        names += self._get_stored_software().keys() - self._software.keys()
        for job in jobs:
            self._check_benchmark(job)
            names += self.directory.select_outdated(job.files)
            if not self.is_up_to_date(job):
                result_directory = job.entry_file.result_directory
                names += self.directory.list_files(result_directory)
                names += (
                    f"{result_directory}/{path.name}"
                    for path in (self.directory.path / result_directory).glob("*")
                    if is_result_file(path.name) and not path.match("*_log.txt")
                )
        self.directory.check_unedited(names)

    def commit_software(self, jobs: Sequence[Job], wheel_python_version: str | None) -> None:
        """Commit the software, and the training scripts and new entry files of `jobs`.

        Args:
            jobs: All jobs. Only those with a training recipe contribute files.
            wheel_python_version: The version to bundle wheels for; None keeps the current one.
        """
        with self.directory.stage_files() as staging_directory:
            manifest, removed_names = self._stage_software(staging_directory)
            files: Files = {}
            for job in jobs:
                if job.recipe:
                    manifest.training_commands[job.recipe.name] = job.recipe.command
                    files |= job.files
            for result in manifest.results.values():  # Changes only together with its result.
                files.pop(f"{SOFTWARE_DIRECTORY}/{result.entry_file.file_name}", None)
            if version := wheel_python_version or self.manifest.wheel_python_version:
                removed_names += self._stage_wheels(staging_directory, manifest, version)
            self._commit(staging_directory, manifest, files, removed_names)

    def commit_result(self, staging_directory: Path, job: Job, result: SubmittedResult) -> None:
        """Commit the result of `job`, whose files are in `staging_directory`."""
        manifest, removed_names = self._stage_software(staging_directory)
        manifest.results[job.entry_file.result_directory] = result
        removed_names += self.directory.list_files(job.entry_file.result_directory)
        self._commit(staging_directory, manifest, job.files, removed_names)

    def refresh_files(self, jobs: Sequence[Job]) -> None:
        """Restore the missing files of up-to-date `jobs`, and update the documents."""
        files = {name: content for job in jobs for name, content in job.files.items()}
        with self.directory.stage_files() as staging_directory:
            manifest, removed_names = self._stage_software(staging_directory)
            self._commit(staging_directory, manifest, files, removed_names)

    def _check_benchmark(self, job: Job) -> None:
        """Raise `InputError` if the result of `job` does not belong with the existing results."""
        remedy = f"Give {format_argument('out')} a new directory."
        for result in self.manifest.results.values():
            if (result.entry_file.mode == "linking") != (job.entry_file.mode == "linking"):
                benchmark = "tracking" if job.entry_file.mode == "linking" else "linking"
                raise InputError(
                    f"{self.directory.path} is a submission to the {benchmark} benchmark. {remedy}"
                )
        previous = self.manifest.results.get(job.entry_file.result_directory)
        if previous and job.source.is_training_sequence and not previous.is_training_sequence:
            raise InputError(
                f"{self.directory.path / job.entry_file.result_directory} is the result for a test "
                f"sequence, which a trial run must not replace. {remedy}"
            )

    def _get_stored_software(self) -> dict[str, str]:
        """Return the checksums of the software in `SW/`, as it was written."""
        top_level_names = {tuple(name.split("/")[:2]) for name in self._software}
        return {
            name: checksum
            for name, checksum in self.directory.checksums.items()
            if tuple(name.split("/")[:2]) in top_level_names
        }

    def _stage_software(self, staging_directory: Path) -> tuple[SubmissionManifest, list[str]]:
        """Stage this software. If `SW/` has another, keep a copy for the results that it produced.

        Returns:
            The manifest for the commit, and the names of the files to remove.
        """
        manifest = self.manifest.model_copy(deep=True)
        write_files(staging_directory, self.directory.select_outdated(self._software))
        stored_software = self._get_stored_software()
        if stored_software == self._software_checksums:
            return manifest, []
        wheel_names = self.directory.list_files(WHEEL_DIRECTORY)
        software_hash = hash_content(encode_json(stored_software))[:HASH_LENGTH]
        copy_name = f"{PREVIOUS_SOFTWARE_DIRECTORY}/{software_hash}"
        for result in manifest.results.values():
            result.previous_software = result.previous_software or copy_name
        for name in (*stored_software, *wheel_names, f"{SOFTWARE_DIRECTORY}/METHOD.md"):
            if (source := self.directory.path / name).is_file():
                target = staging_directory / SOFTWARE_DIRECTORY / copy_name / name.partition("/")[2]
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)
        manifest.wheel_python_version = None
        return manifest, [*(stored_software.keys() - self._software.keys()), *wheel_names]

    def _stage_wheels(
        self, staging_directory: Path, manifest: SubmissionManifest, python_version: str
    ) -> list[str]:
        """Download the wheels unless they are bundled, and return the names of obsolete ones."""
        entry_files = [*self._entry_files, *(item.entry_file for item in manifest.results.values())]
        needs_tensorflow = any(item.device == "gpu" or item.configuration for item in entry_files)
        names = self.directory.list_files(WHEEL_DIRECTORY)
        if (
            manifest.wheel_python_version == python_version
            and manifest.has_tensorflow_wheels >= needs_tensorflow
            and all((self.directory.path / name).exists() for name in names)
        ):
            return []
        download_wheels(staging_directory / WHEEL_DIRECTORY, python_version, needs_tensorflow)
        manifest.wheel_python_version = python_version
        manifest.has_tensorflow_wheels = needs_tensorflow
        return names

    def _commit(
        self,
        staging_directory: Path,
        manifest: SubmissionManifest,
        files: Files,
        removed_names: Iterable[str],
    ) -> None:
        """Commit the staged files, `files`, `manifest`, and the files derived from `manifest`."""
        manifest.results = dict(sorted(manifest.results.items()))
        files = files | _render_entry_file_lists(manifest)
        files[MANIFEST_FILE] = encode_json(manifest.model_dump())
        write_files(staging_directory, self.directory.select_outdated(files))
        for copy in (staging_directory / SOFTWARE_DIRECTORY / PREVIOUS_SOFTWARE_DIRECTORY).glob(
            "*"
        ):
            if (
                f"{SOFTWARE_DIRECTORY}/{copy.parent.name}/{copy.name}/{ENTRY_FILE_LIST}"
                not in files
            ):
                shutil.rmtree(copy)
        documents = self.directory.select_outdated(render_documents(manifest))
        for name, content in documents.items():
            target_name = name
            while self.directory.is_edited(target_name):
                target_name = self.drafts[name] = target_name.removesuffix(".md") + ".new.md"
            write_files(staging_directory, {target_name: content})
        # An edited document gets the checksum of its draft, so that the draft is offered only once.
        self.directory.commit(
            staging_directory,
            [*removed_names, *self._find_unused_files(manifest)],
            {name: hash_content(content) for name, content in documents.items()},
        )
        self.manifest = manifest

    def _find_unused_files(self, manifest: SubmissionManifest) -> list[str]:
        """Return the unedited entry files, models and other files that no result needs."""
        entry_files = [result.entry_file for result in manifest.results.values()]
        entry_files += [item for item in self._entry_files if item.configuration]
        used_paths = {
            *(word for item in entry_files for word in (item.file_name, *item.arguments)),
            *(word for command in manifest.training_commands.values() for word in command),
            *(result.previous_software for result in manifest.results.values()),
        }

        def is_unused(name: str) -> bool:
            if not name.startswith(f"{SOFTWARE_DIRECTORY}/"):
                return not (self.directory.path / name).parent.exists()
            path = PurePosixPath(name).relative_to(SOFTWARE_DIRECTORY)
            is_entry_file = path.parts[0].endswith(".sh") and name not in self._software
            is_collected = is_entry_file or path.parts[0] in _COLLECTED_NAMES
            return is_collected and used_paths.isdisjoint(map(str, (path, *path.parents)))

        return [
            name
            for name in self.directory.checksums
            if is_unused(name) and not self.directory.is_edited(name)
        ]


def _render_entry_file_lists(manifest: SubmissionManifest) -> Files:
    """Return `ENTRY_FILE_LIST` for each copy of previous software that produced a result."""
    files: Files = {}
    for result in manifest.results.values():
        if result.previous_software:
            name = f"{SOFTWARE_DIRECTORY}/{result.previous_software}/{ENTRY_FILE_LIST}"
            files[name] = files.get(name, b"") + encode_script(f"{result.entry_file.file_name}\n")
    return files
