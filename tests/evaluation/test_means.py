"""Thresholds, the set of labels in a mean, and scores by corpus."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from fera_pipeline.evaluation.evaluator import compute_scores, evaluate_rows
from fera_pipeline.evaluation.intensity_scores import compute_intensity_scores
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.resampling import SubjectResampler
from fera_pipeline.evaluation.tables import build_score_table
from fera_pipeline.evaluation.thresholds import choose_threshold
from fera_pipeline.experiments.temporal.comparison import compare_with_first
from fera_pipeline.experiments.temporal.results import ExperimentRuns
from fera_pipeline.experiments.temporal.settings import CompareSettings
from fera_pipeline.models.failed_labels import describe_failed_labels
from fera_pipeline.models.outputs import Outputs


def build_rows(label, subjects_showing=8, skill=3.0, seed=0):
    """Return 20 test frames for each of 8 subjects, of whom the first few show `label`."""
    subject, frame = np.divmod(np.arange(160), 20)
    truth = (frame % 2 * (subject < subjects_showing)).astype(int)
    margin = skill * (truth - 0.5) + np.random.default_rng(seed).normal(size=160)
    columns = {"clip": subject, "subject": subject, "frame": frame, "truth": truth}
    rows = pd.DataFrame(columns).assign(label=label, fold=1 + subject // 4, split="test")
    return rows.assign(score=1 / (1 + np.exp(-margin)), predicted=(margin > 0).astype(int))


def run_evaluation(rows, corpus_by_clip=()):
    provenance = Provenance("a + b", "given", "", "", [], (), dict(corpus_by_clip))
    return evaluate_rows("", provenance, rows, pd.DataFrame(), Outputs(), {})


@pytest.mark.parametrize(
    ("positive_counts", "expected"),
    [([], 0.5), ([9], 0.402), ([9, 9], 0.337), ([900, 1, 1], 0.402), ([9] * 96, 0.03)],
)
def test_a_threshold_leaves_one_half_as_more_subjects_show_the_label(positive_counts, expected):
    positives = np.repeat(np.arange(len(positive_counts)), positive_counts)
    rows = pd.concat(
        [
            pd.DataFrame({"subject": positives, "truth": 1, "score": 0.02}),
            pd.DataFrame({"subject": np.arange(100), "truth": 0, "score": 0.0}),
        ]
    )
    assert choose_threshold(rows) == pytest.approx(expected, abs=0.001)


def test_a_label_without_positives_is_undefined_and_is_named_beside_the_mean():
    common = build_rows("AU12")
    rows = pd.concat([build_rows("AU09", subjects_showing=0), common], ignore_index=True)
    rows["label"] = pd.Categorical(rows["label"], ["AU09", "AU12", "AU99"])
    evaluation = run_evaluation(rows)
    rare, mean = evaluation.test["AU09"], evaluation.test["mean"]
    assert (rare["f1"], rare["f1_interval"], rare["baseline_f1"]) == (None, None, None)
    assert mean["f1"] == pytest.approx(f1_score(common["truth"], common["predicted"]))
    assert mean["auc"] == pytest.approx(roc_auc_score(common["truth"], common["score"]))
    assert mean["baseline_f1"] == pytest.approx(2 / 3)
    assert mean["f1_interval"] == evaluation.test["AU12"]["f1_interval"]
    assert build_score_table(evaluation.test)["Leaves out"].tolist() == ["", "", "AU09, AU99"]
    assert evaluation.notices[0].startswith("The mean leaves out AU09, AU99")


def test_every_resample_and_fold_averages_the_same_labels():
    rows = pd.concat([build_rows("AU09", 1, skill=0), build_rows("AU12")], ignore_index=True)
    draws = SubjectResampler(rows["subject"]).resample_scores(rows, ["AU09", "AU12"])
    for metric in ("f1", "auc", "baseline_f1"):
        expected = (draws["AU09"][metric] + draws["AU12"][metric]) / 2
        assert np.isnan(expected).any()
        np.testing.assert_allclose(draws["mean"][metric], expected)
    by_fold = run_evaluation(rows).by_fold
    assert [by_fold[number]["mean"]["f1"] is None for number in (1, 2)] == [False, True]


def test_a_constant_intensity_estimate_counts_as_zero_in_the_mean():
    truth = np.arange(24) % 6
    rows = pd.DataFrame({"subject": np.arange(24) // 6, "truth": truth, "estimate": truth})
    parts = {"AU01": rows, "AU02": rows.assign(estimate=0), "AU04": rows.assign(truth=0)}
    mean = compute_intensity_scores(pd.concat(parts, names=["label"]).reset_index("label"))["mean"]
    assert (mean["r"], mean["mae"]) == pytest.approx((0.5, 1.25))
    assert mean["left_out"] == ["AU04"]


@pytest.mark.parametrize(("subjects_showing", "expected"), [(0, "no clear"), (1, "too few")])
def test_a_rare_label_cannot_make_a_comparison_find_a_difference(subjects_showing, expected):
    def build_trials(code, rare_rows):
        rows = pd.concat([rare_rows, build_rows("AU12")]).assign(replica=1)
        return ExperimentRuns(code, "", pd.DataFrame(), rows, None)

    noisy, perfect = (build_rows("AU09", subjects_showing, skill) for skill in (0, 50))
    scores = compare_with_first(
        list(map(build_trials, ("E1", "E2"), (noisy, perfect), strict=True))
    )
    verdicts = scores.query("label == 'mean' and experiment == 'E2'")["verdict"]
    assert verdicts.str.startswith(expected).tolist() == [True, True]


def test_each_test_corpus_is_scored_alone():
    rows = pd.concat([build_rows("AU12")[:80], build_rows("AU12", skill=0)[80:]])
    evaluation = run_evaluation(rows, enumerate("aaaabbbb"))
    assert evaluation.predictions["corpus"].tolist() == ["a"] * 80 + ["b"] * 80
    for name, part in zip("ab", (rows[:80], rows[80:]), strict=True):
        scores = evaluation.build_metrics()["corpora"][name]
        assert scores["mean"]["auc"] == pytest.approx(roc_auc_score(part["truth"], part["score"]))
    assert len(evaluation.build_corpus_tables()) == 2


def test_labels_that_failed_their_test_are_named():
    rows = [
        build_rows("AU01", subjects_showing=0),
        build_rows("AU02", skill=0),
        build_rows("AU04").assign(predicted=1),
        build_rows("AU12"),
    ]
    reasons = describe_failed_labels(compute_scores(pd.concat(rows)))
    assert list(reasons) == ["AU01", "AU02", "AU04"]
    assert "untested" in reasons["AU01"]
    assert "not clearly above chance" in reasons["AU02"]
    assert "F1 of 0.67 is no better than the 0.67" in reasons["AU04"]


def test_experiment_codes_are_read_in_either_case():
    assert CompareSettings(experiments="e1 E3").experiments == ("E1", "E3")
