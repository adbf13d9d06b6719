"""Tables of predictions with a known skill."""

import numpy as np
import pandas as pd


def build_predictions(
    seed=0, subject_count=8, skill=1.0, labels=("AU12",), frame_count=40, spread=0.0
):
    """The truth is the same for every `seed`. Subjects' skills have the deviation `spread`."""
    index = pd.MultiIndex.from_product([labels, range(subject_count), range(frame_count)])
    rows = index.to_frame(index=False, name=["label", "subject", "frame"])
    truth = np.random.default_rng(0).integers(0, 2, len(rows))
    rng = np.random.default_rng(seed + 1)
    subject_skill = rng.normal(skill, spread, subject_count)[rows["subject"]]
    margin = np.round(subject_skill * (truth - 0.5) + rng.normal(size=len(rows)), 1)  # with ties
    return rows.assign(
        clip=rows["subject"],
        truth=truth,
        score=1 / (1 + np.exp(-margin)),
        predicted=1 * (margin > 0),
    )
