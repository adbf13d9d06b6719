"""AM-FED and AM-FED+: webcam videos, with the share of coders who marked each action."""

from functools import partial
from pathlib import Path

import numpy as np

from fera_pipeline.core.intervals import TIME_TOLERANCE
from fera_pipeline.core.label_names import format_au_names, parse_au_name
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TableLayout, normalize_heading, read_table
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN

_LABELS = r"([^/]+)-label\.csv"
_CHANGE_POINTS = TableLayout(
    "the heading Time", lambda row: "time" in map(normalize_heading, row) and all(row[:2])
)
_HEAD_MOVEMENTS = {"forward": "AU57", "backward": "AU58"}
_STANDARD = (*format_au_names([2, 4, 5, 9, 10, 12, 14, 15, 17, 18, 26]), "smile")


def read_amfed(builder: CorpusBuilder) -> Corpus:
    # The FLV is the recording itself, with its own timestamps, so it is taken before an AVI.
    video_paths = sorted(
        builder.find_paths(f"[^/]+{VIDEO_SUFFIX_PATTERN}"),
        key=lambda path: path.suffix.lower() == ".flv",
    )
    videos = {path.stem.upper(): path for path in video_paths}
    label_files = {key: path for (key,), path in builder.index_paths(_LABELS).items()}
    for key, path in label_files.items():
        clip = path.name[: -len("-label.csv")]
        with builder.skip_on_error(path):
            video = videos.get(key, path.parent.parent / "Videos - FLV" / f"{clip}.flv")
            frame_count = _add_labels(builder, clip, path, video)
            builder.add_clip(
                clip, video, subject=clip, person=f"amfed/{clip}", frame_count=frame_count
            )
    builder.report_unlabelled_media(path for key, path in videos.items() if key not in label_files)
    return builder.build_corpus("amfed", _STANDARD)


def _add_labels(builder: CorpusBuilder, clip: str, path: Path, video: Path) -> int:
    """Give each frame the last row at or before its own time, and return the frame count."""
    table = read_table(path, _CHANGE_POINTS)
    headings = [normalize_heading(heading) for heading in table.header]
    changes = table.parse_column(headings.index("time"), cells.parse_seconds)
    times = builder.load_frame_times(video)
    order = np.argsort(changes, kind="stable")
    rows = np.searchsorted(changes[order], times + TIME_TOLERANCE, side="right") - 1
    if changes.max() > times[-1] + 1:
        builder.add_exclusion(
            path, f"changes up to {changes.max():g} s lie past the video's last frame."
        )

    levels = {}
    for column, heading in enumerate(headings):
        if heading not in ("", "time"):
            shares = builder.parse_levels(table, column, partial(cells.parse_bounded_number, 100))[
                order
            ][rows]
            level = np.where(shares >= builder.settings.agreement, cells.PRESENT, 0)
            name = parse_au_name(heading) or _HEAD_MOVEMENTS.get(heading, heading)
            levels[name] = np.where(np.isnan(shares), np.nan, level)
    if builder.settings.smile_as_au12 and "smile" in levels:
        levels["AU12"] = levels.pop("smile")
    failed = (levels.pop("trackerfail", np.zeros(len(times))) > 0) & (rows >= 0)
    if failed.any():
        builder.add_exclusion(path, "frames marked Trackerfail are left out.", failed.sum())
    frames = np.flatnonzero((rows >= 0) & ~failed)
    builder.add_labels(clip, frames, {name: level[frames] for name, level in levels.items()})
    return len(times)


FORMAT = Format(
    read_amfed,
    {
        "AU Labels/ID-label.csv": _LABELS,
        "Videos - FLV/ID.flv": f"Videos? - [^/]+/[^/]+{VIDEO_SUFFIX_PATTERN}",
    },
    _CHANGE_POINTS,
)
