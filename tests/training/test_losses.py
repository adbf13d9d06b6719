"""Losses, calibration and the optimiser, against reference computations."""

import math

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from fera_pipeline.training.calibration import fit_platt_scaling, fit_temperature
from fera_pipeline.training.losses import MultiClass, MultiLabel, MultiLabelSoftmax
from fera_pipeline.training.muon import orthogonalise_matrix


def test_the_multi_label_softmax_loss_equals_a_plain_loop():
    outputs = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
    targets = torch.tensor([[1, 0, 1], [0, 0, 0], [1, -1, 0], [-1, -1, -1]])
    total = 0
    for row, known, present in (
        (0, [0, 1, 2, 3], [0, 2]),
        (1, [0, 1, 2, 3], [3]),
        (2, [0, 2, 3], [0]),
    ):
        normaliser = sum(math.exp(outputs[row, index]) for index in known)
        total -= sum(math.log(math.exp(outputs[row, index]) / normaliser) for index in present)
    assert MultiLabelSoftmax(targets).compute_loss(outputs, targets) == pytest.approx(
        total / 3, abs=1e-5
    )


def test_an_unknown_intensity_has_no_gradient():
    outputs = torch.tensor([[0.0, 2.0], [0.0, 2.0], [0.0, -3.0]], requires_grad=True)
    targets = torch.tensor([[1.0, 4.0], [1.0, -1.0], [0.0, 0.0]])
    MultiLabel(targets, torch.ones(2, 1)).compute_loss(outputs, targets).backward()
    assert outputs.grad[:, 1].sign().tolist() == [-1, 0, 0]


def test_calibration_recovers_a_known_line_and_with_one_person_stays_near_the_prior():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, 5000)
    truth = (rng.random(5000) < expit(0.5 * logits - 2)).astype(int)
    reference = LogisticRegression(alpha=1e-6).fit(logits[:, None], truth)
    expected = reference.coef_[0, 0], reference.intercept_[0]
    assert fit_platt_scaling(logits, truth, 1000, 0) == pytest.approx(expected, abs=0.01)
    assert fit_platt_scaling(logits, truth, 1, 0)[1] > -0.6

    scores = rng.normal(0, 3, (5000, 4))
    targets = rng.multinomial(1, softmax(0.5 * scores, axis=1))
    assert fit_temperature(scores, targets)[0] == pytest.approx((0.5, 0), abs=0.03)


def test_an_orthogonalised_update_points_as_the_exact_one_does():
    matrix = torch.randn(16, 144, generator=torch.Generator().manual_seed(0))
    matrix *= torch.linspace(0.1, 1, 16)[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    exact = (left @ right).flatten()
    actual = orthogonalise_matrix(matrix, torch.float32).flatten()
    assert torch.cosine_similarity(actual, exact, 0) > 0.97
    assert torch.cosine_similarity(matrix.flatten(), exact, 0) < 0.92


def test_removing_class_weights_restores_the_true_shares():
    shares = np.array([0.6, 0.3, 0.1])
    targets = np.eye(3, dtype=np.int8).repeat([6, 3, 1], axis=0)
    objective = MultiClass(targets, weights=torch.tensor([1.0, 4, 2]))
    logits = torch.zeros(3, requires_grad=True)
    optimiser = torch.optim.SGD([logits], lr=0.5)
    for _ in range(300):
        optimiser.zero_grad()
        objective.compute_loss(logits.expand(10, 3), torch.from_numpy(targets)).backward()
        optimiser.step()
    assert logits.argmax() == 1
    np.testing.assert_allclose(
        objective.unweight_logits(logits.detach()).softmax(0), shares, atol=1e-3
    )
