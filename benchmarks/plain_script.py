"""The baseline: what a careful researcher would write for E3, with nothing from this project.

Usage: plain_script.py CORPUS SPLITS_CSV YUNET_ONNX RESNET_SAFETENSORS EPOCHS
"""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import timm
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

SIZE, WINDOW, BATCH = 112, 15, 64
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def crop_video(path, detector):
    capture, crops, box = cv2.VideoCapture(str(path)), [], None
    while (frame := capture.read()[1]) is not None:
        detector.setInputSize(frame.shape[1::-1])
        faces = detector.detect(frame)[1]
        if faces is not None:
            box = faces[0, :4]
        x, y, width, height = (0, 0, *frame.shape[1::-1]) if box is None else box
        box_size = int(1.1 * max(width, height))
        face = cv2.getRectSubPix(
            frame, (box_size, box_size), (float(x + width / 2), float(y + height / 2))
        )
        crops.append(cv2.resize(face, (SIZE, SIZE), interpolation=cv2.INTER_AREA)[..., ::-1])
    return np.array(crops)


def load_backbone(weights):
    source = {"file": str(weights)}
    backbone = timm.create_model("resnet50.tv_in1k", True, None, source, num_classes=0)
    return backbone.eval().to(DEVICE)


@torch.no_grad()
def extract_features(backbone, images):
    """(frames, 2048) from (frames, size, size, 3) RGB in 0 to 1."""
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=DEVICE)
    batches = (batch.to(DEVICE) for batch in images.split(BATCH))
    return torch.cat(
        [backbone(((batch - mean) / deviation).permute(0, 3, 1, 2)) for batch in batches]
    )


def get_window_indices(frame_count):
    return (np.arange(frame_count)[:, None] + np.arange(WINDOW) - WINDOW // 2).clip(
        0, frame_count - 1
    )


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.logit = nn.LSTM(2048, 256, batch_first=True), nn.Linear(256, 1)
        self.to(DEVICE)
        self.optimiser = torch.optim.Adam(self.parameters(), 3e-4)

    def forward(self, windows):
        return self.logit(self.lstm(windows)[0][:, -1])[:, 0]

    def train_step(self, windows, truth):
        self.optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(self(windows), truth).backward()
        self.optimiser.step()


def main(root, splits, yunet, weights, epochs):
    timestamps = [time.perf_counter()]
    labels = pd.read_csv(Path(root) / "labels.csv")
    detector = cv2.FaceDetectorYN.create(yunet, "", (320, 320), 0.6)
    clips = [crop_video(Path(root) / video, detector) for video in labels["video"].unique()]
    timestamps.append(time.perf_counter())

    backbone = load_backbone(weights)
    blocks = torch.from_numpy(np.concatenate(clips)).split(BATCH)
    features = torch.cat([extract_features(backbone, block.to(DEVICE) / 255) for block in blocks])
    timestamps.append(time.perf_counter())

    starts = np.cumsum([0, *map(len, clips)])
    indices = [
        start + get_window_indices(len(clip)) for start, clip in zip(starts, clips, strict=False)
    ]
    windows = torch.from_numpy(np.concatenate(indices)).to(DEVICE)
    truth = torch.tensor(labels["AU25"].to_numpy(), dtype=torch.float32, device=DEVICE)
    split = labels["subject"].map(pd.read_csv(splits).set_index("subject")["split"])
    rows = {
        name: torch.tensor(group.index, device=DEVICE)
        for name, group in labels[labels["AU25"] != 9].groupby(split)
    }
    model = Classifier()

    @torch.no_grad()
    def compute_auc(name):
        scores = torch.cat([model(features[windows[batch]]) for batch in rows[name].split(256)])
        return roc_auc_score(truth[rows[name]].cpu(), scores.cpu())

    for _ in range(int(epochs)):
        for batch in rows["train"][torch.randperm(len(rows["train"]))].split(BATCH):
            model.train_step(features[windows[batch]], truth[batch])
        compute_auc("validation")
    test_auc = compute_auc("test")
    timestamps.append(time.perf_counter())
    stages = dict(zip(["faces", "features", "training"], np.diff(timestamps), strict=True))
    print(json.dumps(stages | {"auc": test_auc, "windows": {k: len(v) for k, v in rows.items()}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
