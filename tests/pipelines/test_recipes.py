"""The pipelines that have a parameter group, on tiny networks and generated corpora."""

import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.sample.expressions import generate_expressions
from fera_pipeline.experiments.au.experiment import AuExperiment
from fera_pipeline.experiments.emote.experiment import EmoteExperiment
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.pipelines.parameter_parsing import parse_assignments
from tests.corpora import layouts
from tests.corpora.writing import get_smile_labels, write_rows, write_video
from tests.pipelines.conftest import get_child_runs
from tests.support import TINY_BACKBONE

SMALL = [f"model.backbone={TINY_BACKBONE}", "face.size=48", "training.batch_size=16"]
BP4D_AUS = [1, 2, 4, 6, 7, 10, 12, 14, 15, 17, 23, 24]


def write_disfa(root):
    """Every AU follows the smile, each with a different intensity."""
    for subject in [*layouts.DISFA_SUBJECTS, "SN002"]:
        write_video(root / f"LeftVideo{subject}_comp.avi", get_smile_labels(subject))
        for au in layouts.DISFA_AUS:
            levels = enumerate((2 + au % 4) * get_smile_labels(subject), start=1)
            write_rows(root / f"{subject}/{subject}_au{au}.txt", levels)
    return ["corpus.format=disfa", f"corpus.root={root}", "face.method=none"]


def write_bp4d(root):
    for subject in ["F001", "F002", "F003", "F004", "F005", "F006", "F007", "M001", "M002"]:
        labels = list(enumerate(get_smile_labels(subject), start=1))
        write_video(root / f"{subject}_T1.avi", get_smile_labels(subject))
        rows = [
            [frame, *(label if au in BP4D_AUS else 9 for au in range(1, 40))]
            for frame, label in labels
        ]
        write_rows(root / f"AUCoding/{subject}_T1.csv", [range(40), *rows])
        levels = [[frame, 4 * label] for frame, label in labels]
        write_rows(root / f"Int/AU12/{subject}_T1_AU12.csv", levels)
    return ["corpus.format=bp4d", f"corpus.root={root}", "face.method=none"]


def parse_parameters(*assignments):
    return Parameters(**parse_assignments(",".join(assignments), Parameters))


def split_corpus(experiment):
    corpus = experiment.clean_labels(experiment.read_corpus(None))
    return corpus, experiment.split_subjects(corpus)


def test_train_au_runs_on_the_published_folds(kedro_run, data_dir, tmp_path):
    settings = ["training.epochs=8", "au.temporal_epochs=1", "au.model.stride=8"]
    settings += ["au.precision=float32", *write_disfa(tmp_path)]
    output = kedro_run("train_au", data_dir, *settings, base=SMALL)
    metrics, card = output.metrics, ModelDirectory.read(output.model_directory).card
    assert "subjects, not 27" in output
    assert "FMAE-IAT" not in output
    assert len(metrics["test"]) == 8 + 1
    assert metrics["test"]["mean"]["auc"] > 0.9
    assert metrics["intensity"]["mean"]["r"] > 0.6
    assert output.mlflow_run.data.metrics["test_icc"] == metrics["intensity"]["mean"]["icc"]
    assert len(card.seen_people) == metrics["test_subjects"]
    assert not card.outputs.per_person_baseline


def test_train_au_takes_the_standard_labels_and_folds_of_bp4d(store, tmp_path):
    experiment = AuExperiment(parse_parameters(*write_bp4d(tmp_path)), store, "train_au")
    corpus, splits = split_corpus(experiment)
    assert corpus.label_names == [f"AU{au:02d}" for au in BP4D_AUS]
    assert (splits.method, len(splits.final.train)) == ("the 3 published folds", 9)


def test_train_au_starts_from_a_model_and_never_tests_its_subjects(
    kedro_run, data_dir, store, tmp_path, capsys
):
    settings = ["au.model.temporal=false", "au.precision=float32", "au.augmentation.zoom=0"]
    settings += ["training.epochs=4", "training.batch_size=16"]
    first = kedro_run("train_au", data_dir, *settings, "corpus.aus=AU12")
    parent = f"au.start_from={first.model_directory}"
    settings = ["training.learning_rate=0.0000001", "training.epochs=1", "corpus.aus=AU04 AU12"]
    output = kedro_run("train_au", data_dir, *settings, parent, "au.per_person_baseline=true")
    assert "Per-person baseline" in output
    assert output.metrics["test"]["AU12"]["auc"] > first.metrics["test"]["AU12"]["auc"] - 0.05 > 0.7

    layouts.write_table(tmp_path / "lab")
    lab = ["corpus.format=table", f"corpus.root={tmp_path}/lab", "face.method=none"]
    child = kedro_run(
        "train_au", data_dir, *lab, "training.epochs=1", base=[parent]
    ).model_directory
    child_card, parent_card = (
        ModelDirectory.read(path).card for path in (child, first.model_directory)
    )
    assert set(child_card.seen_people) > set(parent_card.seen_people)
    parameters = parse_parameters(*lab, f"au.start_from={child}", "split.test_share=0.9")
    _, splits = split_corpus(AuExperiment(parameters, store, "train_au"))
    assert "tuned on 5 of the subjects" in capsys.readouterr().err
    assert len(splits.final.test) == 1
    output = kedro_run("train_au", data_dir, "au.start_from=expression", *lab, fails=True)
    assert "another backbone" in output


def test_train_emote_searches_within_each_fold(kedro_run, data_dir, tmp_path):
    settings = ["training.epochs=3", "emote.kernel=4", "emote.search.trials=2", "split.folds=2"]
    settings += ["emote.search.kernel=3 3", "emote.neutral_dropped=0.5", *write_bp4d(tmp_path)]
    output = kedro_run("train_emote", data_dir, *settings, base=SMALL)
    metrics, card = output.metrics, ModelDirectory.read(output.model_directory).card
    assert metrics["inflation"]["by_subject"] == metrics["test"]["mean"]
    assert "Split by frame" not in output
    assert "Inflation" in output
    assert metrics["test"]["mean"]["2afc"] > 0.8
    assert metrics["intensity"]["mean"]["r"] > 0.5
    trials = [run.data for run in get_child_runs(data_dir, output.mlflow_run)]
    assert sorted(trial.params["kernel"] for trial in trials) == ["3"] * 3 + ["4"] * 3
    assert all("validation_qda_f1" in trial.metrics for trial in trials)
    search = pd.read_csv(output.report_directory / "tables/search.csv")
    best = search.loc[search.groupby("Fold")["Validation F1"].idxmax()]
    assert (best["Chosen"] == "yes").all()
    assert card.training["kernel"] == best.set_index("Fold").loc["final", "Kernel"]


def test_emote_under_the_protocol_of_the_post(kedro_run, data_dir, tmp_path):
    settings = [
        "training.epochs=1",
        "emote.kernel=3",
        "emote.search.trials=1",
        "emote.protocol=post",
    ]
    output = kedro_run("train_emote", data_dir, *settings, *write_disfa(tmp_path), base=SMALL)
    assert output.metrics["inflation"]["by_frame"] == output.metrics["test"]["mean"]
    assert "Split by frame" in output


def test_emote_from_disfa_is_tested_on_ck_plus_alone(store, tmp_path):
    layouts.write_ck_plus(tmp_path / "ck")
    corpus = [*write_disfa(tmp_path / "disfa"), f"corpus.test_on.ck_plus.root={tmp_path}/ck"]
    _, splits = split_corpus(EmoteExperiment(parse_parameters(*corpus), store, "train_emote"))
    assert {subject.split("/")[0] for subject in splits.final.test} == {"ck_plus"}
    parameters = parse_parameters(*corpus, "emote.protocol=post", "split.fold=1")
    with pytest.raises(InputError, match="splits by frame"):
        split_corpus(EmoteExperiment(parameters, store, "train_emote"))


def test_more_trials_extend_the_same_search(store):
    few, many = (
        EmoteExperiment(
            parse_parameters(f"emote.search.trials={count}"), store, "train_emote"
        ).sample_trials()
        for count in (3, 200)
    )
    assert many[:3] == few
    samples = pd.DataFrame(many[1:])
    assert set(samples["kernel"]) == set(range(3, 9))
    assert samples["learning_rate"].between(1e-7, 1e-4).all()
    assert samples["batch_size"].between(4, 128).all()


def test_train_expression_reports_its_confusions(kedro_run, data_dir, tmp_path):
    root = generate_expressions(tmp_path / "faces", 5)
    corpus = ["corpus.format=ck_plus", f"corpus.root={root}", "face.method=foreground"]
    settings = ["training.epochs=1", "split.folds=2", "split.fold=1", "model.precision=float32"]
    output = kedro_run("train_expression", data_dir, *corpus, *settings, base=SMALL)
    metrics = output.metrics
    assert sum(metrics["classes"]["confusion"]["happy"].values()) == metrics["test_subjects"]
    assert (output.report_directory / "figures/confusion.svg").is_file()


def test_train_deep_svm_leaves_one_subject_out_on_the_sample(kedro_run, data_dir):
    settings = [
        "svm.c=10",
        "svm.kernels=linear rbf",
        "svm.model.layers=3 4",
        "svm.croppings=viola_jones foreground",
    ]
    output = kedro_run("train_deep_svm", data_dir, *settings, base=SMALL[:1])
    metrics, rows = output.metrics, output.predictions.query("split == 'test'")
    assert metrics["split"] == "leave one subject out"
    assert rows.groupby("fold")["subject"].nunique().tolist() == [1] * 12
    assert set(rows["frame"]) == {2}
    truth, predicted = (
        rows[rows[name] == 1].set_index("clip")["label"] for name in ("truth", "predicted")
    )
    expected = balanced_accuracy_score(truth, predicted.reindex(truth.index))
    assert metrics["classes"]["mean_class_accuracy"] == pytest.approx(expected)
    assert expected > 0.4
    sweep = pd.read_csv(output.report_directory / "tables/sweep.csv")
    assert len(sweep.query("Cropping == 'foreground'")) == 2 * 3  # layers, and classifiers
    assert sweep["Chosen by folds"].sum() == 13
