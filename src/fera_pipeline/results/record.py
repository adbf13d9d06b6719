"""The record of one source's results, `<stem>.fera.json`. Version 1 is migrated on reading."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, model_validator

from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.results.schema import FACE_COLUMNS, LABEL_SUFFIXES, Column, infer_columns

RECORD_VERSION = 2


class Source(NamedTuple):
    """A video or image. `title` is its path as users know it; `stem` starts its results' paths."""

    path: Path
    title: str
    stem: str


class Producer(BaseModel):
    """An estimator that computed some columns. The last fields come from a model's card."""

    fingerprint: str
    is_model: bool = False
    title: str = ""
    corpus: str = ""
    label_source: str = ""
    seen_people: list[str] = []


class Person(BaseModel):
    """One `face_id` over the whole source.

    Attributes:
        start_time, end_time: the timestamps of its first and last detection, in seconds.
        seconds: the time in which it was detected.
        x, y, box_size: the mean centre and size of its box, in pixels.
    """

    face_id: int
    frame_count: int
    start_time: float
    end_time: float
    seconds: float
    x: float
    y: float
    box_size: float


class Origin(BaseModel):
    """The hash of the source, and the options of `fera analyze` that shape the stored files."""

    sha256: str = ""
    openface: bool = False
    every: int = 1
    shortest_event: float = 0.1
    face: str | None = None
    frame_rate: float | None = None


class Record(BaseModel):
    """What the stored rows hold, what they were computed from, and which files belong to them.

    Attributes:
        source: the `Source.title`.
        source_path: the source, relative to the record's directory; empty if it is unknown.
        versions: of the decoder and the face tracker; empty for release 0.2.0.
        notices, source_notices: warnings about the estimators, and about this source.
        frames, faces: the numbers of stored frames and of face ids.
        coverage: the share of the stored frames that have a face.
        main_face_present: by label, the share of the main face's rows in which it is present.
        files, file_hashes: the suffixes of the files that were written, and their SHA-256.
    """

    format_version: int = RECORD_VERSION
    written_by: str
    source: str
    source_path: str = ""
    participant: str = ""
    made_from: Origin = Origin()
    versions: dict[str, int] = {}
    face_method: str = ""
    notices: list[str] = []
    source_notices: list[str] = []
    frames: int = 0
    damaged_frames: int | None = None
    faces: int = 0
    coverage: float = 0.0
    people: list[Person] = []
    main_face_selection: str = ""
    main_face_id: int | None = None
    main_face_doubt: str = ""
    main_face_present: dict[str, float] = {}
    files: list[str] = []
    file_hashes: dict[str, str | None] = {}
    producers: dict[str, Producer] = {}
    columns: dict[str, Column]

    @model_validator(mode="before")
    @classmethod
    def _migrate_fields(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and fields.get("format_version") == 1):
            return fields
        names = fields["models"]
        producers = {
            name: Producer(fingerprint=fingerprint, is_model=True)
            for name, fingerprint in zip(names, fields["made_from"]["models"], strict=True)
        }
        return fields | {
            "format_version": RECORD_VERSION,
            "producers": producers,
            "columns": _infer_producers(infer_columns(fields["columns"]), names),
            "file_hashes": {".eaf": fields.get("eaf_sha256"), **fields.get("file_hashes", {})},
        }

    @property
    def models(self) -> dict[str, Producer]:
        return {name: producer for name, producer in self.producers.items() if producer.is_model}

    def format_json(self, previous: Record | None = None) -> str:
        """`previous` describes the rows until they are replaced; see `ResultFiles.read_record`."""
        fields = self.model_dump() | {"models": list(self.models)}
        return json.dumps(
            fields | ({"previous": previous.model_dump()} if previous else {}), indent=1
        )

    def get_fingerprint(self, name: str) -> str:
        """Return a key that is equal for columns `name` whose values are comparable."""
        producer = self.producers.get(self.columns[name].producer)
        return "+".join(p.fingerprint for p in ([producer] if producer else self.models.values()))


def _infer_producers(columns: dict[str, Column], model_names: list[str]) -> dict[str, Column]:
    """Version 1 lists the models but not their labels, so some producers can stay unknown."""
    custom_names = [name for name in model_names if name != "expression"]
    for label in [name for name, column in columns.items() if column.type == "probability"]:
        number = label.rpartition(".")[2]
        producer = custom_names[0] if len(custom_names) == 1 else ""
        if number.isdecimal() and "." in label and int(number) <= len(model_names):
            producer = model_names[int(number) - 1]
        elif label in EXPRESSIONS and "expression" in model_names:
            # A label that two models share is numbered for the later one.
            is_numbered = f"{label}.{model_names.index('expression') + 1}" in columns
            producer = producer if is_numbered else "expression"
        for name in columns.keys() & {label + suffix for suffix in LABEL_SUFFIXES}:
            columns[name] = Column(columns[name].type, producer=producer)
    return columns | FACE_COLUMNS
