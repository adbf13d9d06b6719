"""How several models, and several machines, agree on finding faces."""

import pickle

import numpy as np
import pytest

from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.inference.estimator_set import EstimatorSet
from tests.inference.support import draw_faces


def set_yunet(monkeypatch, is_available):
    def get_weights():
        if not is_available:
            raise InputError("Cannot download YuNet.")

    monkeypatch.setattr("fera_pipeline.inference.estimator_set.fetch_yunet_weights", get_weights)


def test_adding_a_model_never_changes_anothers_face_method(model, monkeypatch):
    set_yunet(monkeypatch, True)
    (head_on_black,) = draw_faces(1)
    combined = EstimatorSet([model, "expression"])
    assert EstimatorSet(model).select_face_method(head_on_black) == "foreground"
    assert EstimatorSet("expression").select_face_method(head_on_black) == "yunet"
    assert combined.select_face_method(head_on_black | 128) == "yunet"
    with pytest.raises(MediaError, match="--face"):
        combined.select_face_method(head_on_black)


def test_a_worker_uses_the_drivers_detector_or_fails(monkeypatch):
    set_yunet(monkeypatch, True)
    with_yunet = pickle.dumps(EstimatorSet("expression"))
    set_yunet(monkeypatch, False)
    with_fallback = pickle.dumps(EstimatorSet("expression"))
    with pytest.raises(InputError, match="Cannot download"):
        pickle.loads(with_yunet)
    set_yunet(monkeypatch, True)
    worker_set = pickle.loads(with_fallback)
    assert worker_set.select_face_method(np.full((8, 8, 3), 128, np.uint8)) == "viola_jones"
    assert any(notice.startswith("Viola-Jones") for notice in worker_set.notices)
