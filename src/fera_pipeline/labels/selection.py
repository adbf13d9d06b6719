"""Selection of a corpus's labels from the names that a user gives."""

import re
from collections.abc import Sequence

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import normalize_label_name, parse_au_name
from fera_pipeline.corpora.corpus import Corpus


def select_labels(corpus: Corpus, requested: Sequence[str] | None) -> list[str]:
    """The corpus's names for `requested`, which may hold the words `all` and `standard`."""
    groups = {"all": corpus.label_names, "standard": corpus.standard_labels or corpus.label_names}
    names = parse_label_list(requested) or corpus.default_labels
    selected = list(dict.fromkeys(label for name in names for label in groups.get(name, [name])))
    if missing := [name for name in selected if name not in corpus.label_names]:
        raise InputError(
            f"{corpus.name} has no labels for {' '.join(missing)}. Choose from these, with "
            f"corpus.aus or --aus: {' '.join(corpus.label_names)}."
        )
    return selected


def select_statistics_labels(corpus: Corpus, requested: Sequence[str] | None) -> list[str]:
    """The labels that statistics cover: `requested`, else every AU, else every label."""
    aus = [name for name in corpus.label_names if parse_au_name(name)]
    return select_labels(corpus, requested or aus or ["all"])


def parse_label_list(texts: Sequence[str] | None) -> list[str]:
    """The canonical names in texts such as `au 4, 12+25`."""
    text = re.sub(r"(?i)\bau\s+(?=\d)", "AU", " ".join(texts or ()))
    return [normalize_label_name(word) for word in re.findall(r"[^\s+,]+", text)]
