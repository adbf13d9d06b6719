"""Gabor responses and their selection, against scikit-image and scikit-learn."""

import numpy as np
import pytest
import torch
from skimage.filters import gabor
from sklearn.ensemble import AdaBoostClassifier

from fera_pipeline.experiments.shallow_deep.boosting import BINS, fit_stumps
from fera_pipeline.experiments.shallow_deep.features import fit_eigenfaces, select_gabor_features
from fera_pipeline.experiments.shallow_deep.gabor import (
    ANGLES,
    FREQUENCIES,
    build_gabor_bank,
    build_response_weights,
    compute_magnitudes,
)
from fera_pipeline.experiments.shallow_deep.networks import Projection, Routing

BANK = build_gabor_bank(24)


def draw_noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 24, 24)).astype(np.float32)


@pytest.mark.parametrize("index", [0, 11, 21, 38, 52])
def test_a_filter_equals_scikit_images(index):
    image = draw_noise(1)[0]
    frequency, angle = FREQUENCIES[index // 8], ANGLES[index % 8]
    expected = np.hypot(*gabor(image.astype(float), frequency, angle))
    actual = compute_magnitudes(BANK[index], torch.from_numpy(image)[..., None])
    np.testing.assert_allclose(actual.reshape(24, 24), expected, atol=1e-5)


def test_the_saved_projection_gives_the_selected_responses():
    images, selected = torch.from_numpy(draw_noise(3)), np.array([5, 700, 72 * 576 - 2])
    responses = torch.cat(
        [compute_magnitudes(pair, images.permute(1, 2, 0).contiguous()) for pair in BANK]
    )
    actual = Projection(build_response_weights(BANK, selected), complex_pairs=True)(images)
    np.testing.assert_allclose(actual.square(), responses[selected].T, atol=1e-5)


def test_boosting_selects_scikit_learns_stumps():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=600)
    bins = (
        rng.integers(BINS - 20, size=(30, 600)) + truth * rng.integers(10, size=(30, 1))
    ).astype("u1")
    reference = AdaBoostClassifier(n_estimators=15, random_state=0).fit(bins.T, truth)
    stumps = list(fit_stumps(bins, truth, rounds=15, candidates=30, seed=0))
    assert [stump.feature for stump in stumps] == [
        tree.tree_.feature[0] for tree in reference.estimators_
    ]
    np.testing.assert_allclose([stump.weight for stump in stumps], reference.estimator_weights_)


def test_selection_finds_where_and_how_the_classes_differ(tmp_path):
    faces, truth = draw_noise(200), np.arange(200) % 2
    faces[truth == 1, 2:10, 14:22] += np.cos(np.pi / 2 * np.arange(8))  # vertical, period 4
    (selected,) = select_gabor_features(torch.from_numpy(faces), truth, 1, 10**5, 0, tmp_path)
    frequency, angle, row, column = np.unravel_index(selected, (9, 8, 24, 24))
    assert (FREQUENCIES[frequency], ANGLES[angle]) == (0.25, 0)
    assert 2 <= row < 10
    assert 14 <= column < 22
    assert not list(tmp_path.iterdir())


def test_eigenfaces_span_the_planted_directions():
    planted = draw_noise(2, seed=1).reshape(2, -1)
    faces = 0.01 * draw_noise(50) + (draw_noise(50, seed=2)[:, 0, :2] @ planted).reshape(-1, 24, 24)
    basis = fit_eigenfaces(torch.from_numpy(faces), 2, 0).numpy()
    np.testing.assert_allclose(planted @ basis @ basis.T, planted, atol=0.02)


def test_the_hierarchy_predicts_within_the_group_that_its_first_stage_selects():
    groups, rows = [[0, 3, 4], [1, 2]], torch.from_numpy(draw_noise(9).reshape(-1, 24)[:, :7])
    expected = [
        groups[0][row[2:5].argmax()] if row[0] > row[1] else groups[1][row[5:].argmax()]
        for row in rows
    ]
    assert Routing(groups)(rows).argmax(1).tolist() == expected
