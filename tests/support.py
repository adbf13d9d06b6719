"""Small inputs with known answers, for the tests of more than one package."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pandas as pd

from fera_pipeline.corpora.corpus import Corpus, build_clip_table
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.labels.cleaning import CleaningSettings, clean_labels
from fera_pipeline.models.config import ThesisConfig

TINY_BACKBONE = "test_resnet.r160_in1k"
TINY_WINDOW = 11  # the longest that its five inflatable layers can span


def make_tiny_config(family="lstm", input="rgb", window=(), size=64, **model):
    return ThesisConfig(
        family=family,
        input=input,
        face={"size": size},
        window={"length": TINY_WINDOW, **dict(window)},
        model={"backbone": TINY_BACKBONE, "hidden_units": 64, **model},
    )


def read_sample_corpus(sample, aus=("AU12",), shuffle=False):
    corpus = read_corpus(CorpusSettings(root=str(sample)))
    return clean_labels(corpus, aus, CleaningSettings(shuffle=shuffle), 0)


def make_texture(size=112, seed=0):
    noise = np.random.default_rng(seed).uniform(0, 255, (size, size, 3))
    smooth = cv2.GaussianBlur(noise, (0, 0), 2)
    return cv2.normalize(smooth, None, 40, 255, cv2.NORM_MINMAX).astype(np.uint8)


def write_video(path, images, milliseconds=None, rotation=0, **options):
    """H.264 with B-frames, from BGR images, at 25 frames a second unless times are given."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 25, {"crf": "10", "bf": "2"})
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            frame.pts = 40 * index if milliseconds is None else milliseconds[index]
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_numbered_frames(count):
    """Frames whose grey level encodes their index; see `read_frame_number`."""
    return [np.full((64, 64, 3), 30 + 5 * index, np.uint8) for index in range(count)]


def read_frame_number(image):
    return round((image[32, 32].mean() - 28) / 5)


def make_corpus(videos, frames, face="none", **columns):
    """Each video is a subject, with AU12 present in its odd frames."""
    rows = [
        {"clip": path.stem, "subject": path.stem, "media": path, "face": face} for path in videos
    ]
    clips = build_clip_table(pd.DataFrame(rows).assign(**columns))
    labels = pd.DataFrame(
        [(clip, index, index % 2) for clip in clips["clip"] for index in range(frames)],
        columns=["performance", "frame", "AU12"],
    )
    return Corpus("test", clips, labels.astype({"AU12": np.int8}))
