"""Scores for classes that exclude each other."""

from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.evaluation.metrics import average_labels, divide_or_nan
from fera_pipeline.evaluation.resampling import SubjectResampler

NO_FACE = "no face"


def compute_class_scores(predictions: pd.DataFrame) -> dict[str, Any]:
    """Return the accuracy, the mean of the classes' accuracies, and the confusion matrix.

    A frame without a face is an error. `confusion` maps each true class to counts by prediction.
    """
    names = list(predictions["label"].cat.categories)
    keys = ["clip", "frame"]
    predicted_rows = predictions.loc[predictions["predicted"] == 1, [*keys, "label"]]
    frames = predictions[predictions["truth"] == 1].merge(
        predicted_rows, "left", keys, suffixes=("", "_")
    )
    truth, predicted = (frames[column].cat.codes.to_numpy(int) for column in ("label", "label_"))
    class_count = len(names)
    resampler = SubjectResampler(frames["subject"])
    one_hot = np.eye(class_count)[truth]
    frame_counts, correct_counts = (
        resampler.resample_sums(frames["subject"], values)
        for values in (one_hot, one_hot * (truth == predicted)[:, None])
    )
    draws = {
        "accuracy": correct_counts.sum(axis=1) / frame_counts.sum(axis=1),
        "mean_class_accuracy": average_labels(
            divide_or_nan(correct_counts, frame_counts).T, frame_counts[0] > 0
        ),
    }
    confusion = np.zeros((class_count, class_count + 1), int)
    np.add.at(confusion, (truth, predicted), 1)  # code -1, no face, is the last column
    return {
        "frames": len(frames),
        **{name: float(values[0]) for name, values in draws.items()},
        **{
            f"{name}_interval": resampler.compute_interval(values) for name, values in draws.items()
        },
        "baseline_accuracy": float(frame_counts[0].max() / len(frames)),
        "confusion": {
            name: dict(zip([*names, NO_FACE], row, strict=True))
            for name, row in zip(names, confusion.tolist(), strict=True)
        },
    }
