"""`methods.md`: what a summary did, with the settings that it used."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd
import scipy

from fera_pipeline import __version__
from fera_pipeline.core.label_names import parse_au_name
from fera_pipeline.core.text import join_names
from fera_pipeline.results.events import BLINK, RELEASE_RATIO
from fera_pipeline.results.reader import OPENFACE
from fera_pipeline.studies.computation import StudySummary
from fera_pipeline.studies.contrasts import is_mouth_au
from fera_pipeline.studies.statistics import ALPHA, PAIRED, REPEATED_MEASURES, WELCH
from fera_pipeline.studies.synchrony import PARTNER_SWAP, SAMPLE_RATE, SURROGATE_COUNT, TIME_SHIFT
from fera_pipeline.studies.tables import LOW_COVERAGE, NO_RESULTS, SHARE_COLUMNS
from fera_pipeline.studies.wording import name_level, name_measure

_REFERENCES = {
    "Angelopoulos et al., 2023": "Angelopoulos, A. N., Bates, S., Fannjiang, C., Jordan, M. I., & "
    "Zrnic, T. (2023). Prediction-powered inference. *Science, 382*(6671), 669-674.",
    "Baltrušaitis et al., 2018": "Baltrušaitis, T., Zadeh, A., Lim, Y. C., & Morency, L.-P. "
    "(2018). OpenFace 2.0: Facial behavior analysis toolkit. *IEEE International Conference on "
    "Automatic Face and Gesture Recognition*, 59-66.",
    "Boker et al., 2002": "Boker, S. M., Xu, M., Rotondo, J. L., & King, K. (2002). Windowed "
    "cross-correlation and peak picking for the analysis of variability in the association between "
    "behavioral time series. *Psychological Methods, 7*(3), 338-355.",
    "Ekman & Friesen, 1978": "Ekman, P., & Friesen, W. V. (1978). *Facial Action Coding System*. "
    "Consulting Psychologists Press.",
    "Greenhouse & Geisser, 1959": "Greenhouse, S. W., & Geisser, S. (1959). On methods in the "
    "analysis of profile data. *Psychometrika, 24*(2), 95-112.",
    "Holm, 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "*Scandinavian Journal of Statistics, 6*(2), 65-70.",
    "Virtanen et al., 2020": "Virtanen, P., et al. (2020). SciPy 1.0: Fundamental algorithms for "
    "scientific computing in Python. *Nature Methods, 17*, 261-272.",
}
_TEST_DESCRIPTIONS = {
    PAIRED: "paired t-tests, with Cohen's d_z and Wilcoxon's signed-rank test",
    WELCH: "Welch's t-tests, with Hedges' g and the Mann-Whitney test",
}
_ANOVA_DESCRIPTIONS = {
    REPEATED_MEASURES: "a one-way repeated-measures ANOVA of the complete cases, with the "
    "Greenhouse-Geisser correction (Greenhouse & Geisser, 1959)",
    WELCH: "Welch's one-way ANOVA",
}
_SURROGATE_DESCRIPTIONS = {
    PARTNER_SWAP: "pairing each partner with those of other dyads in that condition and scene",
    TIME_SHIFT: "shifting one partner's series circularly, where there were under three dyads",
}


def _escape_markdown(text: object) -> str:
    return re.sub(r"([\\`*\[\]<>&|~$]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))


def _join_escaped(names: Iterable[object]) -> str:
    return _escape_markdown(join_names(list(dict.fromkeys(names))))


def format_methods(summary: StudySummary) -> str:
    sections = {
        "Measurement": _describe_measurement(summary),
        "Design and exclusions": _describe_exclusions(summary),
        "Measures": _describe_measures(summary),
        "Statistics": _describe_statistics(summary),
        "Synchrony": _describe_synchrony(summary),
        "Agreement and correction": [summary.correction_methods],
    }
    paragraphs = {title: " ".join(sentences) for title, sentences in sections.items()}
    text = "".join(f"\n## {title}\n\n{body}\n" for title, body in paragraphs.items() if body)
    references = [entry for citation, entry in _REFERENCES.items() if citation in text]
    entries = "".join(f"- {entry}\n" for entry in references)
    return f"# Methods\n{text}" + f"\n## References\n\n{entries}" * bool(entries)


def _describe_measurement(summary: StudySummary) -> Iterator[str]:
    records = [result.record for result in summary.results]
    writers = _join_escaped(record.written_by for record in records)
    citation = " (Baltrušaitis et al., 2018)" * (OPENFACE in writers)
    tool = f"fera_pipeline {__version__}"
    summarised = f", and summarised with {tool}" * (writers != tool)
    yield f"Facial behaviour was measured automatically with {writers}{citation}{summarised}."
    if any(map(parse_au_name, summary.labels)):
        yield "Action units (AUs) follow the Facial Action Coding System (Ekman & Friesen, 1978)."
    if recorded := [record for record in records if record.files]:
        yield f"Faces were detected with {_join_escaped(r.face_method for r in recorded)}."
    models = {(name, m.fingerprint): m for r in recorded for name, m in r.models.items()}
    for (name, fingerprint), model in models.items():
        details = [
            model.title,
            model.corpus and f"trained on {model.corpus}",
            f"fingerprint {fingerprint[:16]}",
        ]
        yield _escape_markdown(f"The model {name} was used ({', '.join(filter(None, details))}).")
    measures = [
        f"{name.rpartition(':')[2]} ({producer.fingerprint})"
        for record in recorded
        for name, producer in record.producers.items()
        if not producer.is_model
    ]
    if measures:
        yield f"The other estimators and their versions were {_join_escaped(measures)}."
    if steps := {record.made_from.every for record in records} - {1}:
        yield f"One frame in {_join_escaped(sorted(steps))} was scored."
    labels_by_threshold = defaultdict(list)
    for label in summary.labels:
        if (column := records[0].columns.get(label)) and column.type == "probability":
            labels_by_threshold[column.threshold].append(_escape_markdown(label))
    if unthresholded := labels_by_threshold.pop(None, None):
        yield f"Presence of {', '.join(unthresholded)} was the model's own decision."
    if parts := [f"{key:g} ({', '.join(names)})" for key, names in labels_by_threshold.items()]:
        yield f"A label was present where its probability reached a threshold: {'; '.join(parts)}."
    if OPENFACE in writers:
        yield "The score of an AU was OpenFace's intensity, and its presence OpenFace's decision."
    yield from map(_escape_markdown, dict.fromkeys(text for r in records for text in r.notices))


def _describe_exclusions(summary: StudySummary) -> Iterator[str]:
    options, trials, coverage = summary.study.options, summary.by_scene_wide, summary.coverage
    exclusions, total = summary.exclusions, coverage["seconds"].sum() or float("nan")
    yield (
        f"The study has {len(trials):,} trials of {trials['participant'].nunique():,} participants "
        f"in {len(summary.results):,} videos, which last {total:,.1f} s."
    )
    if not options.manifest:
        yield "Each video was taken to show another participant."
    seconds = exclusions.groupby("reason")["seconds"].sum()
    parts = [f"{reason}, {seconds.get(reason, 0) / total:.1%}" for reason in SHARE_COLUMNS]
    yield f"Time was left out, and never imputed, for these causes: {'; '.join(parts)}."
    if not any("quality_ok" in result.record.columns for result in summary.results):
        yield "Image quality was not assessed."
    is_detailed = exclusions["reason"].isin(list(SHARE_COLUMNS)) & (exclusions["detail"] != "")
    if is_detailed.any():
        yield f"The details recorded were: {_join_escaped(exclusions.loc[is_detailed, 'detail'])}."
    if len(coverage) > 1:
        rows = zip(coverage["condition"], coverage["coverage"], strict=True)
        shares = _join_escaped(f"{share:.1%} ({name_level(name)})" for name, share in rows)
        yield f"By condition, the usable share of time was {shares}."
    yield (
        f"A trial entered the tests if at least {options.min_coverage:.0%} of its time was usable, "
        f"which excluded {(exclusions['reason'] == LOW_COVERAGE).sum():,} trials."
    )
    if video_count := exclusions.loc[exclusions["reason"] == NO_RESULTS, "video"].nunique():
        yield f"{video_count:,} more videos had no usable results."
    if mouth_aus := [label for label in summary.labels if is_mouth_au(label)]:
        yield f"Speech also drives {_join_escaped(mouth_aus)}."
    if len(marked := trials.dropna(subset="speech_share")):
        share = (marked["speech_share"] * marked["seconds"]).sum() / marked["seconds"].sum()
        yield (
            f"Speech was marked in {len(marked):,} trials, took {share:.1%} of their time, and was "
            f"{'excluded' if options.exclude_speech else 'not excluded'}."
        )
    elif mouth_aus:
        yield "Speech was not marked."


def _describe_measures(summary: StudySummary) -> Iterator[str]:
    options, by_scene = summary.study.options, summary.by_scene
    yield (
        "Within a trial, frames were weighted by their duration. A participant's value is the "
        "unweighted mean of their included trials."
    )
    if options.shortest_event:
        hysteresis = (
            f", and lasted until its probability fell below {RELEASE_RATIO:.0%} of the threshold "
            "(without one, of the lowest probability at which it was present)"
        )
        has_probabilities = any(
            name in summary.results[0].record.columns for name in summary.results[0].labels
        )
        yield (
            f"An event began where a label was present{hysteresis * has_probabilities}. Breaks "
            f"under {options.shortest_event:g} s were bridged, and shorter events dropped"
            f"{f', except for blinks ({BLINK})' * (BLINK in summary.labels)}."
        )
    else:
        yield "An event was a run of frames in which a label was present."
    yield (
        "Event rates count the observed onsets per usable minute, and durations are of the events "
        "that no edge of a trial or gap cut."
    )
    if options.baseline:
        baseline = _escape_markdown(options.baseline)
        yield f"A change is a value less that participant's mean in the baseline, {baseline}."
    if len(reviewed := by_scene[by_scene["reviewed_share"] > 0]):
        seconds = (reviewed["reviewed_share"] * reviewed["usable_seconds"]).groupby(
            reviewed["label"]
        )
        parts = _join_escaped(f"{label} ({value:,.1f} s)" for label, value in seconds.sum().items())
        yield f"In the spans that a coder reviewed, the coder's marks replaced the scores: {parts}."
    yield (
        f"Time courses average all usable time in bins of {options.bin_seconds:g} s, have 95% t "
        "intervals across participants, and are left empty where under half of them remain."
    )


def _describe_statistics(summary: StudySummary) -> Iterator[str]:
    names = [name for name in ("contrasts", "contrasts_by_scene") if name in summary.tables]
    tested = pd.concat([summary.tables[name] for name in names]).dropna(subset="p_value")
    if len(tested):
        yield f"The unit of analysis was the {' or '.join(tested['unit'].unique())}."
        for (factor, measure), rows in tested.groupby(["factor", "measure"], sort=False):
            tests = ", or by ".join(_TEST_DESCRIPTIONS[test] for test in rows["test"].unique())
            yield f"{factor.capitalize()}s were compared on the {name_measure(measure)} by {tests}."
        primary = f"The primary outcomes were {_join_escaped(summary.primary)}; all others"
        yield f"{primary if summary.primary else 'All outcomes'} were exploratory."
        counts = [
            f"{count:,} {outcome} contrasts{' by scene' * (name != 'contrasts')}"
            for name in names
            for outcome, count in summary.tables[name].groupby("outcome")["p_value"].count().items()
        ]
        yield (
            f"Tests were two-sided at alpha = {ALPHA:g}. The t-tests' p-values were corrected "
            f"(Holm, 1979) within each family: {'; '.join(counts)}. The 95% intervals and the rank "
            "tests are uncorrected."
        )
    anova_tests = summary.anova.dropna(subset="p_value")["test"].unique()
    for test in anova_tests:
        yield f"Three or more levels were compared by {_ANOVA_DESCRIPTIONS[test]}."
    if len(tested) or len(anova_tests):
        yield f"The tests were computed with SciPy {scipy.__version__} (Virtanen et al., 2020)."


def _describe_synchrony(summary: StudySummary) -> Iterator[str]:
    if "synchrony" not in summary.tables:
        return
    options, table = summary.study.options, summary.synchrony
    methods = ", or by ".join(_SURROGATE_DESCRIPTIONS[key] for key in table["surrogates"].unique())
    yield (
        f"In {table['dyad'].nunique():,} dyads, both partners' scores of "
        f"{_join_escaped(table['label'])} were averaged on one grid of {SAMPLE_RATE} Hz, with gaps "
        f"left empty, and cross-correlated in windows of {options.window_seconds:g} s with a step "
        f"of {options.step_seconds:g} s and lags of up to {options.max_lag_seconds:g} s (Boker et "
        "al., 2002). A window counted if both scores varied and half of its samples were shared at "
        "every lag. Synchrony is the mean absolute Fisher's z over windows and lags, and the peak "
        f"is the highest mean correlation at any lag. Up to {SURROGATE_COUNT} surrogate pairs for "
        f"each dyad were made by {methods}. Dyads were compared with their surrogates' mean by "
        "paired t-tests, corrected together (Holm, 1979)."
    )
