"""`compare_settings`."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fera_pipeline.core.cache import Store
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import validate_config
from fera_pipeline.experiments.ablation.experiment import Ablation
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.experiments.registry import TRAINING_PIPELINES
from fera_pipeline.pipelines.parameter_parsing import parse_assignments
from tests.pipelines.conftest import get_child_runs


def list_variants(text):
    values = parse_assignments(text, Parameters)
    return Ablation(
        validate_config(Parameters, values), Store(Path()), user_parameters=values
    ).variants


def test_each_setting_and_seed_is_trained_scored_and_nested(kedro_run, data_dir, default_run):
    grid = "ablation.grid.training.learning_rate=0.0000001 0.002"
    output = kedro_run("compare_settings", data_dir, grid, "ablation.replicas=2")
    rows, best = output.predictions, "learning_rate=0.002"
    aucs = rows.groupby(["model", "replica"]).apply(lambda run: roc_auc_score(run.truth, run.score))
    assert aucs.nunique() == 4
    assert aucs[best, 1] == pytest.approx(default_run.metrics["test"]["AU12"]["auc"])
    table = pd.read_csv(output.report_directory / "tables/auc.csv", index_col="Method")
    assert table.loc[best, "AU12"] == f"{aucs[best].mean():.3f} ± {aucs[best].std():.3f}"
    selection = pd.read_csv(output.report_directory / "tables/selection.csv", index_col="Method")
    assert selection["Selected"].dropna().index.tolist() == [selection["Validation AUC"].idxmax()]

    parent = output.mlflow_run
    settings = {run.info.run_name: run for run in get_child_runs(data_dir, parent)}
    assert [name for name, run in settings.items() if "selected" in run.data.tags] == [best]
    assert parent.data.metrics["test_auc"] == pytest.approx(aucs[best].mean())
    replicas = [run.data for run in get_child_runs(data_dir, settings[best])]
    logged = {int(run.params["seed"]) + 1: run.metrics["test_auc"] for run in replicas}
    assert logged == pytest.approx(aucs[best].to_dict())


@pytest.mark.parametrize("pipeline", TRAINING_PIPELINES)
def test_a_grid_reaches_the_recipe_of_every_pipeline(pipeline):
    variants = list_variants(f"ablation.pipeline={pipeline},ablation.grid.face.framing=tight usual")
    assert [variant.face.framing for variant in variants.values()] == ["tight", "usual"]


def test_a_grid_overrides_a_recipe_setting_and_applies_presets():
    grid = "ablation.grid.training.epochs=1 2,ablation.grid.au.preset=fast accurate"
    variants = list_variants(f"ablation.pipeline=train_au,au.training.epochs=9,{grid}").values()
    recipes = {(variant.recipe.training.epochs, variant.face.size) for variant in variants}
    assert recipes == {(1, 80), (2, 80), (1, 224), (2, 224)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ablation.pipeline=prepare", "Choose from train_cnn_rgb"),
        ("ablation.grid.split.folds=2 3", "must be the same throughout"),
        ("ablation.grid.training.epochs=1 1", "twice"),
        ("ablation.grid.training.epoch=1 2", "Did you mean 'epochs'"),
        ("ablation.grid.flow.preset=fast faithful", "no effect on train_lstm_rgb"),
        ("ablation.pipeline=train_au,ablation.grid.model.dropout=0.1 0.2", "no effect on train_au"),
    ],
)
def test_an_invalid_grid_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        list_variants(text)
