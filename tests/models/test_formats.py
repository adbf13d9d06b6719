"""What earlier releases stored still opens, with its keys, tensor names and scores.

Release 0.2.0 trained each `format_2*` directory on drawn faces, from a backbone with random
weights, and scored `format_2/clip.mp4`. Never regenerate them.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fera_pipeline import analyze
from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.saved_model import evaluate_saved_model
from fera_pipeline.experiments.au.network import build_au_network
from fera_pipeline.experiments.au.settings import AuConfig
from fera_pipeline.experiments.guided_stn.network import build_stn_network
from fera_pipeline.experiments.guided_stn.settings import StnConfig
from fera_pipeline.inference.export import export_model
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.config import ThesisConfig
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.models.model import Model
from fera_pipeline.models.network import Network
from fera_pipeline.models.weights import load_weights
from tests.support import make_corpus

FIXTURES = Path(__file__).parent
CLIP = FIXTURES / "format_2/clip.mp4"
FORMAT_1 = json.loads((FIXTURES / "format_1.json").read_text())
# As 0.2.0 recorded them in its results.
FINGERPRINTS = {
    "format_2": "2be97e392c2372ff",
    "format_2_lstm": "9f40a575921b01e3",
    "format_2_stn": "9d90b09a9845f3f8",
    "format_2_svm": "c28e3f0f67b0305f",
}


def get_tensor_shapes(module):
    return {name: str(list(tensor.shape)) for name, tensor in module.state_dict().items()}


def flatten_json(value):
    return pd.json_normalize(value).iloc[0].to_dict()


def write_format_1(directory, card):
    (directory / "model.json").write_text(json.dumps(card))
    for name in ("weights.safetensors", "frozen-rgb.safetensors"):
        (directory / name).touch()
    return directory


@pytest.mark.parametrize("family", FORMAT_1["tensors"])
def test_format_1_has_the_tensor_names_of_the_networks(tmp_path, family):
    card = FORMAT_1["card"] | {"design": FORMAT_1["card"]["design"] | {"family": family}}
    config = ModelDirectory.read(write_format_1(tmp_path, card)).card.parse_config(ThesisConfig)
    backbone = Backbone(config, "rgb", pretrained=False)
    shapes = get_tensor_shapes(backbone.frozen) | get_tensor_shapes(Network(config, [backbone], 1))
    assert shapes == FORMAT_1["tensors"][family]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 5}, "later release"),
        ({"labels": None}, "is damaged"),
        ({"shared_files": "../other"}, "is damaged"),
        ({"precision": "int8"}, r"frozen-rgb\.onnx is missing"),
    ],
)
def test_an_unusable_directory_is_refused_with_the_cause(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        ModelDirectory.read(write_format_1(tmp_path, FORMAT_1["card"] | change))


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_format_2_keeps_its_scores_card_fields_and_fingerprint(name):
    directory = FIXTURES / name
    expected = pd.read_csv(directory / "scores.csv", index_col="frame")
    assert expected.std().max() > 0.02
    actual = analyze(CLIP, directory, measures=False).set_index("frame")[list(expected)]
    np.testing.assert_allclose(actual, expected, atol=0.005)
    model = Model(directory)
    assert model.fingerprint == FINGERPRINTS[name]
    assert model.signature.face.alignment == 1
    stored = flatten_json(json.loads((directory / "model.json").read_text()))
    assert stored.items() <= flatten_json(model.card.model_dump(mode="json")).items()


def test_format_2_has_the_tensor_names_of_the_networks():
    au, stn = (ModelDirectory.read(FIXTURES / name) for name in ("format_2", "format_2_stn"))
    network = build_au_network(au.card.parse_config(AuConfig), au.card.labels, (), pretrained=False)
    network.load_state_dict(load_weights(au.files))
    build_stn_network(stn.card.parse_config(StnConfig), 3).load_state_dict(load_weights(stn.files))


def test_a_format_2_lstm_is_evaluated_with_the_released_metrics_and_exported(tmp_path):
    directory = FIXTURES / "format_2_lstm"
    expected = pd.read_csv(directory / "scores.csv")["AU12"]
    corpus = make_corpus([CLIP], len(expected), face="foreground")
    corpus.labels["AU06"] = corpus.labels["AU12"]
    rows = evaluate_saved_model(directory, corpus, tmp_path / "scores").predictions
    np.testing.assert_allclose(rows.query("label == 'AU12'")["score"], expected, atol=0.005)
    released, current = (
        flatten_json(json.loads((path / "metrics.json").read_text())).keys()
        for path in (directory, tmp_path / "scores")
    )
    assert not {key for key in released - current if not key.endswith("_interval")}
    files = export_model(directory, tmp_path / "onnx")["files"]
    assert files["model.int8.onnx"]["largest_difference"] < 2e-3
