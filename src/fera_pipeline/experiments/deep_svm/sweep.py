"""Class-weighted SVMs for many folds and values of C, on one kernel matrix."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import sklearn
import torch
from sklearn.svm import SVC

from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.experiments.deep_svm.network import SvmHead, compute_class_scores, compute_kernel
from fera_pipeline.experiments.deep_svm.settings import Kernel, Strategy

# On data that is not linearly separable, a large C can keep the solver busy for hours.
MAX_ITERATIONS = 200_000


class Machines(NamedTuple):
    """Two-class SVMs: (training rows, machines) weights, and an offset each."""

    strategy: Strategy
    class_count: int
    weights: np.ndarray
    offsets: np.ndarray

    def compute_scores(self, kernel_rows: np.ndarray) -> np.ndarray:
        """Return (frames, classes) scores from the (frames, training rows) values of the kernel."""
        decisions = kernel_rows @ self.weights + self.offsets
        if self.strategy == "one_against_all":
            return decisions
        return compute_class_scores(decisions, self.class_count).numpy()

    def build_head(self, kernel: Kernel, rows: np.ndarray) -> SvmHead:
        """Return them as a module, given the (training rows, features) that they were fitted to."""
        is_support = self.weights.any(axis=1)
        parts = map(torch.from_numpy, (rows[is_support], self.weights[is_support], self.offsets))
        return SvmHead(self.strategy, kernel, self.class_count, *parts)


class RowSplit(NamedTuple):
    """The indices of the rows to train on, and of those to score."""

    train: np.ndarray
    scored: np.ndarray


def compute_kernel_matrices(
    rows: np.ndarray, columns: np.ndarray, kernels: Sequence[Kernel], device: torch.device
) -> Iterator[np.ndarray]:
    """Yield each kernel's (rows, columns) float64 matrix. `columns` index the training rows."""
    features = torch.from_numpy(rows).to(device)
    dots = (features @ features[columns].T).cpu().double()
    lengths = features.norm(dim=1).cpu().double()
    return (compute_kernel(kernel, dots, lengths, lengths[columns]).numpy() for kernel in kernels)


def fit_machines(
    gram: np.ndarray,
    truth: np.ndarray,
    class_count: int,
    strategy: Strategy,
    c: float,
    class_weight: str | None = "balanced",
) -> Machines:
    """Fit to the training rows' Gram matrix and class indices; every class must occur."""

    def fit_svc(targets: np.ndarray) -> SVC:
        machine = SVC(C=c, kernel="precomputed", class_weight=class_weight, max_iter=MAX_ITERATIONS)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return machine.fit(gram, targets)

    pairs = list(combinations(range(class_count), 2))
    weights = np.zeros((len(truth), len(pairs) if strategy == "one_against_one" else class_count))
    if strategy == "one_against_all":
        machines = [fit_svc(truth == index) for index in range(class_count)]
        for column, machine in zip(weights.T, machines, strict=True):
            column[machine.support_] = machine.dual_coef_[0]
        return Machines(
            strategy, class_count, weights, np.hstack([svm.intercept_ for svm in machines])
        )
    machine = fit_svc(truth)
    support_labels = truth[machine.support_]
    for column, (first, second) in zip(weights.T, pairs, strict=True):
        # libsvm keeps, for each vector, a weight against each other class.
        for label, against in ((first, second - 1), (second, first)):
            column[machine.support_[support_labels == label]] = machine.dual_coef_[
                against, support_labels == label
            ]
    sign = -1 if class_count == 2 else 1  # scikit-learn negates a binary machine
    return Machines(strategy, class_count, sign * weights, sign * machine.intercept_)


def sweep_c_values(
    matrix: np.ndarray,
    columns: np.ndarray,
    truth: np.ndarray,
    splits: Sequence[RowSplit],
    strategy: Strategy,
    c_values: Sequence[float],
    class_weight: str | None = "balanced",
) -> Iterator[np.ndarray]:
    """Yield (scored rows, classes) scores for each of `splits` and, within it, each C."""

    def run_job(job: tuple[RowSplit, Sequence[float]]) -> list[np.ndarray]:
        (train, scored), job_c_values = job
        indices = np.searchsorted(columns, train)
        gram, scored_kernel = matrix[np.ix_(train, indices)], matrix[np.ix_(scored, indices)]
        return [
            fit_machines(
                gram, truth[train], truth.max() + 1, strategy, c, class_weight
            ).compute_scores(scored_kernel)
            for c in job_c_values
        ]

    # With few folds, the values of C are shared among the cores instead.
    groups = [c_values] if len(splits) > 8 else [[c] for c in c_values]
    for scores in map_in_threads(run_job, ((split, group) for split in splits for group in groups)):
        yield from scores
