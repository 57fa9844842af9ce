"""The command-line entry point. Commands import their dependencies lazily to start quickly."""

import gc
import logging
import signal
import sys

import typer

from ctc_tool.cli import (
    batch,
    demo,
    edit,
    export,
    fetch,
    report,
    review,
    run,
    score,
    segment,
    simulate,
    submit,
    track,
    train,
    validate,
)
from ctc_tool.cli.console import use_console
from ctc_tool.errors import CtcToolError
from ctc_tool.utils.parallel import GC_THRESHOLD
from ctc_tool.utils.version import __version__

logger = logging.getLogger(__name__)

app = typer.Typer(
    help="Cell masks and lineages from time-lapse microscopy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("run")(run.run_sequence_command)
app.command("track")(track.run_track_command)
app.command("segment")(segment.run_segment_command)
app.command("batch")(batch.run_batch_command)
app.command("score")(score.run_score_command)
app.command("validate")(validate.run_validate_command)
app.command("simulate")(simulate.run_simulate_command)
app.command("report")(report.run_report_command)
app.command("demo")(demo.run_demo_command)
app.command("edit")(edit.run_edit_command)
app.command("review")(review.run_review_command)
app.command("export")(export.run_export_command)
app.command("train", cls=train.TrainCommand)(train.run_train_command)
app.command("fetch")(fetch.run_fetch_command)
app.command("submit")(submit.run_submit_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


@use_console()
def main() -> None:
    """Run the command in `sys.argv` and exit with its exit code."""
    received_signals: list[int] = []

    def exit_on_signal(signal_number: int, _: object) -> None:
        received_signals.append(signal_number)
        sys.exit(128 + signal_number)

    gc.set_threshold(GC_THRESHOLD)
    # SystemExit triggers the cleanup of staged output. PID 1 ignores SIGTERM without a handler.
    signal.signal(signal.SIGTERM, exit_on_signal)
    try:
        app(prog_name="ctc-tool")
    except CtcToolError as error:
        logger.error(f"Error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        logger.error(f"Error: {error}. Check the path, its permissions and the disk's free space.")
        sys.exit(1)
    except MemoryError:
        logger.error("Error: Out of memory. Reduce --workers, or crop or shorten the movie.")
        sys.exit(1)
    finally:
        # An interrupted extension module may replace SystemExit with another exception.
        if received_signals:
            sys.exit(128 + received_signals[0])
