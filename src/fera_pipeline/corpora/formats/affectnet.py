"""AffectNet, as two CSV lists or as a directory of `.npy` files."""

import io
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats.stills import (
    build_landmark_table,
    build_still_corpus,
    parse_numbers,
)
from fera_pipeline.corpora.tables.text_table import (
    TableLayout,
    normalize_heading,
    read_blocks,
    translate_read_errors,
)
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN

_CLASSES = ("neutral", "happy", "sad", "surprise", "fear", "disgust", "angry", "contempt")
_LISTS = r"(training|validation)\.csv"
_ARRAYS = r"(train|val)_set/annotations/([^/]+)_exp\.npy"
_LISTED_IMAGES = rf"Manually_Annotated_Images/\d+/[^/]+{IMAGE_SUFFIX_PATTERN}"
_ARRAY_IMAGES = rf"(train|val)_set/images/([^/]+){IMAGE_SUFFIX_PATTERN}"
_BOX = ("face_x", "face_y", "face_width", "face_height")
_HEADINGS = ("subDirectory_filePath", *_BOX, "facial_landmarks", "expression", "valence", "arousal")
_COORDINATES = 2 * 68
_NO_POINTS = np.full(_COORDINATES, np.nan, np.float32)


def _is_image_row(row: list[str]) -> bool:
    return len(row) == len(_HEADINGS) and bool(re.search(f"(?i){IMAGE_SUFFIX_PATTERN}$", row[0]))


_ROWS = TableLayout(
    "AffectNet's nine columns",
    lambda row: (
        _is_image_row(row)
        or set(map(normalize_heading, _HEADINGS)) <= set(map(normalize_heading, row))
    ),
    _is_image_row,
    max_megabytes=2048,
)


def read_affectnet(builder: CorpusBuilder) -> Corpus:
    points = bytearray()  # grows in place, so the landmarks are never in memory twice
    blocks: list[pd.DataFrame] = []
    for (set_name,), path in builder.index_paths(_LISTS).items():
        blocks += _read_list(builder, path, "train" if set_name == "TRAINING" else "test", points)
    stills = pd.concat(blocks, ignore_index=True) if blocks else _read_arrays(builder, points)
    for name in ("valence", "arousal"):  # -2 marks an uncertain image, or one without a face
        stills[name] = stills[name].where(stills[name].abs() <= 1)
    keys = pd.DataFrame({"performance": stills["clip"], "frame": 0})
    coordinates = np.frombuffer(points, np.float32).reshape(-1, _COORDINATES)
    landmarks = build_landmark_table(keys, coordinates) if builder.settings.landmarks else None
    return build_still_corpus(builder, "affectnet", stills, _CLASSES, landmarks=landmarks)


def _read_list(
    builder: CorpusBuilder, path: Path, partition: str, points: bytearray
) -> Iterator[pd.DataFrame]:
    example = next(builder.find_matches(_LISTED_IMAGES), None)
    default_path = path.parent.parent / "Manually_Annotated_Images"
    directory = (Path(example.string).parent.parent if example else default_path).as_posix()
    needed_columns = set(map(normalize_heading, _HEADINGS)) - (
        set() if builder.settings.landmarks else {"faciallandmarks"}
    )
    for block in read_blocks(
        path, _ROWS._replace(is_needed_column=needed_columns.__contains__), _HEADINGS
    ):
        rows = block.to_pandas()
        rows = rows[rows["subdirectoryfilepath"] != ""]
        clip = rows["subdirectoryfilepath"].str.strip().str.replace("\\", "/")
        box = np.stack([parse_numbers(rows[normalize_heading(name)]) for name in _BOX], axis=1)
        box[~(box[:, 2:] > 0).all(axis=1)] = np.nan
        for text in rows.get("faciallandmarks", ()):
            points += _parse_landmarks(text).tobytes()
        yield pd.DataFrame(
            {
                "clip": clip,
                "media": f"{directory}/" + clip,
                "partition": partition,
                "label": parse_numbers(rows["expression"]),
                "valence": parse_numbers(rows["valence"]),
                "arousal": parse_numbers(rows["arousal"]),
                **dict(zip(_BOX, box.T, strict=True)),
            }
        )


def _parse_landmarks(text: str) -> np.ndarray:
    try:
        return np.array(text.replace(",", ".").split(";"), np.float32).reshape(_COORDINATES)
    except ValueError:
        return _NO_POINTS


def _read_arrays(builder: CorpusBuilder, points: bytearray) -> pd.DataFrame:
    images = {
        (image_match[1].lower(), image_match[2]): image_match.string
        for image_match in builder.find_matches(_ARRAY_IMAGES)
    }
    rows = []
    for match in builder.find_matches(_ARRAYS):
        set_name, name, stem = match[1].lower(), match[2], match.string[: -len("_exp.npy")]
        default_path = f"{match.string[: match.start()]}/{set_name}_set/images/{name}.jpg"
        media = images.pop((set_name, name), default_path)
        with builder.skip_on_error(f"{set_name}_set/{name}"):
            label = _read_array(Path(match.string), 1)[0]
            affect = [np.nan, np.nan]
            if builder.purpose != "statistics":
                affect = [
                    _read_optional_array(f"{stem}_{kind}.npy", 1)[0] for kind in ("val", "aro")
                ]
            if builder.settings.landmarks:
                points += _read_optional_array(f"{stem}_lnd.npy", _COORDINATES).tobytes()
            partition = "train" if set_name == "train" else "test"
            rows.append((f"{set_name}_set/{name}", media, partition, label, *affect))
    builder.report_unlabelled_media(map(Path, images.values()))
    columns = ["clip", "media", "partition", "label", "valence", "arousal"]
    return pd.DataFrame(rows, columns=columns)


def _read_optional_array(file: str, size: int) -> np.ndarray:
    return _read_array(Path(file), size) if Path(file).exists() else _NO_POINTS[:size]


def _read_array(path: Path, size: int) -> np.ndarray:
    with translate_read_errors(path, megabytes=1):
        try:
            return _parse_array(path.read_bytes()).reshape(size)
        except ValueError, EOFError, MemoryError:
            raise InputError(f"{path}: does not hold {size} number(s). Restore it.") from None


@lru_cache(4096)  # a quarter of a million class files have eight contents between them
def _parse_array(content: bytes) -> np.ndarray:
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False).astype(np.float32)


FORMAT = Format(
    read_affectnet,
    {
        "Manually_Annotated_file_lists/training.csv": f"{_LISTS}|{_ARRAYS}",
        "Manually_Annotated_Images/12/NAME.jpg": f"{_LISTED_IMAGES}|{_ARRAY_IMAGES}",
    },
    _ROWS,
    distinctive_suffixes=(".npy",),
)
