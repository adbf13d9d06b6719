"""A study's report page, and the files of its figures."""

import re
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.reporting.report import Report
from fera_pipeline.reporting.timelines import Curve, draw_timelines
from fera_pipeline.results.index_page import BY_SCENE_NAME, build_link
from fera_pipeline.results.video_page import EMOTION_CAVEAT
from fera_pipeline.studies import figures, wording
from fera_pipeline.studies.computation import StudySummary
from fera_pipeline.studies.contrasts import PRIMARY, is_mouth_au

FIGURE_DIRECTORY, VIDEO_DIRECTORY, METHODS_NAME = "figures", "videos", "methods.md"
MAX_TABLE_ROWS = 10_000
MAX_TEST_ROWS = 20
MAX_MEAN_COLUMNS = 100
# No dates or random ids, so that equal summaries have equal files.
_METADATA: dict[str, dict] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_SAVE_SETTINGS: dict = {"svg.hashsalt": "fera", "pdf.fonttype": 42, "savefig.dpi": 300}
# On a phone, the wide figure of all labels scrolls instead of shrinking.
_STYLE = """<style>
  body { max-width: 72rem; }
  td { white-space: nowrap; }
  img[alt^="Coverage"] { max-width: none; }
</style>"""
_HEADINGS = {
    "condition_a": "A",
    "condition_b": "B",
    "mean_difference": "A less B",
    "df": "df",
    "ci_low": "95% CI from",
    "ci_high": "to",
    "t_statistic": "t",
    "f_statistic": "F",
    "p_value": "p",
    "p_holm": "p (Holm)",
    "rank_p_value": "p (ranks)",
    "face_id": "face_id",
    "participant_count": "Participants",
    "trial_count": "Trials",
    "unit_count": "n",
    "included_trial_count": "Included",
    "df1": "df1",
    "df2": "df2",
}


class _StudyPage(Report):
    def add_columns(self, caption: str, table: pd.DataFrame, columns: str = "") -> None:
        """Add those of the space-separated `columns` that hold anything; by default, of all."""
        table = table[columns.split() or list(table)]
        table = table.loc[:, (table.notna() & table.ne("")).any()]
        headings = {
            name: _HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in table
        }
        self.add_table("", caption, table.rename(columns=headings))

    def save_figure(self, directory: Path, name: str, caption: str, figure: Figure) -> None:
        name = re.sub(r"[^\w-]", "_", name)
        with matplotlib.rc_context(_SAVE_SETTINGS):
            for extension, metadata in _METADATA.items():
                figure.savefig(directory / f"{name}.{extension}", metadata=metadata)
                figure.set_layout_engine(None)  # the first format's layout serves all
        self.add_svg(name, caption, (directory / f"{name}.svg").read_bytes())


def build_report(summary: StudySummary, directory: Path, notices: Sequence[str]) -> Report:
    """Write the figures into `directory`, and return the page that belongs there."""
    page = _StudyPage("Study summary", list(notices), {}, max_row_count=MAX_TABLE_ROWS)
    page.embedded_html = _STYLE
    figure_directory = directory / FIGURE_DIRECTORY
    page.summary = "There is one condition and one scene, so nothing is compared."
    sentences: list[str] = []
    if len(summary.by_condition) > len(summary.labels):
        page.summary, *sentences = wording.list_findings(summary.contrasts, summary.anova)
    if "synchrony" in summary.tables and not summary.comparison:
        page.summary, *sentences = wording.list_synchrony_findings(summary)
    for sentence in [*sentences, _describe_inputs(summary)]:
        page.add_paragraph(sentence)
    if not summary.study.options.no_figures:
        figure_directory.mkdir()
        _add_figures(page, summary, figure_directory)
    _add_tests(page, summary)
    _add_synchrony(page, summary, figure_directory)
    _add_descriptives(page, summary)
    page.add_heading("Files")
    names = [METHODS_NAME, *(f"{name}.csv" for name in sorted(summary.tables))]
    rows: list[list] = [[build_link(name, name), "", ""] for name in names]
    for svg in sorted(figure_directory.glob("*.svg")):
        paths = [f"{FIGURE_DIRECTORY}/{svg.stem}.{extension}" for extension in _METADATA]
        rows.append(list(map(build_link, [paths[0], "PDF", "PNG"], paths, strict=True)))
    page.add_table("", "", pd.DataFrame(rows).rename(columns=lambda index: "" if index else "File"))
    page.add_heading("By trial")
    caption = f"Mean scores; {BY_SCENE_NAME} has every measure. A video's name opens its player."
    page.add_table("", caption, _tabulate_trials(summary))
    return page


def _describe_inputs(summary: StudySummary) -> str:
    options, trials = summary.study.options, summary.by_scene_wide
    source = options.manifest and f"The participants are from {options.manifest.name}"
    scenes = f", and the scenes from {options.scenes.name}" if options.scenes else ""
    return (
        f"{source or 'Each video is a participant'}{scenes}. Videos: {len(summary.results):,}. "
        f"Participants: {trials['participant'].nunique():,}. Trials: {len(trials):,}. "
        f"{EMOTION_CAVEAT}"
    )


def _add_figures(page: _StudyPage, summary: StudySummary, directory: Path) -> None:
    page.add_heading("Figures")
    labels, comparison = figures.select_labels(summary), summary.comparison
    if not summary.primary:
        rule = "with the lowest p-values" if len(summary.contrasts) else "that come first"
        page.add_paragraph(f"These are the labels {rule}. Name others with --primary.")
    if comparison and len(comparison.levels) <= figures.MAX_LEVEL_COUNT:
        caption = f"Grey: each {comparison.unit}. Blue: the mean with its 95% interval."
        for label in (label for label in labels if label in comparison.labels):
            figure = figures.plot_contrasts(summary, [label])
            page.save_figure(directory, f"contrasts_{label}", caption, figure)
    caption = "The participants' mean with its 95% band, and their number n."
    if wording.name_curves(summary, summary.time_course).nunique() > figures.MAX_LEVEL_COUNT:
        caption += f" Only the first {figures.MAX_LEVEL_COUNT} curves are drawn."
    for label in labels:
        figure = figures.plot_time_course(summary, [label])
        page.save_figure(directory, f"time_course_{label}", caption, figure)
    if heat_map := figures.plot_heat_map(summary):
        page.save_figure(directory, "heat_map", "The participants' mean share of time.", heat_map)


def _rank_tests(table: pd.DataFrame) -> pd.DataFrame:
    """Return the primary tests and the lowest p-values, with a dagger on the mouth's AUs."""
    ranked = table.dropna(subset="p_value").sort_values(
        ["outcome", "p_value"], ascending=[False, True]
    )
    ranked = ranked.head(max(MAX_TEST_ROWS, (ranked["outcome"] == PRIMARY).sum()))
    return ranked.assign(label=[name + "†" * is_mouth_au(name) for name in ranked["label"]])


def _add_tests(page: _StudyPage, summary: StudySummary) -> None:
    caption = "The primary outcomes and the lowest p-values in {}.csv. † Speech also drives it."
    columns = (
        "label outcome within condition_a condition_b participant_count mean_difference ci_low "
        "ci_high effect_size p_value p_holm rank_p_value"
    )
    for name, title in (("contrasts", "Contrasts"), ("contrasts_by_scene", "Contrasts by scene")):
        if name in summary.tables and len(ranked := _rank_tests(summary.tables[name])):
            page.add_heading(title)
            page.add_columns(caption.format(name), ranked, columns)
    if len(ranked := _rank_tests(summary.anova)):
        page.add_heading("Analysis of variance")
        columns = (
            "label outcome factor within unit_count f_statistic df1 df2 epsilon p_value p_holm"
        )
        page.add_columns(caption.format("anova"), ranked, columns)
    if "corrected_shares" in summary.tables:
        page.add_heading("Corrected for the model's errors")
        page.add_columns("The share of time with each label.", summary.corrected_shares)
        if len(summary.corrected_contrasts):
            page.add_columns("Differences in that share.", summary.corrected_contrasts)


def _add_synchrony(page: _StudyPage, summary: StudySummary, directory: Path) -> None:
    if "synchrony" not in summary.tables:
        return
    page.add_heading("Synchrony")
    for sentence in wording.list_synchrony_findings(summary) if summary.comparison else ():
        page.add_paragraph(sentence)
    for label in () if summary.study.options.no_figures else summary.synchrony["label"].unique():
        caption = "Windowed cross-correlation: the dyads' mean with its 95% band."
        page.save_figure(directory, f"lags_{label}", caption, figures.plot_lags(summary, label))
    columns = (
        "label dyad condition scene participant_a participant_b synchrony surrogate_synchrony "
        "peak_r surrogate_peak_r peak_lag leader p_value"
    )
    caption = "A leader is named only where the peak exceeds every surrogate's. With few, see p."
    page.add_columns(caption, summary.synchrony, columns)


def _add_descriptives(page: _StudyPage, summary: StudySummary) -> None:
    page.add_heading("Coverage and exclusions")
    coverage = summary.coverage.drop(columns="usable_seconds")
    for name in coverage.filter(regex="coverage|_share"):
        shares = coverage.pop(name).map("{:.1%}".format, na_action="ignore")
        coverage[name.removesuffix("_share")] = shares
    caption = (
        f"Shares of each condition's time. A trial is included if its coverage is at least "
        f"{summary.study.options.min_coverage:.0%}; exclusions.csv lists all that is left out."
    )
    page.add_columns(caption, coverage)
    page.add_heading("Means")
    if sentence := wording.describe_blink_rate(summary):
        page.add_paragraph(sentence)
    measure, table = summary.study.options.measure, summary.by_condition
    table = table.head(MAX_MEAN_COLUMNS * len(summary.labels))
    values = table[[measure, "sem"]].to_numpy()
    cells = ["±".join(f"{value:.3f}" for value in row if pd.notna(value)) for row in values]
    table = table.assign(cell=cells, name=wording.name_curves(summary, table, True))
    means = table.pivot(index="label", columns="name", values="cell")
    means = means.reindex(summary.labels, columns=table["name"].unique()).rename(describe_label)
    counts = table.groupby("name")["participant_count"].max()
    means = means.rename(columns=lambda name: f"{name or 'All'} (n={counts[name]})")
    caption = f"The participants' {wording.name_measure(measure)}, with its standard error."
    caption += " by_condition.csv has more." * (len(table) < len(summary.by_condition))
    page.add_table("", caption, means.rename_axis("Label").reset_index())
    _add_all_courses(page, summary)


def _add_all_courses(page: Report, summary: StudySummary) -> None:
    course, columns = summary.time_course, summary.results[0].record.columns
    names, bin_seconds = wording.name_curves(summary, course), summary.study.options.bin_seconds
    if course.empty or names.nunique() > figures.MAX_LEVEL_COUNT:
        return
    panels: dict[str, dict[str, Curve]] = {"Coverage": {}}
    for (label, name), rows in course.groupby(["label", names], sort=False):
        second, mean, sem, coverage = rows[["second", "mean", "sem", "coverage"]].to_numpy(float).T
        panels["Coverage"].setdefault(name, Curve(second + bin_seconds / 2, coverage))
        if label in columns and columns[label].type == "probability":
            panels.setdefault(label, {})[name] = Curve(second + bin_seconds / 2, mean, sem)
    start, stop = course["second"].min(), course["second"].max() + bin_seconds
    svg = draw_timelines(panels, start, stop, scenes=summary.study.shared_scenes)
    page.add_svg("", "Coverage and mean probabilities over time, within one standard error.", svg)


def _tabulate_trials(summary: StudySummary) -> pd.DataFrame:
    by_scene, labels = summary.by_scene, summary.labels
    stems = {source.title: source.stem for source in summary.study.recordings_by_source}
    trials = by_scene.iloc[:: len(labels)].reset_index(drop=True)
    table = trials[["participant", "condition", "scene", "face_id", "coverage"]]
    table = table.drop(columns=["scene"] * trials["scene"].equals(trials["condition"]))
    table = table.loc[:, table.ne("").any()].rename(
        columns=lambda name: _HEADINGS.get(name, name.title())
    )
    links = []
    for title, start, face_id in trials[["video", "start", "face_id"]].itertuples(index=False):
        path = f"{VIDEO_DIRECTORY}/{stems[title]}.html"
        links.append(build_link(title, path, f"#t={max(start, 0):.3f}&face={face_id}"))
    table.insert(0, "Video", links)
    means = pd.DataFrame(by_scene["mean"].to_numpy().reshape(len(table), -1), columns=labels)
    return pd.concat([table, means.round(3)], axis=1)
