"""What the catalog holds after a run."""

from dataclasses import replace

import numpy as np
import pytest
from kedro.framework.session import KedroSession
from kedro.io import DatasetError

from fera_pipeline.core.cache import read_rows
from fera_pipeline.experiments.bundled.experiment import BundledExperiment
from fera_pipeline.models.model import Model
from tests.pipelines.conftest import PROJECT, run_kedro
from tests.support import TINY_BACKBONE


@pytest.fixture(scope="module")
def catalog(kedro_run, data_dir):
    kedro_run(
        "train_lstm_flow", data_dir, "split.folds=3", options=["--to-outputs=lstm_flow_volumes"]
    )
    with KedroSession.create(PROJECT, runtime_params={"data_dir": str(data_dir)}) as session:
        return session.load_context().catalog


def test_a_new_session_loads_the_last_crops_splits_and_volumes(catalog):
    crops, splits, volumes = map(catalog.load, ("lstm_flow_crops", "splits", "lstm_flow_volumes"))
    assert {read_rows(entry).shape for entry in crops.entries.values()} == {(24, 48, 48, 3)}
    assert volumes.clips["clip"].tolist() == list(crops.entries)
    assert sorted(subject for fold in splits.folds for subject in fold.test) == sorted(
        set(volumes.clips["subject"])
    )
    assert volumes.label_names == ("AU12",)
    positives = catalog.load("clean_corpus")["AU12"].sum()
    assert np.count_nonzero(volumes.targets == 1) == positives
    assert len(volumes.build_chunks(splits.final.train, 1)) > 0
    with pytest.raises(DatasetError, match="Run its pipeline"):
        catalog.load("never_run_crops")


def test_train_bundled_saves_both_models_and_reports_their_scores(data_dir, monkeypatch):
    """tests/experiments/test_bundled_recipe.py covers the training, which is replaced here."""
    assert "bundled.fairface is None" in run_kedro("train_bundled", data_dir, fails=True)
    action_units, expression = (Model(name).directory for name in ("action_units", "expression"))
    model = replace(action_units, folds={"expression": expression})
    steps = {"fetch_weights": None, "crop_faces": [], "train_teachers": [], "train_student": model}
    for name, result in steps.items():
        monkeypatch.setattr(BundledExperiment, name, lambda *_, result=result: result)
    output = run_kedro("train_bundled", data_dir, f"bundled.backbone={TINY_BACKBONE}")
    assert Model(output.model_directory / "expression").card == expression.card
    expected = np.mean([model.card.scores["test"][label]["f1"] for label in model.card.labels])
    assert (
        f"mean test F1 of {expected:.3f}" in (output.report_directory / "report.html").read_text()
    )
    assert "fer_plus.accuracy" in (output.report_directory / "tables/expressions.csv").read_text()
