"""Which of a person's frames count in a summary, and why the others do not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.intervals import TIME_TOLERANCE, Intervals
from fera_pipeline.results.face_series import FaceSeries
from fera_pipeline.studies.marked_spans import SPEECH, MarkedSpan

MARKED, NO_FACE, LOW_QUALITY = "marked span", "no face", "low quality"
ISSUE_CODE = "quality_issue_code"


class FrameStatus(NamedTuple):
    """
    Attributes:
        frames: valid where they count.
        exclusions: by cause and detail, the (frames,) mask of those left out for it. No frame is
            in two masks.
        speech: (frames,) 1 during speech and 0 outside it; NaN if no speech is marked.
    """

    frames: Intervals
    exclusions: dict[tuple[str, str], np.ndarray]
    speech: np.ndarray


def encode_quality_issues(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return `rows` with the column `ISSUE_CODE`, which indexes the returned issues."""
    codes, issues = pd.factorize(rows.get("quality_issue", pd.Series("", rows.index)).fillna(""))
    return rows.assign(**{ISSUE_CODE: codes}), list(issues)


def classify_frames(
    series: FaceSeries, issues: Sequence[str], spans: Sequence[MarkedSpan], exclude_speech: bool
) -> FrameStatus:
    """`series` has `ISSUE_CODE`, and `quality_ok` if that was measured."""

    def find_marked(selected: Sequence[MarkedSpan]) -> np.ndarray:
        intervals = Intervals.from_pairs(span[:2] for span in selected)
        return intervals.find_covered(series.frames.starts + TIME_TOLERANCE)

    speech_spans = [span for span in spans if span.kind == SPEECH]
    excluded = [span for span in spans if span.kind != SPEECH]
    masks = {
        (MARKED, reason): find_marked([span for span in excluded if span.reason == reason])
        for reason in dict.fromkeys(span.reason for span in excluded)
    }
    is_speech = find_marked(speech_spans)
    if exclude_speech:
        masks[MARKED, SPEECH] = is_speech | masks.get((MARKED, SPEECH), False)
    masks[NO_FACE, ""] = ~series.frames.is_valid
    is_poor = np.equal(series.values.get("quality_ok", 1), 0)
    for code, issue in enumerate(issues):
        masks[LOW_QUALITY, issue] = is_poor & (series.values[ISSUE_CODE] == code)
    is_usable, exclusions = np.ones(len(series.frames), bool), {}
    for key, mask in masks.items():
        if (mask := mask & is_usable).any():
            exclusions[key], is_usable = mask, is_usable & ~mask
    speech = np.where(bool(speech_spans), is_speech, np.nan)
    return FrameStatus(series.frames.restrict_validity(is_usable), exclusions, speech)
