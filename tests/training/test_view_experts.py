"""`model.view_experts`."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.experiments.temporal.views import POSE_VIEWS, classify_pose
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.volumes import build_volumes
from tests.support import make_corpus, make_texture, write_video
from tests.training.support import NOISE_FOLD, build_thesis_recipe


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, shared_store):
    """Two views of four subjects. A bright half means present in one, and absent in the other."""
    directory, videos = tmp_path_factory.mktemp("views"), []
    for index in range(8):
        images = np.stack([make_texture(48, seed=index % 2)] * 12)
        images[index % 2 :: 2, 24:] = 255 - 2 * index  # equal videos would count as copies
        videos.append(write_video(directory / f"clip{index}.mp4", images))
    subjects = [f"s{index // 2}" for index in range(8)]
    corpus = make_corpus(videos, 12, subject=subjects, view=[1, 2] * 4)
    crops = store_crops(corpus, build_thesis_recipe(size=48).face, shared_store)
    return build_volumes(corpus, crops, None, False), crops


def test_experts_learn_a_label_whose_appearance_depends_on_the_view(inputs, shared_store):
    options = {"size": 48, "feature_noise": 0, "training": {"epochs": 8, "batch_size": 8}}
    recipe = build_thesis_recipe("cnn", view_experts=True, **options)
    trainer = create_trainer(recipe, *inputs, shared_store)
    result, timesteps = (
        trainer.train_fold(NOISE_FOLD, 0),
        trainer.get_runs(NOISE_FOLD, "test").start,
    )
    assert result.design["views"] == ["1", "2"]
    assert result.best_scores["validation_view_accuracy"] == 1
    assert result.load_logits().shape[1] == 1
    assert roc_auc_score(trainer.volumes.targets[timesteps], result.load_logits()[timesteps]) == 1


def test_one_view_without_head_poses_is_refused(inputs, shared_store, real_data):
    volumes, crops = inputs
    volumes = replace(volumes, clips=volumes.clips.assign(view=1))
    recipe = build_thesis_recipe("cnn", size=48, view_experts=True)
    with pytest.raises(InputError, match="needs 2 to 32 views"):
        create_trainer(recipe, volumes, crops, shared_store)


def test_head_pose_separates_the_views_of_real_faces(real_data):
    def classify_views(name):
        paths = sorted((real_data / "london" / name).iterdir())[:4]
        crops = (cv2.imread(path)[60:390, 60:390, ::-1].copy() for path in paths)
        return {POSE_VIEWS[classify_pose(crop)] for crop in crops}

    assert classify_views("neutral_front") == {"frontal"}
    left, right = (classify_views(f"neutral_{side}_3quarter") for side in ("left", "right"))
    assert sorted([*left, *right]) == ["left", "right"]
