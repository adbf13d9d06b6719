"""What every registered model family must do. A new family is tested without any change here."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from fera_pipeline import analyze
from fera_pipeline.core.settings import merge_settings
from fera_pipeline.evaluation.evaluator import evaluate_folds
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.saved_model import evaluate_saved_model
from fera_pipeline.experiments.registry import MODEL_FAMILIES
from fera_pipeline.inference.export import export_model
from fera_pipeline.models.model import Model
from fera_pipeline.training.packaging import package_model
from tests.support import TINY_BACKBONE
from tests.training.support import NOISE_FOLD, create_corpus_trainer, write_noise_corpus

# Exactly one is present in each frame, so they serve as classes and as independent labels.
FRAMES_BY_LABEL = {
    label: range(index, 20, 4) for index, label in enumerate(["angry", "happy", "sad", "neutral"])
}
SHARED_SETTINGS = {
    "face": {"size": 48, "method": "none"},
    "window": {"length": 3},
    "model": {"backbone": TINY_BACKBONE, "precision": "float32"},
    "training": {"epochs": 1, "batch_size": 64, "mixed_precision": False, "device": "cpu"},
}
# By family, the settings of each case; any other family has one case, with its defaults.
CASES = {
    "cnn": [{"family": "cnn", "model": {"fusion": "two_stream"}}],
    "lstm": [{"family": "lstm"}],
    "i3d": [{"family": "i3d", "augmentation": {}}],
    "au": [{"temporal_epochs": 1}],
    "emote": [{"kernel": 3}],
    "svm": [{"croppings": "none", "c": 1, "model": {"input_size": 48}}],
    "stn": [{"models": "baseline"}],
    "shallow_deep": [
        {"models": "hierarchy"},
        {"models": "gabor_svm", "gabor": {"rounds": 4, "candidates": 20}, "svm": {"c": 1}},
    ],
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_noise_corpus(tmp_path_factory.mktemp("noise"), **FRAMES_BY_LABEL)


def train_and_save(recipe, corpus, store, directory):
    """Return the test rows of the training's own predictions."""
    trainer = create_corpus_trainer(recipe, corpus, store)
    volumes, results = trainer.volumes, [trainer.train_fold(NOISE_FOLD, seed=0)]
    provenance = Provenance.from_corpus(corpus, trainer.crops, volumes, "by subject")
    evaluation = evaluate_folds("", provenance, volumes, results, None)
    directory.mkdir()
    package_model(corpus, recipe, volumes, results, evaluation, 0).write(directory)
    return evaluation.test_rows


def pivot_scores(predictions):
    return predictions.pivot(index="frame", columns="label", values="score")[list(FRAMES_BY_LABEL)]


@pytest.mark.parametrize(
    ("family", "settings"),
    [(family, settings) for family in MODEL_FAMILIES for settings in CASES.get(family, [{}])],
)
def test_a_model_gives_the_same_scores_everywhere_whatever_the_test_labels(
    family, settings, corpus, shared_store, tmp_path, monkeypatch
):
    # Reports are tested elsewhere, and their figures would take most of the time.
    monkeypatch.setattr("fera_pipeline.evaluation.saved_model.build_model_report", Mock())
    recipe_class, directory = MODEL_FAMILIES[family].recipe, tmp_path / "model"
    recipe = recipe_class(
        **merge_settings(recipe_class.select_shared_settings(SHARED_SETTINGS), settings)
    )
    expected = pivot_scores(train_and_save(recipe, corpus, shared_store, directory))
    assert expected.std().min() > 0

    card = Model(directory).card
    assert (card.family, card.labels) == (family, list(FRAMES_BY_LABEL))
    evaluation = evaluate_saved_model(directory, corpus, tmp_path / "evaluation")
    assert set(evaluation.test_rows["subject"]) == set(NOISE_FOLD.test)
    np.testing.assert_allclose(pivot_scores(evaluation.test_rows), expected, atol=1e-4)
    video = corpus.clips["media"].iloc[-1]
    np.testing.assert_allclose(analyze(video, model=directory)[card.labels], expected, atol=1e-3)
    export_model(directory, tmp_path / "export")  # it checks its graphs against the model
    assert list((tmp_path / "export").glob("*.onnx"))

    labels = corpus.labels.copy()
    is_test = labels["performance"].isin(NOISE_FOLD.test)
    labels.loc[is_test, card.labels] = np.roll(labels.loc[is_test, card.labels], 1, axis=1)
    train_and_save(recipe, replace(corpus, labels=labels), shared_store, tmp_path / "other")
    other_card = Model(tmp_path / "other").card
    assert other_card.scores != card.scores
    assert other_card.model_dump(exclude={"scores"}) == card.model_dump(exclude={"scores"})
    for path in set(directory.iterdir()) - {directory / "model.json"}:
        assert path.read_bytes() == (tmp_path / "other" / path.name).read_bytes(), path.name
