"""Fitting the features of the shallow models, on training faces alone."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor

from fera_pipeline.core.disk_space import check_disk_space
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import show_progress
from fera_pipeline.experiments.shallow_deep.boosting import BINS, fit_stumps
from fera_pipeline.experiments.shallow_deep.gabor import build_gabor_bank, compute_magnitudes

BLOCK_SIZE = 64
MAX_MEAN_RATIO = 3  # magnitudes are about Rayleigh-distributed, so few exceed this


def fit_eigenfaces(faces: Tensor, components: int, seed: int) -> Tensor:
    """Return (pixels, components) from (faces, size, size)."""
    pca = PCA(min(components, len(faces) - 1), svd_solver="randomized", random_state=seed)
    return torch.from_numpy(pca.fit(faces.flatten(1).numpy()).components_.T.copy())


def bin_responses(faces: Tensor, bank: Tensor) -> Iterator[np.ndarray]:
    """Yield each filter's (pixels, faces) uint8 bins of its magnitudes."""
    blocks = [block.permute(1, 2, 0).contiguous() for block in faces.split(BLOCK_SIZE)]
    sample = faces[:: max(len(faces) // 256, 1)].permute(1, 2, 0).contiguous()
    for pair in bank:
        scale = BINS / (
            MAX_MEAN_RATIO * compute_magnitudes(pair, sample).mean(1, keepdim=True) + 1e-12
        )
        bins = torch.empty(len(scale), len(faces), dtype=torch.uint8, device=faces.device)
        for images, target in zip(blocks, bins.split(BLOCK_SIZE, dim=1), strict=True):
            target.copy_(compute_magnitudes(pair, images).mul_(scale).clamp_(max=BINS - 1).int())
        yield bins.cpu().numpy()


def select_gabor_features(
    faces: Tensor, truth: np.ndarray, rounds: int, candidates: int, seed: int, scratch: Path
) -> np.ndarray:
    """Return the indices of the responses that AdaBoost selects. `scratch` holds them all."""
    bank = build_gabor_bank(faces.shape[1]).to(faces.device)
    shape = (len(bank) * faces[0].numel(), len(faces))
    check_disk_space(scratch, shape[0] * shape[1])
    with tempfile.TemporaryFile(dir=scratch) as file:
        with show_progress("Gabor filters", len(bank), "filters") as advance:
            for bins in bin_responses(faces, bank):
                file.write(bins.data)
                advance(1)
        file.flush()
        stored, selected = np.asarray(np.memmap(file, np.uint8, "r", 0, shape)), set()
        with show_progress("AdaBoost", rounds, "rounds") as advance:
            for stump in fit_stumps(stored, truth, rounds, candidates, seed):
                selected.add(stump.feature)
                advance(1)
    if not selected:
        raise InputError("No Gabor response separates the classes. Check that the images differ.")
    return np.array(sorted(selected))
