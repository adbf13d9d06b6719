"""The columns and values of a clip's rows."""

import struct

import av
import cv2
import numpy as np
import pandas as pd
import pytest

from fera_pipeline import analyze
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.labels.prototypes import detect_prototypes
from fera_pipeline.vision.detectors import Foreground
from fera_pipeline.vision.media import Video
from tests.corpora.writing import read_test_corpus
from tests.inference.support import draw_faces, run_fera
from tests.support import write_video

FIRST_COLUMNS = "frame timestamp face_id success confidence x y width height"


def test_columns_ranges_and_frames_without_a_face(model, clip):
    rows = analyze(clip, model, measures=False)
    assert " ".join(rows) == f"{FIRST_COLUMNS} AU06 AU12 AU06_c AU12_c AU12_r prototype_happy_c"
    assert rows["frame"].tolist() == list(range(40))
    assert rows["success"].tolist() == [1] * 15 + [0] * 5 + [1] * 20
    assert (
        rows[15:20].drop(columns=["frame", "timestamp", "face_id", "success"]).isna().all(axis=None)
    )
    detected = rows.dropna()
    assert set(rows["face_id"]) == {0}
    assert (detected["AU12_c"] == (detected["AU12"] >= 0.5)).all()
    assert detected["AU12_r"].between(0, 5).all()
    assert (detected["x"] + detected["width"] / 2).to_numpy() == pytest.approx(80, abs=2)


def test_an_all_black_clip_has_rows_and_a_page(model, tmp_path):
    video = write_video(tmp_path / "dark.mp4", [np.zeros((64, 64, 3), np.uint8)] * 4)
    run_fera("analyze", video, "--model", model, "--face", "foreground", "--out", tmp_path)
    assert pd.read_csv(tmp_path / "dark.csv")["success"].tolist() == [0] * 4
    assert "A face was found in 0.0%" in (tmp_path / "dark.report.html").read_text()


def test_the_bundled_model_at_a_variable_rate_with_b_frames_and_a_stride(tmp_path):
    times = [*range(0, 500, 33), *range(500, 1500, 100)]
    video = write_video(tmp_path / "a.mp4", draw_faces(len(times)), times)
    all_rows, thinned = (analyze(video, "expression", face="none", every=every) for every in (1, 4))
    assert all_rows["timestamp"].tolist() == [time / 1000 for time in times]
    pd.testing.assert_frame_equal(thinned, all_rows[::4].reset_index(drop=True))
    scores = all_rows[list(EXPRESSIONS)]
    assert scores.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)
    assert (
        all_rows[[f"{name}_c" for name in EXPRESSIONS]]
        .idxmax(axis=1)
        .equals(scores.idxmax(axis=1) + "_c")
    )


def test_rotation_tags_and_ten_bit_hevc_give_the_upright_result(model, tmp_path):
    images = draw_faces(8)
    upright = analyze(write_video(tmp_path / "0.mp4", images), model, measures=False)["AU12"]
    for turns in (1, 2, 3):
        stored = [np.rot90(image, -turns) for image in images]
        write_video(tmp_path / f"{turns}.mp4", stored, rotation=90 * turns)
    with av.open(tmp_path / "hevc.mov", "w") as container:
        options = {"crf": "4", "preset": "ultrafast", "x265-params": "log-level=none"}
        stream = container.add_stream("libx265", 25, options, width=160, height=160)
        stream.cctx.pix_fmt = "yuv420p10le"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    sideways = analyze(
        write_video(tmp_path.parent / "untagged.mp4", stored), model, measures=False
    )["AU12"]
    for _, rows in analyze(tmp_path, model, measures=False).groupby("file"):
        assert abs(rows["AU12"].to_numpy() - upright).mean() < 0.25 * abs(sideways - upright).mean()


def test_exif_orientation_is_honoured(tmp_path):
    (image,) = draw_faces(1)
    plain = cv2.imencode(".jpg", np.rot90(image))[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    marker = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif
    (tmp_path / "phone.JPG").write_bytes(plain[:2] + marker + plain[2:])
    decoded = cv2.imdecode(np.frombuffer(plain, np.uint8), cv2.IMREAD_COLOR)
    cv2.imwrite(tmp_path / "upright.png", np.rot90(decoded, -1))
    rows = analyze(tmp_path, face="foreground").set_index("file").drop(columns="height")
    np.testing.assert_allclose(*rows[list(EXPRESSIONS)].to_numpy(), atol=1e-6)
    np.testing.assert_allclose(*rows[["x", "y"]].to_numpy(), atol=1)


def test_a_detector_s_error_is_shown(model, clip, monkeypatch):
    monkeypatch.setattr(Foreground, "detect_faces", lambda self, image: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        analyze(clip, model, face="foreground")


def test_without_yunet_viola_jones_is_used_and_recorded(clip, tmp_path, monkeypatch):
    monkeypatch.setenv("FERA_MODELS", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *names, **keywords: None)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    output = run_fera("analyze", clip, "--model", "expression", "--every", 10, "--out", tmp_path)
    assert "Viola-Jones" in output
    assert '"face_method": "viola_jones"' in (tmp_path / "clip.fera.json").read_text()
    with pytest.raises(InputError, match="FERA_MODELS"):
        analyze(clip, face="yunet")


def test_openface_s_columns_are_written_but_are_not_read_as_labels(model, clip, tmp_path):
    run_fera("analyze", clip, "--model", model, "--openface", "--out", tmp_path / "out")
    table, rows = pd.read_csv(tmp_path / "out/clip.csv"), analyze(clip, model)
    assert table["frame"].tolist() == list(range(1, 41))
    for source in (clip, tmp_path / "out/clip.csv"):
        (tmp_path / "corpus").mkdir(exist_ok=True)
        (tmp_path / "corpus" / source.name).write_bytes(source.read_bytes())
    assert table["AU12_c"].tolist() == rows["AU12_c"].fillna(0).tolist()
    with pytest.raises(InputError, match="scores from `fera analyze`"):
        read_test_corpus(tmp_path / "corpus", "openface", subject_from="name")


def test_parquet_holds_the_python_call_s_table(model, clip, tmp_path):
    run_fera("analyze", clip, "--model", model, "--format", "parquet", "--out", tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "clip.parquet"), analyze(clip, model))


def test_the_overlay_keeps_the_source_s_timing(model, tmp_path):
    times = [0, 30, 60, 200, 300, 320]
    video = write_video(tmp_path / "a.mp4", draw_faces(6), times)
    for _ in range(2):  # the second run must not take the overlay for an input
        run_fera(
            "analyze", tmp_path, "--model", model, "--overlay", "--every", 2, "--out", tmp_path
        )
    (overlay,) = tmp_path.glob("*overlay*")
    assert Video(overlay).read_times() * 1000 == pytest.approx(times)
    with av.open(overlay) as container:
        assert container.streams.video[0].codec_context.name == "h264"
    for drawn_frame, source_frame in zip(
        Video(overlay).read_frames(), Video(video).read_frames(), strict=True
    ):
        assert (cv2.absdiff(drawn_frame.image, source_frame.image) > 80).sum() > 300


def test_prototypes_need_their_aus():
    yes, no = np.array([True]), np.array([False])
    assert detect_prototypes({"AU12": yes, "AU01": yes, "AU04": yes}, {}) == {}
    assert detect_prototypes({"AU12": yes}, {"AU12": np.array([3.1])}) == {"happy": True}
    assert detect_prototypes({"AU12": yes, "AU06": no}, {"AU12": np.array([1.9])}) == {
        "happy": False
    }
    sad = dict.fromkeys(["AU01", "AU04", "AU15", "AU06"], yes) | {"AU12": no}
    assert detect_prototypes(sad, {}) == {"happy": False, "sad": True}
