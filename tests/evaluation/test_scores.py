import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as oracle

from fera_pipeline.evaluation.evaluator import compute_scores
from fera_pipeline.evaluation.metrics import compute_auc
from fera_pipeline.evaluation.resampling import SubjectResampler
from fera_pipeline.evaluation.sequences import compute_event_scores, compute_example_scores
from fera_pipeline.evaluation.thresholds import find_best_threshold
from fera_pipeline.experiments.temporal.comparison import (
    compare_with_first,
    compute_variable_effects,
    describe_conclusion,
)
from fera_pipeline.experiments.temporal.results import ExperimentRuns
from tests.evaluation.support import build_predictions


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_scores_match_scikit_learn(seed):
    rows = build_predictions(seed)
    truth, actual = rows["truth"], compute_scores(rows)["AU12"]
    assert actual["auc"] == pytest.approx(oracle.roc_auc_score(truth, rows["score"]))
    assert actual["auc"] == pytest.approx(compute_auc(truth.to_numpy(), rows["score"].to_numpy()))
    rates = oracle.precision_recall_fscore_support(truth, rows["predicted"], average="binary")
    assert [actual["precision"], actual["recall"], actual["f1"]] == pytest.approx(rates[:3])
    counts = oracle.confusion_matrix(truth, rows["predicted"]).ravel().tolist()
    assert [actual[name] for name in ("tn", "fp", "fn", "tp")] == counts
    assert actual["baseline_f1"] == pytest.approx(oracle.f1_score(truth, np.ones_like(truth)))


def test_a_resample_scores_like_the_subjects_drawn():
    rows = build_predictions()
    resampler = SubjectResampler(rows["subject"])
    draws = resampler.resample_scores(rows, ["AU12"])["AU12"]
    for index in (1, 2, 3):
        resample = rows.loc[
            rows.index.repeat(resampler.weights[index, rows["subject"]].astype(int))
        ]
        assert draws["auc"][index] == pytest.approx(
            oracle.roc_auc_score(resample.truth, resample.score)
        )
        assert draws["f1"][index] == pytest.approx(
            oracle.f1_score(resample.truth, resample.predicted)
        )


def test_intervals_cover_the_population_s_score_with_few_subjects():
    population = build_predictions(subject_count=2000, spread=0.7)
    population_auc = oracle.roc_auc_score(population["truth"], population["score"])
    samples = (build_predictions(seed, subject_count=8, spread=0.7) for seed in range(100))
    intervals = [compute_scores(rows)["AU12"]["auc_interval"] for rows in samples]
    assert 88 <= sum(low <= population_auc <= high for low, high in intervals) <= 99


def test_one_subject_has_no_interval_and_one_class_no_auc():
    actual = compute_scores(build_predictions(subject_count=1).assign(truth=0))["AU12"]
    assert (actual["f1_interval"], actual["auc"]) == (None, None)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_threshold_has_the_best_f1(seed):
    truth, scores = (
        build_predictions(seed, subject_count=1)[name].to_numpy() for name in ("truth", "score")
    )
    precision, recall, _ = oracle.precision_recall_curve(truth, scores)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert oracle.f1_score(truth, scores >= find_best_threshold(truth, scores)) == pytest.approx(
        best
    )


def test_example_based_scores_match_scikit_learn():
    rows = build_predictions(labels=("AU01", "AU04", "AU12"))
    truth, predicted = (
        rows[name].to_numpy().reshape(3, -1).T[1:] for name in ("truth", "predicted")
    )
    actual = compute_example_scores(rows.iloc[1:])  # the first frame now has an unknown label
    options = {"average": "samples", "zero_division": 1}
    assert actual["f1"] == pytest.approx(oracle.f1_score(truth, predicted, **options))
    assert actual["accuracy"] == pytest.approx(oracle.jaccard_score(truth, predicted, **options))
    assert actual["exact_match"] == pytest.approx(oracle.accuracy_score(truth, predicted))
    assert actual["hamming_loss"] == pytest.approx(oracle.hamming_loss(truth, predicted))


def test_onsets_and_flicker():
    truth, predicted = "001111000000000000001111000011", "000010100000000000000000000011"
    rows = pd.DataFrame({"truth": map(int, truth), "predicted": map(int, predicted)})
    rows = rows.assign(frame=rows.index, clip="a", label="AU12").drop(27)  # hides the last onset
    assert compute_event_scores(rows) == {
        "true_onsets": 2,
        "onsets_found": 0.5,
        "onset_precision": 0.5,
        "flicker": 1.0,
    }


def build_trials(skills, subject_count):
    def build_replicas(index, skill):
        runs = (
            build_predictions(10 * index + replica, subject_count, skill).assign(replica=replica)
            for replica in (1, 2, 3)
        )
        return pd.concat(runs)

    return [
        ExperimentRuns(f"E{index + 1}", "", pd.DataFrame(), build_replicas(index, skill), None)
        for index, skill in enumerate(skills)
    ]


def test_verdicts_follow_real_differences_only():
    scores = compare_with_first(build_trials([1, 1, 3, 0], subject_count=12))
    verdicts = scores.query("metric == 'auc'")["verdict"].tolist()[1:]
    assert verdicts == ["no clear difference", "better", "worse"]
    assert "the data support that motion helps (better than E1: E3;" in describe_conclusion(
        scores, "AU12"
    )
    assert "do not support" in describe_conclusion(
        compare_with_first(build_trials([1, 1], 12)), "AU12"
    )
    assert "Fewer than 5" in describe_conclusion(
        compare_with_first(build_trials([1, 3], 3)), "AU12"
    )


def test_a_variable_s_effect_averages_over_the_others():
    grid = [{"training.rate": rate, "model.units": units} for rate in "ab" for units in "xy"]
    columns = {f"validation_{name}": [1, 2, 5, 8] for name in ("f1", "auc", "tp", "tn", "fp", "fn")}
    history = pd.DataFrame(columns).assign(setting=range(4), best=True, replica=1)
    rate, units = compute_variable_effects(ExperimentRuns("E1", "", history, None, None), grid)
    assert (rate["F1"], rate["FP"], units["TP"]) == ("b (+5.000)", "a (-5.0)", "y (+2.0)")
