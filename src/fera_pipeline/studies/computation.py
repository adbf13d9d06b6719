"""A study's summary, from stored results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import normalize_label_name
from fera_pipeline.core.text import group_notices, join_names
from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.results.events import get_score_name
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.results.schema import list_measures
from fera_pipeline.studies import contrasts, tables
from fera_pipeline.studies.design import Study
from fera_pipeline.studies.manifest import Recording
from fera_pipeline.studies.measurement import VideoMeasures, measure_video
from fera_pipeline.studies.synchrony import Synchrony, measure_synchrony
from fera_pipeline.studies.time_course import tabulate_time_course
from fera_pipeline.studies.trials import POSITION_COLUMNS, SPAN_COLUMNS

MAX_OVERRUN_SECONDS = 1.0
MAX_COVERAGE_DIFFERENCE = 0.1
DEFAULT_DYAD_LABEL = "AU12"


@dataclass
class StudySummary:
    """Each table is also an attribute: `summary.contrasts` is `summary.tables["contrasts"]`.

    Attributes:
        results: those that were read.
        labels: with the measures, such as `yaw`.
        primary: the primary outcomes among them.
        tables: by the name of their CSV file.
        comparison: what `contrasts` compares; None with one condition and one scene.
        failures: by title, why a video's rows could not be used.
        correction_methods: the paragraph on estimates corrected by a coded sample.
    """

    study: Study
    results: list[StoredResult]
    labels: list[str]
    primary: list[str]
    notices: list[str]
    failures: dict[str, str] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    comparison: contrasts.Comparison | None = None
    correction_methods: str = ""

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in vars(self).get("tables", ()):
            raise AttributeError(name)
        return self.tables[name]

    def __repr__(self) -> str:
        return f"StudySummary({len(self.results)} videos; tables: {', '.join(self.tables)})"


def select_comparable_labels(results: Sequence[StoredResult]) -> tuple[list[str], list[str]]:
    """Return the labels and measures that one producer gave all `results`, and any notice."""
    fingerprints = [
        {
            name: record.get_fingerprint(get_score_name(name, record.columns))
            for name in [*result.labels, *list_measures(record.columns)]
        }
        for result in results
        for record in [result.record]
    ]
    names = dict.fromkeys(name for by_label in fingerprints for name in by_label)
    mixed = [name for name in names if len({by_label.get(name) for by_label in fingerprints}) > 1]
    notice = (
        f"The summary leaves out {', '.join(mixed)}: different models, or different releases of "
        "one, scored the videos. Use fera analyze with --overwrite or another --out to score all "
        "alike."
    )
    if len(mixed) == len(names):
        raise InputError(notice if mixed else "The results hold no scores to summarise.")
    return [name for name in names if name not in mixed], [notice] * bool(mixed)


def resolve_labels(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return the `labels` that the typed `names` stand for, as `AU12` for `au12` or `12`."""
    by_key = {normalize_label_name(label): label for label in labels} | {
        label: label for label in labels
    }
    resolved = []
    for name in (word for word in names if word.upper() != "AU"):
        if not (label := by_key.get(name) or by_key.get(normalize_label_name(name))):
            nearest = get_close_matches(name, labels, 1, 0)[0]
            raise InputError(
                f"The results have no label {name}. Did you mean {nearest}? They have: "
                f"{' '.join(labels)}."
            )
        resolved.append(label)
    return list(dict.fromkeys(resolved))


def compute_summary(
    study: Study,
    results: Sequence[StoredResult],
    results_path: Path,
    on_video: Callable[[VideoMeasures], Any] = lambda video: None,
) -> StudySummary:
    """Read each video once. `on_video` gets it while its frames are in memory, in any thread."""
    options, by_stem = study.options, {result.stem: result for result in results}
    jobs = {
        source: rows
        for source, recordings in study.recordings_by_source.items()
        if (rows := [row for row in recordings if row.scenes or not options.scenes])
    }
    available = [source for source in jobs if source.stem in by_stem]
    if not available:
        raise InputError("None of the study's videos has results, so there is no summary.")
    labels, notices = select_comparable_labels([by_stem[source.stem] for source in available])
    primary = resolve_labels(options.primary, labels)
    dyad_labels = primary or [DEFAULT_DYAD_LABEL if DEFAULT_DYAD_LABEL in labels else labels[0]]
    summary = StudySummary(study, [], labels, primary, notices)

    def measure_source(recordings: list[Recording]) -> VideoMeasures | None:
        result = by_stem[recordings[0].source.stem]
        names = [n for n, column in result.record.columns.items() if column.type != "coordinate"]
        try:
            rows = result.read_rows([*names, *POSITION_COLUMNS])
            video = measure_video(result, rows, study, recordings, labels, dyad_labels)
        except (InputError, OSError) as error:
            summary.failures[recordings[0].source.title] = str(error)
            return None
        on_video(video)
        video.release_frames()
        return video

    videos = list(filter(None, map_in_threads(measure_source, [jobs[name] for name in available])))
    summary.failures = dict(sorted(summary.failures.items()))
    if not any(video.trials for video in videos):
        reasons = list(summary.failures.values())[:3] or ["No scene lies within a row's times."]
        raise InputError(f"There is no summary. {' '.join(reasons)}")
    summary.results = [video.result for video in videos]
    summary.notices += _check_overruns(videos, study)
    summary.notices += group_notices((v.result.record.source, v.review.notices) for v in videos)
    missing = [
        {"participant": row.participant, "condition": row.condition, "video": source.title}
        | {"reason": tables.NO_RESULTS, "detail": summary.failures.get(source.title, "")}
        for source, recordings in jobs.items()
        if source.stem not in by_stem or source.title in summary.failures
        for row in recordings
    ]
    if titles := list(dict.fromkeys(row["video"] for row in missing)):
        summary.notices.append(f"Incomplete: these have no usable results: {join_names(titles)}.")
    synchrony = None
    if dyad_series := [series for video in videos for series in video.dyad_series]:
        synchrony = measure_synchrony(dyad_series, dyad_labels, options)
    _add_tables(summary, videos, [*missing, *(synchrony.exclusions if synchrony else ())])
    _add_tests(summary)
    if synchrony:
        _add_synchrony(summary, synchrony)
    if options.coded:
        _add_corrected_estimates(summary, videos, options.coded, results_path)
    return summary


def _check_overruns(videos: Sequence[VideoMeasures], study: Study) -> list[str]:
    late = [
        f"{video.result.record.source} (by {video.overrun:,.0f} s)"
        for video in videos
        if video.overrun > MAX_OVERRUN_SECONDS
    ]
    if len(late) < len(videos):
        return [f"These recordings end before their scenes do: {join_names(late)}."] if late else []
    if study.hour_tables:
        raise InputError(
            f"{study.hour_tables[-1]}: the scenes outlast every recording, and all times end in "
            ":00. A spreadsheet takes a typed 1:30 for hours and minutes. Type 0:01:30, or seconds."
        )
    return [
        f"Every recording ends before its scenes do: {join_names(late)}. Check that the scenes' "
        "times and the offsets are in seconds, not in milliseconds or frames."
    ]


def _add_tables(
    summary: StudySummary, videos: Sequence[VideoMeasures], missing: Sequence[dict[str, Any]]
) -> None:
    options, labels = summary.study.options, summary.labels
    trials = [trial for video in videos for trial in video.trials]
    by_scene = tables.tabulate_by_scene(trials, labels, options)
    by_participant = tables.tabulate_by_participant(by_scene)
    exclusions = tables.tabulate_exclusions(trials, by_scene, missing)
    courses = [course for video in videos for course in video.courses]
    carried = tables.tabulate_carried(trials, [*by_scene, *by_participant])
    by_trial = tables.tabulate_trials(trials).join(carried, on="trial")
    names = list(by_trial.filter(["dyad", "role", *carried]))
    keys = ["participant", "condition", "scene"]
    trial_values = tables.widen_table(by_scene, ["trial"], [])
    trial_coverage = by_scene.groupby("trial")[["usable_seconds", "coverage", "included"]].max()
    summary.tables = {
        "by_scene": by_scene.join(carried, on="trial"),
        "by_scene_wide": tables.normalize_column_names(
            by_trial.round(6).join(trial_coverage, on="trial").merge(trial_values, on="trial")
        ),
        "by_participant": tables.join_constant_columns(by_participant, by_trial, names, keys),
        "by_condition": tables.tabulate_by_condition(by_participant, options.measure),
        "time_course": tabulate_time_course(courses, labels, options.bin_seconds, by_scene),
        "events": tables.tabulate_events(trials, labels),
        "coverage": tables.tabulate_coverage(by_scene, exclusions),
        "exclusions": exclusions,
    }
    if (wide := tables.widen_participants(by_participant, by_trial, names)) is not None:
        summary.tables["by_participant_wide"] = wide
    else:
        summary.notices.append(
            f"by_participant_wide.csv is left out: it would have over {tables.MAX_COLUMN_COUNT:,} "
            "columns. Give scenes of one kind the same name."
        )
    summary.notices += _check_tables(summary)


def _check_tables(summary: StudySummary) -> list[str]:
    options, by_scene, notices = summary.study.options, summary.by_scene, []
    if excluded_count := (summary.exclusions["reason"] == tables.LOW_COVERAGE).sum():
        notices.append(
            f"{excluded_count:,} of {by_scene['trial'].max():,} trials are left out of the tests, "
            f"since under {options.min_coverage:.0%} of their time is usable. See exclusions.csv."
        )
    coverage = summary.coverage.set_index("condition")["coverage"]
    if coverage.max() - coverage.min() > MAX_COVERAGE_DIFFERENCE:
        notices.append(
            f"Coverage differs by condition, from {coverage.min():.0%} ({coverage.idxmin()}) to "
            f"{coverage.max():.0%} ({coverage.idxmax()}). What is missing may bias the comparison."
        )
    if options.baseline:
        counts = by_scene.groupby("participant", sort=False)[tables.CHANGE].count()
        if names := list(counts.index[counts == 0]):
            notices.append(
                f"These participants have no usable baseline, and so no change from it: "
                f"{join_names(names)}."
            )
    if by_scene["included"].any() and by_scene[options.measure].isna().all():
        raise InputError(f"No label has a value of {options.measure}. Choose another --measure.")
    return notices


def _add_tests(summary: StudySummary) -> None:
    main, within = contrasts.list_comparisons(summary.by_participant, summary.study.options)
    summary.comparison = main[0] if main else None
    summary.tables["contrasts"] = contrasts.tabulate_contrasts(main, summary.primary)
    summary.tables["anova"] = contrasts.tabulate_anova([*main, *within], summary.primary)
    if within:
        summary.tables["contrasts_by_scene"] = contrasts.tabulate_contrasts(within, summary.primary)
    for name, comparisons in (("contrasts", main), ("contrasts_by_scene", within)):
        if (pair_count := contrasts.count_pairs(comparisons)) > contrasts.MAX_PAIR_COUNT:
            summary.notices.append(
                f"{name}.csv is empty: it would compare at least {pair_count:,} pairs, of at most "
                f"{contrasts.MAX_PAIR_COUNT}. Give scenes or conditions of one kind the same name."
            )


def _add_synchrony(summary: StudySummary, synchrony: Synchrony) -> None:
    summary.tables["dyad_series"] = synchrony.series
    if len(synchrony.by_dyad):
        names = "synchrony", "synchrony_tests", "synchrony_by_lag"
        summary.tables |= dict(zip(names, synchrony[:3], strict=True))
    if details := list(dict.fromkeys(row["detail"] for row in synchrony.exclusions)):
        summary.notices.append(f"Synchrony is not estimated where {join_names(details)}.")


def _add_corrected_estimates(
    summary: StudySummary, videos: Sequence[VideoMeasures], coded_path: Path, results_path: Path
) -> None:
    from fera_pipeline.studies.agreement.correction import correct_study

    trials = [trial for video in videos for trial in video.trials]
    is_included = summary.by_scene.groupby("trial")["included"].max()
    spans = [span for t, flag in zip(trials, is_included, strict=True) if flag for span in t.spans]
    table = pd.DataFrame(spans, columns=SPAN_COLUMNS).astype({"face_id": "Int64"})
    corrected = correct_study(coded_path, results_path, table)
    summary.tables["corrected_shares"] = corrected.shares
    summary.tables["corrected_contrasts"] = corrected.contrasts
    summary.correction_methods = corrected.methods
    summary.notices += corrected.notices
