"""train_lstm_rgb beside a plain script and the thesis's way: python -m benchmarks.main_job

Whole processes, cold stores, 10 full epochs. With --scaling, also ten times the corpus.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks import plain_script as plain
from benchmarks.common import (
    get_directory_megabytes,
    run_pipeline,
    run_timed,
    write_reencoded_speakers,
)
from fera_pipeline.core.pretrained import fetch_backbone_weights, fetch_yunet_weights

EPOCHS = 10
WEIGHTS = "resnet50.tv_in1k"
STAGES = {
    "faces": "decode_video_and_crop_faces",
    "features": "extract_frozen_features",
    "training": "train_model",
}


def measure_pipeline(corpus, data_dir, *overrides):
    settings = "corpus.format=table", f"corpus.root={corpus}", "corpus.aus=AU25"
    full_epochs = f"training.epochs={EPOCHS}", "training.patience=null"
    run, metrics = run_pipeline("train_lstm_rgb", data_dir, *settings, *full_epochs, *overrides)
    stages = {stage: metrics[f"seconds/{node}"] for stage, node in STAGES.items()}
    return build_row(run, stages, metrics["test_auc"])


def build_row(run, stages, auc):
    rest = run.seconds - sum(stages.values())
    return stages | {"rest": rest, "total": run.seconds, "MB": run.private_megabytes, "AUC": auc}


def estimate_thesis_cost(corpus, windows, temporary_directory):
    """Seconds and megabytes, scaled up from one batch of windows, and without finding faces."""
    detector = plain.cv2.FaceDetectorYN.create(str(fetch_yunet_weights()), "", (320, 320), 0.6)
    crops = plain.crop_video(next(corpus.glob("*.mp4")), detector)
    backbone, model = plain.load_backbone(fetch_backbone_weights(WEIGHTS)), plain.Classifier()
    count, file = 32, temporary_directory / "windows.npy"

    def time_batch():
        timestamps = [time.perf_counter()]
        np.save(file, crops[plain.get_window_indices(len(crops))[:count]].astype(np.float32) / 255)
        timestamps.append(time.perf_counter())
        features = plain.extract_features(backbone, torch.from_numpy(np.load(file)).flatten(0, 1))
        features.sum().item()  # waits for a GPU
        timestamps.append(time.perf_counter())
        model.train_step(features.unflatten(0, (count, -1)), torch.ones(count, device=plain.DEVICE))
        return np.diff([*timestamps, time.perf_counter()]) / count

    write_seconds, read_seconds, step_seconds = np.min([time_batch() for _ in range(2)], axis=0)
    epoch = windows["train"] * (read_seconds + step_seconds) + windows["validation"] * read_seconds
    window_count = sum(windows.values())
    seconds = window_count * write_seconds + EPOCHS * epoch + windows["test"] * read_seconds
    return seconds, window_count * file.stat().st_size / count / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=5, help="of the 1,204 frames")
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    models = str(fetch_yunet_weights()), str(fetch_backbone_weights(WEIGHTS))
    with tempfile.TemporaryDirectory() as directory:
        temporary_directory = Path(directory)
        corpus, out = (
            write_reencoded_speakers(temporary_directory / "corpus", options.copies),
            temporary_directory / "out",
        )
        rows = {"pipeline": measure_pipeline(corpus, out)}
        stored = get_directory_megabytes(out / "store/frames") + get_directory_megabytes(
            out / "store/features"
        )
        rows["another rate"] = measure_pipeline(corpus, out, "training.learning_rate=0.001")
        splits = out / "03_primary/splits.csv"
        run = run_timed([sys.executable, plain.__file__, corpus, splits, *models, str(EPOCHS)])
        result = json.loads(run.output.splitlines()[-1])
        rows["plain script"] = build_row(
            run, {stage: result[stage] for stage in STAGES}, result["auc"]
        )
        thesis_seconds, thesis_megabytes = estimate_thesis_cost(
            corpus, result["windows"], temporary_directory
        )
        if options.scaling:
            large = write_reencoded_speakers(temporary_directory / "large", 10 * options.copies)
            rows["ten times"] = measure_pipeline(large, temporary_directory / "large_out")

    table = pd.DataFrame(rows).T
    ratios = table / table.loc["pipeline"]
    print(f"{1204 * options.copies:,} frames on {plain.DEVICE}; seconds by stage")
    print(table.round(2).to_string())
    print(f"plain script / pipeline: {ratios.loc['plain script', 'total']:.2f}x the time")
    print(
        f"thesis's way, from a slice: {thesis_seconds:,.0f} s, "
        f"{thesis_seconds / table.loc['pipeline', 'total']:.0f}x the time; "
        f"{thesis_megabytes:,.0f} MB against {stored:,.0f} MB, {thesis_megabytes / stored:.0f}x"
    )
    if options.scaling:
        growth = ratios.loc["ten times"]
        print(
            f"ten times the corpus: {growth['total']:.2f}x the time, {growth['MB']:.2f}x the memory"
        )


if __name__ == "__main__":
    main()
