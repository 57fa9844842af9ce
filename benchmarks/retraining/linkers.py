"""Fitting of a model's hypothesis classifier and linker from a `LinkerRecipe`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.retraining.examples import (
    load_mask_examples,
    load_movie_hypotheses,
    load_still_hypotheses,
)
from benchmarks.retraining.recipes import LinkerRecipe
from benchmarks.sources import HELD_OUT_STILLS, read_stills
from ctc_tool.models.linker_model import LinkerModel
from ctc_tool.models.mlp import Classifier
from ctc_tool.training.linker import (
    create_hypothesis_examples,
    fit_hypothesis_classifier,
    fit_linker,
)

# The masks that the challenge provides for linking have far fewer errors than the simulated ones.
ORIGINAL_MASK_FACTOR = 3


def fit_recipe_classifier(recipe: LinkerRecipe, work_directory: Path) -> Classifier | None:
    """Return the hypothesis classifier; None if the recipe has only masks."""
    movies = [
        *(load_movie_hypotheses(model, name, work_directory) for name, model in recipe.hypotheses),
        *(
            load_still_hypotheses(
                model, source, HELD_OUT_STILLS if is_trained_on else slice(None), work_directory
            )
            for model, source, is_trained_on in recipe.stills
            if not is_trained_on or read_stills(source)[HELD_OUT_STILLS]
        ),
    ]
    return fit_hypothesis_classifier(movies, np.random.default_rng(0)) if movies else None


def fit_recipe_linker(recipe: LinkerRecipe, work_directory: Path) -> LinkerModel:
    rng = np.random.default_rng(0)
    examples = [
        example
        for name in ("simulated", *recipe.other_masks)
        for example in load_mask_examples(name, work_directory)
    ]
    for name in recipe.own_masks:
        original, *variants = load_mask_examples(name, work_directory)
        examples += [replace(original, weight=ORIGINAL_MASK_FACTOR * recipe.own_weight), *variants]
    movies = [
        load_movie_hypotheses(model, name, work_directory) for name, model in recipe.hypotheses
    ]
    movies = [replace(movie, weight=recipe.own_weight) for movie in movies]
    examples += create_hypothesis_examples(movies, rng)
    return fit_linker(examples, rng, fit_recipe_classifier(recipe, work_directory))
