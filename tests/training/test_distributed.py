"""DistributedDataParallel, with CPU processes in place of GPUs."""

import multiprocessing
import os
import signal

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.predictions import build_score_rows
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.training.distributed import ProcessGroup, run_in_processes
from tests.support import TINY_BACKBONE
from tests.training.support import build_thesis_recipe, create_sample_trainer


@pytest.mark.parametrize(("count", "size"), [(8, 2), (7, 3), (1, 4), (5, 1)])
def test_shards_have_equal_lengths_and_join_in_order(count, size):
    indices = np.arange(count) * 10
    shards = np.stack([ProcessGroup(rank, size).get_shard(indices) for rank in range(size)])
    assert shards.ravel()[:count].tolist() == indices.tolist()
    assert shards.size < count + size


def test_two_processes_take_the_steps_of_one_although_one_is_killed(sample, shared_store):
    def train_with(process_count, on_epoch):
        # Three runs a batch do not divide evenly, and rare labels weigh the shards differently.
        training = {"batch_size": 48, "learning_rate": 3e-4, "mixed_precision": False}
        training |= {"device": "cpu", "processes": process_count, "epochs": 3}
        recipe = build_thesis_recipe(dropout=0, trainable_stages=1, training=training)
        trainer, fold = create_sample_trainer(sample, shared_store, recipe, ["AU12", "AU15"])
        return trainer.train_fold(fold, 0, on_epoch=on_epoch, export=False)

    def kill_worker(scores):
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)

    with pytest.raises(InputError, match="was killed"):
        train_with(2, kill_worker)
    assert not multiprocessing.active_children()
    history, expected_history = [], []
    actual, expected = train_with(2, history.append), train_with(1, expected_history.append)
    assert [scores["epoch"] for scores in history] == [1, 2, 3]
    for name in ("train_loss", "validation_loss"):
        expected_losses = [scores[name] for scores in expected_history]
        assert [scores[name] for scores in history] == pytest.approx(expected_losses, rel=1e-3)
    assert np.nanstd(expected.load_logits()) > 0.3
    np.testing.assert_allclose(actual.load_logits(), expected.load_logits(), atol=0.01)


def test_two_processes_train_the_au_network_from_crops(sample, shared_store):
    training = {"device": "cpu", "processes": 2, "epochs": 3, "backbone_rate_factor": 1}
    model = {"backbone": TINY_BACKBONE, "temporal": False}
    recipe = AuRecipe(face={"size": 64, "framing": "usual"}, model=model, training=training)
    trainer, fold = create_sample_trainer(sample, shared_store, recipe)
    rows = build_score_rows(
        trainer.volumes, trainer.train_fold(fold, 0, export=False).load_logits(), fold.test
    )
    assert roc_auc_score(rows["truth"], rows["score"]) > 0.9


def compute_mean_gradient(group):
    rows, layer = torch.arange(1.0, 4)[:, None], torch.nn.Linear(1, 1)
    shard = rows[group.get_shard(np.arange(3))]
    shared = group.wrap_network(layer)
    group.gather_rows(shared(shard), 3).mean().backward()
    yield layer.weight.grad.item()
    torch.distributed.broadcast(torch.zeros(1), 0)
    if group.rank:
        raise torch.OutOfMemoryError("out of memory")
    torch.distributed.barrier()


def test_gradients_add_up_and_an_error_in_any_process_reaches_the_caller():
    events = run_in_processes(compute_mean_gradient, 2, "cpu")
    assert next(events) == pytest.approx(2)
    with pytest.raises(torch.OutOfMemoryError):
        next(events)


def test_more_processes_than_gpus_are_refused():
    with pytest.raises(InputError, match=r"training\.processes"):
        next(run_in_processes(compute_mean_gradient, torch.cuda.device_count() + 2, "cuda"))
