"""Dyads: planted lags, unrelated partners, and a plain loop as the oracle."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

from fera_pipeline.core.errors import InputError
from fera_pipeline.studies.cross_correlation import Windows, correlate_windows
from fera_pipeline.studies.methods import format_methods
from fera_pipeline.studies.wording import list_synchrony_findings
from tests.studies.support import make_rows, summarize_scores, write_result

HEADER = "video,participant,dyad,role,offset\n"


def make_signal(seed, length=900):
    return 0.5 + 0.4 * gaussian_filter1d(np.random.default_rng(seed).normal(size=length), 6)


def make_manifest(dyad_count, offset=0):
    rows = (f"a{n},A{n},d{n},host,0\nb{n},B{n},d{n},guest,{offset}\n" for n in range(dyad_count))
    return HEADER + "".join(rows)


def test_each_window_and_lag_equals_pearson_on_the_shared_samples():
    first, second = make_signal(0, 90), make_signal(1, 90)
    first[20:26], second[50:66], first[:10] = np.nan, np.nan, 0.5
    actual = correlate_windows(first, second, Windows(20, 7, 4))
    assert actual.shape == (10, 9)
    for (window, column), correlation in np.ndenumerate(actual):
        start, lag = 7 * window, column - 4
        a, b = first[start + max(-lag, 0) :][:20], second[start + max(lag, 0) :][:20]
        assert correlation == pytest.approx(
            pd.Series(a).corr(pd.Series(b), min_periods=10), nan_ok=True
        )


def test_a_planted_lag_is_found_across_two_cameras_with_a_gap(tmp_path):
    scores = {f"a{n}": make_signal(n) for n in range(5)}
    for n in range(5):  # the guest follows by 1.2 s, on a camera that started 3 s earlier
        scores[f"b{n}"] = 0.7 * np.roll(scores[f"a{n}"], 42) + 0.3 * make_signal(n + 50)
    scores["b0"][100:120] = np.nan
    summary = summarize_scores(tmp_path, scores, manifest=make_manifest(5, offset=3))
    assert summary.synchrony["peak_lag"].tolist() == pytest.approx([1.2] * 5, abs=0.11)
    assert summary.synchrony["leader"].tolist() == [f"A{n}" for n in range(5)]
    assert (summary.synchrony_tests["p_holm"] < 0.05).all()
    assert "the first partner leads by 1.2 s" in list_synchrony_findings(summary)[0]
    assert "windows of 30 s with a step of 10 s and lags of up to 5 s" in format_methods(summary)
    gap = summary.dyad_series.loc[summary.dyad_series["AU12_b"].isna(), "second"]
    assert (gap.min(), gap.max()) == (7, 8.9)


def test_partners_who_only_share_a_stimulus_show_no_synchrony(tmp_path):
    names = [f"{letter}{n}" for n in range(8) for letter in "ab"]
    scores = {name: (make_signal(99) + make_signal(seed)) / 2 for seed, name in enumerate(names)}
    tests = summarize_scores(tmp_path, scores, manifest=make_manifest(8)).synchrony_tests
    assert tests.set_index("measure")["real"]["peak_r"] > 0.3
    assert (tests["p_value"] > 0.05).all()


def test_one_dyad_in_one_picture_stands_beside_time_shifts(tmp_path):
    left, right = make_rows(np.roll(make_signal(0), 8)), make_rows(make_signal(0), face_id=1, x=99)
    write_result(tmp_path / "results", "a", left, right)
    manifest = "video,participant,dyad,face_id\na,L,d,left\na,R,d,right\n"
    row = summarize_scores(tmp_path, {}, manifest=manifest).synchrony.iloc[0]
    assert row[["peak_lag", "leader", "surrogates"]].tolist() == [-0.8, "R", "time shift"]
    assert row["p_value"] == 1 / 8  # 90 s hold eight ranges of lags, and the true one is highest


def test_clips_shorter_than_a_window_with_its_lags_are_refused(tmp_path):
    scores = {"a0": make_signal(0, 340), "b0": make_signal(1, 900)}
    with pytest.raises(InputError, match="needs 35 s, and no dyad shares over 34 s"):
        summarize_scores(tmp_path, scores, manifest=make_manifest(1))
