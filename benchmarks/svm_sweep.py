"""Ouellet's sweep against a refit for each fold and C: python -m benchmarks.svm_sweep

It has CK+'s size, 327 faces of 118 subjects, with FER-2013's images standing in for them.
"""

import time

import numpy as np
import torch
from sklearn.svm import SVC

from benchmarks.common import load_fer2013
from fera_pipeline.experiments.deep_svm.network import LayerFeatures
from fera_pipeline.experiments.deep_svm.settings import SvmRecipe
from fera_pipeline.experiments.deep_svm.sweep import (
    RowSplit,
    compute_kernel_matrices,
    sweep_c_values,
)

FACES, SUBJECTS, REFITTED_FOLDS = 327, 118, 8


def extract_features():
    grey, truth = load_fer2013("train", FACES)
    images = torch.from_numpy(grey)[..., None].expand(-1, -1, -1, 3)
    return LayerFeatures(SvmRecipe().model).extract_rows(images, [5])[0].numpy(), truth


def main():
    rows, truth = extract_features()
    all_rows, c_values = np.arange(FACES), SvmRecipe().c
    subject = all_rows % SUBJECTS
    splits = [
        RowSplit(all_rows[subject != index], all_rows[subject == index])
        for index in range(SUBJECTS)
    ]

    start_time = time.perf_counter()
    (matrix,) = compute_kernel_matrices(rows, all_rows, ["linear"], torch.device("cpu"))
    ours = [
        s.argmax(1)
        for s in sweep_c_values(matrix, all_rows, truth, splits, "one_against_one", c_values)
    ]
    our_seconds = time.perf_counter() - start_time

    start_time = time.perf_counter()
    plain = [
        SVC(C=c, kernel="linear", class_weight="balanced", break_ties=True)
        .fit(rows[train], truth[train])
        .predict(rows[test])
        for train, test in splits[:REFITTED_FOLDS]
        for c in c_values
    ]
    plain_seconds = (time.perf_counter() - start_time) * SUBJECTS / REFITTED_FOLDS
    is_equal = np.concatenate(plain) == np.concatenate(ours[: len(plain)])
    print(f"{rows.shape[1]} features, {len(ours)} fits: {our_seconds:.1f} s")
    print(f"Refitting, scaled up from {len(plain)} fits: {plain_seconds:.0f} s")
    print(
        f"{plain_seconds / our_seconds:.0f}x faster; {is_equal.mean():.1%} of the predictions agree"
    )


if __name__ == "__main__":
    main()
