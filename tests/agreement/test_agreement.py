"""`fera agreement`, against scikit-learn, pingouin and plain loops."""

import json

import numpy as np
import pandas as pd
import pingouin
import pytest
from click.testing import CliRunner
from sklearn.metrics import cohen_kappa_score, confusion_matrix, f1_score

from fera_pipeline.cli.agreement import agreement
from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.subjects import compute_person_fingerprints
from fera_pipeline.results.reader import open_result
from fera_pipeline.studies.agreement.comparison import compute_agreement
from tests.agreement.support import generate_truth, write_labels, write_result
from tests.corpora.layouts import write_eaf
from tests.corpora.writing import write_video


def compute_reference_iccs(first, second):
    table = (
        pd.DataFrame({"a": list(first), "b": list(second)}).melt(ignore_index=False).reset_index()
    )
    return pingouin.intraclass_corr(table, "index", "variable", "value")["ICC"].to_numpy()[1:3]


@pytest.mark.parametrize("rate_ratio", [1, 2])
def test_figures_equal_the_libraries_with_unknowns_and_partial_overlap(tmp_path, rate_ratio):
    rng, coded, pairs = np.random.default_rng(0), {}, []
    for index in range(6):
        name, frame_count = f"P{index // 2}_{index}", 22 + index
        levels = generate_truth(rng, frame_count, 0.5, 2) * rng.integers(1, 6, frame_count)
        levels = np.where(rng.random(frame_count) < 0.1, np.nan, levels)
        levels[:3] = np.nan
        coded[name] = {"AU12": levels}
        write_video(tmp_path / f"coded/{name}.mp4", [0] * frame_count)
        truth = levels.repeat(rate_ratio)[:-5]
        intensities = (np.nan_to_num(truth) + rng.normal(0.3, 1, len(truth))).clip(0, 5).round(2)
        intensities[rng.random(len(truth)) < 0.1] = np.nan
        columns = {"AU12": intensities / 5 + 0.2, "AU12_r": intensities}
        write_result(tmp_path / f"results/{name}.csv", columns, 25 * rate_ratio)
        pairs.append(pd.DataFrame({"video": name, "a": truth, "b": intensities}).dropna())
    write_labels(tmp_path / "coded/labels.csv", coded)
    pairs = pd.concat(pairs, ignore_index=True)
    pairs = pairs.assign(first=pairs["a"] > 0, second=pairs["b"] / 5 + 0.2 >= 0.5)
    decisions = pairs["first"], pairs["second"]

    result = compute_agreement(tmp_path / "results", tmp_path / "coded")
    row = result.labels.loc["AU12"]
    assert result.reference == tmp_path / "coded"
    counts = row.filter(regex="(true|false)_").tolist()
    assert counts == confusion_matrix(*decisions).ravel().tolist()
    assert row["kappa"] == pytest.approx(cohen_kappa_score(*decisions))
    assert row["f1"] == pytest.approx(f1_score(*decisions))
    assert row["kappa_low"] < row["kappa"] < row["kappa_high"]
    expected = compute_reference_iccs(pairs["a"], pairs["b"])
    assert row[["intensity_icc2", "intensity_icc3"]].tolist() == pytest.approx(expected)
    totals = pairs.groupby("video")[["first", "second"]].sum()
    expected = compute_reference_iccs(totals["first"], totals["second"])
    assert row[["trial_icc2", "trial_icc3"]].tolist() == pytest.approx(expected)
    by_participant = pairs.groupby(pairs["video"].str[:2])
    expected = [cohen_kappa_score(rows["first"], rows["second"]) for _, rows in by_participant]
    assert result.participants["kappa"].tolist() == pytest.approx(expected)


def test_events_match_one_to_one_and_undefined_figures_stay_empty(tmp_path):
    for name, text in (("a", "1110011111111000110000000"), ("b", "1100001110011110000001100")):
        columns = {"smile": list(map(int, text)), "AU04": 0}
        write_labels(tmp_path / name / "labels.csv", {"P1": columns})
    output = CliRunner().invoke(agreement, [str(tmp_path / "a"), str(tmp_path / "b"), "--json"])
    labels = json.loads(output.stdout)["labels"]
    assert [labels["AU04"][name] for name in ("kappa", "f1", "frame_count")] == [None, None, 25]
    names = ["event_recall", "event_precision", "onset_bias"]
    assert [labels["smile"][name] for name in names] == pytest.approx([2 / 3, 2 / 4, 0.04])
    assert labels["smile"]["kappa_low"] is None


def test_a_tolerance_forgives_a_shift_and_is_shown_beside_chance(tmp_path):
    truth = generate_truth(np.random.default_rng(1), 3000)
    truth[:5] = truth[-5:] = 0
    write_labels(tmp_path / "a/labels.csv", {"P1": {"AU12": truth}})
    write_labels(tmp_path / "b/labels.csv", {"P1": {"AU12": np.roll(truth, 3)}})
    row = compute_agreement(tmp_path / "a", tmp_path / "b", tolerance=0.12).labels.loc["AU12"]
    assert row["kappa"] == pytest.approx(cohen_kappa_score(truth, np.roll(truth, 3)))
    assert row["tolerant_kappa"] == 1
    assert row["onset_bias"] == pytest.approx(0.12)
    assert 0.15 < row["chance_kappa"] < 0.5


def test_thresholds_are_judged_on_other_participants_and_trained_ones_are_flagged(tmp_path):
    rng, coded, scores = np.random.default_rng(2), {}, {}
    for name in ("P1", "P2", "P3", "P4", "P5"):
        coded[name] = {"AU12": generate_truth(rng, 200)}
        coded[name]["AU12"][:100] |= name == "P5"
        scores[name] = 0.1 + 0.2 * coded[name]["AU12"] + rng.uniform(0, 0.15, 200)
        scores[name] += 0.3 * (name == "P4")
        write_result(tmp_path / f"results/{name}.csv", {"AU12": scores[name]})
    write_labels(tmp_path / "labels.csv", coded)
    record = open_result(tmp_path / "results/P5.csv").record
    record.files = [".csv", ".events.csv", ".report.html"]
    record.producers["fera_pipeline"].seen_people = compute_person_fingerprints(["own/p5"])
    (tmp_path / "results/P5.fera.json").write_text(record.model_dump_json())

    arguments = [tmp_path / "labels.csv", tmp_path / "results", "--out", tmp_path / "out"]
    output = CliRunner().invoke(agreement, list(map(str, arguments)), catch_exceptions=False)
    assert "trained on P5" in output.stderr
    figures = json.loads((tmp_path / "out/metrics.json").read_text())["labels"]["AU12"]
    assert 0.25 <= figures["suggested_threshold"] <= 0.3
    truth = np.concatenate([coded[name]["AU12"] for name in ("P1", "P2", "P3", "P4")])
    held_out = np.append(truth[:600], np.ones(200))  # the others' threshold is too low for P4
    assert figures["suggested_kappa"] == pytest.approx(cohen_kappa_score(truth, held_out))
    page = (tmp_path / "out/report.html").read_text()
    assert "suits these videos better" in page
    assert "../results/P5.report.html#t=" in page


def test_two_coders_in_one_file_are_kept_apart(tmp_path):
    tiers = {"coded": [(0, 400, "")], "happy@ann": [(0, 200, "")], "happy@ben": [(80, 280, "")]}
    (tmp_path / "coded").mkdir()
    write_eaf(tmp_path / "coded/a.eaf", tiers, "a.mp4", "P1")
    write_result(tmp_path / "results/a.csv", {"happy": [1] * 5 + [0] * 7})
    row = compute_agreement(tmp_path / "coded", tmp_path / "results").labels.loc["happy"]
    assert row[["frame_count", "kappa", "second_coder_kappa"]].tolist() == pytest.approx(
        [10, 1, 0.2]
    )
    between = compute_agreement(tmp_path / "coded", tmp_path / "coded").labels
    assert between.at["happy", "kappa"] == pytest.approx(0.2)


def test_a_video_of_the_same_name_in_another_participants_directory_is_not_paired(tmp_path):
    write_labels(tmp_path / "coded/labels.csv", {"P1/take": {"AU12": [0, 1, 0]}})
    write_result(tmp_path / "results/P2/take.csv", {"AU12": [0, 1, 0]})
    with pytest.raises(InputError, match="share no coded frame"):
        compute_agreement(tmp_path / "coded", tmp_path / "results")
    with pytest.raises(InputError, match="AU04 is not in every input"):
        compute_agreement(tmp_path / "coded", tmp_path / "results", "au4")


def test_speakers_against_openface_equal_a_plain_join(real_data):
    root = real_data / "speakers"
    labels = pd.read_csv(root / "labels.csv").query("AU25 != 9")
    flags = pd.concat(
        pd.read_csv(path, skipinitialspace=True).query("success == 1").assign(stem=path.stem)
        for path in root.glob("openface/*.csv")
    )
    labels = labels.assign(
        stem=labels["video"].str.extract(r"/(.*)\.")[0], frame=labels["frame"] + 1
    )
    joined = labels.merge(flags, on=["stem", "frame"])
    row = compute_agreement(root, root / "openface").labels.loc["AU25"]
    assert (row["frame_count"], row["participant_count"]) == (len(joined), 11)
    assert row["kappa"] == pytest.approx(cohen_kappa_score(joined["AU25"], joined["AU25_c"]))


def test_two_single_files_are_of_one_video(tmp_path):
    (tmp_path / "ann.csv").write_text("frame,AU12\n0,0\n1,1\n2,1\n3,0")
    (tmp_path / "ben.csv").write_text("Frame;au 12\n0;0\n1;1\n2;0\n3;0")
    result = compute_agreement(tmp_path / "ann.csv", tmp_path / "ben.csv")
    assert result.labels.at["AU12", "kappa"] == pytest.approx(0.5)
    assert "taken to be one video" in result.notices[0]
