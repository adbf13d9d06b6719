"""`compare_temporal`, `select_backbone`, `label_stats`, and what the catalog holds after a run."""

import json
import re

import nbformat
import pandas as pd
import pytest
import timm
from kedro.framework.project import pipelines
from kedro.framework.session import KedroSession
from safetensors.torch import save_file

from fera_pipeline.training.loop import TrainingLoop
from tests.corpora.layouts import TRAINABLE
from tests.pipelines.conftest import PROJECT, get_child_runs
from tests.support import TINY_BACKBONE

COMPARISON = [
    "corpus.aus=AU17",
    "compare.replicas=2",
    "compare.grid.training.learning_rate=0.002 0.0000001",
    "compare.grid.model.dropout=null",
    "training.batch_size=32",
]


@pytest.fixture(scope="module")
def comparison(kedro_run, data_dir):
    """A comparison that failed in its fourth training and was rerun, and the trainings started."""
    fit, titles = TrainingLoop.fit_network, []

    def fail_once(training, title, on_epoch):
        titles.append(title)
        if len(titles) == 4:
            raise OSError("killed")
        return fit(training, title, on_epoch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainingLoop, "fit_network", fail_once)
        kedro_run("compare_temporal", data_dir, *COMPARISON, fails=True)
        return kedro_run("compare_temporal", data_dir, *COMPARISON), titles


def test_finished_trainings_are_not_repeated(comparison):
    _, titles = comparison
    assert len(set(titles)) == 6 * 3 == len(titles) - 1


def test_the_comparison_selects_on_validation_and_finds_that_motion_helps(comparison):
    output, _ = comparison
    runs = pd.read_parquet(output.report_directory / "history.parquet").query(
        "best and replica == 1"
    )
    assert runs.loc[runs.groupby("experiment")["validation_auc"].idxmax(), "chosen"].all()
    assert runs["chosen"].sum() == 6
    assert "By AUC, the data support that motion helps" in output.metrics["conclusions"]["AU17"]


def test_the_report_is_complete_and_self_contained(comparison):
    directory = comparison[0].report_directory
    tables = "best_settings differences events example_based training_time variable_effects"
    for name in tables.split():
        assert len(pd.read_csv(directory / f"tables/{name}.csv")) >= 6
        assert r"\toprule" in (directory / f"tables/{name}.tex").read_text()
    page = (directory / "report.html").read_text()
    assert "learning_rate=0.002 or 0.0000001 (compare.grid)" in page
    assert page.count("<img") == len(list(directory.glob("figures/*.svg"))) == 8
    assert not re.search(r"(src|href)=\"(?!data:|#)", page)


def test_runs_are_nested_in_mlflow(comparison, data_dir):
    parent = comparison[0].mlflow_run
    assert "E4/test_auc_difference_low" in parent.data.metrics
    experiments = get_child_runs(data_dir, parent)
    assert len(experiments) == 6
    cache_hit_count = 0
    for experiment in experiments:
        trainings = [run.data for run in get_child_runs(data_dir, experiment)]
        assert len(trainings) == 3
        scores = [run.metrics["test_auc"] for run in trainings if "selected" in run.tags]
        assert len(scores) == 2
        assert experiment.data.metrics["test_auc"] == pytest.approx(sum(scores) / 2)
        cache_hit_count += sum("cache_hit" in run.tags for run in trainings)
    assert cache_hit_count == 3


def test_the_notebook_reads_the_results(comparison, default_run, data_dir, monkeypatch):
    monkeypatch.setenv("DATA_DIR", str(data_dir))
    monkeypatch.chdir(PROJECT / "notebooks")
    namespace = {}
    for cell in nbformat.read("results.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
    assert "AU17" in namespace["comparison"]["metrics"]["conclusions"]
    assert len(namespace["report"]["predictions"])


def test_label_stats_counts_what_the_files_hold(kedro_run, data_dir, short_sample):
    directory = kedro_run("label_stats", data_dir).report_directory
    files = short_sample.glob("Train_Occ/*.csv")
    expected = sum(pd.read_csv(file)["12"].eq(1).sum() for file in files)
    table = pd.read_csv(directory / "tables/positives.csv", index_col="Label")
    assert table.loc["AU12", "Train positives"] == expected
    assert (directory / "figures/occurrence_rates.svg").exists()


def test_select_backbone_ranks_a_constant_network_last(kedro_run, data_dir, models_folder):
    constant = "test_efficientnet.r160_in1k"
    weights = timm.create_model(constant).state_dict()
    weights["conv_stem.weight"].zero_()
    save_file(weights, models_folder / f"{constant}.safetensors")
    settings = f"selection.backbones={constant} {TINY_BACKBONE}", "split.folds=2"
    ranking = kedro_run("select_backbone", data_dir, *settings).metrics["ranking"]
    assert [(row["fold"], row["rank"]) for row in ranking] == [(1, 1), (1, 2), (2, 1), (2, 2)]
    best, worst = ranking[:2]
    assert (best["backbone"], worst["backbone"]) == (TINY_BACKBONE, constant)
    assert best["auc"] > 0.7
    assert worst["auc"] == pytest.approx(0.5, abs=0.05)


def test_the_thesis_environment(kedro_run, data_dir, tmp_path):
    corpus = ["corpus.format=table", f"corpus.root={tmp_path}", *TRAINABLE["table"](tmp_path)]
    settings = [*corpus, f"model.backbone={TINY_BACKBONE}", "training.epochs=1"]
    for pipeline, size in (("train_cnn_rgb", 224), ("train_lstm_flow", 56)):
        output = kedro_run(pipeline, data_dir, base=settings, options=["--env=thesis"])
        card = json.loads((output.model_directory / "model.json").read_text())
        assert (card["design"]["face"]["size"], card["thresholds"]) == (size, {"AU12": 0.5})
        assert any("Optimistic scores" in notice for notice in output.metrics["notices"])


def test_every_dataset_has_a_layer_and_a_preview(kedro_run, data_dir, default_run):
    kedro_run("optical_flow", data_dir)
    with KedroSession.create(PROJECT, runtime_params={"data_dir": str(data_dir)}) as session:
        catalog = session.load_context().catalog
        for name in (
            pipelines["optical_flow"].all_outputs() | pipelines["__default__"].all_outputs()
        ):
            assert catalog.get(name).metadata["kedro-viz"]["layer"]
            assert len(catalog.get(name).preview()) > 1
