"""The model card of a shipped model, with the credit and the terms of each source."""

from ctc_tool.config.settings import Settings
from ctc_tool.models.manifest import TrainedSequence
from ctc_tool.training.model_card import CHALLENGE_TERMS

CHALLENGE_CREDIT = "Cell Tracking Challenge", "See below"
# Authors and terms, by the prefix of a source's name. † marks terms that were recalled, not read.
CREDITS = {
    "dsb2018": ("Caicedo et al. 2019 (BBBC038), with community fixes", "CC0"),
    "usiigaci": ("Tsai et al. 2019", "MIT"),
    "vicar": ("Vicar, Chmelik and Kolar", "BSD-3-Clause"),
    "cellpose": ("Stringer et al. 2021", "Non-commercial†"),
    "livecell": ("Edlund et al. 2021", "CC BY-NC 4.0†"),
    "deepcell2016": ("Van Valen et al. 2016", "None stated"),
    "yeastvision": ("Yalcinkaya et al.; the masks seem to be model-labelled", "BSD-style"),
    "epidermis": ("NoneqPhysLivingMatterLab, laptrack-optimization", "None stated"),
    "varied": ("Simulated by ctc-tool", "As the source code"),
}


def format_model_card(name: str, settings: Settings, trained_on: list[TrainedSequence]) -> str:
    network, diameter = settings.network, settings.dataset.diameter
    rows = []
    for source in trained_on:
        credits = (value for prefix, value in CREDITS.items() if source.name.startswith(prefix))
        authors, terms = next(credits, CHALLENGE_CREDIT)
        rows.append(
            f"| `{source.name}` | {len(source.fingerprints.split())} | {authors} | {terms} |"
        )
    table = "\n".join(rows)
    footnote = "\n† Recalled, not checked against the source.\n" if "†" in table else ""
    return f"""# {name}

A ctc-tool model. `model.json` lists all settings, and `benchmarks/retraining/` has its recipe.

- Network: {network.architecture}, widths {"-".join(map(str, network.widths))}, \
{2 * network.context + 1} frames of input, {network.normalisation} normalisation.
- Outputs: {", ".join(network.outputs)}.
- Cell diameter: {f"{diameter:g} pixels" if diameter else "estimated for each movie"}.

## Training data

The network, the linker or a parent model was trained on these sources, and on simulated data.
Scores on them measure training fit, not accuracy on new data.

| Source | Frames | Credit | Terms |
|---|---|---|---|
{table}
{footnote}
## Terms of use

{CHALLENGE_TERMS}"""
