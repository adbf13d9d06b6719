"""The choice of spans for a coder: at random for checking, or by uncertainty for training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy.optimize import brentq

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import Intervals
from fera_pipeline.core.settings import BaseConfig, WordList
from fera_pipeline.results.face_series import extract_face_series
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.studies.agreement.sample_record import SamplePurpose

ENRICHED_SHARE = 0.5
"""The share of the enrichment in a span's size. The remainder keeps the weights bounded."""


class SampleSettings(BaseConfig):
    """The options of `fera sample-segments`."""

    minutes: float | None = Field(None, gt=0)
    share: float | None = Field(None, gt=0, le=1)
    span_seconds: float = Field(5, ge=0.2)
    purpose: SamplePurpose = "checking"
    aus: WordList[str] = ()
    enrich: WordList[str] = ()
    overlap: float = Field(0, ge=0, le=1)
    seed: int = Field(0, ge=0)
    manifest: Path | None = None
    scenes: Path | None = None
    videos: Path | None = None
    exclude: tuple[Path, ...] = ()

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if (self.minutes is None) == (self.share is None):
            raise ValueError("give either --minutes or --share.")
        if self.purpose == "training" and (self.enrich or self.overlap):
            raise ValueError("--enrich and --overlap apply only to --purpose checking.")
        return self


def get_levels(spans: pd.DataFrame) -> pd.Series:
    """Each span's condition, or its scene in a study without conditions."""
    return spans["condition" if (spans["condition"] != "").any() else "scene"]


def divide_spans(spans: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """Divide `spans` into disjoint segments of about `seconds`, with bounds in milliseconds."""
    spans = spans.dropna(subset="face_id").sort_values(["stem", "face_id", "start"])
    # Where trials overlap, the earlier one keeps the shared time.
    faces = [spans["stem"], spans["face_id"]]
    starts = np.fmax(spans["start"], spans["end"].groupby(faces).cummax().groupby(faces).shift())
    spans = spans.assign(start=starts)[spans["end"] > starts].reset_index(drop=True)
    counts = ((spans["end"] - spans["start"]) / seconds).round().clip(lower=1).astype(int)
    segments = spans.loc[spans.index.repeat(counts)]
    step = ((spans["end"] - spans["start"]) / counts)[segments.index]
    index = segments.groupby(level=0).cumcount()
    start, end = ((segments["start"] + (index + offset) * step).round(3) for offset in (0, 1))
    return segments.assign(start=start, end=end).reset_index(drop=True)


def measure_segments(
    segments: pd.DataFrame, results: Mapping[str, StoredResult], labels: Sequence[str]
) -> pd.DataFrame:
    """The segments that show their face, with `uncertainty` and each label's share as `<label>_c`.

    `uncertainty` is 1 for scores at their thresholds, and NaN without scores.
    """
    parts, decisions = [], [f"{label}_c" for label in labels]
    for (stem, face_id), part in segments.groupby(["stem", "face_id"]):
        columns = results[stem].record.columns
        names = [name for name in (*labels, *decisions) if name in columns]
        series = extract_face_series(results[stem].read_rows(names), face_id, names)
        values = pd.DataFrame(series.values).reindex(columns=decisions)
        closeness = {
            label: np.minimum(scores / threshold, (1 - scores) / (1 - threshold))
            for label, scores in series.values.items()
            if label in labels
            for threshold in [np.clip(columns[label].threshold or 0.5, 0.01, 0.99)]
        }
        values = values.assign(uncertainty=pd.DataFrame(closeness).mean(axis=1), detected=1.0)
        targets = Intervals.from_bounds(part["start"].to_numpy(), part["end"].to_numpy())
        totals = series.frames.resample_values(values.to_numpy(float), targets)
        # A segment in which the face is mostly missing has little to teach.
        means = pd.DataFrame(totals.means, part.index, values.columns)
        means["uncertainty"] *= totals.seconds[:, -1] / np.maximum(targets.durations, 1e-3)
        parts.append(part.join(means).dropna(subset="detected"))
    if not sum(map(len, parts)):
        raise InputError("No face is detected in these results, so there is nothing to code.")
    return pd.concat(parts, ignore_index=True)


def number_strata(segments: pd.DataFrame) -> np.ndarray:
    """(segments,) an index for each participant and condition."""
    return segments.groupby([segments["participant"], get_levels(segments)]).ngroup().to_numpy()


def compute_probabilities(
    strata: np.ndarray, durations: np.ndarray, seconds: float, shares: np.ndarray
) -> np.ndarray:
    """(segments,) probabilities with an expected total of `seconds`, equal across the strata.

    Args:
        shares: (segments, labels) the predicted shares of the labels to enrich for, if any.
    """
    if seconds >= durations.sum() - 1e-6:
        return np.ones(len(durations))
    shares, sizes = np.nan_to_num(shares), np.ones(len(durations))
    if (shares := shares[:, shares.any(axis=0)]).size:
        sizes += ENRICHED_SHARE * ((shares / shares.mean(axis=0)).mean(axis=1) - 1)
    rates = sizes / np.bincount(strata, sizes * durations)[strata]
    scale = brentq(lambda x: np.minimum(x * rates, 1) @ durations - seconds, 0, 2 / rates.min())
    return np.minimum(scale * rates, 1)


def draw_indices(
    strata: np.ndarray, probabilities: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A systematic sample along the strata, so each gets its expected count to within one."""
    order = np.lexsort([rng.random(len(strata)), rng.permutation(strata.max() + 1)[strata]])
    positions = np.floor(np.append(0, probabilities[order].cumsum()) + rng.random())
    return np.sort(order[np.diff(positions) > 0])


def select_uncertain_segments(segments: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """Each participant's most uncertain segments in turn, up to `seconds` in all."""
    if segments["uncertainty"].isna().all():
        raise InputError("--purpose training needs probabilities. Run fera analyze on the videos.")
    ranked = segments.sort_values("uncertainty", ascending=False, kind="stable")
    # A corpus has one labelled face in a video.
    ranked = ranked[ranked["face_id"] == ranked.groupby("stem")["face_id"].transform("first")]
    ranked = ranked.iloc[ranked.groupby("participant").cumcount().argsort(kind="stable")]
    durations = ranked["end"] - ranked["start"]
    return ranked[durations.cumsum() - durations / 2 < seconds].sort_index().assign(probability=1.0)
