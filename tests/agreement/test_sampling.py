"""`fera sample-segments`, the coding of its files, and the corrected estimates."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from fera_pipeline.cli import agreement as commands
from fera_pipeline.core.errors import InputError
from fera_pipeline.studies.agreement import sampling
from fera_pipeline.studies.agreement.comparison import compute_agreement
from fera_pipeline.studies.agreement.correction import correct_study
from fera_pipeline.studies.agreement.sample_files import sample_segments
from fera_pipeline.studies.summary import summarize_study
from fera_pipeline.studies.trials import list_study_spans
from tests.agreement.support import code_sample, generate_truth, write_result
from tests.corpora.writing import read_test_corpus, write_video

STEMS = [f"P{index}_{condition}" for index in range(3) for condition in ("funny", "dull")]
FRAME_COUNT = 100
RNG = np.random.default_rng(0)
TRUTH = {stem: generate_truth(RNG, FRAME_COUNT, 0.4) for stem in STEMS}
SCORES = {stem: 0.3 * TRUTH[stem] + RNG.uniform(0, 0.7, 20).repeat(5) for stem in STEMS}


@pytest.fixture
def study(tmp_path):
    for stem in STEMS:
        write_result(
            tmp_path / f"results/{stem}.csv", {"AU12": SCORES[stem], "happy": SCORES[stem]}
        )
    rows = [f"{stem},{stem.replace('_', ',')}" for stem in STEMS]
    (tmp_path / "manifest.csv").write_text("\n".join(["video,participant,condition", *rows]))
    return tmp_path


def draw_sample(study, name="sample", **options):
    options = {"share": 0.5, "span_seconds": 1, "manifest": study / "manifest.csv"} | options
    return sample_segments(study / "results", study / name, **options)


def test_the_draw_has_the_recorded_probabilities_and_equal_time_in_each_stratum():
    spans = pd.DataFrame({"stem": [*"abcd"], "participant": [*"PPQQ"], "condition": [*"xyxy"]})
    segments = sampling.divide_spans(spans.assign(face_id=0, start=0.0, end=[5, 8, 9.9, 20]), 1)
    strata, durations = sampling.number_strata(segments), segments.eval("end - start").to_numpy()
    shares = np.arange(len(segments))[:, None] % 7 == 0
    probabilities = sampling.compute_probabilities(strata, durations, 4, shares)
    assert np.bincount(strata, probabilities * durations) == pytest.approx([1] * 4)
    assert probabilities[7] > 3 * probabilities[8]
    rng = np.random.default_rng(0)
    draws = [sampling.draw_indices(strata, probabilities, rng) for _ in range(5000)]
    frequencies = np.bincount(np.concatenate(draws), minlength=len(segments)) / len(draws)
    assert frequencies == pytest.approx(probabilities, abs=0.02)


def test_checking_files_are_blind_and_name_the_face(study):
    write_result(study / "results/P0_funny.csv", {"AU12": SCORES["P0_funny"]}, face_count=2)
    arguments = [
        study / "results",
        "--minutes",
        0.2,
        "--span-seconds",
        1,
        "--out",
        study / "sample",
    ]
    output = CliRunner().invoke(commands.sample_segments, list(map(str, arguments)))
    assert output.stdout.startswith("12 spans, 0.2 minutes")
    spans = pd.read_csv(study / "sample/segments.csv")
    assert spans["probability"].tolist() == pytest.approx([0.5] * 12)
    assert draw_sample(study, "again", manifest=None)["start"].tolist() == spans["start"].tolist()
    for file, stem in spans[["file", "stem"]].to_numpy():
        tiers = ElementTree.parse(study / "sample" / file).findall("TIER")
        sizes = {tier.get("TIER_ID"): len(tier) for tier in tiers}
        assert sizes == {"checking spans": 2, "AU12": 0, "not visible": 0}
        face = "face 2 of 2 from the left" if stem == "P0_funny" else "the only face"
        assert tiers[0].findtext(".//ANNOTATION_VALUE") == f"to do: {face}"
        assert file.startswith("checking_00")
    with pytest.raises(InputError, match="no span is marked as done"):
        compute_agreement(study / "sample", study / "results")


@pytest.mark.parametrize("label", ["AU12", "happy"])
def test_agreement_weights_the_coded_spans_by_their_probabilities(study, label):
    spans = draw_sample(study, aus=label, enrich=label, overlap=0.5)
    code_sample(study / "sample", label, TRUTH)
    code_sample(study / "sample", label, TRUTH, "second_coder")
    truth, predicted, weights = np.hstack(
        [
            [
                TRUTH[span.stem][frames],
                SCORES[span.stem][frames] >= 0.5,
                [1 / span.probability] * 25,
            ]
            for span in spans.itertuples()
            for frames in [slice(round(25 * span.start), round(25 * span.end))]
        ]
    )
    row = compute_agreement(study / "sample", study / "results").labels.loc[label]
    assert np.ptp(weights) > 0.5
    assert row["kappa"] == pytest.approx(cohen_kappa_score(truth, predicted, sample_weight=weights))
    assert (row["frame_count"], row["participant_count"]) == (len(truth), 3)
    assert row["second_coder_kappa"] == 1
    assert row["second_coder_frame_count"] == 25 * spans["second_coder"].sum()


def test_checking_spans_are_never_trained_on(study):
    write_video(study / "video.mp4", [0] * FRAME_COUNT)
    for stem in STEMS:
        shutil.copy(study / "video.mp4", study / f"results/{stem}.mp4")
    first = draw_sample(study, "first", share=0.25)
    training = draw_sample(study, "training", purpose="training")
    assert first.merge(training, on=["stem", "start"]).empty
    assert training["participant"].value_counts().tolist() == [4, 4, 4]
    marks = ElementTree.parse(study / "training/training_001.eaf").find("TIER[@TIER_ID='AU12']")
    assert len(marks) > 0
    later = draw_sample(study, "later", seed=1)
    for name in ("first", "training"):
        code_sample(study / name, "AU12", TRUTH)
    with pytest.raises(InputError, match="drawn for checking, so never trained on"):
        read_test_corpus(study / "first", "elan")

    expected = {
        (span.stem, frame): TRUTH[span.stem][frame]
        for span in training.itertuples()
        if not ((later["stem"] == span.stem) & (later["start"] == span.start)).any()
        for frame in range(round(25 * span.start), round(25 * span.end))
    }
    assert 0 < len(expected) < 25 * len(training)
    corpus = read_test_corpus(study, "elan")
    rows = corpus.labels[["performance", "frame", "AU12"]].to_numpy()
    assert {(clip[8:-4], frame): code for clip, frame, code in rows} == expected
    assert set(corpus.clips["subject"]) <= {"P0", "P1", "P2"}
    with pytest.raises(InputError, match="chosen for training"):
        correct_study(study / "training", study / "results", list_study_spans(study / "results"))


def test_a_fully_coded_study_is_corrected_to_the_coders_shares(study):
    draw_sample(study, share=1)
    code_sample(study / "sample", "AU12", TRUTH)
    options = {"manifest": study / "manifest.csv", "coded": study / "sample"}
    summary = summarize_study(study / "results", **options)
    shares, contrasts = (summary.tables[f"corrected_{name}"] for name in ("shares", "contrasts"))
    funny, dull = np.reshape([TRUTH[stem].mean() for stem in STEMS], (3, 2)).T
    assert shares["corrected_share"].tolist() == pytest.approx([dull.mean(), funny.mean()])
    predicted = np.mean([SCORES[stem] >= 0.5 for stem in STEMS[1::2]])
    assert shares["model_share"][0] == pytest.approx(predicted)
    (contrast,) = contrasts.itertuples()
    test = stats.ttest_rel(dull, funny)
    assert (contrast.ci_low, contrast.ci_high) == pytest.approx(test.confidence_interval())
    assert contrast.p_value == pytest.approx(test.pvalue)
    assert "prediction-powered" in summary.correction_methods


def test_events_are_exported_for_each_program(tmp_path):
    write_result(tmp_path / "results/a.csv", {"AU12": [0] * 5 + [1] * 10 + [0] * 10 + [1] * 10})
    for program in ("boris", "observer", "datavyu"):
        arguments = [tmp_path / "results", "--format", program, "--out", tmp_path / program]
        assert CliRunner().invoke(commands.export_events, list(map(str, arguments))).exit_code == 0
    project = json.loads((tmp_path / "boris/events.boris").read_text())
    assert [event[:3] for event in project["observations"]["a"]["events"]] == [
        [time, "face 0", "AU12"] for time in (0.2, 0.6, 1.0, 1.4)
    ]
    assert (tmp_path / "observer/a.txt").read_text().splitlines()[1:3] == [
        "0.200;face 0;AU12;State start",
        "0.600;face 0;AU12;State stop",
    ]
    assert (tmp_path / "datavyu/a.csv").read_text().splitlines() == [
        "#4",
        "AU12 (MATRIX,true,)-code01|NOMINAL",
        "00:00:00:200,00:00:00:600,(model)",
        "00:00:01:000,00:00:01:400,(model)",
    ]
