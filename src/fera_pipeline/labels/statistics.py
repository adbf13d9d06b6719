"""Multi-label statistics of a corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import Corpus


def compute_label_statistics(corpus: Corpus, names: Sequence[str]) -> dict[str, Any]:
    """Counts, and these measures over the frames in which every label of `names` is known.

    Label cardinality `lc` is the mean number of labels present, and label density `ld` is `lc`
    over the number of labels. `dl` is the number of distinct label sets, and `pdl` is `dl` over
    the number of frames. Each performance counts once, whatever its views.
    """
    codes = corpus.labels[list(names)].to_numpy()
    complete = codes[(codes != UNKNOWN).all(axis=1)]
    count = max(len(complete), 1)
    positives = complete.sum(axis=0, dtype=np.int64)
    cardinality = int(positives.sum()) / count
    packed = np.ascontiguousarray(np.packbits(complete == 1, axis=1))
    distinct = len(np.unique(packed.view(f"V{packed.shape[1]}")))
    summary = {
        "subjects": int(corpus.clips["subject"].nunique()),
        "clips": len(corpus.clips),
        "frames": len(codes),
        "incomplete_frames": len(codes) - len(complete),
        "lc": cardinality,
        "ld": cardinality / len(names),
        "dl": distinct,
        "pdl": distinct / count,
        "positives": dict(zip(names, positives.tolist(), strict=True)),
    }
    return summary | {"synthetic": True} if corpus.label_source == "synthetic" else summary
