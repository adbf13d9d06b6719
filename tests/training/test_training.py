"""The training loop, with the thesis's networks on the generated sample."""

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score

from fera_pipeline.core.cache import Store
from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.predictions import build_score_rows
from fera_pipeline.training.losses import compute_class_weights, compute_masked_loss
from tests.training.support import build_thesis_recipe, create_sample_trainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def compute_test_auc(trainer, fold):
    logits = trainer.train_fold(fold, 0, export=False).load_logits()
    rows = build_score_rows(trainer.volumes, logits, fold.test)
    return roc_auc_score(rows["truth"], rows["score"])


def train_in_store(directory, trainer, fold, seed=0, **options):
    trainer.store = Store(directory)
    return trainer.train_fold(fold, seed, export=False, **options)


def test_the_loss_is_balanced_cross_entropy_over_known_labels():
    targets = np.array([[1], [0], [0], [0], [-1]], np.int8)
    logits = torch.tensor([[0.3], [-1.0], [2.0], [0.1], [9.0]], requires_grad=True)
    weights = torch.from_numpy(compute_class_weights(targets))
    loss = compute_masked_loss(logits, torch.from_numpy(targets), weights)
    expected = log_loss(
        targets[:4, 0], logits[:4, 0].detach().sigmoid(), sample_weight=[3, 1, 1, 1]
    )
    assert loss.item() == pytest.approx(expected)
    loss.backward()
    assert logits.grad[4] == 0


@pytest.mark.parametrize("input", ["rgb", "flow"])
@pytest.mark.parametrize("family", ["cnn", "lstm", "i3d"])
def test_only_models_with_temporal_input_learn_the_motion_label(
    sample, shared_store, family, input
):
    recipe = build_thesis_recipe(family, input)
    auc = compute_test_auc(*create_sample_trainer(sample, shared_store, recipe, ["AU17"]))
    assert 0.4 < auc < 0.6 if (family, input) == ("cnn", "rgb") else auc > 0.85


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("cnn", {"fusion": "channels", "training": {"epochs": 2}}),
        ("cnn", {"fusion": "stacked"}),
        ("cnn", {"fusion": "two_stream"}),
        ("lstm", {"recurrence": "lstm"}),
        ("lstm", {"recurrence": "convlstm"}),
        ("lstm", {"window": {"label_at": "end"}}),
        ("lstm", {"window": {"padding": "black"}, "trainable_stages": 1}),
    ],
)
def test_each_variation_learns_motion_too(sample, shared_store, family, changes):
    recipe = build_thesis_recipe(family, **changes)
    assert compute_test_auc(*create_sample_trainer(sample, shared_store, recipe, ["AU17"])) > 0.8


def test_shuffled_labels_score_at_chance(sample, shared_store):
    recipe = build_thesis_recipe()
    real, shuffled = (
        compute_test_auc(*create_sample_trainer(sample, shared_store, recipe, shuffle=shuffle))
        for shuffle in (False, True)
    )
    assert real > 0.9
    assert 0.42 < shuffled < 0.58


@pytest.mark.parametrize(
    ("family", "training"),
    [("lstm", {"slow_down_after": 1, "monitor": "f1"}), ("i3d", {"schedule": "one_cycle"})],
)
def test_an_interrupted_training_resumes_to_the_same_result(
    sample, shared_store, tmp_path, family, training
):
    recipe = build_thesis_recipe(family, training=training | {"windows_per_epoch": 128})
    trainer, fold = create_sample_trainer(sample, shared_store, recipe)
    first_epochs, all_epochs = [], []

    def interrupt_after_two_epochs(scores):
        first_epochs.append(scores)
        if scores["epoch"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_in_store(tmp_path / "a", trainer, fold, on_epoch=interrupt_after_two_epochs)
    resumed = train_in_store(tmp_path / "a", trainer, fold, on_epoch=all_epochs.append)
    expected = train_in_store(tmp_path / "b", trainer, fold)
    assert all_epochs[:2] == first_epochs  # including `seconds`, so they were not trained again
    assert resumed.history[-1]["train_loss"] == expected.history[-1]["train_loss"]
    assert np.array_equal(resumed.load_logits(), expected.load_logits(), equal_nan=True)
    assert train_in_store(tmp_path / "a", trainer, fold).is_cached
    replica = train_in_store(tmp_path / "b", trainer, fold, seed=1)
    assert not np.array_equal(replica.load_logits(), expected.load_logits(), equal_nan=True)


def test_training_stops_early_and_keeps_the_best_epoch(sample, shared_store):
    training = {"epochs": 50, "patience": 2, "monitor": "loss", "mixed_precision": False}
    recipe = build_thesis_recipe(training=training)
    trainer, fold = create_sample_trainer(sample, shared_store, recipe, shuffle=True)
    result = trainer.train_fold(fold, 0, export=False)
    losses = [epoch["validation_loss"] for epoch in result.history]
    assert result.best_epoch == np.argmin(losses) + 1 < len(losses) < 50
    rows = build_score_rows(trainer.volumes, result.load_logits(), fold.validation)
    auc = roc_auc_score(rows["truth"], rows["score"])
    assert auc == pytest.approx(result.best_scores["validation_auc"])


def test_a_short_epoch_has_a_short_validation_but_all_frames_are_scored(sample, shared_store):
    recipe = build_thesis_recipe(training={"epochs": 1, "windows_per_epoch": 64})
    trainer, fold = create_sample_trainer(sample, shared_store, recipe)
    result = trainer.train_fold(fold, 0, export=False)
    for split in ("train", "validation"):
        assert sum(result.best_scores[f"{split}_{name}"] for name in ("tp", "tn", "fp", "fn")) == 64
    rows = build_score_rows(trainer.volumes, result.load_logits(), fold.validation)
    assert rows["score"].count() == 256


def test_batches_of_resident_rows_equal_those_read_from_disk(sample, shared_store):
    recipe = build_thesis_recipe(window={"padding": "black"}, fusion="two_stream")
    trainer, fold = create_sample_trainer(sample, shared_store, recipe)
    batches, runs = trainer.batches, trainer.get_runs(fold, "train", 16)
    batches.resident_rows = []
    from_disk = list(batches.iterate_batches(runs, 3, (5, 5)))
    batches.resident_rows = batches.copy_to_device()
    torch.testing.assert_close(
        list(batches.iterate_batches(runs, 3, (5, 5))), from_disk, rtol=0, atol=0
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_requesting_a_missing_gpu_names_the_remedy(sample, shared_store):
    recipe = build_thesis_recipe(training={"device": "cuda"})
    with pytest.raises(InputError, match=r"training\.device=auto"):
        create_sample_trainer(sample, shared_store, recipe)


@needs_gpu
def test_features_too_large_for_the_gpu_give_the_same_model(
    sample, shared_store, tmp_path, monkeypatch
):
    def compute_logits(name):
        recipe = build_thesis_recipe(window={"padding": "black"})
        trainer, fold = create_sample_trainer(sample, shared_store, recipe)
        result = train_in_store(tmp_path / name, trainer, fold)
        assert (result.device, bool(trainer.batches.resident_rows)) == ("cuda", name == "resident")
        return result.load_logits()

    resident = compute_logits("resident")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, 0))
    assert np.array_equal(compute_logits("prefetched"), resident, equal_nan=True)


@needs_gpu
def test_a_gpu_without_bfloat16_trains_with_loss_scaling(
    sample, shared_store, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **options: False)
    trainer, fold = create_sample_trainer(sample, shared_store, build_thesis_recipe())
    assert train_in_store(tmp_path, trainer, fold).best_scores["validation_auc"] > 0.9
