"""The tables by trial, participant and condition. Missing values stay empty in all of them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fera_pipeline.studies.measurement import NOT_RECORDED, TrialMeasures
from fera_pipeline.studies.options import StudyOptions
from fera_pipeline.studies.statistics import compute_margin
from fera_pipeline.studies.usable_frames import LOW_QUALITY, MARKED, NO_FACE

KEYS = ["participant", "condition", "video", "scene"]
MEASURES = ["mean", "present", "intensity", "sd", "events_per_minute", "mean_duration"]
CHANGE = "change_from_baseline"
LOW_COVERAGE, NO_RESULTS = "low coverage", "no results"
SHARE_COLUMNS = {
    NO_FACE: "no_face_share",
    LOW_QUALITY: "low_quality_share",
    MARKED: "excluded_share",
    NOT_RECORDED: "not_recorded_share",
}
_RELEASED_COLUMNS = [*KEYS, "label", "mean", "present", "intensity", "coverage", "face_id"]
_EXCLUSION_COLUMNS = ["trial", *KEYS, "reason", "detail", "seconds", "frame_count"]
_MAX_NAME_BYTES = 56  # SPSS allows 64, with a suffix for duplicates
MAX_COLUMN_COUNT = 16_384  # of a spreadsheet


def get_change_column(measure: str) -> str:
    return CHANGE if measure == "mean" else f"{measure}_change"


def list_measure_columns(table: pd.DataFrame) -> list[str]:
    return list(table.filter([*MEASURES, *map(get_change_column, MEASURES)]))


def tabulate_trials(trials: Sequence[TrialMeasures]) -> pd.DataFrame:
    """Return a row for each trial, numbered from 1, with what does not depend on the label."""
    table = pd.DataFrame(
        {"trial": number, **trial.keys, **totals, "dyad": row.dyad, "role": row.role}
        for number, (trial, totals, *_) in enumerate(trials, 1)
        for row in [trial.recording]
    ).astype({"face_id": "Int64"})
    return table.drop(columns=[name for name in ("dyad", "role") if (table[name] == "").all()])


def tabulate_carried(trials: Sequence[TrialMeasures], reserved: Sequence[str]) -> pd.DataFrame:
    """Return the manifest's other columns by trial number, under names that are not `reserved`."""
    cells = [dict(measures.trial.recording.carried) for measures in trials]
    table = pd.DataFrame(cells, index=range(1, len(cells) + 1))
    return table.rename(columns=lambda name: f"manifest_{name}" if name in reserved else name)


def tabulate_by_scene(
    trials: Sequence[TrialMeasures], labels: Sequence[str], options: StudyOptions
) -> pd.DataFrame:
    """Return a row for each trial and label."""
    table = tabulate_trials(trials)
    table = table.loc[table.index.repeat(len(labels))].reset_index(drop=True)
    table["label"] = np.tile(labels, len(trials))
    for name in trials[0].by_label:
        table[name] = np.concatenate([measures.by_label[name] for measures in trials])
    table["events_per_minute"] = 60 * table["onset_count"] / table["usable_seconds"]
    table["coverage"] = (table["usable_seconds"] / table["seconds"]).fillna(0)
    table = table.round(6).astype({"event_count": "Int64", "onset_count": "Int64"})
    is_covered = (table["coverage"] >= options.min_coverage) & (table["coverage"] > 0)
    table["included"] = is_covered.astype(int)
    if options.baseline:
        keys, measures = ["participant", "label"], list(dict.fromkeys(["mean", options.measure]))
        is_baseline = table[["scene", "condition"]].eq(options.baseline).any(axis=1)
        baselines = table[is_baseline & is_covered].groupby(keys)[measures].mean()
        changes = table[measures] - table[keys].join(baselines, on=keys)[measures]
        table = table.join(changes.round(6).rename(columns=get_change_column))
    return table[list(dict.fromkeys([*_RELEASED_COLUMNS, *list_measure_columns(table), *table]))]


def tabulate_by_participant(by_scene: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each participant, condition, scene and label: the included trials' mean."""
    keys, measures = ["participant", "condition", "scene", "label"], list_measure_columns(by_scene)
    masked = by_scene.copy()
    masked.loc[by_scene["included"] == 0, [*measures, "usable_seconds"]] = np.nan
    operations = dict.fromkeys([*measures, "coverage", "speech_share"], "mean")
    operations |= {"usable_seconds": "sum", "included": "sum"}
    table = masked.groupby(keys, sort=False).agg(operations).round(6)
    return table.rename(columns={"included": "trial_count"}).reset_index()


def join_constant_columns(
    table: pd.DataFrame, by_trial: pd.DataFrame, names: Sequence[str], keys: list[str]
) -> pd.DataFrame:
    """Add those columns `names` of `by_trial` that have one value for each of `keys`."""
    groups = by_trial.groupby(keys)
    constant = [name for name in names if groups[name].nunique().max() == 1]
    return table.join(groups[constant].first(), on=keys) if constant else table


def tabulate_by_condition(by_participant: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the participants' means, with the standard error and 95% interval of `measure`."""
    groups = by_participant.groupby(["condition", "scene", "label"], sort=False)
    table = groups[[*list_measure_columns(by_participant), "coverage"]].mean()
    table.insert(0, "participant_count", groups[measure].count())
    table["sem"] = groups[measure].sem()
    margin = compute_margin(table["sem"], table["participant_count"])
    table = table.assign(ci_low=table[measure] - margin, ci_high=table[measure] + margin)
    return table.round(6).reset_index()


def widen_table(table: pd.DataFrame, index: list[str], suffixes: list[str]) -> pd.DataFrame:
    """Return a row for each of `index`, and columns named `<label>_<measure>_<suffixes>`."""
    measures = list_measure_columns(table)
    wide = table.set_index([*index, "label", *suffixes])[measures]
    wide = wide.unstack(["label", *suffixes]).dropna(axis=1, how="all")
    order = {label: position for position, label in enumerate(table["label"].unique())}
    keys = sorted(wide, key=lambda key: order[key[1]])
    names = ["_".join([label, measure, *rest]) for measure, label, *rest in keys]
    return wide[keys].set_axis(names, axis=1).reset_index()


def widen_participants(
    by_participant: pd.DataFrame, by_trial: pd.DataFrame, carried_names: Sequence[str]
) -> pd.DataFrame | None:
    """Return a row for each participant; None if that needs over `MAX_COLUMN_COUNT` columns."""
    is_between = by_trial.groupby("participant")["condition"].nunique().max() == 1
    has_scenes = (
        by_trial["scene"].nunique() > 1 and (by_trial["scene"] != by_trial["condition"]).any()
    )
    factors = [
        name for name, is_used in (("condition", not is_between), ("scene", has_scenes)) if is_used
    ]
    cells = by_participant.groupby(["label", *factors])[
        list_measure_columns(by_participant)
    ].count()
    if (cells > 0).sum(axis=None) > MAX_COLUMN_COUNT:
        return None
    wide, keys = widen_table(by_participant, ["participant"], factors), ["participant"]
    constants = join_constant_columns(wide[keys], by_trial, ["condition", *carried_names], keys)
    return normalize_column_names(constants.merge(wide, on=keys))


def normalize_column_names(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with unique column names that R, JASP and SPSS accept as they are."""
    names: dict[str, str] = {}
    for position, heading in enumerate(table, 1):
        text = unicodedata.normalize("NFKC", heading)
        name = re.sub(r"^(?=\d|$)", "x", re.sub(r"[\W_]+", "_", text).strip("_"))
        name = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").rstrip("_")
        while name.lower() in names:
            name = f"{name}_{position}"
        names[name.lower()] = name
    return table.set_axis(list(names.values()), axis=1)


def tabulate_events(trials: Sequence[TrialMeasures], labels: Sequence[str]) -> pd.DataFrame:
    """Return a row for each event and trial that it overlaps."""
    columns = {name: np.concatenate([t.events[name] for t in trials]) for name in trials[0].events}
    positions = np.arange(len(trials)).repeat([len(trial.events["onset"]) for trial in trials])
    keys = tabulate_trials(trials)[["trial", *KEYS]].astype(dict.fromkeys(KEYS, "category"))
    label = pd.Categorical.from_codes(columns.pop("label_index"), pd.Index(labels))
    return keys.iloc[positions].reset_index(drop=True).assign(label=label, **columns).round(6)


def tabulate_exclusions(
    trials: Sequence[TrialMeasures], by_scene: pd.DataFrame, missing: Sequence[dict[str, object]]
) -> pd.DataFrame:
    """Return a row for each cause in each trial, each excluded trial, and each of `missing`."""
    rows = [
        {"trial": number, **measures.trial.keys}
        | dict(zip(_EXCLUSION_COLUMNS[-4:], exclusion, strict=True))
        for number, measures in enumerate(trials, 1)
        for exclusion in measures.exclusions
    ]
    label_count = by_scene["label"].nunique()
    for _, group in by_scene[by_scene["included"] == 0].groupby("trial"):
        labels = f" for {' '.join(group['label'])}" * (len(group) < label_count)
        detail = f"coverage {group['coverage'].max():.1%}{labels}"
        rows.append(group.iloc[0].to_dict() | {"reason": LOW_COVERAGE, "detail": detail})
    table = pd.DataFrame([*rows, *missing], columns=_EXCLUSION_COLUMNS)
    table = table.astype({"trial": "Int64", "frame_count": "Int64", "seconds": float})
    return table.sort_values("trial", kind="stable", ignore_index=True).round(6)


def tabulate_coverage(by_scene: pd.DataFrame, exclusions: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each condition: its trials, and how their time divides among the causes."""
    best_labels = by_scene.groupby("trial")["usable_seconds"].idxmax()
    trials = by_scene.loc[best_labels].eval("speech_seconds = speech_share * seconds")
    groups = trials.groupby("condition", sort=False)
    table = groups.agg(
        participant_count=("participant", "nunique"),
        trial_count=("trial", "size"),
        included_trial_count=("included", "sum"),
        seconds=("seconds", "sum"),
        usable_seconds=("usable_seconds", "sum"),
    )
    table["coverage"] = table["usable_seconds"] / table["seconds"]
    for reason, name in SHARE_COLUMNS.items():
        lost = exclusions[exclusions["reason"] == reason].groupby("condition")["seconds"].sum()
        table[name] = lost.reindex(table.index, fill_value=0) / table["seconds"]
    speech = trials.dropna(subset="speech_share").groupby("condition")
    table["speech_share"] = speech["speech_seconds"].sum() / speech["seconds"].sum()
    return table.round(6).reset_index()
