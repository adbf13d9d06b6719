"""A program that knows only `export.json`, OpenCV and ONNX Runtime gets the scores of `analyze`."""

import json
import math

import cv2
import numpy as np
import onnxruntime
import pytest

from fera_pipeline import analyze
from fera_pipeline.core.pretrained import fetch_yunet_weights
from fera_pipeline.inference.export import export_model
from fera_pipeline.vision.cropping import crop_faces
from fera_pipeline.vision.media import Video
from fera_pipeline.vision.settings import FaceSettings
from tests.inference.support import draw_faces, read_speaker_frames
from tests.support import write_video


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    export_model(model, directory)
    description = json.loads((directory / "export.json").read_text())
    return description, onnxruntime.InferenceSession(directory / description["same_as_analyze"])


def make_rotation(roll):
    return np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])


def sample_box(image, box, size):
    """Return the sample, and the (2, 3) map from its pixels to the frame's."""
    linear = box[2] / size * make_rotation(box[3])
    to_frame = np.column_stack([linear, box[:2] - linear @ np.full(2, (size - 1) / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_frame, (size, size), flags=flags), to_frame


def detect_box(image, to_frame):
    detector = cv2.FaceDetectorYN.create(str(fetch_yunet_weights()), "", image.shape[1::-1], 0.6)
    detection = detector.detect(image)[1][0]
    right, left = cv2.transform(detection[4:8].reshape(1, 2, 2), to_frame)[0]
    roll = math.atan2(*(left - right)[::-1])
    box_size = 1.25 * math.sqrt(detection[2] * detection[3] * np.linalg.det(to_frame[:, :2]))
    return np.array(
        [*((right + left) / 2 + box_size * make_rotation(roll) @ (0, 0.15)), box_size, roll]
    )


def crop_as_described(frames, size):
    """For frames of at most 320 pixels, at 25 a second."""
    boxes, region, rounded_roll = [], detect_box(frames[0], np.eye(2, 3)), None
    for image in frames:
        boxes.append(box := detect_box(*sample_box(image, region * (1, 1, 1.4, 1), 96)))
        box_size, step = 2 ** (round(6 * math.log2(box[2])) / 6), math.radians(5)
        rounded_roll = box[3] if rounded_roll is None else rounded_roll
        rounded_roll = round((rounded_roll + 1.5 * (box[3] - rounded_roll)) / step) * step
        region = np.array(
            [*(box[:2] / box_size * 12).round() * box_size / 12, box_size, rounded_roll]
        )
        averaged = boxes[1:] or boxes
        ages = np.arange(len(averaged))[::-1, None] / 25
        smoothed = np.average(averaged, 0, np.maximum((0.15, 0.15, 0.6, 0.3) - ages, 0))
        sample, _ = sample_box(image, smoothed, size * min(max(round(smoothed[2] / size), 1), 8))
        yield cv2.resize(sample, (size, size), interpolation=cv2.INTER_AREA)[..., ::-1]


def test_the_described_steps_give_the_scores_of_analyze(real_data, model, exported, tmp_path):
    description, session = exported
    video = write_video(tmp_path / "a.mp4", read_speaker_frames(real_data, "bbaf2n", 30))
    frames = [frame.image for frame in Video(video).read_frames()]
    crops = np.stack(list(crop_as_described(frames, description["inputs"]["rgb"][1])))
    expected = analyze(video, model, measures=False)[description["labels"]]
    assert expected.std().min() > 0.002
    np.testing.assert_allclose(
        session.run(["probabilities"], {"rgb": crops})[0], expected, atol=1e-3
    )


@pytest.mark.parametrize("frame_count", [1, 4])
def test_a_temporal_graph_scores_fewer_frames_than_its_window(
    model, exported, tmp_path, frame_count
):
    description, session = exported
    video = write_video(tmp_path / "a.mp4", draw_faces(frame_count))
    crops = crop_faces(Video(video), FaceSettings(**description["design"]["face"]), "foreground")
    actual = np.hstack(session.run(None, {"rgb": np.stack([crop.image for crop in crops])}))
    expected = analyze(video, model, face="foreground", measures=False)[["AU06", "AU12", "AU12_r"]]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
