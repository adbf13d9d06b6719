"""`train_model`."""

import re
from functools import partial
from pathlib import Path

import pytest

import fera_pipeline
from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.api import train_model
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.models.model import Model
from fera_pipeline.pipelines.parameter_parsing import parse_assignments
from tests.corpora.layouts import write_table
from tests.pipelines.conftest import PROJECT, QUICK
from tests.support import TINY_BACKBONE


def test_train_model_equals_the_pipeline(default_run, short_sample, data_dir):
    settings = parse_assignments(",".join(QUICK), Parameters) | {"corpus.root": short_sample}
    model, scores = train_model(**settings, data_dir=data_dir)
    assert scores["test"] == default_run.metrics["test"]
    assert model.fingerprint == Model(default_run.model_directory).fingerprint


def test_an_unknown_pipeline_or_setting_is_refused():
    with pytest.raises(InputError, match="Choose from train_cnn_rgb"):
        train_model("prepare")
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        train_model(training={"epoch": 1})


def test_the_documented_example_runs(tmp_path, monkeypatch, capsys):
    text = (PROJECT / "docs/running.md").read_text()
    (example,) = re.findall(r"```python\n(from fera_pipeline import train_model[^`]*)```", text)
    monkeypatch.chdir(tmp_path)
    write_table(Path("study"))
    tiny = {"model.backbone": TINY_BACKBONE, "face.size": 48, "face.method": "none"}
    monkeypatch.setattr(fera_pipeline, "train_model", partial(train_model, **tiny), raising=False)
    exec(example, {})
    assert re.fullmatch(r"\['AU12'\] [01]\.\d+", capsys.readouterr().out.splitlines()[-1])
