"""A run's F1 beside the published F1 on the three folds of BP4D and DISFA."""

import numpy as np
import pandas as pd

from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.evaluation.tables import Table
from fera_pipeline.experiments.protocols import (
    MIN_FRAME_SHARE,
    PUBLISHED_SIZES,
    build_departure_table,
    find_data_departures,
    select_departures,
)
from fera_pipeline.labels.cleaning import CleaningSettings
from fera_pipeline.labels.splits import Splits

# Mean F1 and AU12's, in percent, as each method's own repository states them.
THREE_FOLD_F1: dict[str, dict[str, tuple[float, float | None]]] = {
    "bp4d": {
        "FMAE-IAT (ViT-L)": (67.1, 89.9),
        "MDHR": (66.6, None),
        "ME-GraphAU (ResNet-50)": (64.7, 87.8),
        "AUNets": (63.0, 88.4),
        "JAA-Net": (60.0, None),
    },
    "disfa": {
        "FMAE-IAT (ViT-L)": (70.1, 79.9),
        "MDHR": (66.2, None),
        "ME-GraphAU (ResNet-50)": (63.1, None),
        "JAA-Net": (56.0, None),
    },
}


def find_three_fold_departures(
    corpus: Corpus, evaluation: Evaluation, splits: Splits, per_person_baseline: bool
) -> list[str]:
    """Return how the split, the labels and the scoring differ from the three-fold protocol."""
    rows, labels = evaluation.test_rows, corpus.label_names
    untested_count = corpus.clips["subject"].nunique() - rows["subject"].nunique()
    tested_frames = len(rows.drop_duplicates(["clip", "frame"]))
    labelled_frames = corpus.clips["performance"].map(corpus.labels["performance"].value_counts())
    undefined = any(scores[MEAN]["f1"] is None for scores in evaluation.by_fold.values())
    return select_departures(
        {
            f"the split is {splits.method}": splits.method != "the 3 published folds",
            f"the AUs are {' '.join(labels)}": set(labels) != set(corpus.standard_labels),
            f"{untested_count} subjects are not tested": untested_count,
            "clips were excluded": tested_frames < MIN_FRAME_SHARE * labelled_frames.sum(),
            "an AU cannot be scored in every fold": undefined or evaluation.test[MEAN]["left_out"],
            "split.protocol is select_on_test": splits.selects_on_test,
            "au.per_person_baseline is set": per_person_baseline,
        }
    )


def build_three_fold_tables(
    corpus: Corpus,
    evaluation: Evaluation,
    splits: Splits,
    per_person_baseline: bool,
    settings: CorpusSettings,
    rules: CleaningSettings,
) -> list[Table]:
    """Return the papers' scores, or else the run's departures from their protocol."""
    if corpus.name not in THREE_FOLD_F1:
        return []
    departures = find_data_departures(corpus, settings, rules, PUBLISHED_SIZES[corpus.name])
    departures += find_three_fold_departures(corpus, evaluation, splits, per_person_baseline)
    if departures:
        return [build_departure_table(departures)]
    labels = corpus.label_names

    def format_mean_f1(label: str) -> str:
        return (
            f"{100 * np.mean([scores[label]['f1'] for scores in evaluation.by_fold.values()]):.1f}"
        )

    rows = [(f"Ours ({evaluation.title})", format_mean_f1(MEAN), format_mean_f1("AU12"))]
    rows += [
        (name, f"{mean}", f"{au12 or ''}")
        for name, (mean, au12) in THREE_FOLD_F1[corpus.name].items()
    ]
    caption = (
        f"F1 in percent over {len(labels)} AUs, as the mean of the three published folds. Ours "
        "holds validation subjects out of training; papers often choose on the test fold."
    )
    return [Table("published", caption, pd.DataFrame(rows, columns=["Method", "Mean", "AU12"]))]
