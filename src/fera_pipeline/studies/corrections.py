"""A coder's corrections, from the reviewed spans of the ELAN file beside a video's rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.intervals import Intervals
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.corpora.review import MODEL_MARK, REVIEWED
from fera_pipeline.corpora.tiers.elan_files import Document, read_eaf
from fera_pipeline.corpora.timed_labels import read_reviewed_levels
from fera_pipeline.results.face_series import FaceSeries
from fera_pipeline.results.files import ELAN
from fera_pipeline.results.player import NamedSpan
from fera_pipeline.results.reader import StoredResult

REVIEWED_SUFFIX = "_reviewed"


class Review(NamedTuple):
    """
    Attributes:
        levels: by label, (frames,) 0 for absent, 1 to 5 for a grade, inf for present without one,
            and NaN where it was not reviewed.
        tiers: by name, the annotations of each tier that the coder worked on.
    """

    face_id: int | None = None
    levels: Mapping[str, np.ndarray] = {}
    tiers: Mapping[str, Sequence[NamedSpan]] = {}
    notices: Sequence[str] = ()


def read_review(result: StoredResult, rows: pd.DataFrame, frames: Intervals) -> Review:
    path = result.files.get_path(ELAN)
    if not path.is_file() or hash_file(path) == result.record.file_hashes.get(ELAN):
        return Review()
    face_id, levels, notices = read_reviewed_levels(path, frames.starts)
    notices = list(notices)
    if not levels:
        notices.append(f"Its {ELAN} marks no span as {REVIEWED}, so it corrects nothing.")
    if unscored := sorted(levels.keys() - set(result.labels)):
        notices.append(f"The corrections of {' '.join(unscored)} are unused: no model scored them.")
    face_id = result.get_main_face_id(rows) if face_id is None else face_id
    return Review(face_id, levels, _list_coder_tiers(read_eaf(path)), notices)


def _list_coder_tiers(document: Document) -> dict[str, list[NamedSpan]]:
    origin = document.videos[0].time_origin if document.videos else 0
    tiers = defaultdict(list)
    for tier, start, end, text, _ in document.annotations:
        tiers[tier].append((start + origin, end + origin, text))
    return {
        f"Coder: {name}": spans
        for name, spans in tiers.items()
        if f"{name} {REVIEWED}" in tiers or any(text != MODEL_MARK for *_, text in spans)
    }


def apply_review(series: FaceSeries, review: Review) -> FaceSeries:
    """In reviewed frames, set the decision and the probability to the coder's 0 or 1.

    The intensity becomes the coder's grade, or 0 where absent; an ungraded mark keeps the model's.
    """
    values = dict(series.values)
    for label, levels in review.levels.items():
        is_reviewed = ~np.isnan(levels) & series.frames.is_valid
        values[label + REVIEWED_SUFFIX] = is_reviewed.astype(float)
        for name in values.keys() & {label, f"{label}_c"}:
            values[name] = np.where(is_reviewed, levels > 0, values[name])
        if (name := f"{label}_r") in values:
            values[name] = np.where(is_reviewed & np.isfinite(levels), levels, values[name])
    return series._replace(values=values)
