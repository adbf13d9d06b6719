"""CK+: sequences from neutral to a peak, of which the last frame has AUs and an emotion."""

from pathlib import Path

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.corpus import KEY_COLUMNS, Corpus
from fera_pipeline.corpora.formats import numbered
from fera_pipeline.corpora.formats.stills import build_landmark_table
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import read_text
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN

# Directories name the sequence, since some file names are mistyped.
_STEM = r"(S\d+)/(\d+)/S\d+_\d+_(\d+)"
_EMOTIONS = ("neutral", "angry", "contempt", "disgust", "fear", "happy", "sad", "surprise")
_FOLD_COUNT = 10
_POINT_COUNT = 68

SequenceKey = tuple[str, ...]


def read_ck_plus(builder: CorpusBuilder) -> Corpus:
    images = numbered.group_images_by_number(builder, _STEM + IMAGE_SUFFIX_PATTERN)
    peaks: dict[SequenceKey, int] = {}
    actions: dict[SequenceKey, dict[str, float]] = {}
    emotions: dict[SequenceKey, dict[str, float]] = {}
    for kind, parse, levels_by_sequence in (
        ("emotion", _read_emotion, emotions),
        ("facs", _read_actions, actions),
    ):
        for (*names, number), path in builder.index_paths(rf"{_STEM}_{kind}\.txt").items():
            with builder.skip_on_error(path):
                levels_by_sequence[tuple(names)] = parse(path)
                peaks[tuple(names)] = int(number)
    no_action = dict.fromkeys({name for coded in actions.values() for name in coded}, 0.0)
    neutral = no_action | (_encode_emotion(0) if emotions else {})
    subjects = sorted({subject for subject, _ in peaks})
    first_numbers = {key: min(images.get(key, [min(peak, 1)])) for key, peak in peaks.items()}
    for key, peak in peaks.items():
        subject, clip = key[0], "_".join(key)
        coded = (no_action | actions[key] if key in actions else {}) | emotions.get(key, {})
        rows = {0: neutral} if builder.settings.neutral_first else {}
        rows[peak - first_numbers[key]] = coded
        levels = {
            name: np.array([row.get(name, np.nan) for row in rows.values()]) for name in neutral
        }
        with builder.skip_on_error(clip):
            builder.add_labels(
                clip, np.array(list(rows)), levels, {au: levels[au] for au in no_action}
            )
            builder.add_images(
                clip,
                images.get(key, {}),
                first_numbers[key],
                subject=subject,
                person=f"ck_plus/{subject}",
                fold=subjects.index(subject) % _FOLD_COUNT + 1,
            )
    builder.report_unlabelled_media(numbered.list_unlabelled_directories(images, peaks))
    landmarks = _read_landmarks(builder, first_numbers) if builder.settings.landmarks else None
    return builder.build_corpus("ck_plus", sorted(no_action) or _EMOTIONS, landmarks=landmarks)


def _read_numbers(path: Path) -> list[float]:
    try:
        return [cells.parse_number(word) for word in read_text(path).split()]
    except ValueError as error:
        raise InputError(f"{path}: {error}. Restore the file.") from None


def _read_actions(path: Path) -> dict[str, float]:
    """The AUs present. An intensity of 0 means that none was given, not that the AU is absent."""
    numbers = _read_numbers(path)
    if not numbers or len(numbers) % 2 or not set(numbers[::2]) <= set(range(1, 100)):
        raise InputError(f"{path}: does not list pairs of an AU and an intensity. Restore it.")
    pairs = zip(numbers[::2], numbers[1::2], strict=True)
    return {f"AU{au:02.0f}": level if 1 <= level <= 5 else cells.PRESENT for au, level in pairs}


def _read_emotion(path: Path) -> dict[str, float]:
    numbers = _read_numbers(path)
    if len(numbers) != 1 or numbers[0] not in range(len(_EMOTIONS)):
        raise InputError(f"{path}: does not hold one emotion from 0 to 7. Restore it.")
    return _encode_emotion(int(numbers[0]))


def _encode_emotion(emotion: int) -> dict[str, float]:
    return dict.fromkeys(_EMOTIONS, 0.0) | {_EMOTIONS[emotion]: cells.PRESENT}


def _read_landmarks(builder: CorpusBuilder, first_numbers: dict[SequenceKey, int]) -> pd.DataFrame:
    keys, points = [], []
    for (*names, number), path in builder.index_paths(rf"{_STEM}_landmarks\.txt").items():
        with builder.skip_on_error(path):
            if len(numbers := _read_numbers(path)) != 2 * _POINT_COUNT:
                raise InputError(f"does not hold {_POINT_COUNT} points. Restore it.")
            if tuple(names) in first_numbers:
                keys.append(("_".join(names), int(number) - first_numbers[tuple(names)]))
                points.append(numbers)
    table = np.array(points, np.float32).reshape(-1, 2 * _POINT_COUNT)
    return build_landmark_table(pd.DataFrame(keys, columns=KEY_COLUMNS), table)


FORMAT = Format(
    read_ck_plus,
    {
        "FACS/S005/001/S005_001_00000011_facs.txt": rf"{_STEM}_(?:facs|emotion)\.txt",
        "cohn-kanade-images/S005/001/S005_001_00000011.png": _STEM + IMAGE_SUFFIX_PATTERN,
    },
)
