"""Each network that the pipelines train, as its `TrainingLoop` on the sample, not yet started."""

from contextlib import suppress
from dataclasses import replace
from unittest import mock

import numpy as np

from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.experiments.emote.settings import EmoteRecipe
from fera_pipeline.experiments.expression.settings import ExpressionRecipe
from fera_pipeline.experiments.guided_stn.settings import StnRecipe
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.experiments.shallow_deep.settings import ShallowDeepRecipe
from fera_pipeline.experiments.temporal.settings import ThesisRecipe
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.volumes import build_volumes
from fera_pipeline.training.loop import TrainingLoop
from fera_pipeline.training.recipes import ClassRecipe

RECIPES = {
    "E1": ThesisRecipe(family="cnn", input="rgb"),
    "E2": ThesisRecipe(family="cnn", input="flow"),
    "E3": ThesisRecipe(family="lstm", input="rgb"),
    "E4": ThesisRecipe(family="lstm", input="flow"),
    "E5": ThesisRecipe(family="i3d", input="rgb"),
    "E6": ThesisRecipe(family="i3d", input="flow"),
    "E1_tuned": ThesisRecipe(family="cnn", input="rgb", model={"trainable_stages": 5}),
    "au": AuRecipe(),
    "au_accurate": AuRecipe(preset="accurate"),
    "emote": EmoteRecipe(),
    "expression": ExpressionRecipe(early_sizes=()),
    "study_cnn": ShallowDeepRecipe(models="cnn"),
    "study_shallow": ShallowDeepRecipe(models="eigenfaces_network"),
    "stn": StnRecipe(models="baseline"),
}


def build_trainer(recipe, corpus, store):
    config = recipe.build_config()
    crops = store_crops(corpus, config.face, store)
    volumes = build_volumes(corpus, crops, config.window.frame_rate, config.is_temporal)
    if isinstance(recipe, ClassRecipe):  # the time does not depend on what the classes mean
        classes = EXPRESSIONS[:3] if isinstance(recipe, StnRecipe) else EXPRESSIONS
        indices = (volumes.targets == 1).sum(axis=1) % len(classes)
        targets = np.eye(len(classes), dtype=np.int8)[indices]
        volumes = replace(volumes, label_names=classes, targets=targets)
    return create_trainer(recipe, volumes, crops, store)


def capture_training(name, corpus, fold, store):
    """The family's trainer sets it up, so no setting is repeated here."""
    trainer = build_trainer(RECIPES[name], corpus, store)
    with (
        mock.patch.object(
            TrainingLoop, "fit_network", autospec=True, side_effect=InterruptedError
        ) as fit,
        suppress(InterruptedError),
    ):
        trainer.train_fold(fold, 0)
    return fit.call_args.args[0]
