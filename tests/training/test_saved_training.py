"""What a training caches, calibrates and refuses."""

from dataclasses import replace

import numpy as np
import pytest
import timm
from safetensors.torch import load_file, save_file

from fera_pipeline.core.cache import Store, compute_fingerprint
from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.predictions import build_score_rows
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.experiments.au.training import AuTrainer
from fera_pipeline.experiments.expression.settings import ExpressionRecipe
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.models import export_check
from fera_pipeline.models.config import AugmentationSettings
from fera_pipeline.models.face_network import build_body
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.volumes import build_volumes
from fera_pipeline.training.divergence import check_outputs
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.vision.settings import FaceSettings
from tests.support import TINY_BACKBONE
from tests.training.support import NOISE_FOLD, build_thesis_recipe, write_noise_corpus

FACE = {"size": 48, "framing": "usual"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Return volumes and crops of four videos of noise, with a rare label and its complement."""
    directory = tmp_path_factory.mktemp("noise")
    corpus = write_noise_corpus(directory, AU12=[0, 10], other=set(range(20)) - {0, 10})
    crops = store_crops(corpus, FaceSettings(**FACE), Store(directory / "store"))
    return build_volumes(corpus, crops, None, False), crops


def build_recipe(recipe_class=AuRecipe, model=(), training=(), **settings):
    model = {"backbone": TINY_BACKBONE, "stride": 8, "input_size": 32, **dict(model)}
    model |= {"temporal": False} if recipe_class is AuRecipe else {}
    training = {"epochs": 1, "mixed_precision": False, **dict(training)}
    return recipe_class(face=FACE, model=model, training=training, precision="float32", **settings)


def test_swapping_two_videos_or_the_pretrained_weights_changes_the_key(
    inputs, store, tmp_path, monkeypatch
):
    volumes, crops = inputs

    def compute_key(crops):
        return compute_fingerprint(
            *AuTrainer(build_recipe(), volumes, crops, store).get_key_parts()
        )

    key, entries = compute_key(crops), crops.entries
    assert compute_key(replace(crops, entries=dict(reversed(entries.items())))) == key
    swapped = entries | {"s0": entries["s1"], "s1": entries["s0"]}
    assert compute_key(replace(crops, entries=swapped)) != key
    save_file(
        timm.create_model(TINY_BACKBONE).state_dict(), tmp_path / f"{TINY_BACKBONE}.safetensors"
    )
    monkeypatch.setenv("FERA_MODELS", str(tmp_path))
    assert compute_key(crops) != key


def test_a_thesis_model_s_probabilities_follow_a_rare_label_s_rate(inputs, shared_store):
    recipe = build_thesis_recipe("cnn", size=48, training={"epochs": 1, "learning_rate": 3e-4})
    trainer = create_trainer(recipe, *inputs, shared_store)
    result = trainer.train_fold(NOISE_FOLD, 0, export=False)
    scores = build_score_rows(trainer.volumes, result.load_logits(), NOISE_FOLD.test).query(
        "label == 'AU12'"
    )
    assert scores["score"].mean() == pytest.approx(0.1, abs=0.05)  # the weighted loss gives 0.5


def test_a_diverged_training_stops_and_stores_nothing(inputs, store):
    training = {"learning_rate": 1, "backbone_rate_factor": 1, "epochs": 2, "batch_size": 8}
    trainer = AuTrainer(build_recipe(training=training), *inputs, store)
    with pytest.raises(InputError, match=r"diverged.*training\.learning_rate \(now 1\)"):
        trainer.train_fold(NOISE_FOLD, 0)
    assert not list(store.root.glob("fits/*"))


@pytest.mark.parametrize("outputs", [[2.0, 2.0], [1e6, -1e6], [np.nan, 0]])
def test_constant_or_huge_outputs_count_as_divergence(outputs):
    check_outputs(np.eye(2), np.array([[1.0], [-30.0]]), TrainingSettings())
    with pytest.raises(InputError, match="diverged"):
        check_outputs(np.eye(2), np.array(outputs)[:, None], TrainingSettings())


def test_a_per_person_baseline_of_stills_is_refused(inputs, store):
    volumes, crops = inputs
    recipe, stills = build_recipe(per_person_baseline=True), replace(crops, stills={"s3": (0, 1)})
    with pytest.raises(InputError, match="s3 is a single image"):
        AuTrainer(recipe, volumes, stills, store).train_fold(NOISE_FOLD, 0)


def test_class_weighting_affects_the_expression_network(inputs, store):
    def measure_log_ratio(class_weighting):
        training = {"class_weighting": class_weighting, "kernel_rate": 0, "learning_rate": 1e-9}
        recipe = build_recipe(ExpressionRecipe, training=training, early_sizes=32)
        result = create_trainer(recipe, *inputs, store).train_fold(NOISE_FOLD, 0, export=False)
        assert result.settings["class_weighting"] == class_weighting
        return np.nanmean(np.diff(result.load_raw_outputs()))

    # Nothing is learned at this rate, so the weights' log-ratio is all that differs.
    assert measure_log_ratio(True) - measure_log_ratio(False) == pytest.approx(np.log(9), abs=1e-3)


@pytest.mark.parametrize(("deviation", "expected"), [(0.2, "int8"), (0.6, "float32")])
def test_frozen_stages_are_int8_only_if_their_features_are_preserved(
    inputs, store, monkeypatch, deviation, expected
):
    monkeypatch.setattr(export_check, "measure_deviation", lambda *args, by_column: deviation)
    monkeypatch.setattr(export_check, "MAX_DEVIATION", 1)  # for the float32 graph's own check
    recipe = build_thesis_recipe("cnn", size=48, precision="int8")
    assert create_trainer(recipe, *inputs, store).features.precision == expected


def test_a_last_batch_of_one_window_trains(inputs, store, tmp_path, monkeypatch):
    name = "resnest14d.gluon_in1k"  # its attention normalises one pooled value a window
    save_file(timm.create_model(name).state_dict(), tmp_path / f"{name}.safetensors")
    monkeypatch.setenv("FERA_MODELS", str(tmp_path))
    training = {"batch_size": 4, "windows_per_epoch": 5}
    trainer = AuTrainer(build_recipe(model={"backbone": name}, training=training), *inputs, store)
    (epoch,) = trainer.train_fold(NOISE_FOLD, 0, export=False).history
    assert sum(epoch[f"train_{count}"] for count in ("tp", "tn", "fp", "fn")) == 5 * 2


@pytest.mark.parametrize(
    "changes", [{"family": "lstm"}, {"family": "i3d"}, {"fusion": "stacked"}, {"input": "flow"}]
)
def test_training_on_crops_equals_training_on_features_until_augmentation_changes_them(
    inputs, shared_store, changes
):
    def train_with(augmentation):
        training = {"epochs": 1, "mixed_precision": False, "learning_rate": 1e-4}
        options = {"size": 48, "precision": "float32", "dropout": 0, "training": training}
        recipe = build_thesis_recipe(feature_noise=0, **options, **changes)
        recipe = recipe.model_copy(update={"augmentation": augmentation})
        trainer = create_trainer(recipe, *inputs, shared_store)
        return trainer.train_fold(NOISE_FOLD, 0, export=False).history[0]["train_loss"]

    identity = AugmentationSettings(**dict.fromkeys(AugmentationSettings.model_fields, 0))
    expected = pytest.approx(train_with(None), rel=2e-3)
    assert train_with(identity) == expected
    assert train_with(AugmentationSettings(zoom=1, shift=0.5)) != expected


def test_a_backbone_rate_factor_of_zero_freezes_the_backbone(inputs, store):
    trainer = AuTrainer(build_recipe(training={"backbone_rate_factor": 0}), *inputs, store)
    weights = load_file(trainer.train_fold(NOISE_FOLD, 0).directory / "weights.safetensors")
    pretrained, _ = build_body(trainer.config.model, 32, pretrained=True)
    for name, tensor in pretrained.state_dict().items():
        assert weights[f"frames.body.{name}"].equal(tensor), name
