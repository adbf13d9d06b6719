"""Names of levels and measures, and a study's findings as sentences."""

from typing import Any

import pandas as pd

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.results.events import BLINK, get_score_name
from fera_pipeline.studies.computation import StudySummary
from fera_pipeline.studies.contrasts import PRIMARY
from fera_pipeline.studies.statistics import ALPHA, PAIRED
from fera_pipeline.studies.tables import CHANGE

NO_CONDITION = "(no condition)"
MAX_FINDING_COUNT = 5
_MEASURE_NAMES = {
    "mean": "mean score",
    "present": "share of time present",
    "intensity": "mean intensity",
    "sd": "standard deviation",
    "events_per_minute": "events per minute",
    "mean_duration": "mean event duration in seconds",
}


def name_level(level: str) -> str:
    return level or NO_CONDITION


def name_curves(summary: StudySummary, rows: pd.DataFrame, by_scene: bool = False) -> pd.Series:
    """Return each row's condition, with its scene if `by_scene` or if each scene has a curve."""
    has_conditions = (summary.coverage["condition"] != "").any()
    names = rows["condition"].map(name_level) if has_conditions else rows["condition"]
    has_scenes = rows.groupby("condition")["scene"].nunique().max() > 1
    if has_scenes and (by_scene or not summary.study.options.scenes):
        return (names + ", " + rows["scene"]).str.removeprefix(", ")
    return names


def name_measure(measure: str) -> str:
    """Return the name of a column of the table by participant, in lower case."""
    base = "mean" if measure == CHANGE else measure.removesuffix("_change")
    return (
        f"change in {_MEASURE_NAMES[base]} from baseline"
        if base != measure
        else _MEASURE_NAMES[base]
    )


def describe_measure(summary: StudySummary, measure: str, label: str) -> str:
    """Return an axis title, which says what kind of score `label` has."""
    columns = summary.results[0].record.columns
    column = columns[get_score_name(label, columns)]
    score = {"probability": "probability", "intensity": "intensity (0 to 5)"}.get(column.type)
    return name_measure(measure).replace("score", score or column.unit or "score").capitalize()


def format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def describe_contrast(row: Any) -> str:
    """Return a row of the contrasts as a sentence, with the higher level first."""
    sign = 1 if row.mean_difference >= 0 else -1
    higher, lower = [name_level(row.condition_a), name_level(row.condition_b)][::sign]
    low, high = sorted([sign * row.ci_low, sign * row.ci_high])
    comparison = f"was higher in {higher} than in {lower}, by"
    if row.p_value >= ALPHA:
        comparison = f"showed no clear difference: {higher} less {lower} was"
    is_paired = row.test == PAIRED
    count = row.count_a if is_paired else row.count_a + row.count_b
    verdict = "significant" if row.p_holm < ALPHA else "not significant"
    return (
        f"{describe_label(row.label)} {comparison} "
        f"{abs(row.mean_difference):.3g} (95% CI {low:.3g} to {high:.3g}; t({round(row.df, 1):g}) "
        f"= {abs(row.t_statistic):.2f}, {format_p_value(row.p_value)}; "
        f"{'d_z' if is_paired else 'g'} = {abs(row.effect_size):.2f}; {count} {row.unit}s). This "
        f"{row.outcome} contrast is {verdict} after correction ({format_p_value(row.p_holm)})."
    ) + " Speech also drives this AU." * row.mouth_au


def describe_anova(row: Any) -> str:
    scale = 1 if pd.isna(row.epsilon) else row.epsilon
    verdict = "differed" if row.p_holm < ALPHA else "did not differ significantly"
    return (
        f"{describe_label(row.label)} {verdict} between the {row.factor}s: "
        f"F({scale * row.df1:.3g}, {scale * row.df2:.3g}) = {row.f_statistic:.2f}, corrected "
        f"{format_p_value(row.p_holm)}."
    )


def list_findings(contrasts: pd.DataFrame, anova: pd.DataFrame) -> list[str]:
    """Return the primary ANOVAs with a count of the significant contrasts, then the main ones."""
    tested = contrasts.dropna(subset="p_value").sort_values("p_value", kind="stable")
    if tested.empty:
        return ["No contrast could be tested: a test needs two participants whose values vary."]
    counts = [
        f"{(group['p_holm'] < ALPHA).sum():,} of {len(group):,} {outcome}"
        for outcome, group in list(tested.groupby("outcome"))[::-1]
    ]
    is_primary = tested["outcome"] == PRIMARY
    shown = pd.concat([tested[is_primary], tested[~is_primary & (tested["p_holm"] < ALPHA)]])
    shown = shown.sort_values("p_holm", key=lambda p_values: p_values >= ALPHA, kind="stable")
    opening = (
        f"After Holm's correction, {' and '.join(counts)} contrasts are significant at {ALPHA:g}. "
        f"The outcome is the {name_measure(tested['measure'].iloc[0])}."
    )
    overall = anova[(anova["outcome"] == PRIMARY) & (anova["within"] == "")].dropna(subset="p_holm")
    opening = " ".join(
        [*map(describe_anova, overall.head(MAX_FINDING_COUNT).itertuples()), opening]
    )
    return [opening, *map(describe_contrast, shown.head(MAX_FINDING_COUNT).itertuples())]


def list_synchrony_findings(summary: StudySummary) -> list[str]:
    tests, sentences = summary.synchrony_tests, []
    tests = tests[tests["measure"] == "peak_r"].head(MAX_FINDING_COUNT)
    for row, name in zip(tests.itertuples(), name_curves(summary, tests, True), strict=True):
        text = (
            f"{describe_label(row.label)}{name and f' in {name}'}: the peak correlation is "
            f"{row.real:.2f} in {row.dyad_count} dyad{'s' * (row.dyad_count > 1)}, and "
            f"{row.surrogate:.2f} in surrogate pairs."
        )
        if pd.isna(row.p_value):
            text += " There is no test of the group; see the table by dyad."
        elif row.p_holm < ALPHA and row.real > row.surrogate:
            partner = "first" if row.peak_lag > 0 else "second"
            lead = f"the {partner} partner leads by {abs(row.peak_lag):g} s"
            text += (
                f" That is above chance (Holm's {format_p_value(row.p_holm)}). On average, "
                f"{lead if row.peak_lag else 'neither partner leads'}."
            )
        else:
            text += f" That is no evidence of synchrony (Holm's {format_p_value(row.p_holm)})."
        sentences.append(text)
    return sentences


def describe_blink_rate(summary: StudySummary) -> str:
    rows = summary.by_participant[summary.by_participant["label"] == BLINK]
    rates = rows.groupby(["condition", "participant"], sort=False)["events_per_minute"].mean()
    means = rates.groupby("condition", sort=False).mean().dropna()
    parts = [f"{rate:.1f}{name and f' ({name})'}" for name, rate in means.items()]
    return f"Blinks per minute: {', '.join(parts)}." if parts else ""
