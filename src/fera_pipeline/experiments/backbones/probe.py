"""A linear probe: how well a linear discriminant predicts AUs from a backbone's features."""

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler

from fera_pipeline.core.cache import StoredClips, read_rows
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.labels.splits import Fold
from fera_pipeline.store.volumes import Volumes

# Features outnumber a small corpus's frames, so the discriminant uses the principal components.
COMPONENT_COUNT = 256


def fit_linear_probe(
    volumes: Volumes, stream: StoredClips, fold: Fold, max_frame_count: int, seed: int
) -> pd.DataFrame:
    """Fit on the fold's training subjects, and return predictions for its validation subjects."""
    train, train_targets, _ = _sample_frames(volumes, stream, fold.train, max_frame_count, seed)
    validation, targets, subjects = _sample_frames(
        volumes, stream, fold.validation, max_frame_count, seed
    )
    scaler = StandardScaler(copy=False)
    reducer = PCA(min(COMPONENT_COUNT, *train.shape), svd_solver="randomized", random_state=seed)
    with np.errstate(invalid="ignore"):  # constant features have no variance to explain
        train = reducer.fit_transform(scaler.fit_transform(train))
    validation = reducer.transform(scaler.transform(validation))
    tables = []
    for label, train_truth, truth in zip(
        volumes.label_names, train_targets.T, targets.T, strict=True
    ):
        if min((train_truth == 0).sum(), (train_truth == 1).sum()) < 2:
            raise InputError(f"{label} is too rare in fold {fold.number}. Change corpus.aus.")
        is_known = train_truth != UNKNOWN
        classifier = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=[0.5, 0.5])
        margin = classifier.fit(train[is_known], train_truth[is_known]).decision_function(
            validation
        )
        columns = {"subject": subjects, "label": label, "truth": truth, "score": margin}
        tables.append(pd.DataFrame(columns).assign(predicted=margin > 0)[truth != UNKNOWN])
    table = pd.concat(tables, ignore_index=True)
    return table.assign(label=pd.Categorical(table["label"], volumes.label_names))


def _sample_frames(
    volumes: Volumes, stream: StoredClips, subjects: tuple[str, ...], max_count: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, labels and subjects of up to `max_count` frames of `subjects`."""
    runs = volumes.build_chunks(subjects, 1)
    if not len(runs):
        raise InputError(f"No face was detected for {', '.join(subjects)}. Change face.method.")
    runs = runs[np.sort(np.random.default_rng(seed).permutation(len(runs))[:max_count])]
    clips = volumes.clips.iloc[volumes.segments[runs.segment, 0]]
    frames = zip(clips["clip"], volumes.source[runs.start], strict=True)
    rows = np.array([read_rows(stream.entries[clip])[frame] for clip, frame in frames], np.float32)
    return rows, volumes.targets[runs.start], clips["subject"].to_numpy()
