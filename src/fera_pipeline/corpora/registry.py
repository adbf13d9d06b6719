"""The registry of corpus formats, and the entry point for reading a corpus."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from fera_pipeline.core.cache import Store
from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.combining import check_shared_names, combine_corpora
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.directory import NoLabelsError, Purpose
from fera_pipeline.corpora.formats import (
    affectnet,
    affwild2,
    amfed,
    bp4d,
    bp4d_plus,
    ck_plus,
    disfa,
    disfa_plus,
    elan,
    fer2013,
    fera17,
    image_folder,
    openface,
    table,
)
from fera_pipeline.corpora.settings import CorpusSettings, SourceSettings
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN
from fera_pipeline.vision.main_face import AUTO

# Where a directory fits several formats, the first is used, so the least specific come last.
FORMATS: dict[str, Format] = {
    "fera17": fera17.FORMAT,
    "bp4d_plus": bp4d_plus.FORMAT,
    "bp4d": bp4d.FORMAT,
    "disfa": disfa.FORMAT,
    "disfa_plus": disfa_plus.FORMAT,
    "ck_plus": ck_plus.FORMAT,
    "amfed": amfed.FORMAT,
    "affwild2": affwild2.FORMAT,
    "fer2013": fer2013.FORMAT,
    "affectnet": affectnet.FORMAT,
    "table": table.FORMAT,
    "openface": openface.FORMAT,
    "elan": elan.FORMAT,
    "image_folder": image_folder.FORMAT,
}


def read_corpus(
    settings: CorpusSettings, purpose: Purpose = "training", store: Store | None = None
) -> Corpus:
    """Read the corpus with all its labels, joined with any that it is to be combined with."""
    corpus = read_source(create_builder(settings, purpose, store))
    if not settings.train_also and not settings.test_on:
        return corpus
    train_also, test_on = (
        {name: read_source(create_builder(source, use, store)) for name, source in sources.items()}
        for sources, use in (
            (settings.train_also, purpose),
            (settings.test_on, "evaluation" if purpose == "training" else purpose),
        )
    )
    sources = {corpus.name: settings} | settings.train_also | settings.test_on
    unstated = {name for name, source in sources.items() if source.people is None}
    check_shared_names({corpus.name: corpus} | train_also | test_on, unstated)
    return combine_corpora(corpus, train_also, test_on)


def create_builder(
    settings: SourceSettings, purpose: Purpose, store: Store | None = None
) -> CorpusBuilder:
    if not settings.root:
        raise InputError(f"No root is set for the {settings.format} corpus. Name its directory.")
    root = Path(settings.root).expanduser().resolve()
    if not root.exists():
        raise InputError(f"{root}: there is no such directory. Point corpus.root at the corpus.")
    return CorpusBuilder(settings, root, purpose, store)


def read_source(builder: CorpusBuilder) -> Corpus:
    """Read the single corpus that `builder.settings` describe."""
    settings = builder.settings
    if settings.format not in FORMATS:
        nearest = get_close_matches(settings.format, FORMATS, 1, 0)[0]
        raise InputError(
            f"There is no corpus format '{settings.format}'. Did you mean '{nearest}'? "
            f"The formats are {', '.join(FORMATS)}."
        )
    try:
        corpus = FORMATS[settings.format].read(builder)
    except NoLabelsError as error:
        raise InputError(
            f"{builder.root}: holds no labels in the {settings.format} format, such as "
            f"{next(iter(FORMATS[settings.format].file_patterns))}. Unpack them there, or run "
            f"`fera check` on the directory to find its format.{error}"
        ) from None
    if settings.model_labelled:
        corpus = replace(corpus, label_source="model")
    media = Path(corpus.clips["media"].iloc[0])
    if any(marker.parent in media.parents for marker in builder.find_paths(r"SYNTHETIC\.txt")):
        corpus = replace(corpus, label_source="synthetic")
    standard = corpus.standard_labels or tuple(corpus.label_names)
    default = ("AU12",) if "AU12" in corpus.label_names else standard
    clips = _select_main_faces(corpus.clips, settings.main_face)
    return replace(corpus, clips=clips, default_labels=corpus.default_labels or default)


def _select_main_faces(clips: pd.DataFrame, main_face: str | dict[str, str]) -> pd.DataFrame:
    """`clips` with `corpus.main_face`, which overrides a face that the label file names."""
    if isinstance(main_face, str):
        return clips if main_face == AUTO else clips.assign(main_face=main_face)
    selections = clips["main_face"]
    # A name may lack its suffix, since --params takes a dot for a nested key.
    stems = clips["clip"].str.replace(f"(?i){VIDEO_SUFFIX_PATTERN}$", "", regex=True)
    for name, selection in main_face.items():
        if not (is_named := (clips["clip"] == name) | (stems == name)).any():
            nearest = get_close_matches(name, stems, 1, 0)[0]
            raise InputError(
                f"corpus.main_face: no clip is named '{name}'. Did you mean '{nearest}'?"
            )
        selections = selections.mask(is_named, selection)
    return clips.assign(main_face=selections)
