"""The data and split behind a result, and the notices that qualify it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fera_pipeline.core.cache import StoredClips, compute_fingerprint
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.kinds import LabelSource
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.labels.splits import Splits
from fera_pipeline.store.timeline import NO_TIMESTEP
from fera_pipeline.store.volumes import Volumes

SOURCE_NOTICES: dict[LabelSource, str] = {
    "synthetic": (
        "Synthetic data: these figures rest on drawn faces. They show that the code works, "
        "not how accurate a model is on people."
    ),
    "model": "Model-labelled data: the labels were made by a model, not by FACS coders.",
}
SHUFFLED_NOTICE = "Shuffled labels: this is a control, and should score at chance."
BASELINE_NOTICE = (
    "Per-person baseline: scores are relative to each face's own mean in the recording, so an "
    "expression that is held throughout goes unseen."
)
BY_FRAME_NOTICE = "Split by frame: the test frames show people who were trained on."
NO_VALIDATION_NOTICE = (
    "No validation subjects: only people who were added for training were left, so thresholds are "
    "0.5, and probabilities are corrected for the class weights alone."
)
OPTIMISTIC_NOTICE = "Optimistic scores: the epoch was chosen on the test subjects themselves."


def get_source_notices(source: LabelSource) -> list[str]:
    return [SOURCE_NOTICES[source]] if source in SOURCE_NOTICES else []


def _map_clips(clips: pd.DataFrame, column: str) -> dict[str, str]:
    """Return each clip's value in the optional `column`, where it has one."""
    pairs = clips.reindex(columns=["clip", column]).dropna().to_numpy()
    return {clip: str(value) for clip, value in pairs if value != ""}


@dataclass(frozen=True)
class Provenance:
    """`corpus_by_clip` is empty for a single corpus, and `view_by_clip` for unknown views."""

    corpus: str
    label_source: LabelSource
    fingerprint: str
    split: str
    notices: list[str]
    exclusions: tuple[Exclusion, ...]
    corpus_by_clip: dict[str, str] = field(default_factory=dict, repr=False)
    view_by_clip: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def from_corpus(
        cls, corpus: Corpus, crops: StoredClips, volumes: Volumes, split: str
    ) -> Provenance:
        faceless_clip_indices = volumes.frames[volumes.frames[:, 2] == NO_TIMESTEP, 0]
        reason = "No face was found. Where such frames are scored, they count as 'absent'."
        no_face = [
            Exclusion(volumes.clips["clip"].iloc[clip], reason, int(frame_count))
            for clip, frame_count in zip(
                *np.unique(faceless_clip_indices, return_counts=True), strict=True
            )
        ]
        labels = pd.util.hash_pandas_object(corpus.labels, index=False).to_numpy()
        subjects = volumes.clips["subject"].tolist()
        return cls(
            corpus.name,
            corpus.label_source,
            compute_fingerprint(crops.content_hash, subjects, corpus.label_names, labels)[:16],
            split,
            get_source_notices(corpus.label_source),
            (*corpus.exclusions, *crops.exclusions, *no_face),
            _map_clips(corpus.clips, "corpus"),
            _map_clips(volumes.clips, "view") or _map_clips(corpus.clips, "view"),
        )

    @classmethod
    def from_training(
        cls, corpus: Corpus, crops: StoredClips, volumes: Volumes, splits: Splits, shuffled: bool
    ) -> Provenance:
        provenance = cls.from_corpus(corpus, crops, volumes, splits.method)
        notices = [SHUFFLED_NOTICE] * shuffled + [OPTIMISTIC_NOTICE] * splits.selects_on_test
        notices += [BY_FRAME_NOTICE] * splits.final.tests_training_subjects
        notices += [NO_VALIDATION_NOTICE] * any(not fold.validation for fold in splits.folds)
        return replace(provenance, notices=provenance.notices + notices)

    def add_corpus_column(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Return `predictions` with each row's `corpus`, if several were combined."""
        if not self.corpus_by_clip:
            return predictions
        return predictions.assign(corpus=predictions["clip"].map(self.corpus_by_clip).astype(str))

    def to_dict(self) -> dict[str, object]:
        return {
            "corpus": self.corpus,
            "synthetic": self.label_source == "synthetic",
            "label_source": self.label_source,
            "notices": self.notices,
            "corpus_fingerprint": self.fingerprint,
            "split": self.split,
        }
