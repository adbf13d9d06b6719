"""Each option of `kedro run` gives one complete MLflow run, or a refusal before any work."""

import contextlib

import pytest
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.runner import ThreadRunner

from fera_pipeline.core.errors import InputError
from tests.pipelines.conftest import PROJECT, get_runs, list_artifacts, run_kedro


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--runner=ThreadRunner", "--runner=ThreadRunner is not supported"),
        ("--runner=ParallelRunner", "--runner=ParallelRunner is not supported"),
        ("--runner=Typo", "--runner=Typo is not supported"),
        ("--runner-params=max_workers=2", "only is_async, not max_workers"),
        ("--from-nodes=train_model", "Run the pipeline from its start"),
        ("--from-inputs=splits", "Run the pipeline from its start"),
        ("--nodes=split_by_subject", "need clean_corpus"),
        ("--to-nodes=typo", "these nodes: "),
        ("--to-outputs=typo", "typo"),
        ("--tags=train", "no tags"),
        ("--namespaces=train", "no tags"),
        ("--load-versions=corpus:2027-01-01T00.00.00.000Z", "no dataset is versioned"),
        ("--pipelines=prepare,train_av", "Did you mean 'train_au'?"),
        ("--pipelines=prepare --pipeline=prepare", "not both"),
        ("--env=typo", "typo"),
    ],
)
def test_an_unsupported_option_is_refused_before_any_work(tmp_path, options, message):
    assert message in run_kedro(None, tmp_path / "data", options=options.split(), fails=True)
    assert not (tmp_path / "data").exists()


def test_a_session_refuses_the_same(data_dir):
    bootstrap_project(PROJECT)
    for options in ({"runner": ThreadRunner()}, {"pipeline_names": ["prepare", "label_stats"]}):
        with (
            contextlib.chdir(PROJECT),
            KedroSession.create(runtime_params={"data_dir": str(data_dir)}) as session,
            pytest.raises((InputError, ValueError)),  # Kedro cannot join two of our pipelines
        ):
            session.run(**options)


def test_several_pipelines_get_a_complete_run_each(kedro_run, data_dir):
    earlier_count = len(get_runs(data_dir))
    options = ["--pipelines=train_lstm_rgb,prepare", "--async", "--only-missing-outputs"]
    kedro_run(None, data_dir, options=options)
    prepare, train, *earlier = get_runs(data_dir)
    assert len(earlier) == earlier_count
    assert [run.info.run_name.split()[0] for run in (train, prepare)] == [
        "train_lstm_rgb",
        "prepare",
    ]
    assert train.info.status == prepare.info.status == "FINISHED"
    assert list_artifacts(data_dir, train) == {"model", "report", "split.json", "run.yml"}
    assert "test_f1" in train.data.metrics
    assert "seconds/decode_video_and_crop_faces" in prepare.data.metrics
    assert "test_f1" not in prepare.data.metrics
