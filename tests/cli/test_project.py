import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import fera_pipeline
from tests.inference.support import run_fera


def test_a_new_project_runs_after_it_is_renamed(tmp_path, sample):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/p01.mp4").write_text("a video")
    run_fera("init", tmp_path / "study")
    assert "never overwritten" in run_fera("init", tmp_path / "study", fails=True)
    project = (tmp_path / "study").rename(tmp_path / "étude 2 #ж %20")
    assert "no runs yet" in run_fera("ui", project / "data", fails=True)
    command = ["fera_pipeline", "--pipeline=label_stats", f"--params=corpus.root={sample}"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}  # as in a pipe on Windows
    process = subprocess.run(
        [sys.executable, "-m", *command], cwd=project, env=environment, capture_output=True
    )
    assert process.returncode == 0, process.stderr
    assert len(list(project.glob("data/08_reporting/label_stats/*/report.html"))) == 1
    assert (project / "p01.mp4").read_text() == "a video"


def test_the_package_holds_no_symbolic_link():
    assert not [path for path in Path(fera_pipeline.__path__[0]).rglob("*") if path.is_symlink()]


@pytest.mark.parametrize(
    ("directory", "package"),
    [("My Study-2", "my_study_2"), ("torch", "project_torch"), ("2024", "project_2024")],
)
def test_the_package_name_is_an_identifier_that_hides_no_module(tmp_path, directory, package):
    run_fera("init", "--package", tmp_path / directory)
    settings = tomllib.loads((tmp_path / directory / "pyproject.toml").read_text())
    assert settings["tool"]["kedro"]["package_name"] == package
    assert (tmp_path / directory / "src" / package / "losses.py").is_file()
