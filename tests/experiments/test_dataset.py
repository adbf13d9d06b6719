import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score
from torch.utils.data import DataLoader

from fera_pipeline import evaluate_predictions
from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.dataset import load_dataset
from tests.support import write_video

FRAME_COUNT, FACELESS_FRAME = 12, 8


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Each frame has a disc whose red level gives its number, and whose blue its subject."""
    root, rows = tmp_path_factory.mktemp("corpus"), []
    is_face = np.hypot(*np.mgrid[-32:32, -32:32])[..., None] < 24
    for subject in range(6):
        colours = [(60 + 30 * subject, 120, 40 + 15 * frame) for frame in range(FRAME_COUNT)]
        colours[FACELESS_FRAME] = (0, 0, 0)
        write_video(root / f"{subject}.mp4", [is_face * np.uint8(colour) for colour in colours])
        for frame in range(FRAME_COUNT):
            rows.append((f"{subject}.mp4", f"s{subject}", frame, frame % 2, frame % 3 or 9))
    labels = pd.DataFrame(rows, columns=["video", "subject", "frame", "AU06", "AU12"])
    labels.replace({"AU12": {2: 0}}).to_csv(root / "labels.csv", index=False)
    parameters = {"face.method": "foreground", "face.size": 48}
    return partial(
        load_dataset, root, data_dir=tmp_path_factory.mktemp("data"), parameters=parameters
    )


def read_frame_numbers(item):
    return ((item["frames"][:, 0, 24, 24].float() - 40) / 15).round().tolist()


def test_an_item_is_the_window_of_its_frame_and_stops_at_a_gap(load):
    dataset = load(split="all", window_length=4)
    items = {item["frame"]: item for item in dataset if item["subject"] == "s2"}
    assert set(items) == set(range(FRAME_COUNT)) - {FACELESS_FRAME}
    assert items[5]["frames"].shape == (4, 3, 48, 48)
    windows = [read_frame_numbers(items[frame]) for frame in (0, 5, 7, 9)]
    assert windows == [[0, 0, 0, 1], [3, 4, 5, 6], [5, 6, 7, 7], [9, 9, 9, 10]]
    assert dataset.label_names == ["AU06", "AU12"]
    np.testing.assert_array_equal([items[3]["labels"], items[4]["labels"]], [[1, np.nan], [0, 1]])


def test_folds_test_each_subject_once_and_splits_share_none(load):
    def get_subjects(split, fold):
        return {item["subject"] for item in load(split=split, fold=fold, fold_count=2)}

    train, validation, test = (get_subjects(split, 2) for split in ("train", "validation", "test"))
    assert sorted([*train, *validation, *test]) == [f"s{index}" for index in range(6)]
    assert get_subjects("test", 1) == train | validation


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_worker_gives_the_same_batches(load):
    dataset = pickle.loads(pickle.dumps(load(window_length=3)))  # as a spawned worker gets it
    loader = DataLoader(dataset, len(dataset), num_workers=1, multiprocessing_context="fork")
    assert next(iter(loader))["frames"].equal(torch.stack([item["frames"] for item in dataset]))


def test_predictions_keep_frames_without_a_face_and_equal_scikit_learn(load):
    dataset = load(split="test", aus="AU06", fold_count=2)
    scores = np.random.default_rng(0).random((len(dataset), 1))
    truth = [item["labels"].item() for item in dataset]
    metrics = evaluate_predictions(dataset.build_predictions(scores)).test["AU06"]
    # Each of the three test subjects also has an absent frame without a face.
    truth, padded = [*truth, 0, 0, 0], np.append(scores, [0, 0, 0])
    assert metrics["tn"] + metrics["fp"] == truth.count(0)
    assert metrics["f1"] == pytest.approx(f1_score(truth, padded >= 0.5))
    assert metrics["auc"] == pytest.approx(roc_auc_score(truth, padded))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"split": "val"}, "validation"), ({"fold": 0}, "fold"), ({"window_length": 0}, "1 to 301")],
)
def test_an_invalid_argument_is_named(load, arguments, message):
    with pytest.raises(InputError, match=message):
        load(**arguments)
