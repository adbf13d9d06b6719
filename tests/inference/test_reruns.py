"""Runs into a directory that has results: those of 0.2.0, of other models, and of other runs."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fera_pipeline import analyze
from fera_pipeline.core.errors import InputError
from fera_pipeline.inference import content
from fera_pipeline.inference.analysis import Analyzer
from fera_pipeline.inference.estimators.model import ModelEstimator
from fera_pipeline.results.files import RECORD, ResultFiles
from fera_pipeline.results.reader import open_result
from tests.inference.support import (
    compose_frame,
    draw_faces,
    read_contents,
    read_speaker_frames,
    run_fera,
)
from tests.support import write_video

# By 0.2.0: fera analyze clip.mp4 --face foreground --scenes scenes.csv --out results
RELEASE_0_2_0 = Path(__file__).with_name("release_0_2_0")


@pytest.fixture
def old_results(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE_0_2_0, tmp_path / "study"))
    return Path("results")


def run_analyze(*options, video="clip.mp4", fails=False):
    defaults = "--face=foreground", "--no-measures", "--out=results"
    return run_fera("analyze", video, *defaults, *options, fails=fails)


def read_record(name="clip"):
    return json.loads(Path(f"results/{name}.fera.json").read_text())


def change_record(**fields):
    Path("results/clip.fera.json").write_text(json.dumps(read_record() | fields))


def read_cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def assert_stored_cells_are_kept():
    stored = read_cells(RELEASE_0_2_0 / "results/clip.csv")
    pd.testing.assert_frame_equal(read_cells("results/clip.csv")[list(stored)], stored)


def test_a_default_rerun_keeps_the_scores_and_summary_of_0_2_0(old_results):
    assert "as fera_pipeline 0.2.0 wrote them" in run_analyze(
        "--measures", "--scenes=scenes.csv", "--no-figures"
    )
    assert_stored_cells_are_kept()
    assert Analyzer(face="foreground").columns.keys() <= read_record()["columns"].keys()
    expected, actual = (
        pd.read_csv(old_results / f"{name}/by_scene.csv") for name in ("scenes", "scenes-2")
    )
    actual = actual[actual["label"].isin(expected["label"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(actual[list(expected)], expected)
    before = read_contents(old_results)
    assert "Done before: 1" in run_analyze("--scenes=scenes.csv", "--no-figures")
    assert read_contents(old_results) == before


def test_a_new_model_adds_its_columns_even_after_a_kill(old_results, model, monkeypatch):
    def publish_only_the_record(files, staged, obsolete):
        publish(files, {RECORD: staged[RECORD]}, obsolete)
        raise RuntimeError("killed")

    publish = ResultFiles.publish_files
    with monkeypatch.context() as patch:
        patch.setattr(ResultFiles, "publish_files", publish_only_the_record)
        run_analyze("--model", model, fails=True)
    assert "were added to the stored rows" in run_analyze("--model", model)
    assert_stored_cells_are_kept()
    expected = analyze("clip.mp4", model, face="foreground", measures=False).filter(like="AU")
    actual = pd.read_csv(old_results / "clip.csv")[list(expected)]
    pd.testing.assert_frame_equal(actual, expected.astype(float), check_dtype=False)
    valence = pd.read_csv(old_results / "clip.csv")["valence"]
    assert valence[0] == pytest.approx(0.050318 - 0.268486)  # the stored happy and fear
    assert read_record()["models"] == ["expression", str(model)]
    assert "fear" in pd.read_csv(old_results / "clip.events.csv")["label"].tolist()


def test_a_rerun_computes_only_the_new_producer(old_results, model, monkeypatch):
    def record_name(estimator, is_live):
        started_names.add(estimator.name)
        return start_track(estimator, is_live)

    run_analyze("--model", model, "--overwrite")
    start_track, started_names = ModelEstimator.start_track, set()
    monkeypatch.setattr(ModelEstimator, "start_track", record_name)
    run_analyze("--model", model, "--model=expression")
    assert started_names == {"expression"}
    columns = open_result(old_results / "clip.csv").record.columns
    assert (columns["AU12"].threshold, columns["AU12_r"].type) == (0.5, "intensity")
    assert (columns["AU12"].producer, columns["happy"].producer) == (str(model), "expression")


def test_the_source_is_found_after_the_study_has_moved(old_results, model, tmp_path):
    run_analyze("--model", model)
    moved = shutil.copytree(".", tmp_path / "moved")
    assert open_result(moved / "results/clip.csv").source.path == moved.resolve() / "clip.mp4"


def test_two_releases_of_a_model_are_never_pooled(old_results, model):
    change_record(made_from=read_record()["made_from"] | {"models": ["0" * 16]})
    shutil.copy("clip.mp4", "new.mp4")
    output = run_analyze(
        "new.mp4", "--model=expression", "--model", model, "--scenes=scenes.csv", "--no-figures"
    )
    assert_stored_cells_are_kept()
    assert "Different models scored" in output
    assert "Different models scored" in (old_results / "report.html").read_text("utf-8")
    assert "The summary leaves out angry" in output
    labels = set(pd.read_csv(old_results / "scenes-2/by_scene.csv")["label"])
    assert labels & {"AU06", "AU12", "happy"} == {"AU06", "AU12"}


@pytest.mark.parametrize(
    ("column", "shift", "cause"),
    [("x", 100, "0 of its 11 faces"), ("timestamp", list(range(12)), "times")],
)
def test_nothing_is_added_to_rows_of_other_faces_or_times(old_results, model, column, shift, cause):
    rows = pd.read_csv(old_results / "clip.csv")
    rows.assign(**{column: rows[column] + shift}).to_csv(old_results / "clip.csv", index=False)
    before = (old_results / "clip.csv").read_bytes()
    assert cause in run_analyze("--model", model, fails=True)
    assert (old_results / "clip.csv").read_bytes() == before


def test_columns_are_added_to_rows_whose_clock_starts_elsewhere(old_results, model):
    rows = pd.read_csv(old_results / "clip.csv")
    rows.assign(timestamp=rows["timestamp"] + 1).to_csv(old_results / "clip.csv", index=False)
    run_analyze("--model", model)
    assert pd.read_csv(old_results / "clip.csv").dropna(subset="AU12")["timestamp"].min() == 1


def test_a_changed_model_is_refused_with_the_labels_that_conflict(old_results, model):
    run_analyze("--model", model)
    changed = shutil.copytree(model, Path("changed"))
    card = json.loads((changed / "model.json").read_text())
    (changed / "model.json").write_text(json.dumps(card | {"thresholds": {"AU06": 0, "AU12": 0}}))
    assert "has AU06, AU12 from --model" in run_analyze("--model", changed, fails=True)


@pytest.mark.parametrize("name", ["clip.csv", "clip.events.csv", "clip.report.html"])
def test_overwrite_replaces_files_of_0_2_0_but_not_a_user_s(old_results, model, name):
    (old_results / name).write_text("video,frame\nmy own,1\n")
    assert f"{name} was changed" in run_analyze("--model", model, "--overwrite", fails=True)
    assert (old_results / name).read_text() == "video,frame\nmy own,1\n"
    (old_results / name).unlink()
    run_analyze("--model", model, "--overwrite")
    assert "happy" not in pd.read_csv(old_results / "clip.csv")
    with (old_results / name).open("a") as file:
        file.write("a note\n")
    assert f"{name} was changed" in run_analyze("--model", model, "--overwrite", fails=True)


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_a_concurrent_run_s_results_are_not_replaced(tmp_path, model, monkeypatch, options):
    def analyze_during_another_run(*arguments, **keywords):
        monkeypatch.setattr(content, "analyze_file", analyze_file)
        run_analyze("--model", model, *options, video="b/clip.mp4")
        return analyze_file(*arguments, **keywords)

    monkeypatch.chdir(tmp_path)
    for name, frame_count in (("a", 4), ("b", 6)):
        Path(name).mkdir()
        write_video(Path(name, "clip.mp4"), draw_faces(frame_count))
    analyze_file = content.analyze_file
    monkeypatch.setattr(content, "analyze_file", analyze_during_another_run)
    assert "by another run" in run_analyze(
        "--model", model, *options, video="a/clip.mp4", fails=True
    )
    assert len(pd.read_csv("results/clip.csv")) == read_record()["frames"] == 6


def test_a_corrected_participant_reaches_the_record_and_the_eaf(old_results, monkeypatch):
    run_analyze("--model=expression")
    monkeypatch.delattr(content, "analyze_file")
    for participant in ("P01", "P02"):
        Path("manifest.csv").write_text(f"video,participant\nclip,{participant}\n")
        run_analyze("--model=expression", "--manifest=manifest.csv", "--no-figures")
        assert read_record()["participant"] == participant
        assert f'PARTICIPANT="{participant}"' in (old_results / "clip.eaf").read_text("utf-8")


def test_results_of_the_fallback_are_redone_with_yunet(real_data, tmp_path, monkeypatch):
    """`real_data` holds YuNet's weights."""

    def refuse_download():
        raise InputError("offline")

    monkeypatch.chdir(tmp_path)
    write_video(Path("clip.mp4"), draw_faces(3))
    arguments = ["analyze", "clip.mp4", "--model=expression", "--out=results"]
    with monkeypatch.context() as offline:
        offline.setattr(
            "fera_pipeline.inference.estimator_set.fetch_yunet_weights", refuse_download
        )
        run_fera(*arguments)
        assert "Done before: 1" in run_fera(*arguments)
        assert read_record()["face_method"] == "viola_jones"
    assert "redone with YuNet" in run_fera(*arguments)
    assert read_record()["face_method"] == "yunet"


def test_another_main_face_keeps_the_rows_and_reaches_every_output(
    real_data, model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    left, right = (read_speaker_frames(real_data, name, 10) for name in ("bbaf2n", "lbbc2a"))
    write_video(
        Path("clip.mp4"),
        [compose_frame((a, 0), (b, 320)) for a, b in zip(left, right, strict=True)],
    )
    Path("scenes.csv").write_text("name,start,end\nall,0,0.4\n")
    arguments = [
        "analyze",
        "clip.mp4",
        "--model",
        model,
        "--scenes=scenes.csv",
        "--no-figures",
        "--out=results",
    ]
    for selection, summary_directory in (("left", "scenes"), ("right", "scenes-2")):
        run_fera(*arguments, "--main-face", selection)
        rows = pd.read_csv("results/clip.csv")
        face = rows[(rows["x"] < 200) == (selection == "left")]
        (face_id,) = set(face["face_id"])
        summary = pd.read_csv(f"results/{summary_directory}/by_scene.csv").iloc[0]
        assert summary["mean"] == pytest.approx(face["AU06"].mean(), abs=1e-5)
        assert summary["face_id"] == read_record()["main_face_id"] == face_id
        assert read_record()["main_face_present"]["AU06"] == pytest.approx(face["AU06_c"].mean())
        assert f'"face_id">{face_id}<' in Path("results/clip.eaf").read_text("utf-8")
        assert f"Face {face_id}, the main face" in Path("results/clip.report.html").read_text(
            "utf-8"
        )
    assert "Done before: 1" in run_fera(*arguments)
