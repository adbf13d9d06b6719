"""An example node: `kedro run --pipeline=analyze_errors`, after `train_lstm_rgb`."""

from typing import Any

import pandas as pd


def rank_subjects(report: dict[str, Any], settings: dict[str, Any]) -> pd.DataFrame:
    """Return the test subjects with the highest error rates in the latest report."""
    rows = report["predictions"].query("split == 'test'")
    error_rates = (rows["predicted"] != rows["truth"]).groupby(rows["subject"]).mean()
    return error_rates.nlargest(settings["subject_count"]).reset_index(name="error_rate")
