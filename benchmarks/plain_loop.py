"""Scoring a video the usual way: OpenCV, YuNet on each full frame, the eager model frame by frame.

It prints its frames a second, not counting imports and loading.
"""

import csv
import sys
import time
from collections import deque
from pathlib import Path

import cv2
import torch

from fera_pipeline.core.cache import Store
from fera_pipeline.core.pretrained import fetch_yunet_weights
from fera_pipeline.experiments.au.network import build_au_network
from fera_pipeline.experiments.au.settings import AuConfig
from fera_pipeline.experiments.expression.network import build_expression_network
from fera_pipeline.experiments.expression.settings import ExpressionConfig
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.models.torch_runtime import load_parts
from fera_pipeline.models.weights import load_weights


def load_eager_modules(model, device):
    """Return the module from crops to rows, that from rows to outputs, and its context."""
    card = model.card
    if card.family == "lstm":
        (runner,), network = load_parts(model, device, Store(Path()))
        return (
            runner.backbone.frozen.to(device),
            lambda rows: network([rows[None]]),
            network.temporal_context,
        )
    if card.family == "au":
        network = build_au_network(
            card.parse_config(AuConfig), card.labels, card.outputs.intensities, False
        )
    else:
        network = build_expression_network(
            card.parse_config(ExpressionConfig), len(card.labels), False
        )
    network.eval().to(device).load_state_dict(load_weights(model.files))
    return network.frames, network.head, network.temporal_context


@torch.no_grad()
def measure_frame_rate(video, directory, device="cpu"):
    model = ModelDirectory.read(directory)
    extract_features, head, context = load_eager_modules(model, torch.device(device))
    cv2.setNumThreads(-1)
    capture, size = cv2.VideoCapture(video), model.card.signature.face.size
    shape = [int(capture.get(key)) for key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)]
    detector = cv2.FaceDetectorYN.create(str(fetch_yunet_weights()), "", shape, 0.6)
    window, frames = deque(maxlen=sum(context) + 1), 0
    start_time = time.perf_counter()
    with open(f"{video}.csv", "w", newline="") as file:  # noqa: PTH123
        while (frame := capture.read()[1]) is not None:
            frames += 1
            x, y, width, height = detector.detect(frame)[1][0, :4].clip(0).astype(int)
            crop = cv2.resize(frame[y : y + height, x : x + width], (size, size))
            window.append(
                extract_features(torch.from_numpy(crop[None, ..., ::-1].copy()).to(device))
            )
            if len(window) == window.maxlen:
                csv.writer(file).writerow([frames, *head(torch.cat(list(window)))[0].tolist()])
    return frames / (time.perf_counter() - start_time)


if __name__ == "__main__":
    print(measure_frame_rate(*sys.argv[1:]))
