import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from fera_pipeline.cli.main import main
from tests.corpora import layouts


def run_stats(*arguments):
    return CliRunner().invoke(main, ["stats", *map(str, arguments)], catch_exceptions=False)


def test_it_needs_no_video_and_loads_no_heavy_library(tmp_path):
    layouts.write_fera17(tmp_path)
    for directory in tmp_path.glob("*_MV"):
        shutil.rmtree(directory)
    script = (
        "import sys; from fera_pipeline.cli.main import main; main(standalone_mode=False); "
        "assert not {'torch', 'mlflow', 'kedro', 'cv2', 'av'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, "stats", tmp_path, "--aus", "AU07 12 14", "--json"]
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    counts = [summary[key] for key in ("subjects", "frames", "incomplete_frames", "lc", "dl")]
    assert counts == [6, 96, 2, 1, 2]


def test_synthetic_labels_are_called_so(tmp_path):
    layouts.write_table(tmp_path)
    (tmp_path / "SYNTHETIC.txt").touch()
    assert "(synthetic): 6 subjects" in run_stats(tmp_path).stdout
    assert json.loads(run_stats(tmp_path, "--json").stdout)["synthetic"] is True


def test_params_reach_the_readers_and_problems_stay_out_of_the_json(tmp_path):
    params = layouts.write_combined(tmp_path / "disfa")
    result = run_stats(tmp_path / "disfa", "--params", ",".join(params), "--json")
    assert json.loads(result.stdout)["subjects"] == 16
    assert "AU04 has no file" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--aus", "AU45"], "no labels for AU45"),
        (["--params", "corpus.treshold=2"], "Did you mean 'threshold'"),
        (["--params", "threshold"], "Write corpus.NAME=VALUE"),
        (["--format", "disfa"], "SN001_au1.txt"),
    ],
)
def test_bad_input_gives_one_message(tmp_path, options, message):
    layouts.write_table(tmp_path)
    result = run_stats(tmp_path, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
