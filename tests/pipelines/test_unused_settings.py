from pathlib import Path

import pytest

from fera_pipeline.core.cache import Store
from fera_pipeline.core.dotted_keys import nest_settings
from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.base import check_parameters
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.experiments.registry import TRAINING_PIPELINES, get_experiment_class


def create_experiment(pipeline, values):
    return get_experiment_class(pipeline)(Parameters(**values), Store(Path()), pipeline)


def check_overrides(pipeline, values):
    overrides = nest_settings(values)
    experiment = create_experiment(pipeline, overrides)
    check_parameters(pipeline, [experiment], overrides)
    return experiment


@pytest.mark.parametrize(
    ("pipeline", "name", "value"),
    [
        ("train_expression", "model.hidden_units", 64),
        ("train_au", "model.hidden_units", 256),
        ("train_au", "model.dropout", 0.5),
        ("train_emote", "model.trainable_stages", 0),
        ("train_deep_svm", "model.fusion", "stacked"),
    ],
)
def test_a_model_setting_that_a_recipe_lacks_is_refused(pipeline, name, value):
    with pytest.raises(InputError, match=f"{name} has no effect"):
        check_overrides(pipeline, {name: value})


def test_a_changed_conf_value_is_refused_and_a_listed_default_is_not():
    default, changed = (
        create_experiment("train_au", {"model": {"dropout": rate}}) for rate in (0.3, 0.5)
    )
    check_parameters("train_au", [default], {})
    with pytest.raises(InputError, match=r"model\.dropout"):
        check_parameters("train_au", [changed], {})


def test_train_au_inherits_hidden_units(capsys):
    experiment = check_overrides("train_au", {"model.hidden_units": 32, "training.epochs": 1})
    assert experiment.recipe.model.hidden_units == 32
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("pipeline", "name", "value"),
    [
        ("train_deep_svm", "training.epochs", 1),
        ("compare_guided_stn", "face.size", 64),
        ("train_expression", "training.threshold", 0.3),
        ("train_expression", "au.preset", "accurate"),
        ("train_cnn_rgb", "model.recurrence", "convlstm"),
        ("train_cnn_rgb", "flow.preset", "faithful"),
    ],
)
def test_any_other_unused_override_is_named(capsys, pipeline, name, value):
    check_overrides(pipeline, {name: value})
    assert f"does not use {name}." in capsys.readouterr().err


@pytest.mark.parametrize("pipeline", TRAINING_PIPELINES)
def test_every_logged_parameter_is_accepted_and_gives_the_same_recipe(capsys, pipeline):
    values = {
        "seed": 3,
        "training.class_weighting": False,
        "split.folds": 4,
        "au.preset": "accurate",
    }
    original = create_experiment(pipeline, nest_settings(values))
    replayed = check_overrides(pipeline, original.list_parameters() | {"pipeline": pipeline})
    assert (replayed.recipe, replayed.seed) == (original.recipe, 3)
    assert not capsys.readouterr().err


def test_the_parameters_of_another_pipeline_are_refused():
    with pytest.raises(InputError, match="--pipeline=train_au"):
        check_overrides("train_cnn_rgb", {"pipeline": "train_au"})
