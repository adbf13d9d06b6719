"""An epoch of the baseline STN against a plain DataLoader loop: python -m benchmarks.stn_epoch

Both train the same layers on the same number of FER-2013's faces. Each time is of a second epoch,
and ours includes its validation.
"""

import tempfile
import time
from pathlib import Path

import cv2
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.common import load_fer2013, run_pipeline
from fera_pipeline.experiments.guided_stn.network import Transformer
from fera_pipeline.experiments.guided_stn.settings import StnConfig
from fera_pipeline.labels.valence import VALENCES

FACES, TRAINED = 10_000, 7200


def time_plain_epoch(images, truth):
    layers, head = Transformer(StnConfig(face={"size": 48}, model="baseline")), nn.Linear(50, 3)
    optimiser = torch.optim.Adam([*layers.parameters(), *head.parameters()], 0.001)
    faces = TensorDataset(torch.from_numpy(images)[:, None] / 127.5 - 1, torch.from_numpy(truth))
    for _ in range(2):
        start_time = time.perf_counter()
        for batch, targets in DataLoader(faces, 128, shuffle=True):
            maps = layers.localiser(batch).view(-1, 2, 3)
            grid = functional.affine_grid(maps, batch.shape, align_corners=False)
            warped = functional.grid_sample(batch, grid, align_corners=False)
            optimiser.zero_grad()
            functional.cross_entropy(head(layers.classifier(warped)), targets).backward()
            optimiser.step()
    return time.perf_counter() - start_time


def main():
    images, truth = load_fer2013("train", FACES)
    truth %= len(VALENCES)  # the time does not depend on what the classes mean
    plain = time_plain_epoch(images[:TRAINED], truth[:TRAINED])
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "faces")
        for name in VALENCES:
            (root / name).mkdir(parents=True)
        for index, (image, label) in enumerate(zip(images, truth, strict=True)):
            cv2.imwrite(root / VALENCES[label] / f"{index}.png", image)
        settings = ["corpus.format=image_folder", f"corpus.root={root}", "face.method=none"]
        settings += ["stn.models=baseline", "stn.all_folds=none", "training.epochs=2"]
        ours = run_pipeline("compare_guided_stn", Path(scratch, "data"), *settings)[1]["seconds"]
    print(f"{TRAINED:,} faces: {ours:.1f} s against {plain:.1f} s, {plain / ours:.1f}x faster")


if __name__ == "__main__":
    main()
