from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.corpus import KEY_COLUMNS
from fera_pipeline.labels.valence import VALENCES, convert_to_valence
from tests.support import make_corpus

NAMES = ["angry", "disgust", "fear", "sad", "neutral", "happy", "surprise"]


def build_faces():
    corpus = make_corpus([Path(f"{name}.png") for name in NAMES], 1)
    one_hot = dict(zip(NAMES, np.eye(len(NAMES), dtype=np.int8), strict=True))
    return replace(corpus, labels=corpus.labels[KEY_COLUMNS].assign(**one_hot))


def list_classes(corpus):
    labels = convert_to_valence(corpus).labels[list(VALENCES)]
    return labels.idxmax(axis=1).where(labels.max(axis=1) == 1, "unknown").tolist()


def test_expressions_give_the_papers_three_classes():
    assert list_classes(build_faces()) == [*["negative"] * 4, "neutral", "positive", "unknown"]


def test_a_rating_overrides_the_expression_and_is_cut_at_a_fifth():
    corpus = build_faces()
    rated = corpus.clips.assign(valence=[0.21, 0.2, -0.2, np.nan, -0.21, 0, 1])
    expected = ["positive", "neutral", "neutral", "negative", "negative", "neutral", "positive"]
    assert list_classes(replace(corpus, clips=rated)) == expected


def test_a_corpus_of_aus_has_none():
    with pytest.raises(InputError, match="has no valence"):
        convert_to_valence(make_corpus([Path("a.mp4")], 2))
