"""The part of a page that plays a video beside its scores. `player.js` is its script."""

import base64
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.reporting.report import Report
from fera_pipeline.results.events import get_score_name
from fera_pipeline.results.face_series import FaceSeries
from fera_pipeline.results.files import OVERLAY
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.results.schema import list_measures
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN

SPANS_SUFFIX, PLAYABLE_SUFFIX = ".spans.csv", ".playable.mp4"
BOX_COLUMNS = ("x", "y", "width", "height")
LEVEL_COUNT, MISSING_LEVEL = 200, 255
TIME_UNITS_PER_SECOND = 10_000
_PLAYABLE_CODECS = {suffix: {"h264", "aac", "mp3"} for suffix in (".mp4", ".m4v", ".mov")}
_PLAYABLE_CODECS[".webm"] = {"vp8", "vp9", "opus", "vorbis"}

type NamedSpan = tuple[float, float, str]


class PlayerFace(NamedTuple):
    """`events` has the columns `label`, `onset` and `offset`."""

    series: FaceSeries
    events: pd.DataFrame
    name: str = ""


class Annotations(NamedTuple):
    """What a study adds to the player, in seconds of the video.

    Attributes:
        tiers: by name, the scenes and a coder's tiers.
        marks: each marked span's start, end, kind, reason, face_id and participant.
        video_path: for results that do not record where their video is.
    """

    tiers: Mapping[str, Sequence[NamedSpan]] = {}
    marks: Sequence[Sequence[object]] = ()
    video_path: Path | None = None


def format_relative_url(path: Path, directory: Path) -> str:
    """Return the URL of `path` from a page in `directory`, which is relative where it can be."""
    path, directory = path.resolve(), directory.resolve()
    if path.drive != directory.drive:
        return path.as_uri()
    return quote(Path(os.path.relpath(path, directory)).as_posix(), errors="surrogateescape")


def find_video(result: StoredResult, listed_path: Path | None = None) -> Path:
    """Return the recorded path, unless only `listed_path` or a video beside the rows exists.

    Results of OpenFace and of release 0.2.0 record no path.
    """
    paths = [result.source.path, listed_path or result.source.path]
    extensions = [
        case(name)
        for name in re.findall(r"\w{2,}", VIDEO_SUFFIX_PATTERN)
        for case in (str, str.upper)
    ]
    beside = (result.files.get_path(f".{extension}") for extension in extensions)
    videos = (path for path in chain(paths, beside) if path.suffix != result.path.suffix)
    return next(filter(Path.is_file, videos), paths[0])


def is_playable(video: Path) -> bool:
    """Whether the usual browsers all play this file's picture and sound."""
    from fera_pipeline.vision.container import open_container  # loads FFmpeg

    with open_container(video) as container:
        streams = [*container.streams.video[:1], *container.streams.audio[:1]]
        codecs = {stream.cctx and stream.cctx.codec.canonical_name for stream in streams}
        if not codecs <= _PLAYABLE_CODECS.get(video.suffix.lower(), set()):
            return False
        return all(s.cctx.pix_fmt in ("yuv420p", "yuvj420p") for s in container.streams.video[:1])


def list_player_columns(result: StoredResult) -> list[str]:
    columns = result.record.columns
    scores = [get_score_name(label, columns) for label in result.labels]
    return [*scores, *list_measures(columns), *(columns.keys() & {*BOX_COLUMNS, "quality_ok"})]


def _pack_array(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes(), 1)).decode()


def _describe_lanes(result: StoredResult, faces: Sequence[PlayerFace]) -> list[dict]:
    columns, lanes = result.record.columns, []
    for label in [*result.labels, *list_measures(columns)]:
        name = get_score_name(label, columns)
        low, high = 0.0, 5.0 if columns[name].type == "intensity" else 1.0
        if columns[name].type == "number":
            peaks = [np.fmax.reduce(abs(face.series.values[name])) for face in faces]
            high = float(np.ceil(np.fmax.reduce([1, *peaks])))
            low = -high
        lanes.append(
            {"label": label, "column": name, "title": describe_label(label), "low": low}
            | {"high": high, "threshold": columns[name].threshold}
        )
    return lanes


def _describe_face(face_id: int, face: PlayerFace, lanes: Sequence[dict]) -> dict:
    values, levels = face.series.values, []
    for lane in lanes:
        shares = (values[lane["column"]] - lane["low"]) / (lane["high"] - lane["low"])
        levels.append(np.nan_to_num((shares.clip(0, 1) * LEVEL_COUNT).round(), nan=MISSING_LEVEL))
    states = face.series.frames.is_valid * (1 + np.equal(values.get("quality_ok", 1), 0))
    boxes = np.nan_to_num([values[name] for name in BOX_COLUMNS if name in values])
    bounds, labels = (
        face.events[["onset", "offset"]].to_numpy(float),
        face.events["label"].to_numpy(),
    )
    return {
        "id": int(face_id),
        "name": face.name,
        "states": _pack_array(states, "u1"),
        "boxes": _pack_array(boxes.round(), "<i2"),
        "levels": _pack_array(np.array(levels), "u1"),
        "events": [bounds[labels == lane["label"]].round(4).tolist() for lane in lanes],
    }


def add_player(
    page: Report,
    directory: Path,
    result: StoredResult,
    faces: Mapping[int | None, PlayerFace],
    annotations: Annotations,
) -> None:
    """Put the player at the top of `page`, which will be in `directory`.

    Args:
        faces: by face_id, with `list_player_columns`. The first is selected. A video without a
            face has the series of None.
    """
    lanes = _describe_lanes(result, list(faces.values()))
    numbers, frames, _ = next(iter(faces.values())).series
    copies = [result.files.get_path(suffix) for suffix in (PLAYABLE_SUFFIX, OVERLAY)]
    paths = [annotations.video_path or result.source.path, *copies]
    bounds = np.array([frames.starts, frames.ends]) * TIME_UNITS_PER_SECOND
    data = {
        "title": result.record.source,
        "spansName": result.files.get_path(SPANS_SUFFIX).name,
        "videos": [format_relative_url(path, directory) for path in paths],
        # Differences compress far better than rising numbers.
        "frames": _pack_array(np.diff([*bounds.round(), numbers], prepend=0), "<i4"),
        "lanes": lanes,
        "faces": [
            _describe_face(key, face, lanes) for key, face in faces.items() if key is not None
        ],
        "tiers": list(annotations.tiers.items()),
        "marks": annotations.marks,
    }
    element = (
        f'<script type="application/json" id="player-data">{htmlsafe_json_dumps(data)}</script>'
    )
    page.embedded_html, page.script = _read_asset("player.html") + element, _read_asset("player.js")


@cache
def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
