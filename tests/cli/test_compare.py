import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import ttest_rel
from sklearn.metrics import f1_score

from fera_pipeline.cli.compare import compare
from fera_pipeline.core.errors import InputError
from tests.evaluation.support import build_predictions

LABELS = ("AU01", "AU12")


def write_run(directory, rows, seed, loss="bce"):
    directory.mkdir()
    rows.assign(split="test", fold=1).to_parquet(directory / "predictions.parquet")
    metrics = {"model": "LSTM", "settings": {"training.loss": loss, "seed": seed}}
    (directory / "metrics.json").write_text(json.dumps(metrics))
    return directory


def run_compare(*arguments):
    result = CliRunner().invoke(compare, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_seeds_are_grouped_into_a_table_with_paired_differences(tmp_path):
    methods = {
        loss: [build_predictions(seed + 9 * skill, 20, skill, LABELS) for seed in range(3)]
        for loss, skill in (("bce", 1), ("focal_2%", 2))
    }
    runs = [
        write_run(tmp_path / f"{loss}{seed}", rows.sample(frac=1, random_state=seed), seed, loss)
        for loss, replicas in methods.items()
        for seed, rows in enumerate(replicas)
    ]
    output = run_compare(*runs, "--out", tmp_path / "out")
    assert "training.loss=focal_2% is better by +0." in output

    def compute_f1(rows):
        return f1_score(rows["truth"], rows["predicted"])

    au12 = [[rows[rows["label"] == "AU12"] for rows in replicas] for replicas in methods.values()]
    f1 = np.array([list(map(compute_f1, replicas)) for replicas in au12])
    cell = f"{f1[1].mean():.3f} ± {f1[1].std(ddof=1):.3f}"
    table = pd.read_csv(tmp_path / "out/tables/f1.csv")
    assert list(table) == ["Method", "Seeds", *LABELS, "Mean"]
    assert (table["AU12"][1], table["Seeds"][1]) == (cell, 3)
    assert r"LSTM, training.loss=focal\_2\% & 3" in (tmp_path / "out/tables/f1.tex").read_text(
        "utf-8"
    )
    scores = pd.read_csv(tmp_path / "out/tables/scores.csv")
    actual = scores.query("label == 'AU12' and metric == 'f1'").iloc[1]
    assert actual["difference"] == pytest.approx(f1[1].mean() - f1[0].mean())
    by_subject = [pd.concat(replicas).groupby("subject").apply(compute_f1) for replicas in au12]
    expected = ttest_rel(by_subject[1], by_subject[0]).confidence_interval()
    assert [actual["difference_low"], actual["difference_high"]] == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize(
    ("edit", "seed", "message"),
    [
        (lambda rows: rows[1:], 1, "test frames .* differ.* 1 of 640 rows"),
        (lambda rows: rows.assign(truth=1 - rows["truth"]), 1, "test frames .* differ"),
        (lambda rows: rows[rows["label"] == "AU12"], 1, "such as AU01="),
        (lambda rows: rows, 0, "same method with the same seed"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(tmp_path, edit, seed, message):
    rows = build_predictions(labels=LABELS)
    runs = write_run(tmp_path / "a", rows, 0), write_run(tmp_path / "b", edit(rows), seed)
    with pytest.raises(InputError, match=message):
        run_compare(*runs, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_names_override_the_grouping_and_older_reports_are_read(tmp_path):
    runs = [write_run(tmp_path / str(seed), build_predictions(seed), seed) for seed in range(3)]
    for run, rate in zip(runs, (0.1, 0.1, 0.2), strict=True):
        (run / "metrics.json").write_text('{"model": "CNN"}')
        (run / "tables").mkdir()
        settings = f'Group,Values\ntraining,"epochs=3, rate={rate}"\nseed,{run.name}\n'
        (run / "tables/settings.csv").write_text(settings)
    for names, expected in (
        ("", {"CNN, training.rate=0.1": 2, "CNN, training.rate=0.2": 1}),
        ("ab", {"a": 2, "b": 1}),
        ("abb", {"a": 1, "b": 2}),
    ):
        out = tmp_path / f"out{names}"
        run_compare(*runs, "--out", out, *(f"--name={name}" for name in names))
        assert json.loads((out / "metrics.json").read_bytes())["seed_counts"] == expected
