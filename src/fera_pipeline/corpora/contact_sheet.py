"""An image of face crops with their labels, which reveals an offset of one frame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fera_pipeline.core.errors import MediaError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.vision.cropping import crop_faces
from fera_pipeline.vision.main_face import AUTO
from fera_pipeline.vision.settings import FaceSettings

ROW_COUNT, COLUMN_COUNT, TILE_SIZE = 8, 8, 128
BAR_HEIGHT, TITLE_HEIGHT = 20, 26
STATES = {1: ("present", (0, 114, 178)), 0: ("absent", (60, 60, 60)), UNKNOWN: ("?", (150, 110, 0))}
"""The word and the RGB colour of the bar under a crop."""

_MAX_CLIP_COUNT = 3 * ROW_COUNT


class _Tile(NamedTuple):
    image: np.ndarray | None
    caption: str
    code: int


def draw_contact_sheet(
    corpus: Corpus, names: Sequence[str], face: FaceSettings
) -> np.ndarray | None:
    """(height, width, 3) uint8 RGB, or None if no clip can be decoded.

    A row shows consecutive frames around a transition of one label, or stills of one class.
    """
    face = face.model_copy(update={"size": TILE_SIZE})
    has_only_stills = corpus.clips["kind"].isin(["still", "pixels"]).all()
    rows = list(
        islice(
            (_sample_classes if has_only_stills else _sample_transitions)(corpus, names, face),
            ROW_COUNT,
        )
    )
    if not rows:
        return None
    sheet = np.full(
        (
            TITLE_HEIGHT + len(rows) * (TITLE_HEIGHT + TILE_SIZE + BAR_HEIGHT),
            COLUMN_COUNT * TILE_SIZE,
            3,
        ),
        255,
        np.uint8,
    )
    _draw_text(sheet, corpus.title, 0, TITLE_HEIGHT, 0)
    for index, (title, tiles) in enumerate(rows):
        top = 2 * TITLE_HEIGHT + index * (TITLE_HEIGHT + TILE_SIZE + BAR_HEIGHT)
        _draw_text(sheet, title, 0, top, 0)
        for column, tile in enumerate(tiles):
            cell = sheet[
                top : top + TILE_SIZE + BAR_HEIGHT, column * TILE_SIZE : (column + 1) * TILE_SIZE
            ]
            word, cell[TILE_SIZE:, :-1] = STATES[tile.code]
            cell[:TILE_SIZE] = 200 if tile.image is None else tile.image
            if tile.image is None:
                _draw_text(cell, "no face", 30, TILE_SIZE // 2 + 10, 0)
            _draw_text(cell, tile.caption or word, 0, TILE_SIZE + BAR_HEIGHT, 255)
    return sheet


def _draw_text(image: np.ndarray, text: str, left: int, bottom: int, grey: int) -> None:
    font, colour = cv2.FONT_HERSHEY_SIMPLEX, (grey,) * 3
    cv2.putText(image, text[:150], (left + 4, bottom - 6), font, 0.45, colour, 1, cv2.LINE_AA)


def _sample_transitions(
    corpus: Corpus, names: Sequence[str], face: FaceSettings
) -> Iterator[tuple[str, list[_Tile]]]:
    rows_by_performance = corpus.labels.groupby("performance").indices
    clips = corpus.clips[corpus.clips["performance"].isin(rows_by_performance)]
    # Interleave subjects: each subject's first clip precedes all second clips.
    clip_order = clips.groupby("subject").cumcount().sort_values(kind="stable").index
    transitions = []
    for rank, index in enumerate(clip_order[: 10 * _MAX_CLIP_COUNT]):
        labels = corpus.labels.iloc[rows_by_performance[clips.at[index, "performance"]]].set_index(
            "frame"
        )
        rotated = [*names[rank % len(names) :], *names[: rank % len(names)]]
        transitions.append((*_find_transition(labels, rotated), index, labels))
    transitions.sort(key=lambda transition: not transition[0])
    for _, name, centre, index, labels in transitions[:_MAX_CLIP_COUNT]:
        frames = range(first := max(centre - COLUMN_COUNT // 2, 0), first + COLUMN_COUNT)
        with suppress(MediaError, OSError):  # the audit reports it
            tiles = []
            for frame, image in zip(
                frames, _crop_frames(corpus, index, frames, face), strict=False
            ):
                code = int(labels[name].get(frame, UNKNOWN))
                tiles.append(_Tile(image, f"{frame}  {STATES[code][0]}", code))
            yield f"{name} in {clips.at[index, 'clip']}, frames counted from 0", tiles


def _find_transition(labels: pd.DataFrame, names: Sequence[str]) -> tuple[bool, str, int]:
    """Whether a label changes, with that label and frame; failing that, one that is present."""
    for name in names:
        known = labels.loc[labels[name] != UNKNOWN, name]
        changed = (known.diff().abs() == 1) & (known.index.diff() < COLUMN_COUNT // 2)
        if changed.any():
            return True, name, changed.idxmax()
    name = labels[list(names)].max().idxmax()
    return False, name, labels[name].idxmax()


def _crop_frames(
    corpus: Corpus, index: int, frames: range, face: FaceSettings
) -> list[np.ndarray | None]:
    media = next(replace(corpus, clips=corpus.clips.loc[[index]]).iter_media())
    clip = corpus.clips.loc[index]
    selection = AUTO if clip["kind"] in ("still", "pixels") else clip.get("main_face", AUTO)
    crops = crop_faces(media, face, clip["face"], selection)
    return [crop.image for crop in islice(crops, frames.start, frames.stop)]


def _sample_classes(
    corpus: Corpus, names: Sequence[str], face: FaceSettings
) -> Iterator[tuple[str, list[_Tile]]]:
    for name in names:
        present = corpus.labels.loc[corpus.labels[name] == 1, "performance"]
        members = corpus.clips.index[corpus.clips["performance"].isin(present)]
        tiles = []
        for index in members[:: max(len(members) // COLUMN_COUNT, 1)][:COLUMN_COUNT]:
            with suppress(MediaError, OSError):
                tiles += [
                    _Tile(image, name, 1) for image in _crop_frames(corpus, index, range(1), face)
                ]
        if tiles:
            yield name, tiles
