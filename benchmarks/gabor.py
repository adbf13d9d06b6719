"""Gabor features and AdaBoost against scikit-image and scikit-learn: python -m benchmarks.gabor

Each side selects responses on a slice of FER-2013. One SVM then scores each selection.
"""

import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch
from skimage.filters import gabor
from sklearn.ensemble import AdaBoostClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import load_fer2013
from fera_pipeline.core.workers import console
from fera_pipeline.experiments.shallow_deep.features import select_gabor_features
from fera_pipeline.experiments.shallow_deep.gabor import (
    ANGLES,
    FREQUENCIES,
    build_gabor_bank,
    build_response_weights,
    compute_magnitudes,
)
from fera_pipeline.experiments.shallow_deep.networks import Projection
from fera_pipeline.experiments.shallow_deep.settings import GaborSettings

FACE_COUNT, REFERENCE_FACE_COUNT, ROUNDS, SEEDS = 400, 4, 30, 5


def main():
    console.quiet = True
    images, truth = load_fer2013("train", 8000)
    faces = torch.from_numpy(images).float()
    faces = (faces - faces.mean((1, 2), keepdim=True)) / (faces.std((1, 2), keepdim=True) + 1)
    bank, sample = build_gabor_bank(48), faces[:FACE_COUNT]

    def measure_accuracy(selected):
        rows = Projection(build_response_weights(bank, selected), complex_pairs=True)(faces).numpy()
        machine = make_pipeline(StandardScaler(), SVC()).fit_network(rows[:3000], truth[:3000])
        return machine.score(rows[3000:], truth[3000:])

    start_time = time.perf_counter()
    plain = [
        [np.hypot(*gabor(face, *wave)) for wave in product(FREQUENCIES, ANGLES)]
        for face in sample[:REFERENCE_FACE_COUNT].numpy()
    ]
    filtering = (time.perf_counter() - start_time) * FACE_COUNT / REFERENCE_FACE_COUNT
    # scikit-learn gets our responses, which saves waiting for the same numbers.
    rows = torch.cat(
        [compute_magnitudes(pair, sample.permute(1, 2, 0).contiguous()) for pair in bank]
    ).T
    max_error = np.abs(
        np.reshape(plain, (REFERENCE_FACE_COUNT, -1)) - rows[:REFERENCE_FACE_COUNT].numpy()
    ).max()
    start_time = time.perf_counter()
    boosted = AdaBoostClassifier(n_estimators=ROUNDS, random_state=0).fit(
        rows.numpy(), truth[:FACE_COUNT]
    )
    selecting = time.perf_counter() - start_time
    score = measure_accuracy(boosted.feature_importances_.nonzero()[0])
    print(
        f"Plain: {filtering:.0f} s to filter (scaled up; responses differ by {max_error:.0e}) and "
        f"{selecting:.0f} s to select; accuracy {score:.3f}"
    )

    with tempfile.TemporaryDirectory() as scratch:
        start_time, candidates = time.perf_counter(), GaborSettings().candidates
        selections = [
            select_gabor_features(
                sample, truth[:FACE_COUNT], ROUNDS, candidates, seed, Path(scratch)
            )
            for seed in range(SEEDS)
        ]
        seconds = (time.perf_counter() - start_time) / SEEDS
    scores = [measure_accuracy(selection) for selection in selections]
    print(
        f"Ours: {seconds:.2f} s, {(filtering + selecting) / seconds:.0f}x faster; accuracy "
        f"{np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f} over {SEEDS} seeds)"
    )


if __name__ == "__main__":
    main()
