"""Refit the files in vision/weights: python -m benchmarks.fit_vision_weights FAIR_FACE_DIRECTORY"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from benchmarks.fairface import crop_thumbnail, read_codes, read_portrait
from fera_pipeline.vision.appearance import PATCH_SIZE, WHITENING_PATH, compute_gradient_histogram
from fera_pipeline.vision.quality import OCCLUSION_PATH, prepare_occlusion_inputs

COMPONENT_COUNT = 200
STEP_COUNT, BATCH_SIZE = 2500, 64
# Ranges of an occluder's centre x and y, width and height, in a 96 px crop.
OCCLUDING_AREAS = [
    [(38, 58), (66, 84), (36, 110), (26, 50)],  # the mouth
    [(42, 54), (29, 38), (50, 110), (14, 32)],  # the eyes
    [(20, 30), (40, 60), (44, 56), (70, 120)],  # one side
]
HARMLESS_AREAS = [
    [(30, 66), (0, 10), (40, 110), (14, 30)],
    [(0, 10), (30, 70), (14, 34), (40, 110)],
]


def fit_whitening(crops):
    patches = [
        cv2.resize(c[..., ::-1], (PATCH_SIZE,) * 2, interpolation=cv2.INTER_AREA) for c in crops
    ]
    histograms = np.array([compute_gradient_histogram(patch) for patch in patches])
    mean = histograms.mean(axis=0)
    _, deviations, axes = np.linalg.svd(histograms - mean, full_matrices=False)
    projection = (axes / deviations[:, None])[:COMPONENT_COUNT]
    np.save(WHITENING_PATH, np.vstack([mean, projection]).astype(np.float16))


def draw_occluder(crop, other_crop, areas, random):
    """Cover one of `areas` with a flat colour, shaded skin, noise or another picture's corner."""
    x, y, width, height = random.uniform(*np.transpose(areas[random.integers(len(areas))]))
    mask, box = np.zeros((96, 96), np.uint8), ((x, y), (width, height), random.normal(0, 8))
    if random.random() < 0.5:
        cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), 1)
    else:
        cv2.ellipse(mask, (box[0], (1.2 * width, 1.2 * height), box[2]), 1, -1)
    grid_size = random.integers(2, 14, 2)
    shading = cv2.resize(random.normal(1, random.uniform(0, 0.2), grid_size), (96, 96))[..., None]
    fill = [
        random.uniform(0, 255, 3) * shading,
        np.full(3, random.choice([0, random.uniform(0, 255)])) * np.ones_like(shading),
        crop[44:56, 28:68].mean(axis=(0, 1)) * random.uniform(0.7, 1.2) * shading,
        cv2.resize(random.uniform(0, 255, (*4 * grid_size, 3)), (96, 96)),
        cv2.resize(other_crop[4:30, 4:50], (96, 96)),
    ][random.integers(5)]
    return np.where(mask[..., None], fill.clip(0, 255).astype(np.uint8), crop)


def augment_crop(crop, random):
    transform = cv2.getRotationMatrix2D((48, 48), random.normal(0, 4), random.uniform(0.9, 1.12))
    transform[:, 2] += random.normal(0, 2, 2)
    crop = cv2.warpAffine(cv2.flip(crop, 1) if random.random() < 0.5 else crop, transform, (96, 96))
    if random.random() < 0.15:
        crop = cv2.cvtColor(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return crop


def sample_batch(clear, occluded, random):
    """Five eighths are clear; the others have a real or a drawn occluder."""
    crops, kinds = [], random.integers(8, size=BATCH_SIZE)
    for kind in kinds:
        source = occluded if kind == 7 else clear
        crop, other_crop = source[random.integers(len(source))], clear[random.integers(len(clear))]
        if kind in (4, 5, 6):
            crop = draw_occluder(
                crop, other_crop, OCCLUDING_AREAS if kind > 4 else HARMLESS_AREAS, random
            )
        crops.append(augment_crop(crop, random))
    return torch.from_numpy(prepare_occlusion_inputs(crops)), torch.from_numpy(kinds > 4).float()


def fit_occlusion_network(clear, occluded):
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), nn.Sequential()
    for in_count, out_count, stride in (3, 12, 2), (12, 24, 2), (24, 32, 2), (32, 32, 1):
        convolution = nn.Conv2d(in_count, out_count, 3, stride, 1)
        network.extend([convolution, nn.BatchNorm2d(out_count), nn.ReLU()])
    network.extend([nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 25, 1)])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.006, total_steps=STEP_COUNT)
    for _ in range(STEP_COUNT):
        inputs, targets = sample_batch(clear, occluded, random)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(inputs)[:, 0], targets).backward()
        optimizer.step()
        schedule.step()
    options = {"input_names": ["faces"], "dynamic_axes": {"faces": {0: "count"}}, "dynamo": False}
    torch.onnx.export(network.append(nn.Sigmoid()).eval(), (inputs,), OCCLUSION_PATH, **options)


def main(directory):
    codes = read_codes().query("not is_held_out")
    crops = [crop_thumbnail(read_portrait(directory / item)) for item in codes["item"]]
    pairs = [pair for pair in zip(crops, codes["is_occluded"], strict=True) if pair[0] is not None]
    clear, occluded = ([crop for crop, label in pairs if label == value] for value in (False, True))
    fit_whitening(clear)
    fit_occlusion_network(clear, occluded)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    main(Path(sys.argv[1]))
