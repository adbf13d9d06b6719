import numpy as np
import pytest
import torch

from fera_pipeline.core.cache import read_rows
from fera_pipeline.models.backbone import get_pretrained_backbones
from fera_pipeline.models.frozen import extract_frozen_features, load_torch_extractor
from fera_pipeline.store.frames import store_crops
from tests.support import make_corpus, make_texture, make_tiny_config, write_video

SEGMENTS = [range(70), range(73, 80)]  # the first is longer than a block


def build_config(*args, **settings):
    return make_tiny_config(*args, size=48, **settings)


@pytest.fixture(scope="module")
def crops(tmp_path_factory, shared_store):
    images = [make_texture(64, index) * (not 70 <= index < 73) for index in range(80)]
    video = write_video(tmp_path_factory.mktemp("features") / "a.mp4", images)
    return store_crops(make_corpus([video], 80, "foreground"), build_config().face, shared_store)


def store_entry(config, crops, store):
    return extract_frozen_features(config, 25, crops, crops, "cpu", store).streams[0].entries["a"]


@pytest.mark.parametrize(
    ("family", "label_at", "precision", "tolerance"),
    [
        ("cnn", "centre", "float32", 0.005),
        ("cnn", "centre", "int8", 0.08),
        ("i3d", "centre", "int8", 0.08),
        ("i3d", "end", "float32", 0.005),
    ],
)
def test_stored_rows_equal_one_pytorch_pass_over_each_segment(
    crops, shared_store, family, label_at, precision, tolerance
):
    config = build_config(family, window={"label_at": label_at}, precision=precision)
    rows = read_rows(store_entry(config, crops, shared_store)).astype(float)
    (backbone,) = get_pretrained_backbones(config)
    extract_features = load_torch_extractor(backbone, torch.device("cpu"))  # a GPU's code path
    before, after = backbone.frozen_context
    for frames in SEGMENTS:
        images = read_rows(crops.entries["a"])[np.pad(frames, (before, after), mode="edge")]
        expected = extract_features(images)[before:][: len(frames)].astype(float)
        errors = np.linalg.norm(rows[frames] - expected, axis=1) / np.linalg.norm(expected, axis=1)
        assert errors.max() < tolerance
    assert not rows[70:73].any()


def test_only_settings_that_change_the_features_change_the_key(crops, shared_store):
    def get_entry(*args, **settings):
        return store_entry(build_config(*args, **settings), crops, shared_store)

    assert get_entry("lstm") == get_entry("cnn", hidden_units=16, dropout=0.1)
    changes = [{}, {"detail_grid": 2}, {"trainable_stages": 1}, {"normalise": False}]
    assert len({get_entry(**change) for change in changes}) == len(changes)
