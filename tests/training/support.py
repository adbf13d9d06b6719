"""Trainers on the generated sample, and on a few videos of noise."""

from dataclasses import replace

import numpy as np

from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.experiments.temporal.settings import ThesisRecipe
from fera_pipeline.labels.splits import Fold, SplitSettings, split_by_subject
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.volumes import build_volumes
from tests.support import TINY_BACKBONE, make_corpus, read_sample_corpus, write_video

QUICK_TRAINING = {"epochs": 4, "learning_rate": 0.002, "patience": None}  # a constant rate
NOISE_FOLD = Fold(1, ("s0", "s1"), ("s2",), ("s3",))
NOISE_FRAME_COUNT = 20


def build_thesis_recipe(family="lstm", input="rgb", window=(), training=(), size=64, **model):
    return ThesisRecipe(
        family=family,
        input=input,
        face={"size": size},
        window={"length": 5, **dict(window)},
        model={"backbone": TINY_BACKBONE, "hidden_units": 64, **model},
        training=QUICK_TRAINING | dict(training),
    )


def create_corpus_trainer(recipe, corpus, store):
    config = recipe.build_config()
    crops = store_crops(corpus, config.face, store)
    volumes = build_volumes(corpus, crops, config.window.frame_rate, config.is_temporal)
    return create_trainer(recipe, volumes, crops, store)


def create_sample_trainer(sample, store, recipe, aus=("AU12",), shuffle=False):
    """Return a trainer on the generated sample, and the sample's default fold."""
    corpus = read_sample_corpus(sample, aus, shuffle)
    fold = split_by_subject(corpus, SplitSettings()).final
    return create_corpus_trainer(recipe, corpus, store), fold


def write_noise_corpus(directory, **frames_by_label):
    """Write a video for each subject of `NOISE_FOLD`. Labels are present in the given frames."""
    rng, shape = np.random.default_rng(0), (NOISE_FRAME_COUNT, 48, 48, 3)
    videos = [
        write_video(directory / f"s{index}.mp4", rng.integers(0, 256, shape, np.uint8))
        for index in range(4)
    ]
    corpus = make_corpus(videos, NOISE_FRAME_COUNT)
    keys = corpus.labels[["performance", "frame"]]
    columns = {
        label: keys["frame"].isin(frames).astype(np.int8)
        for label, frames in frames_by_label.items()
    }
    return replace(corpus, labels=keys.assign(**columns))
