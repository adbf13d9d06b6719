"""The guide store: the masks of each stored crop."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fera_pipeline.core.cache import (
    Store,
    StoredClips,
    compute_fingerprint,
    read_rows,
    write_entry,
    write_rows,
)
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.corpora.corpus import KEY_COLUMNS, Corpus
from fera_pipeline.store.track import Track
from fera_pipeline.store.volumes import Volumes
from fera_pipeline.vision.landmarks import find_landmarks
from fera_pipeline.vision.masks import build_guide_image
from fera_pipeline.vision.mesh import MESH_VERSION

BLOCK_SIZE = 64
LANDMARK_COUNT = 68


def store_guides(
    corpus: Corpus, crops: StoredClips, with_landmarks: bool, store: Store
) -> StoredClips:
    """Store a guide for each crop. Landmarks are the corpus's if it has any, else the mesh's."""
    annotations = _read_annotated_points(corpus, crops) if with_landmarks else {}
    predict = with_landmarks and not annotations
    entries = {}
    for source in dict.fromkeys(crops.entries.values()):
        points_by_row = annotations.get(source, {})
        key = compute_fingerprint(list(points_by_row), np.array(list(points_by_row.values())))
        entries[source] = store.get_entry_path("guides", source.name, predict and MESH_VERSION, key)
    missing = [source for source, entry in entries.items() if not entry.exists()]
    cv2.setNumThreads(1)
    with show_progress(
        "Masks", sum(len(read_rows(source)) for source in missing), "frames"
    ) as advance:
        for source in missing:
            compute_block = partial(
                _compute_guide_block,
                source,
                Track.read_entry(source),
                annotations.get(source, {}),
                predict,
            )
            with write_entry(entries[source]) as directory:
                starts = range(0, len(read_rows(source)), BLOCK_SIZE)
                write_rows(directory, map_in_threads(compute_block, starts), advance)
    return replace(crops, entries={clip: entries[source] for clip, source in crops.entries.items()})


def find_missing_landmarks(volumes: Volumes, guides: StoredClips) -> np.ndarray:
    """(timesteps,) whether a face's guide has no regions."""
    entries = dict.fromkeys(guides.entries.values())
    is_empty: dict[Path, Any] = {
        entry: ~read_rows(entry)[..., 1].any(axis=(1, 2)) for entry in entries
    }
    clip, first, stop = volumes.segments.T
    names = volumes.clips["clip"].array[np.repeat(clip, stop - first)]
    locations = zip(names, volumes.source, strict=True)
    return np.array([is_empty[guides.entries[name]][row] for name, row in locations])


def _read_annotated_points(corpus: Corpus, crops: StoredClips) -> dict[Path, dict[int, np.ndarray]]:
    """By entry and row, (68, 2) landmarks in the pixels of the frame."""
    table = corpus.landmarks
    if table is None or table.shape[1] != len(KEY_COLUMNS) + 2 * LANDMARK_COUNT:
        return {}
    points = table.drop(columns=KEY_COLUMNS).to_numpy().reshape(-1, LANDMARK_COUNT, 2)
    known = table[KEY_COLUMNS].assign(index=range(len(table)))[np.isfinite(points).all(axis=(1, 2))]
    clips = corpus.clips[corpus.clips["clip"].isin(crops.entries)]
    annotations: dict[Path, dict[int, np.ndarray]] = defaultdict(dict)
    for clip, frame, index in known.merge(clips, on="performance")[
        ["clip", "frame", "index"]
    ].values:
        row = crops.stills[clip][0] if clip in crops.stills else frame
        annotations[crops.entries[clip]][int(row)] = points[index]
    return annotations


def _compute_guide_block(
    source: Path, track: Track, annotations: dict[int, np.ndarray], predict: bool, start: int
) -> np.ndarray:
    crops = read_rows(source)[start : start + BLOCK_SIZE]
    guides = np.zeros_like(crops)
    for index in np.flatnonzero(track.has_face[start : start + BLOCK_SIZE]).tolist():
        points = find_landmarks(crops[index]) if predict else annotations.get(start + index)
        if points is not None and not predict:
            points = cv2.transform(
                points[None], cv2.invertAffineTransform(track.to_frame[start + index])
            )[0]
        guides[index] = build_guide_image(crops[index], points)
    return guides
