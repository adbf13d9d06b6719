"""`training.loss` and `training.optimizer`, from a user's package."""

import sys

import numpy as np
import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.import_paths import ImportPath
from fera_pipeline.core.settings import validate_config
from fera_pipeline.training.losses import CustomLoss, MultiClass, MultiLabel
from fera_pipeline.training.settings import TrainingSettings
from tests.training.support import (
    NOISE_FOLD,
    build_thesis_recipe,
    create_corpus_trainer,
    write_noise_corpus,
)

LOGITS = torch.tensor([[0.3, -1.0], [2.0, 0.1], [-0.5, 9.0]])
LOSS_MODULE = """
from lab.constants import POWER

def compute_error(logits, targets, scale):
    return scale * (logits - targets).abs() ** POWER
"""


def build_loss(value):
    return CustomLoss(ImportPath.model_validate(value))


@pytest.fixture(scope="module")
def train_with(tmp_path_factory, shared_store):
    corpus = write_noise_corpus(tmp_path_factory.mktemp("noise"), AU12=range(8))

    def train_fold(**training):
        recipe = build_thesis_recipe("cnn", size=48, training={"epochs": 1, **training})
        trainer = create_corpus_trainer(recipe, corpus, shared_store)
        return trainer.train_fold(NOISE_FOLD, 0, export=False)

    return train_fold


def test_a_custom_loss_is_masked_and_weighted():
    targets, weights = torch.tensor([[1, 0], [0, -1], [-1, 1]]), torch.tensor([[1.0, 2], [3, 4]])
    custom_loss = build_loss({"path": "torchvision.ops.sigmoid_focal_loss", "gamma": 3})
    losses = sigmoid_focal_loss(LOGITS, targets.clamp(min=0).float(), gamma=3)
    expected = (3 * losses[0, 0] + 2 * losses[0, 1] + losses[1, 0] + 4 * losses[2, 1]) / 4
    actual = MultiLabel(targets, weights, custom_loss=custom_loss).compute_loss(LOGITS, targets)
    assert actual == pytest.approx(expected)


def test_pytorch_s_cross_entropy_equals_the_default_loss_for_classes():
    targets, weights = torch.tensor([[1, 0], [0, 1], [-1, -1]]), torch.tensor([1.0, 3])
    custom = MultiClass(targets, 0, weights, custom_loss=build_loss("torch.nn.CrossEntropyLoss"))
    expected = MultiClass(targets, 0, weights).compute_loss(LOGITS, targets)
    assert custom.compute_loss(LOGITS, targets) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("lab_typo.Loss", "Cannot import lab_typo.Loss"),
        ("Loss", "loss.path"),
        ("math.pi", "not a class or function"),
        ({"path": "torch.nn.MSELoss", "gama": 2}, "gama"),
        ({"path": "torch.nn.functional.mse_loss", "gama": 2}, "gama"),
        ({"path": "torch.nn.MSELoss", "reduction": "mean"}, "a loss for each element"),
    ],
)
def test_a_wrong_loss_is_refused_with_its_cause(loss, message):
    with pytest.raises(InputError, match=message):
        CustomLoss(validate_config(TrainingSettings, {"loss": loss}).loss)(LOGITS, LOGITS > 0)


def test_editing_any_module_of_the_user_s_package_trains_again(train_with, tmp_path, monkeypatch):
    def train_with_power(power):
        (tmp_path / "lab/constants.py").write_text(f"POWER = {power}")
        try:
            return train_with(loss={"path": "lab.losses.compute_error", "scale": 2})
        finally:
            for name in ("lab", "lab.losses", "lab.constants"):
                del sys.modules[name]

    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/losses.py").write_text(LOSS_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    first, unchanged, edited = map(train_with_power, (2, 2, 1))
    assert [result.is_cached for result in (first, unchanged, edited)] == [False, True, False]
    assert first.best_scores["train_loss"] != edited.best_scores["train_loss"]


def test_a_named_optimizer_takes_the_training_settings_and_its_arguments(train_with):
    default, named, other = (
        train_with(optimizer=optimizer, weight_decay=10).load_raw_outputs()
        for optimizer in (None, "torch.optim.AdamW", {"path": "torch.optim.AdamW", "lr": 0.1})
    )
    np.testing.assert_allclose(named, default, atol=1e-3)
    assert np.nanmax(abs(other - default)) > 0.1
