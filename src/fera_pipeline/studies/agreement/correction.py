"""A study's shares of time and their contrasts, corrected with a coded random sample."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import TIME_TOLERANCE, Intervals
from fera_pipeline.core.statistics import adjust_holm
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.studies.agreement import comparison
from fera_pipeline.studies.agreement.coding_reader import RESULTS, SAMPLE, open_sources
from fera_pipeline.studies.agreement.page import format_figure
from fera_pipeline.studies.agreement.pairing import PairedFrames, pair_sources
from fera_pipeline.studies.agreement.prediction_powered import (
    Cells,
    estimate_difference,
    estimate_share,
)
from fera_pipeline.studies.agreement.sample_record import SampleRecord, read_sample_record
from fera_pipeline.studies.agreement.sampling import get_levels
from fera_pipeline.studies.agreement.sources import ResultSource, select_shared_labels

CONTRAST_COLUMNS = [
    *("label", "condition_a", "condition_b", "participant_count", "model_difference"),
    *("corrected_difference", "ci_low", "ci_high", "p_value"),
]


class CorrectedStudy(NamedTuple):
    """Rows by label and condition, rows by label and pair of them, and a Markdown paragraph."""

    shares: pd.DataFrame
    contrasts: pd.DataFrame
    methods: str
    notices: list[str]


def correct_study(coded_directory: Path, results_path: Path, spans: pd.DataFrame) -> CorrectedStudy:
    """Correct the shares of time within `spans`, which has the columns of `list_study_spans`.

    Args:
        coded_directory: the coded output of `fera sample-segments`.
    """
    record = read_sample_record(coded_directory)
    if record.purpose != "checking":
        raise InputError(
            f"{coded_directory} was chosen for training, not at random, so it cannot correct an "
            "estimate. Draw a sample with --purpose checking."
        )
    settings = SourceSettings()
    sources = open_sources([coded_directory, results_path], [SAMPLE, RESULTS], settings)
    coding, results = sources
    assert isinstance(results, ResultSource)
    labels = select_shared_labels((), sources)
    paired = pair_sources(coding, results, labels, record.to_table(), settings.frame_rate)
    spans = spans.dropna(subset="face_id").assign(condition=get_levels(spans))
    if spans.empty:
        raise InputError("No trial is left to correct. Relax the exclusions.")
    cells = _measure_cells(paired, results, spans, labels, record)
    notices = [*coding.notices, *paired.notices]
    if added := sorted(set(spans["stem"]) - set(record.population)):
        notices.append(
            f"{len(added)} videos, such as {added[0]}, could not be drawn for the sample. The "
            "correction assumes that the model errs in them as in the others."
        )
    if trained_on := comparison.find_training_participants(paired, sources, settings):
        notices.append(f"The model was trained on other spans of {', '.join(trained_on)}.")
    agreement = comparison.score_labels(paired, labels, comparison.AgreementSettings())[0]
    methods = _describe_methods(record, paired, agreement)
    return CorrectedStudy(_tabulate_shares(cells), _tabulate_contrasts(cells), methods, notices)


def _measure_cells(
    paired: PairedFrames,
    results: ResultSource,
    spans: pd.DataFrame,
    labels: Sequence[str],
    record: SampleRecord,
) -> pd.DataFrame:
    """The fields of `Cells`, and `coded`, by label, condition and participant."""
    indices = {result.stem: index for index, result in enumerate(results.results)}
    titles = {span.stem: span.video for span in record.spans}
    rows_by_face = paired.keys.groupby(["video", "face_id"]).indices
    decisions = [f"{label}_c" for label in labels]
    reference, compared = np.stack([paired.get_values(name) for name in decisions], axis=-1)
    weighted_seconds = (paired.frames.durations * paired.keys["weight"].to_numpy())[:, None]
    weighted_seconds = weighted_seconds * ~np.isnan(reference + compared)
    parts = []
    for (stem, face_id), face_spans in spans.groupby(["stem", "face_id"]):
        track = results.read_track(indices[stem], str(face_id), labels)
        assert track.frames is not None
        predictions = pd.DataFrame(track.values).reindex(columns=decisions).to_numpy(float)
        face_rows = rows_by_face.get(
            (titles.get(stem, results.videos[indices[stem]].name), face_id)
        )
        face_rows = np.empty(0, int) if face_rows is None else face_rows
        times = paired.keys["time"].to_numpy()[face_rows]
        for (condition, participant), trial in face_spans.groupby(["condition", "participant"]):
            targets = Intervals.from_bounds(trial["start"].to_numpy(), trial["end"].to_numpy())
            is_within = targets.find_covered(track.frames.starts + TIME_TOLERANCE)
            seconds = (track.frames.durations * is_within)[:, None] * ~np.isnan(predictions)
            rows = face_rows[targets.find_covered(times + TIME_TOLERANCE)]
            sums = {
                "seconds": seconds,
                "prediction": seconds * predictions,
                "coverage": weighted_seconds[rows],
                "coded": weighted_seconds[rows] * reference[rows],
                "error": weighted_seconds[rows] * (reference[rows] - compared[rows]),
            }
            keys = {"label": labels, "condition": condition, "participant": participant}
            parts.append(pd.DataFrame(keys | {n: np.nansum(v, axis=0) for n, v in sums.items()}))
    cells = pd.concat(parts).groupby(["label", "condition", "participant"]).sum()
    cells = cells[cells["seconds"] > 0]
    return cells.div(cells["seconds"], axis=0)


def _to_cells(table: pd.DataFrame) -> Cells:
    return Cells(*table[list(Cells._fields)].to_numpy().T)


def _tabulate_shares(cells: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (label, condition), group in cells.groupby(["label", "condition"]):
        corrected = estimate_share(_to_cells(group))
        coded = estimate_share(_to_cells(group.assign(prediction=0.0, error=group["coded"])))
        low, high, coded_low, coded_high = np.clip([*corrected.interval, *coded.interval], 0, 1)
        rows.append(
            {
                "label": label,
                "condition": condition,
                "participant_count": len(group),
                "coded_participant_count": (group["coverage"] > 0).sum(),
                "model_share": group["prediction"].mean(),
                "corrected_share": np.clip(corrected.value, 0, 1),
                "ci_low": low,
                "ci_high": high,
                "coded_share": coded.value,
                "coded_ci_low": coded_low,
                "coded_ci_high": coded_high,
            }
        )
    return pd.DataFrame(rows)


def _tabulate_contrasts(cells: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for label, label_cells in cells.groupby("label"):
        groups = label_cells.reset_index(["label", "condition"]).groupby("condition")
        for (name_a, first), (name_b, second) in combinations(groups, 2):
            if len(shared := first.index.intersection(second.index)):
                first, second = first.loc[shared], second.loc[shared]
            estimate = estimate_difference(_to_cells(first), _to_cells(second), len(shared) > 0)
            count = len(first.index.union(second.index))
            difference = first["prediction"].mean() - second["prediction"].mean()
            figures = difference, estimate.value, *estimate.interval, estimate.p_value
            rows.append((label, name_a, name_b, count, *figures))
    table = pd.DataFrame(rows, columns=CONTRAST_COLUMNS)
    return table.assign(p_holm=adjust_holm(table["p_value"]))


def _describe_methods(record: SampleRecord, paired: PairedFrames, agreement: pd.DataFrame) -> str:
    kappas = "; ".join(
        f"{label}, {format_figure(row, 'kappa') or 'undefined'}"
        for label, row in agreement.iterrows()
    )
    enriched = ", ".join(record.enriched_labels)
    enrichment = f", enriched for predicted {enriched}" if enriched else ""
    return (
        f"A random sample of {len(record.spans)} spans was drawn, stratified by participant and "
        f"condition{enrichment}. Of these, {paired.frames.durations.sum() / 60:.1f} minutes from "
        f"{paired.keys['participant'].nunique()} participants were coded in files that did not "
        "show the model's output, and compared with it. Cohen's kappa by frame, weighted by the "
        f"inverse sampling probabilities (95% bootstrap interval over participants), was: "
        f"{kappas}. "
        "Each condition's share of time, and the contrasts between conditions, were corrected by "
        "prediction-powered inference (Angelopoulos et al., 2023): the weighted mean difference "
        "between coder and model in the sample was added to the model's estimate, with t "
        "intervals over participants and Holm's correction across the corrected contrasts."
    )
