"""Text settings arrive as they were typed, on the command line and in files."""

import re

import pytest
import yaml

from fera_pipeline.core.default_conf import DEFAULT_CONF
from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.parameters import RECIPE_GROUPS, Parameters
from fera_pipeline.pipelines.configuration import ConfigLoader
from fera_pipeline.pipelines.parameter_parsing import parse_assignments
from tests.pipelines.conftest import get_runs, run_kedro

TEXTS = ["2024_01", "007", "1.10", "1e3", "12:30", "no", "~", "run #2", "a: b", "[old] x", "*new"]
TEXTS += ["50%20?x=1", "{a}", "${seed}", r"C:\new\${x}", "it's", "données"]


def load_parameters(text="", conf=DEFAULT_CONF):
    values = parse_assignments(text, Parameters)
    options = {"base_env": "base", "default_run_env": "base"}
    return ConfigLoader(conf, runtime_params=values, **options).parameters


def test_text_on_the_command_line_is_unchanged():
    assignments = [f"corpus.test_on.c{index}.root={text}" for index, text in enumerate(TEXTS)]
    parameters = load_parameters(",".join([*assignments, "face.method=none", "data_dir='a, b'"]))
    assert [source.root for source in parameters.corpus.test_on.values()] == TEXTS
    assert (parameters.face.method, parameters.data_dir) == ("none", "a, b")


def test_other_values_keep_their_types():
    text = "seed=3, training.learning_rate=1e-3,corpus.root=null,corpus.views=[1,2],corpus.aus=[06]"
    assert parse_assignments(f"{text},cleaning.shuffle=yes,corpus.codes={{no: 0}}", Parameters) == {
        "seed": 3,
        "training": {"learning_rate": 0.001},
        "corpus": {"root": None, "views": [1, 2], "aus": ["06"], "codes": {"no": "0"}},
        "cleaning": {"shuffle": True},
    }


@pytest.mark.parametrize("text", ["data_dir=a,b", "seed", "=1", "seed=[1"])
def test_malformed_assignments_are_refused(text):
    with pytest.raises(InputError, match="--params"):
        parse_assignments(text, Parameters)


def test_text_in_a_parameters_file_is_unchanged(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/parameters.yml").write_text(
        "data_dir: ${corpus.root}/out\ntraining: {learning_rate: 1e-3}\n"
        "corpus: {root: 2024_01, aus: [01, 1_0], codes: {yes: 1, 01: A}}\n"
    )
    parameters = load_parameters(conf=tmp_path)
    assert (parameters.data_dir, parameters.training.learning_rate) == ("2024_01/out", 0.001)
    assert parameters.corpus.aus == ("01", "1_0")
    assert parameters.corpus.codes == {"yes": "1", "01": "A"}


def test_a_config_file_and_repeated_params_are_merged(short_sample, new_data_dir, tmp_path):
    (tmp_path / "run.yml").write_text("run:\n  params:\n    corpus: {people: 2024_01}\n")
    options = [f"--config={tmp_path}/run.yml", "--to-nodes=read_corpus"]
    options += ["--params=corpus.agreement=7"]
    run_kedro("prepare", new_data_dir, f"corpus.root={short_sample}", options=options)
    (run,) = get_runs(new_data_dir)
    logged = run.data.params
    assert (logged["corpus.people"], logged["corpus.agreement"]) == ("2024_01", "7.0")


def test_braces_in_data_dir_are_refused(tmp_path):
    assert "braces" in run_kedro("prepare", tmp_path / "{a}", fails=True)


def test_conf_and_the_library_have_the_same_defaults():
    lists = {"compare": {"grid"}, "selection": {"backbones"}}  # only conf has these
    assert load_parameters().model_dump(exclude=lists) == Parameters().model_dump(exclude=lists)


def test_the_conf_file_shows_the_recipes_defaults():
    text = (DEFAULT_CONF / "base/parameters_recipes.yml").read_text()
    documented = yaml.safe_load(re.sub(r"(?m)^  # ", "  ", text))
    assert set(documented) == set(RECIPE_GROUPS)
    assert Parameters(**documented) == Parameters()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("training.epoch=3", "no setting 'epoch'. Did you mean 'epochs'?"),
        ("learning_rate=1", "Did you mean 'training.learning_rate'?"),
        ("training.epochs=many", "training.epochs: input should be a valid integer"),
        ("window.length=8", "no centre frame"),
        ("compare.grid.training.rate=1", "no setting 'rate'"),
        ("compare.grid.model.dropout=0.5 2", "dropout: input should be less than 1"),
    ],
)
def test_an_invalid_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_parameters(assignment)
