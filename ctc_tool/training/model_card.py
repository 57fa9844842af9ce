"""The documentation in a model directory: model card and loss curve. It shows no image."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ctc_tool.config.settings import Settings
from ctc_tool.io.ctc.datasets import CHALLENGE_DATASETS
from ctc_tool.models.manifest import TrainedSequence
from ctc_tool.training.fit import TrainingHistory
from ctc_tool.training.validation import ValidationReport
from ctc_tool.utils.version import __version__

CARD_FILE, LOSS_PLOT_FILE = "README.md", "loss.png"

CHALLENGE_TERMS = """\
The challenge's images and gold annotations are the work of the Cell Tracking Challenge's data
providers and annotators; silver truth is the organisers' fusion of earlier entries
(celltrackingchallenge.net). Using them to prepare an entry needs no consent. Other public use needs
the permission of the organisers or the data providers, and commercial use that of both. Whether
these terms extend to trained weights is not known.
"""


def write_model_card(
    directory: Path,
    name: str,
    settings: Settings,
    trained_on: list[TrainedSequence],
    parent: str | None,
    history: TrainingHistory,
    report: ValidationReport | None = None,
) -> None:
    """Write `README.md`. `parent` is the name of the fine-tuned model, or None."""
    network, segmentation = settings.network, settings.segmentation
    diameter, (offset_y, offset_x) = settings.dataset.diameter, segmentation.offset
    rows = "".join(
        f"| `{sequence.name}` | {sequence.truth} | {len(sequence.fingerprints.split())} |\n"
        for sequence in trained_on
    )
    uses_challenge_data = any(
        sequence.name.startswith(CHALLENGE_DATASETS) for sequence in trained_on
    )
    validation = f"\n## Validation\n\n{report}\n" if report else ""
    card = f"""# {name}

A ctc-tool model, trained with `ctc-tool train` {__version__}. `model.json` lists all settings.

- Network: {network.architecture}, widths {"-".join(map(str, network.widths))}, \
{2 * network.context + 1} frame(s) of input, {network.normalisation} normalisation.
- Training: {len(history.training_losses)} steps, \
from {f"the model `{parent}`" if parent else "scratch"}.
- Outputs: {", ".join(network.outputs)}. Target: {segmentation.target}.
- Cell diameter: {f"{diameter:g} pixels" if diameter else "estimated for each movie"}.
- Thresholds: t_c {segmentation.t_c}, t_m {segmentation.t_m}, h {segmentation.h}.
- Mask offset in pixels: y {offset_y:g}, x {offset_x:g}.
{validation}
## Training data

Scores on these frames measure training fit, not accuracy on new data. The linker and the Siamese
tracker were also trained on simulated tracks.

| Sequence | Annotations | Frames |
|---|---|---|
{rows}
## Terms of use

{CHALLENGE_TERMS if uses_challenge_data else "The terms of the training data apply."}"""
    (directory / CARD_FILE).write_text(card.rstrip() + "\n", encoding="utf-8")


def plot_loss_curve(directory: Path, history: TrainingHistory) -> None:
    """Write `loss.png`, with the training loss averaged in at most 50 bins."""
    figure = Figure((5, 3), layout="constrained")
    axes = figure.subplots()
    if history.training_losses:
        losses = np.array(history.training_losses)
        step_bins = np.array_split(np.arange(len(losses)), min(50, len(losses)))
        axes.plot(
            [steps[-1] + 1 for steps in step_bins],
            [losses[steps].mean() for steps in step_bins],
            label="training",
        )
        axes.plot(*np.reshape(history.validation_losses, (-1, 2)).T, "o-", label="validation")
        axes.legend()
    axes.set(xlabel="step", ylabel="loss")
    figure.savefig(directory / LOSS_PLOT_FILE, dpi=80)
