"""Rendering of a submission's README.md (run instructions) and METHOD.md (method description)."""

import re
import shlex

import jinja2

from ctc_tool.config.key_usage import RunScope, explain_ignored_key
from ctc_tool.config.settings import Settings
from ctc_tool.utils.version import __version__
from ctc_tool.workflows.submission.manifest import SubmissionManifest
from ctc_tool.workflows.submission.sequence import SOFTWARE_DIRECTORY, SubmittedResult
from ctc_tool.workflows.submission.software import TEMPLATE_DIRECTORY, Files


def render_documents(manifest: SubmissionManifest) -> Files:
    """Return README.md and, if this software has produced a result, METHOD.md."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _escape_markdown, "shell": _quote_shell_argument}
    all_results = list(manifest.results.values())
    results = [result for result in all_results if not result.previous_software]
    parameters = _build_parameter_table(results)
    scopes = [
        RunScope(
            Settings.model_validate(result.settings),
            has_masks=result.entry_file.mode == "linking",
            is_3d=True,  # Not recorded, so keys for 3D count as used.
        )
        for result in results
    ]
    variables = {
        "version": __version__,
        "manifest": manifest,
        "all_results": all_results,
        "results": results,
        "previous_results": [result for result in all_results if result.previous_software],
        "models": {(result.model, result.model_checksum): result.trained_on for result in results},
        "parameters": parameters,
        "scopes": scopes,
        "ignored_parameters": [
            key for key in parameters if all(explain_ignored_key(key, scope) for scope in scopes)
        ],
        "varying_parameters": [
            name for name, values in parameters.items() if values.count(values[0]) < len(values)
        ],
    }
    return {
        f"{SOFTWARE_DIRECTORY}/{name}": environment.get_template(f"{name}.jinja")
        .render(variables)
        .encode("utf-8", "replace")
        for name in (("README.md", "METHOD.md") if results else ("README.md",))
    }


def _build_parameter_table(results: list[SubmittedResult]) -> dict[str, list[object]]:
    """Return a map from `section.key` to that setting's value for each result."""
    return {
        f"{section}.{key}": [result.settings[section][key] for result in results]
        for section, keys in (results[0].settings if results else {}).items()
        for key in keys
    }


def _escape_markdown(value: object) -> str:
    """Escape Markdown and HTML syntax and collapse whitespace, as in user directory names."""
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(str(value).split()))


def _quote_shell_argument(argument: str) -> str:
    """Shell-quote `argument`, indenting line breaks to stay inside a Markdown code block."""
    return shlex.quote(argument).replace("\n", "\n    ")
