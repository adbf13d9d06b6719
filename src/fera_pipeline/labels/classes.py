"""Labels that exclude each other, as expressions do."""

from collections.abc import Sequence

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.label_names import EXPRESSIONS, parse_au_name
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.labels.selection import select_labels


def select_classes(corpus: Corpus, requested: Sequence[str] | None, only_seven: bool) -> list[str]:
    """`requested`, else every label that occurs and is no AU; or just the seven, if all occur."""
    if requested:
        names = select_labels(corpus, requested)
    else:
        others = [name for name in corpus.label_names if not parse_au_name(name)]
        names = [name for name in others if (corpus.labels[name] == 1).any()]
        if only_seven and set(EXPRESSIONS) <= set(names):
            names = list(EXPRESSIONS)
    if len(names) < 2:
        raise InputError(
            f"{corpus.name} gives fewer than two classes, such as happy and neutral. Its labels "
            f"are {' '.join(corpus.label_names)}; for AUs, use train_au."
        )
    return names


def keep_single_class(corpus: Corpus) -> Corpus:
    """Keep the frames that show exactly one of the corpus's labels, and mark the others absent."""
    names = corpus.label_names
    present = corpus.labels[names] == 1
    is_single = present.sum(axis=1) == 1
    labels = corpus.labels.assign(**present.astype("int8"))[is_single].reset_index(drop=True)
    reason = f"Frames dropped: they show none, or more than one, of {', '.join(names)}."
    exclusions = [Exclusion(corpus.name, reason, int((~is_single).sum()))] * (not is_single.all())
    return corpus.replace_labels(labels, exclusions)


def subsample_training_frames(
    corpus: Corpus, max_frame_count: int, setting: str, seed: int
) -> Corpus:
    """Keep `max_frame_count` random labelled frames, and all of the official test partition."""
    clips, labels = corpus.clips, corpus.labels
    is_test = labels["performance"].isin(clips.loc[clips["partition"] == "test", "performance"])
    dropped = np.random.default_rng(seed).permutation(labels.index[~is_test])[max_frame_count:]
    if not len(dropped):
        return corpus
    labels = labels.drop(dropped).reset_index(drop=True)
    reason = f"Frames dropped: {max_frame_count:,} were drawn at random to train on ({setting})."
    return corpus.replace_labels(labels, [Exclusion(corpus.name, reason, len(dropped))])
