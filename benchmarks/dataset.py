"""Windows a second from `load_dataset`, beside a loader of JPEG crops."""

import statistics
import tempfile
import time
from pathlib import Path

import cv2
import torch
from common import get_speakers_directory
from torch.utils.data import DataLoader, Dataset
from torchvision.io import decode_image

from fera_pipeline import load_dataset

WINDOW_LENGTH = 15


class JpegWindows(Dataset):
    """The usual loader: a file for each crop, decoded for each window that holds it."""

    def __init__(self, frames, directory):
        paths, self.labels = [], []
        for index, item in enumerate(frames):
            paths.append(str(directory / f"{index}.jpg"))
            cv2.imwrite(paths[-1], item["frames"][0].permute(1, 2, 0).flip(2).numpy())
            self.labels.append(item["labels"])
        self.paths = paths + paths[:WINDOW_LENGTH]

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        frames = [decode_image(path) for path in self.paths[index : index + WINDOW_LENGTH]]
        return {"frames": torch.stack(frames), "labels": self.labels[index]}


def measure_rate(dataset):
    """Return the windows for each second of CPU time, over a shuffled epoch."""
    start = time.process_time()
    for _ in DataLoader(dataset, 16, shuffle=True):
        pass
    return len(dataset) / (time.process_time() - start)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        frames, windows = (
            load_dataset(
                get_speakers_directory(), split="all", window_length=length, data_dir=directory
            )
            for length in (1, WINDOW_LENGTH)
        )
        datasets = windows, JpegWindows(frames, Path(directory))
        runs = [[measure_rate(dataset) for dataset in datasets] for _ in range(3)]
    store_rate, jpeg_rate = map(statistics.median, zip(*runs, strict=True))
    print(f"Store {store_rate:,.0f}, JPEG {jpeg_rate:,.0f}: {store_rate / jpeg_rate:.1f} times")
