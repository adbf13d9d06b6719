"""The commands of docs/own-project.md, in a process of their own, with a tiny network."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
from click.testing import CliRunner
from kedro.framework.startup import bootstrap_project

from tests.faults import start_process, wait_for_exit_code
from tests.inference.support import run_fera
from tests.pipelines.conftest import PROJECT, QUICK, RunOutput, get_runs


def run_command(command, *parameters, exit_code=0):
    bootstrap_project(Path.cwd())
    from study.cli import cli

    arguments = [*shlex.split(command)[1:], "--params", ",".join(parameters)]
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return RunOutput(result.output)


def follow_tutorial(inputs, directory):
    sample, empty_database = inputs
    text = (PROJECT / "docs/own-project.md").read_text()
    init, change_directory, train, ablate, analyze = re.findall(r"(?m)^(?:fera|cd|kedro) .*", text)
    os.chdir(directory)
    run_fera(*init.split()[1:])
    os.chdir(change_directory.split()[1])
    Path("data").mkdir()
    shutil.copy(empty_database, "data")
    settings = *QUICK, f"corpus.root={sample}", "training.epochs=1"

    first = run_command(train, *settings)
    source = Path("src/study/losses.py")
    source.write_text(source.read_text().replace("**self.gamma", "**(2 * self.gamma)"))
    del sys.modules["study.losses"]  # as in a new process
    second = run_command(train, *settings)
    assert "loaded from the store" not in second
    assert first.metrics["settings"]["source_hash"] != second.metrics["settings"]["source_hash"]
    assert not first.predictions["score"].equals(second.predictions["score"])

    ablation = run_command(ablate, *settings)
    table = (ablation.report_directory / "tables/auc.tex").read_text()
    assert re.search(r"(?s)\\toprule.*None & 3 & 0\.\d+.*FocalLoss & 3 & 0\.\d+", table), table
    assert ablation.predictions.groupby(["model", "replica"])["score"].sum().nunique() == 6

    run_command(analyze, "seed=0")
    assert len(pd.read_csv("data/08_reporting/subject_errors.csv")) == 2
    assert get_runs(Path("data").absolute(), "params.`error_analysis.subject_count` = '2'")
    assert "no setting 'error_analyses'" in run_command(analyze, "error_analyses.x=1", exit_code=1)


def test_the_tutorial_runs(short_sample, empty_database, tmp_path):
    assert (
        wait_for_exit_code(start_process(follow_tutorial, (short_sample, empty_database), tmp_path))
        == 0
    )
