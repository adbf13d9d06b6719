"""Real faces, alone and put together in one frame."""

from itertools import islice

import cv2
import numpy as np
import pandas as pd
import pytest

from fera_pipeline import analyze
from fera_pipeline.inference.analysis import Analyzer
from fera_pipeline.vision.media import Video
from tests.inference.support import compose_frame, read_speaker_frames
from tests.support import write_video


@pytest.fixture(scope="module")
def speakers(real_data):
    return read_speaker_frames(real_data, "bbaf2n"), read_speaker_frames(real_data, "lbbc2a")


def compute_centres(rows):
    return rows["x"] + rows["width"] / 2


def test_a_newcomer_is_found_and_one_who_returns_keeps_their_id(speakers, model, tmp_path):
    frames = [
        compose_frame(*[(first, 0)] * (not 30 <= index < 45), *[(second, 400)] * (index >= 12))
        for index, (first, second) in enumerate(zip(*speakers, strict=True))
    ]
    rows = analyze(write_video(tmp_path / "a.mp4", frames), model, measures=False).query(
        "success == 1"
    )
    assert not rows.duplicated(["frame", "face_id"]).any()
    assert ((compute_centres(rows) > 320) == (rows["face_id"] == 1)).all()
    assert set(rows["face_id"]) == {0, 1}
    assert 12 <= rows.loc[rows["face_id"] == 1, "frame"].min() <= 19
    assert rows["face_id"].eq(0).sum() >= 57


def test_two_people_who_cross_are_never_blended(speakers, model, tmp_path):
    lefts = np.linspace(0, 440, 75).astype(int)
    frames = [
        compose_frame((a, left), (b, 440 - left))
        for a, b, left in zip(*speakers, lefts, strict=True)
    ]
    rows = analyze(write_video(tmp_path / "a.mp4", frames), model, measures=False).query(
        "success == 1"
    )
    expected_lefts = lefts[rows["frame"]]
    is_first = abs(compute_centres(rows) - 100 - expected_lefts) < abs(
        compute_centres(rows) - 540 + expected_lefts
    )
    is_apart = abs(expected_lefts - 220) > 25
    assert is_first[is_apart].groupby(rows["face_id"]).nunique().max() == 1
    assert rows["frame"].value_counts()[[0, 74]].tolist() == [2, 2]


def test_a_cut_to_another_person_opens_a_new_id(speakers, model, tmp_path):
    frames = [compose_frame((image, 200)) for image in speakers[0][:15] + speakers[1][:15]]
    rows = analyze(write_video(tmp_path / "a.mp4", frames), model, measures=False).query(
        "success == 1"
    )
    assert rows["face_id"].tolist() == [0] * 15 + [1] * 15


def test_a_brief_false_detection_gets_no_id(speakers, model, tmp_path):
    frames = [
        compose_frame((image, 0), *[(speakers[1][0], 400)] * (index < 3))
        for index, image in enumerate(speakers[0][:30])
    ]
    rows = analyze(write_video(tmp_path / "a.mp4", frames), model, measures=False).query(
        "success == 1"
    )
    assert rows["frame"].tolist() == list(range(30))
    assert set(rows["face_id"]) == {0}
    assert (compute_centres(rows) < 200).all()


def test_a_hard_face_has_lower_confidence_or_no_scores(speakers, tmp_path):
    image = compose_frame((speakers[0][0], 200))
    covered = image.copy()
    covered[130:] = 0
    cv2.imwrite(tmp_path / "plain.png", image)
    cv2.imwrite(tmp_path / "covered.png", covered)
    confidence = analyze(tmp_path, "expression").set_index("file")["confidence"].fillna(0)
    assert confidence["covered.png"] < confidence["plain.png"] - 0.02


def test_a_smile_is_happy(real_data):
    paths = [real_data / f"speakers/videos/1001_DFA_{name}_XX.flv" for name in ("HAP", "NEU")]
    rows = analyze(paths, "expression", every=5)
    assert (set(rows["face_id"]), set(rows["success"])) == ({0}, {1})
    smiling, neutral = rows.groupby("file")["happy_c"].mean()
    assert smiling > 0.5 > neutral


def test_small_faces_are_found(real_data, model):
    videos = [Video(path) for path in sorted(real_data.glob("small-faces/*.mkv"))]
    frames = [[frame.image for frame in islice(video.read_frames(), 20)] for video in videos]
    analyzer = Analyzer(model, measures=False)
    for images in frames:
        rows = analyzer.analyze(images, colour_order="bgr", frame_rate=25, every=2)
        assert rows.groupby("frame")["success"].max().mean() >= 0.9


def test_every_changes_no_row(speakers, tmp_path):
    video = write_video(tmp_path / "a.mp4", speakers[0][:12])
    expected = analyze(video, "expression")[::3].reset_index(drop=True)
    pd.testing.assert_frame_equal(analyze(video, "expression", every=3), expected, atol=1e-5)
