"""Three classes of valence, from a corpus's ratings or from its expressions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import KEY_COLUMNS, Corpus

VALENCES = ("negative", "neutral", "positive")
NEGATIVE_EXPRESSIONS = ("angry", "contempt", "disgust", "fear", "sad")
NEUTRAL_MARGIN = np.float32(0.2)


def convert_to_valence(corpus: Corpus) -> Corpus:
    """The corpus with `VALENCES` as its labels. Surprise may be of either sign, so is unknown."""
    labels = corpus.labels
    sources = (("negative", *NEGATIVE_EXPRESSIONS), ("neutral",), ("positive", "happy"))
    present = np.column_stack([(labels.filter(names) == 1).any(axis=1) for names in sources])
    if "valence" in corpus.clips:
        by_performance = corpus.clips.groupby("performance")["valence"].first()
        rating = labels["performance"].map(by_performance).to_numpy(np.float32)
        rated = ~np.isnan(rating)
        class_indices = 1 + np.sign(rating[rated]) * (np.abs(rating[rated]) > NEUTRAL_MARGIN)
        present[rated] = np.eye(3, dtype=bool)[class_indices.astype(int)]
    if not present.any():
        raise InputError(
            f"{corpus.name} has no valence, and no expressions to take it from. Its labels are "
            f"{' '.join(corpus.label_names)}; for AUs, use train_au."
        )
    codes = np.where(present.any(axis=1, keepdims=True), present, UNKNOWN).astype(np.int8)
    return replace(
        corpus, labels=labels[KEY_COLUMNS].assign(**dict(zip(VALENCES, codes.T, strict=True)))
    )


def group_indices_by_valence(names: Sequence[str]) -> list[list[int]]:
    """The indices in `names` of the negative expressions, and of the others."""
    negative = [index for index, name in enumerate(names) if name in NEGATIVE_EXPRESSIONS]
    groups = [negative, [index for index in range(len(names)) if index not in negative]]
    if min(map(len, groups)) < 2:
        raise InputError(
            f"The hierarchy needs two of {', '.join(NEGATIVE_EXPRESSIONS)} and two other classes, "
            f"but they are {', '.join(names)}. Leave it out of shallow_deep.models."
        )
    return groups
