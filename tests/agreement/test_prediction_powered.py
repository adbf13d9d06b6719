import numpy as np
import pytest
from scipy import stats

from benchmarks.correction import measure_coverage
from fera_pipeline.studies.agreement.prediction_powered import (
    Cells,
    estimate_difference,
    estimate_share,
)


def test_corrected_intervals_cover_the_truth_and_beat_the_coded_sample():
    table = measure_coverage(1000, is_enriched=False)
    assert table.loc["corrected", "coverage"].between(0.93, 0.97).all()
    assert (table.loc["model alone", "coverage"] < 0.8).all()
    assert (table.loc["corrected", "width"] < table.loc["coded sample alone", "width"]).all()


def test_separate_groups_get_welchs_test():
    rng = np.random.default_rng(0)
    first, second = (Cells(rng.random(n), np.ones(n), np.full(n, 0.1)) for n in (5, 9))
    expected = stats.ttest_ind(first.prediction, second.prediction, equal_var=False)
    assert estimate_difference(first, second, is_paired=False).p_value == pytest.approx(
        expected.pvalue
    )


def test_uncoded_participants_get_the_mean_error_and_one_coded_gives_no_interval():
    cells = Cells(*np.array([[0.2, 0.4], [1, 0], [-0.1, 0]]))
    assert estimate_share(cells).value == pytest.approx(0.2)
    assert np.isnan(estimate_share(cells).interval).all()
