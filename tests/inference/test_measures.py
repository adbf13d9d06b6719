"""The measures' columns on real faces, people's rows, and OpenFace's layout."""

import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from fera_pipeline import analyze
from fera_pipeline.core.errors import InputError
from fera_pipeline.inference.analysis import Analyzer
from fera_pipeline.results.reader import open_result
from fera_pipeline.vision import actions
from tests.inference.support import compose_frame, read_speaker_frames, run_fera
from tests.support import write_video


@pytest.fixture(scope="module")
def video(real_data, tmp_path_factory):
    """Two people. The left one is hidden in frames 10 to 13, and both in frame 12."""
    left, right = (read_speaker_frames(real_data, name, 24) for name in ("bbaf2n", "lbbc2a"))
    frames = [
        compose_frame(
            *[(left[index], 0)] * (not 10 <= index < 14), *[(right[index], 400)] * (index != 12)
        )
        for index in range(24)
    ]
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", frames)


@pytest.fixture(scope="module")
def results(video, model):
    directory = video.with_name("results")
    run_fera("analyze", video, "--model", model, "--openface", "--overlay", "--out", directory)
    return directory


def test_a_hidden_person_keeps_rows_and_each_has_a_thumbnail(results):
    result = open_result(results / "a.csv")
    rows, people = result.read_rows(), sorted(result.record.people, key=lambda person: person.x)
    assert rows.groupby("face_id")["frame"].apply(list).tolist() == [list(range(24))] * 2
    left = rows[rows["face_id"] == people[0].face_id]
    hidden = left[left["success"] == 0]
    assert set(hidden["frame"]) >= {10, 11, 12, 13}
    assert hidden[["AU12", "AU12_c", "yaw", "quality_ok"]].isna().all(axis=None)
    assert result.record.coverage == pytest.approx(23 / 24)
    assert [person.x for person in people] == pytest.approx([100, 500], abs=30)
    assert people[0].seconds == pytest.approx(left["success"].sum() / 25, abs=0.05)
    assert cv2.imread(results / "a.faces.jpg").shape[1] == 2 * 144


def test_openface_s_columns_come_in_its_order_with_its_zeros(results, real_data):
    table = pd.read_csv(results / "a.csv")
    reference = pd.read_csv(real_data / "formats/OpenFace_Test.csv", skipinitialspace=True)
    expected = list(reference.filter(regex="^(?!eye_lmk|[XYZp]_)"))
    assert [name for name in table if name in reference] == expected
    assert list(table.filter(like="gaze"))[-2:] == ["gaze_angle_x", "gaze_angle_y"]
    assert (table.loc[table["success"] == 0, expected[2:]] == 0).all(axis=None)
    faces = table[table["success"] == 1]
    assert faces["AU14_r"].isna().all()
    assert (faces["confidence"] > 0.9).tolist() == (faces["quality_ok"] == 1).tolist()
    assert faces["quality_ok"].mean() > 0.9
    assert faces["pose_Tz"].between(200, 1500).all()
    assert np.degrees(faces["pose_Rx"]).to_numpy() == pytest.approx(-faces["pitch"], abs=2)
    assert ((faces["x_36"] < faces["x_45"]) & (faces["y_36"] < faces["y_8"])).all()


def test_openface_s_layout_is_read_back_as_python_s_rows(results, video, model):
    expected = analyze(video, model, landmarks=68)
    actual = open_result(results / "a.csv").read_rows(list(expected))
    pd.testing.assert_frame_equal(actual[list(expected)], expected, atol=0.01)


def test_columns_follow_a_mirrored_image(real_data):
    (image,) = read_speaker_frames(real_data, "bbaf2n", 1)
    tilted = cv2.warpAffine(image, cv2.getRotationMatrix2D((100, 110), -15, 1), (200, 220))
    rows = analyze([tilted, tilted[:, ::-1]], "expression", colour_order="bgr", landmarks=478)
    assert rows["roll"][0] == pytest.approx(-rows["roll"][1], abs=3)
    assert rows["roll"][0] > 8
    assert rows["x_4"].sum() == pytest.approx(199, abs=3)
    assert rows[["y_477", "gaze_yaw", "AU12L_c"]].notna().all(axis=None)
    assert rows["AU45"].isna().all()
    with pytest.raises(InputError, match="68 or 478"):
        Analyzer("expression", landmarks=5)


def test_blinks_do_not_depend_on_batches_or_every(real_data, model, monkeypatch):
    def get_apertures(geometry):
        return np.array([next(remaining) for _ in geometry.boxes])

    monkeypatch.setattr(actions, "measure_eye_aperture", get_apertures)
    apertures = np.where(np.isin(np.arange(64), [7, 8, 31, 32, 33]), 1.0, 9.0)
    expected = actions.score_blinks(np.arange(64) / 25, apertures)
    assert (expected > 0.5).sum() == 5
    analyzer, frames = Analyzer(model, face="none"), [np.zeros((48, 48), np.uint8)] * 64
    for every, batch_size in ((1, 3), (4, 32)):
        remaining = iter(apertures)
        rows = analyzer.analyze(frames, frame_rate=25, every=every, batch_size=batch_size)
        np.testing.assert_allclose(rows["AU45"], expected[::every], atol=1e-3)


def test_results_without_the_mesh_get_its_columns_later(real_data, model, tmp_path, monkeypatch):
    def refuse_download():
        raise InputError("Put the file in FERA_MODELS.")

    def analyze_offline():
        with monkeypatch.context() as patch:
            patch.setattr("fera_pipeline.inference.estimator_set.load_mesh_model", refuse_download)
            return run_fera(*arguments)

    monkeypatch.chdir(tmp_path)
    write_video(Path("a.mp4"), read_speaker_frames(real_data, "bbaf2n", 4))
    arguments = ["analyze", "a.mp4", "--model", model, "--out=."]
    assert "FERA_MODELS" in analyze_offline()
    before = pd.read_csv("a.csv")
    assert ("yaw" in before, "quality_ok" in before) == (False, True)
    assert "were added" in run_fera(*arguments)
    after = pd.read_csv("a.csv")
    assert after["yaw"].notna().all()
    pd.testing.assert_series_equal(after["AU12"], before["AU12"])
    assert "face mesh" not in str(json.loads(Path("a.fera.json").read_text())["notices"])
    assert "Done before: 1" in analyze_offline()
    for count in (68, 478):
        run_fera(*arguments, "--landmarks", count)
        assert pd.read_csv("a.csv").filter(regex="^x_").shape == (4, count)
