"""The data and the settings of each shipped model and each fold."""

from dataclasses import dataclass, field
from itertools import chain, permutations
from typing import Any

from benchmarks.sources import (
    DIAMETERS,
    DIC,
    EPIDERMIS,
    GOWT1,
    HELA,
    LEFT_OUT_STILLS,
    PSC,
    SIM,
    U373,
)

DIVISION_OUTPUTS = ("foreground", "marker", "contact", "mother", "daughter")
# The sequences of each dataset's two folds, by the suffix of the fold's name.
FOLD_SEQUENCES = {
    DIC: {"01": [f"{DIC}/01"], "02": [f"{DIC}/02"]},
    SIM: {half: [f"{SIM}/01:{half}", f"{SIM}/02:{half}"] for half in ("first", "second")},
    PSC: {"01": [f"{PSC}/01"], "02": [f"{PSC}/02"]},
    **{
        dataset: {half: [f"{dataset}/01:{half}"] for half in ("first", "second")}
        for dataset in (GOWT1, HELA, U373)
    },
}
# A dense part of each PSC sequence. The whole would dominate the time of fitting.
PSC_01_PART, PSC_02_PART = f"{PSC}/01:140-220", f"{PSC}/02:160-240"
# The true masks that train a linker besides its own dataset's.
SHARED_MASKS = [
    *(f"{dataset}/{number}" for dataset in (DIC, SIM) for number in ("01", "02")),
    PSC_01_PART,
    f"{HELA}/01",
    f"{EPIDERMIS}/01",
]


@dataclass(frozen=True)
class NetworkRecipe:
    """Fine-tuning on `sequences`.

    Attributes:
        parent: The name of the initial model, or None for the model's own network of 0.3.0.
        settings: The values that replace the parent's, by section.
    """

    sequences: list[str]
    parent: str | None
    settings: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class LinkerRecipe:
    """The data of a hypothesis classifier and a linker.

    Attributes:
        own_masks: Sequences whose true masks have `own_weight` times the weight of `other_masks`.
        hypotheses: Pairs of a sequence and the model that segments it.
        stills: Triples of a model, a still-image source, and whether the model was trained on
            that source, so that only its held-out stills are used.
    """

    own_masks: list[str]
    other_masks: list[str]
    hypotheses: list[tuple[str, str]]
    stills: list[tuple[str, str, bool]] = field(default_factory=list)
    own_weight: float = 3


def list_other_masks(*datasets: str) -> list[str]:
    return [name for name in SHARED_MASKS if not name.startswith(datasets)]


def create_dataset_linker_recipes(dataset: str) -> dict[str, LinkerRecipe]:
    """A sequence's hypotheses come from the fold whose network was not trained on it."""
    folds = FOLD_SEQUENCES[dataset]
    hypotheses = {
        own: [(name, f"{dataset}-{other}") for name in folds[own]]
        for own, other in permutations(folds)
    }
    hypotheses = {f"{dataset}-{fold}": pairs for fold, pairs in hypotheses.items()}
    hypotheses[dataset] = [*chain(*hypotheses.values())]
    return {
        model: LinkerRecipe([name for name, _ in pairs], list_other_masks(dataset), pairs)
        for model, pairs in hypotheses.items()
    }


def list_still_examples(fold: str) -> list[tuple[str, str, bool]]:
    """Return the held-out clips and stills of the sources that `fold` was trained on."""
    sources = [
        name for other in LEFT_OUT_STILLS if other != fold for name in LEFT_OUT_STILLS[other]
    ]
    return [(fold, "clips", False), *((fold, source, True) for source in sources)]


def create_adaptation_recipes(dataset: str, network_diameter: float, steps: int) -> dict:
    """The folds start from `general-c`, which has seen none of the dataset's frames."""
    settings = {
        "dataset": {"diameter": DIAMETERS[dataset]},
        "network": {"diameter": network_diameter, "outputs": DIVISION_OUTPUTS[:3]},
        "training": {"steps": steps, "crop": 96, "learning_rate": 2e-3, "gain": (0.6, 2)},
        "segmentation": {"flips": 2, "t_c": 127},
    }
    return {
        f"{dataset}-{fold}": NetworkRecipe(names, "general-c", settings)
        for fold, names in FOLD_SEQUENCES[dataset].items()
    } | {dataset: NetworkRecipe([f"{dataset}/01"], "general", settings)}


# Chosen on a simulated movie. Real training stills are insensitive to `t_c` from 100 to 150.
GENERAL_THRESHOLDS = {"t_c": 150, "t_m": 0.4, "h": 45, "opening": 4}
PSC_SETTINGS = {
    "network": {"outputs": DIVISION_OUTPUTS},
    "training": {"steps": 2200, "learning_rate": 3e-3, "mistake_share": 0.5},
    "segmentation": {"flips": 1},
}
# The networks of `general` come from `benchmarks.pretraining`. The others are those of 0.3.0.
NETWORK_RECIPES = {
    f"{PSC}-01": NetworkRecipe([f"{PSC}/01"], None, PSC_SETTINGS),
    f"{PSC}-02": NetworkRecipe([f"{PSC}/02"], None, PSC_SETTINGS),
    PSC: NetworkRecipe([f"{PSC}/01", f"{PSC}/02"], None, PSC_SETTINGS),
    **create_adaptation_recipes(HELA, DIAMETERS[HELA], 600),
    **create_adaptation_recipes(U373, 36, 500),
}
FIRST_SPLIT = [f"{DIC}/01", *FOLD_SEQUENCES[SIM]["first"], PSC_01_PART]
UNSEEN_BY_GENERAL_C = [
    f"{DIC}/02",
    *FOLD_SEQUENCES[SIM]["second"],
    PSC_02_PART,
    *(f"{dataset}/01" for dataset in (GOWT1, HELA, U373)),
]
# Chosen on the first split. Divisions in PSC are frequent, and their frame is uncertain.
DIVISION_BIASES = {PSC: -0.7}
# A string names the model whose linker is copied. DIC, SIM+ and GOWT1 keep the linkers of 0.3.0,
# which are better on their first splits.
LINKER_RECIPES: dict[str, LinkerRecipe | str] = {
    **create_dataset_linker_recipes(PSC),
    "masks-first": LinkerRecipe(
        [f"{SIM}/01", f"{EPIDERMIS}/01:first"], list_other_masks(SIM, EPIDERMIS), []
    ),
    "masks-second": LinkerRecipe(
        [f"{SIM}/02", f"{EPIDERMIS}/01:second"], list_other_masks(SIM, EPIDERMIS), []
    ),
    "general-c": LinkerRecipe(
        [],
        [*FIRST_SPLIT, f"{EPIDERMIS}/01"],
        [(name, "general-c") for name in FIRST_SPLIT],
        list_still_examples("general-c"),
        own_weight=1,
    ),
    "general": LinkerRecipe(
        [],
        [*SHARED_MASKS, "crossings"],
        [(name, "general-c") for name in FIRST_SPLIT + UNSEEN_BY_GENERAL_C],
        [
            ("general-c", "clips", False),
            *((fold, name, False) for fold, names in LEFT_OUT_STILLS.items() for name in names),
        ],
        own_weight=1,
    ),
    **{
        f"{dataset}-{fold}": "general-c"
        for dataset in (HELA, U373)
        for fold in FOLD_SEQUENCES[dataset]
    },
    **dict.fromkeys((HELA, U373), "general"),
}
