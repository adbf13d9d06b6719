"""`evaluate_predictions`, and what a model's report says."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.external import evaluate_predictions
from fera_pipeline.evaluation.held_out import pad_histories
from fera_pipeline.evaluation.saved_runs import compare_saved_runs, read_saved_runs
from tests.evaluation.support import build_predictions


def test_scores_by_label_subject_fold_and_view_match_scikit_learn():
    rows = build_predictions(labels=("AU01", "AU12"))
    rows = rows.assign(fold=1 + rows["subject"] % 2, view=rows["frame"] % 2)
    rows["score"] = 10 * rows["score"] - 9  # any scale, given `predicted`
    rows.loc[::7, "truth"] = np.nan
    rows.loc[::11, ["score", "predicted"]] = np.nan
    metrics = evaluate_predictions(rows).build_metrics()
    known = rows.dropna(subset="truth").fillna({"score": -99, "predicted": 0})
    au12 = known[known["label"] == "AU12"]
    cases = [
        (metrics["test"]["AU12"], au12),
        (metrics["folds"][2]["AU12"], au12[au12["fold"] == 2]),
        (metrics["views"]["1"]["AU12"], au12[au12["view"] == 1]),
    ]
    by_subject = known.groupby(["subject", "label"])
    cases += [
        (scores, by_subject.get_group((int(scores["subject"]), scores["label"])))
        for scores in metrics["subjects"]
    ]
    assert len(cases) == 19
    for actual, subset in cases:
        assert actual["f1"] == pytest.approx(f1_score(subset["truth"], subset["predicted"]))
        assert actual["auc"] == pytest.approx(roc_auc_score(subset["truth"], subset["score"]))
    assert metrics["left_out"][0]["frames"] == len(rows) - len(known)


def test_thresholds_come_from_validation_rows_alone():
    rows = build_predictions(skill=6).drop(columns="predicted")
    rows = rows.assign(
        score=rows["score"] / 2, split=np.where(rows["subject"] < 4, "validation", "test")
    )
    threshold = evaluate_predictions(rows).thresholds[1]["AU12"]
    assert 0.25 < threshold < 0.45
    flipped = rows.assign(truth=rows["truth"] ^ (rows["split"] == "test"))
    assert evaluate_predictions(flipped).thresholds[1]["AU12"] == threshold
    assert evaluate_predictions(rows.drop(columns="split")).thresholds == {1: {"AU12": 0.5}}
    overlapping = evaluate_predictions(rows.assign(subject=rows["subject"] % 4))
    assert overlapping.notices[0].startswith("Optimistic scores")


def test_exclusive_classes_are_recognised_and_compared_by_accuracy(tmp_path):
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(0, 3, 60), rng.dirichlet([1, 1, 1], 60)
    images = np.repeat(np.arange(60), 3)
    columns = {"label": ["happy", "sad", "fear"] * 60, "truth": np.eye(3)[truth].ravel()}
    rows = pd.DataFrame(columns).assign(clip=images, subject=images, frame=0, score=scores.ravel())
    evaluation = evaluate_predictions(rows, tmp_path / "guess", name="guess")
    expected = accuracy_score(truth, scores.argmax(axis=1))
    assert evaluation.build_metrics()["classes"]["accuracy"] == pytest.approx(expected)
    assert f"accuracy of {expected:.3f}" in evaluation.summary
    evaluate_predictions(rows.assign(score=rows["truth"]), tmp_path / "oracle", name="oracle")
    runs = [run for name in ("guess", "oracle") for run in read_saved_runs(tmp_path / name, name)]
    accuracy = compare_saved_runs(runs).metrics["scores"][-1]
    assert (accuracy["metric"], accuracy["verdict"]) == ("accuracy", "better")
    assert accuracy["difference"] == pytest.approx(1 - expected)


def test_a_spreadsheet_gives_the_same_scores(tmp_path):
    rows = build_predictions()
    text = rows.rename(columns=str.title).assign(Label="au 12").to_csv(sep=";", decimal=",")
    (tmp_path / "rows.csv").write_text(f"My model\n{text}", "utf-16")
    assert evaluate_predictions(tmp_path / "rows.csv").test == evaluate_predictions(rows).test


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: rows.drop(columns="subject"), "no column subject"),
        (lambda rows: rows.assign(truth=9), "truth=9"),
        (lambda rows: rows.assign(score="high"), "score=high"),
        (lambda rows: rows.assign(subject=None), "`subject` must be a value"),
        (lambda rows: rows.assign(split="val"), "train, validation or test"),
        (lambda rows: rows.assign(split="validation"), "no row with split=test"),
        (lambda rows: rows.assign(score=2).drop(columns="predicted"), "a probability"),
        (lambda rows: pd.concat([rows, rows]), "tested more than once"),
    ],
)
def test_a_bad_table_is_named(edit, message):
    with pytest.raises(InputError, match=message):
        evaluate_predictions(edit(build_predictions(frame_count=2)))


def test_a_report_opens_with_its_verdicts_and_its_worst_subject(tmp_path):
    good = build_predictions(skill=20, labels=("AU12",))
    good.loc[good["subject"] == 3, "predicted"] = 0
    useless = build_predictions(skill=20, labels=("a/b",), frame_count=6).assign(predicted=1)
    evaluate_predictions(pd.concat([good, useless]), tmp_path / "out", name="<ViT>")
    summary = json.loads((tmp_path / "out/metrics.json").read_bytes())["summary"]
    missed_count = good.query("subject == 3")["truth"].sum()
    assert "does not beat the trivial answer on a/b" in summary
    assert f"AU12 of subject 3, where it misses {missed_count} of {missed_count} present" in summary
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert page.index("On 8 test subjects, &lt;ViT&gt; has an F1") < page.index("<h2>")
    assert "AU12 (lip corner puller)" in page
    assert len(list(tmp_path.glob("out/figures/timeline_*"))) == 2
    with pytest.raises(InputError):
        evaluate_predictions(good, tmp_path / "out")


def test_a_fold_that_stopped_early_stays_in_the_mean_curve():
    history = pd.DataFrame({"fold": [1, 2, 2, 2], "epoch": [1, 1, 2, 3], "f1": [0.5, 1, 1, 1]})
    assert pad_histories(history, ["fold"]).groupby("epoch")["f1"].mean().tolist() == [0.75] * 3
