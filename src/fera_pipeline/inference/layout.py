"""The columns of a set of estimators, and the rows that their raw outputs give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fera_pipeline.inference.estimators.base import MEASURE_PREFIX, FaceEstimator
from fera_pipeline.inference.first_pass import FrameSample
from fera_pipeline.labels.prototypes import detect_prototypes
from fera_pipeline.results.record import Person
from fera_pipeline.results.schema import FACE_COLUMNS, LABEL_SUFFIXES, Arrays, Column

NEGATIVE_EXPRESSIONS = ("angry", "disgust", "fear", "sad")
DERIVED_PRODUCER = "derived"
_FACE_FIELDS = ("frame", "face_id", "confidence", "x", "y", "width", "height")
_MODEL_COLUMN_ORDER = ("probability", "decision", "intensity")


class RawRows(NamedTuple):
    """The first pass's output for some frames, in float64.

    Attributes:
        frames: (frames, 2) number and time.
        faces: (faces, 7) `_FACE_FIELDS`, where `face_id` is still the tracker's person.
        outputs: (faces, outputs) those of all estimators, side by side.
    """

    frames: np.ndarray
    faces: np.ndarray
    outputs: np.ndarray


class RowLayout:
    """Gives the estimators' columns unique names: a taken `AU12` becomes `AU12.2` in model 2.

    Args:
        stored: the columns of rows to which these are added.
        model_count: the number of models in those rows.
    """

    def __init__(
        self,
        estimators: Sequence[FaceEstimator],
        stored: Mapping[str, Column] = FACE_COLUMNS,
        model_count: int = 0,
    ) -> None:
        self.estimators = estimators
        self.names: list[dict[str, str]] = []
        taken = {*stored, "file", "image"}
        models: dict[str, Column] = {}
        measures: dict[str, Column] = {}
        for number, estimator in enumerate(estimators, model_count + 1):
            is_measure = estimator.name.startswith(MEASURE_PREFIX)
            names = _name_columns(estimator.columns, taken, "measure" if is_measure else number)
            self.names.append(names)
            taken |= set(names.values())
            (measures if is_measure else models).update(
                (names[name], replace(column, producer=estimator.name))
                for name, column in estimator.columns.items()
            )
        ordered = sorted(models.items(), key=lambda item: _MODEL_COLUMN_ORDER.index(item[1].type))
        self._model_columns = dict(ordered)
        derived = declare_derived_columns(self._model_columns)
        self._derived = {name: column for name, column in derived.items() if name not in taken}
        self.columns = FACE_COLUMNS | self._model_columns | self._derived | measures
        self._offsets = [0, *accumulate(estimator.output_count for estimator in estimators)]

    def pack_frames(self, frames: Sequence[FrameSample]) -> RawRows:
        samples = [(frame.number, face) for frame in frames for face in frame.faces]
        faces = [
            (number, face.tracked.person, confidence, x - offset, y - offset, size, size)
            for number, face in samples
            for x, y, size, _, confidence, *_ in [face.tracked.face]
            for offset in [(size - 1) / 2]
        ]
        outputs = np.empty((len(samples), self._offsets[-1]))
        for index in range(len(self.estimators) if samples else 0):
            values = [face.outputs[index] for _, face in samples]
            outputs[:, slice(*self._offsets[index : index + 2])] = values
        times = np.array([frame[:2] for frame in frames], float).reshape(-1, 2)
        return RawRows(times, np.reshape(faces, (-1, len(_FACE_FIELDS))), outputs)

    def compute_values(
        self, outputs: np.ndarray, means: Mapping[int, np.ndarray] | None = None
    ) -> Arrays:
        """Return the estimators' columns. `means` are (faces, outputs), by estimator index."""
        arrays: Arrays = {}
        for index, (estimator, names) in enumerate(zip(self.estimators, self.names, strict=True)):
            block = outputs[:, slice(*self._offsets[index : index + 2])]
            values = estimator.compute_columns(block, (means or {}).get(index))
            arrays |= zip(names.values(), values, strict=True)
        return arrays

    def build_rows(
        self,
        raw: RawRows,
        means: Mapping[int, np.ndarray] | None = None,
        people: Sequence[Person] = (),
    ) -> Arrays:
        """Return the rows by frame and `face_id`.

        Each of `people` has a row in every frame between their first and last detection. A frame
        without any other row has one with no `face_id`.
        """
        arrays = self.compute_values(raw.outputs, means)
        arrays |= zip(_FACE_FIELDS, raw.faces.T, strict=True)
        arrays = derive_columns(arrays, self._model_columns) | arrays
        numbers, times = raw.frames[:, 0], raw.frames[:, 1].round(6)
        keys = raw.faces[:, :2]
        for person in people:
            in_span = numbers[(times >= person.start_time) & (times <= person.end_time)]
            keys = _append_keys(keys, in_span, person.face_id, keys[:, 1] == person.face_id)
        keys = _append_keys(keys, numbers, np.nan, np.full(len(keys), True))
        order = np.lexsort(keys.T[::-1])
        padding = np.full(len(keys) - len(raw.faces), np.nan)
        rows = {name: np.concatenate([values, padding])[order] for name, values in arrays.items()}
        rows["frame"], rows["face_id"] = keys[order].T
        rows["timestamp"] = times[numbers.searchsorted(rows["frame"])]
        rows["success"] = (order < len(raw.faces)).astype(float)
        return {
            name: rows[name] if column.type == "text" else rows[name].round(column.digits)
            for name, column in self.columns.items()
        }


def _append_keys(
    keys: np.ndarray, numbers: np.ndarray, face_id: float, is_existing: np.ndarray
) -> np.ndarray:
    """Append (frame, `face_id`) for each of the frame `numbers` that `keys[is_existing]` lacks."""
    missing = sorted(set(numbers.tolist()) - set(keys[is_existing, 0].tolist()))
    return np.vstack([keys, [(number, face_id) for number in missing]]) if missing else keys


def _name_columns(columns: Mapping[str, Column], taken: set[str], tag: object) -> dict[str, str]:
    """Map each declared name to its stored name. A label's three columns are renamed together."""
    names = {}
    for name, column in columns.items():
        label = name[:-2] if column.type in ("decision", "intensity") else name
        is_taken = any(label + suffix in taken for suffix in LABEL_SUFFIXES)
        names[name] = f"{label}.{tag}{name.removeprefix(label)}" if is_taken else name
    return names


def derive_columns(arrays: Arrays, columns: Mapping[str, Column]) -> Arrays:
    """Return the prototypes and the valence that the models' `columns` of `arrays` allow."""
    decisions, intensities = (
        {
            name[:-2]: arrays[name]
            for name, column in columns.items()
            if column.type == column_type and name.startswith("AU")
            if not column.producer.startswith(MEASURE_PREFIX)
        }
        for column_type in ("decision", "intensity")
    )
    present = {name: values > 0 for name, values in decisions.items()}
    nan_if_missing = 0 * sum(decisions.values())
    derived = {
        f"prototype_{name}_c": values + nan_if_missing
        for name, values in detect_prototypes(present, intensities).items()
    }
    if all(name in columns for name in ("happy", *NEGATIVE_EXPRESSIONS)):
        negative = np.max([arrays[name] for name in NEGATIVE_EXPRESSIONS], axis=0)
        derived["valence"] = arrays["happy"] - negative
    return derived


def declare_derived_columns(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Return the columns of `derive_columns` that `columns` lacks."""
    return {
        name: Column("decision" if name.endswith("_c") else "number", producer=DERIVED_PRODUCER)
        for name in derive_columns(dict.fromkeys(columns, np.empty(0)), columns)
        if name not in columns
    }
