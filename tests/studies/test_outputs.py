"""The command, its files and the figures."""

import re
import subprocess
import sys
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from fera_pipeline.cli.summarize import summarize
from fera_pipeline.core.errors import InputError
from fera_pipeline.reporting.timelines import MAX_BIN_COUNT, Curve, split_curve
from fera_pipeline.studies.figures import plot_contrasts, plot_scores, plot_time_course
from tests.studies.support import make_rows, summarize_scores

NAME = "=<i>$x_"
LEVELS = np.array([[0.1, 0.7], [0.2, 0.9], [0.3, 0.85]])


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def summary(directory):
    rows = (f"v {n},P{n},rest,0,1,-2\nv {n},P{n},{NAME},1,2,@a\n" for n in range(3))
    manifest = "video,participant,condition,start,end,note\n" + "".join(rows)
    scores = {f"v {n}": levels.repeat(10) for n, levels in enumerate(LEVELS)}
    return summarize_scores(directory, scores, manifest=manifest, bin_seconds=0.5)


def test_the_command_writes_every_file_keeps_names_as_text_and_replaces_nothing(directory, summary):
    out = directory / "results/study"
    arguments = [directory / "results", "--manifest", directory / "manifest.csv", "--out", out]
    arguments = [*map(str, arguments), "--primary", "au12", "--baseline", "rest"]
    assert CliRunner().invoke(summarize, arguments, catch_exceptions=False).exit_code == 0
    by_scene = pd.read_csv(out / "by_scene.csv", dtype={"note": str})
    assert by_scene["mean"].tolist() == summary.by_scene["mean"].tolist() == list(LEVELS.flat)
    assert by_scene.loc[1, ["condition", "note"]].tolist() == [f"'{NAME}", "'@a"]
    page, methods = ((out / name).read_text("utf-8") for name in ("report.html", "methods.md"))
    assert "was higher in =&lt;i&gt;$x_ than in rest, by 0.617 (95% CI 0.427 to 0.806" in page
    for path in [*out.rglob("*.html"), *out.rglob("*.svg"), out / "methods.md"]:
        assert "<i>" not in path.read_text("utf-8")
    links = {unquote(link) for link in re.findall(r'href="\./([^"#]+)', page)}
    files = {path.relative_to(out).as_posix() for path in out.rglob("*.*")}
    assert links == files - {"report.html"}
    assert {"figures/contrasts_AU12.pdf", "figures/heat_map.png", "videos/v 0.html"} <= files
    assert '"videos": ["../../v%200.mp4"' in (out / "videos/v 0.html").read_text("utf-8")
    for text in (
        "fera_pipeline 9.9",
        "0.5 (AU12)",
        "paired t-tests",
        "Holm, S. (1979)",
        "at least 50%",
    ):
        assert text in methods
    assert "Welch" not in methods
    assert "never overwritten" in str(CliRunner().invoke(summarize, arguments).exception)


def test_the_figures_draw_the_participants_and_their_interval(summary):
    (axis,) = plot_contrasts(summary, "AU12").axes
    np.testing.assert_allclose([line.get_ydata() for line in axis.lines[:3]], LEVELS)
    interval = stats.ttest_1samp(LEVELS[:, 0], 0).confidence_interval()
    np.testing.assert_allclose(axis.collections[0].get_segments()[0][:, 1], interval)
    axis, count_axis = plot_time_course(summary).axes
    np.testing.assert_allclose(axis.lines[0].get_xydata(), [[0.25, 0.2], [0.75, 0.2]])
    assert list(count_axis.lines[0].get_ydata()) == [3, 3]


def test_a_plot_of_scores_breaks_where_the_face_or_the_frames_are_missing():
    rows = make_rows([0.1, np.nan, 0.3, 0.6, 0.7], [0, 0.1, 0.2, 9, 9.1])
    (line,) = plot_scores(rows, "12").axes[0].lines
    np.testing.assert_allclose(line.get_ydata(), [0.1, np.nan, 0.3, np.nan, 0.6, 0.7])
    with pytest.raises(InputError, match="no face_id 4"):
        plot_scores(rows, face_id=4)


def test_a_long_curve_keeps_its_peak_and_breaks_at_a_gap():
    times, values = np.arange(54_000) / 30, np.full(54_000, 0.2)
    values[12_345], times[30_000:] = 0.94, times[30_000:] + 60
    before, after = split_curve(Curve(times, values))
    assert values[before].max() == 0.94
    assert before.max() < 30_000 <= after.min()
    assert len(before) + len(after) <= 2 * MAX_BIN_COUNT


def test_what_every_analysis_imports_loads_neither_matplotlib_nor_scipy():
    code = (
        "import sys, fera_pipeline.cli.analyze, fera_pipeline.inference.batch, "
        "fera_pipeline.studies.design; assert not {'matplotlib', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
