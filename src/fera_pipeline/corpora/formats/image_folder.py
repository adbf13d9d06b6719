"""Still images in a directory for each class, perhaps below `train`, `validation` and `test`."""

import posixpath
import re

import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import normalize_label_name
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.codings.recordings import PARTITIONS
from fera_pipeline.corpora.corpus import KEY_COLUMNS, MAX_LABELS, Corpus
from fera_pipeline.corpora.formats.stills import build_still_corpus
from fera_pipeline.corpora.subjects import describe_ambiguous_names
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN

_IMAGES = f"[^/]+{IMAGE_SUFFIX_PATTERN}"


def read_image_directories(builder: CorpusBuilder) -> Corpus:
    files = [match.string for match in builder.find_matches(_IMAGES)]
    directories = {posixpath.dirname(file) for file in files}
    # An image beside the class directories must not hide an enclosing directory.
    leaf_directories = (
        directories
        - {posixpath.dirname(directory) for directory in directories}
        - {builder.root.as_posix()}
    )
    if not leaf_directories:
        raise builder.create_empty_error()
    common_prefix = posixpath.commonpath(leaf_directories) + "/"
    rows = []
    for file in files:
        clip = file.removeprefix(common_prefix)
        *parents, _ = clip.split("/") if file.startswith(common_prefix) else [file]
        partition = (
            PARTITIONS[parents.pop(0).lower()]
            if parents and parents[0].lower() in PARTITIONS
            else ""
        )
        if parents:
            rows.append((clip, file, partition, _parse_class_name(parents[0])))
        else:
            builder.add_exclusion(
                builder.get_relative_name(file), "no labels, as it is in no class's directory."
            )
    stills = pd.DataFrame(rows, columns=["clip", "media", "partition", "label"])
    stills["label"], classes = pd.factorize(stills["label"], sort=True)
    if not 2 <= len(classes) <= MAX_LABELS:
        raise InputError(
            f"{common_prefix}: there must be from 2 to {MAX_LABELS} directories of images, one for "
            f"each class, but there are {len(classes)}. Set corpus.root to their parent."
        )
    subjects = _derive_subjects(builder, stills)
    if builder.settings.subject_from in ("folder", "prefix") and (
        message := describe_ambiguous_names(subjects)
    ):
        builder.report_ambiguity(builder.root, f"the subjects {message}")
    people = f"{builder.settings.people_namespace}/" + subjects.str.lower()
    stills = stills.assign(subject=subjects, person=people, face="yunet")
    return build_still_corpus(builder, builder.root.name, stills, list(classes))


def _parse_class_name(directory: str) -> str:
    """A bare number is a class's index here, not an AU."""
    name = (
        f"class_{directory}"
        if directory.isdecimal() or directory.lower() in KEY_COLUMNS
        else normalize_label_name(directory)
    )
    return re.sub(r"[\s,+]+", "_", name)


def _derive_subjects(builder: CorpusBuilder, stills: pd.DataFrame) -> pd.Series:
    clips, source = stills["clip"], builder.settings.subject_from
    prefixes = clips.str.extract(r"([^/_ .-]*)[^/]*$", expand=False).str.lower()
    if source == "folder":
        return clips.str.extract(r"([^/]+)/[^/]+$", expand=False)
    if source == "prefix":
        return prefixes
    has_subject_code = clips.str.contains(r"/[A-Za-z]+\d+[_-][^/]*$")
    if source is None and has_subject_code.all() and 1 < prefixes.nunique() <= len(clips) / 2:
        builder.report_ambiguity(
            builder.root,
            f"names such as {clips.iloc[0]} seem to begin with a subject. Set corpus.subject_from "
            "to prefix if they do, or to name if each image shows another person.",
        )
    return clips


FORMAT = Format(read_image_directories, {"happy/first.jpg": _IMAGES})
