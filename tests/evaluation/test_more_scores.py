"""2AFC, intensities and classes, against independent computations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix

from fera_pipeline.evaluation.class_scores import compute_class_scores
from fera_pipeline.evaluation.evaluator import compute_scores
from fera_pipeline.evaluation.intensity_scores import compute_intensity_scores
from fera_pipeline.evaluation.predictions import apply_thresholds


def test_2afc_is_the_share_of_pairs_put_in_order():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 80)
    scores = (truth + rng.integers(0, 4, 80)) / 4
    rows = pd.DataFrame({"truth": truth, "score": scores, "predicted": scores > 0.5})
    rows = rows.assign(label="AU12", subject=rng.integers(0, 6, 80))
    pairs = product(scores[truth == 1], scores[truth == 0])
    expected = np.mean([1 if a > b else 0.5 if a == b else 0 for a, b in pairs])
    assert compute_scores(rows)["AU12"]["2afc"] == pytest.approx(expected)


def compute_icc_3_1(ratings):
    """Shrout and Fleiss's, from the two-way analysis of variance of (targets, raters)."""
    targets, raters = ratings.shape
    centred = ratings - ratings.mean()
    between = raters * (centred.mean(axis=1) ** 2).sum() / (targets - 1)
    residuals = centred - centred.mean(axis=1, keepdims=True) - centred.mean(axis=0)
    error = (residuals**2).sum() / ((targets - 1) * (raters - 1))
    return (between - error) / (between + (raters - 1) * error)


def test_intensity_scores():
    published = [
        [9, 2, 5, 8],
        [6, 1, 3, 2],
        [8, 4, 6, 8],
        [7, 1, 2, 6],
        [10, 5, 6, 9],
        [6, 2, 4, 7],
    ]
    assert compute_icc_3_1(np.array(published)) == pytest.approx(0.71, abs=0.005)
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 6, 200)
    estimate = (0.5 * truth + 1 + rng.normal(0, 0.5, 200)).clip(0, 5)
    estimate[:10] = 0
    rows = pd.DataFrame({"truth": truth, "estimate": estimate, "subject": np.arange(200) % 8})
    rows.loc[:9, "estimate"] = np.nan  # no face
    actual = compute_intensity_scores(rows.assign(label="AU12"))["AU12"]
    assert actual["icc"] == pytest.approx(compute_icc_3_1(np.column_stack([truth, estimate])))
    assert actual["r"] == pytest.approx(pearsonr(truth, estimate).statistic)
    assert actual["mae"] == pytest.approx(np.abs(truth - estimate).mean())
    assert actual["icc_interval"][0] < actual["icc"] < actual["icc_interval"][1]


@pytest.mark.filterwarnings("ignore:y_pred contains")
def test_class_scores_count_a_frame_without_a_face_as_wrong():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 60, p=[0.6, 0.3, 0.1])
    scores = rng.random((60, 3)) + 0.4 * np.eye(3)[truth]
    predicted = np.where(np.arange(60) < 5, 3, scores.argmax(axis=1))
    scores[:5] = np.nan
    clips = np.repeat(np.arange(60), 3)
    rows = pd.DataFrame({"clip": clips, "subject": clips % 7, "frame": 0, "score": scores.ravel()})
    rows = rows.assign(label=pd.Categorical([*"abc"] * 60), truth=np.eye(3)[truth].ravel())
    actual = compute_class_scores(apply_thresholds(rows, {}, 1, "test", exclusive=True))
    assert actual["accuracy"] == pytest.approx(accuracy_score(truth, predicted))
    assert actual["mean_class_accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))
    counts = pd.DataFrame(actual["confusion"]).T.to_numpy()
    assert counts.tolist() == confusion_matrix(truth, predicted)[:3].tolist()
