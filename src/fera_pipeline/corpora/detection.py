"""Detection of a directory's corpus format."""

import re
from typing import NamedTuple

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.registry import FORMATS, create_builder
from fera_pipeline.corpora.review import RECORD_SUFFIX
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.corpora.tables.model_output import ANALYZE_ROWS_MESSAGE
from fera_pipeline.corpora.tables.text_table import has_layout

_MAX_SAMPLED_FILES = 10


class FormatMatch(NamedTuple):
    """A format, and an example of each kind of file that the directory lacks for it."""

    name: str
    missing: list[str]


def detect_format(settings: SourceSettings) -> FormatMatch:
    """The format of the labels under the root.

    Raises:
        InputError: if there are none. It names what the nearest format lacks.
    """
    builder = create_builder(settings, "statistics")
    nearest = None
    for name, format_ in FORMATS.items():
        is_present = {
            example: any(builder.find_matches(part))
            for example, part in format_.file_patterns.items()
        }
        labels, *media = is_present
        is_present[labels] = is_present[labels] and _has_layout(builder, format_)
        match = FormatMatch(
            name, [example for example, present in is_present.items() if not present]
        )
        # Any directory of images matches image_folder, even another format without its labels.
        if is_present[labels] and not (name == "image_folder" and nearest):
            return match
        if not nearest and any(is_present[example] for example in media):
            nearest = match
    if builder.find_paths(f"[^/]+{re.escape(RECORD_SUFFIX)}"):
        raise InputError(f"{builder.root}: {ANALYZE_ROWS_MESSAGE}")
    if not nearest:
        raise InputError(f"{builder.root}: holds no corpus in any format. Unpack one there.")
    raise InputError(
        f"{builder.root}: the nearest format is {nearest.name}, but there are no labels such as "
        f"{nearest.missing[0]}. Unpack them there, or name the format to see why they do not fit."
    )


def _has_layout(builder: CorpusBuilder, format_: Format) -> bool:
    if format_.layout is None:
        return True
    paths = builder.find_paths(next(iter(format_.file_patterns.values())))
    if builder.label_file:
        paths = [path for path in paths if path == builder.label_file]
    if any(path.suffix.lower() in format_.distinctive_suffixes for path in paths):
        return True
    shallowest = sorted(paths, key=lambda path: len(path.parts))[:_MAX_SAMPLED_FILES]
    return any(has_layout(path, format_.layout) for path in shallowest)
