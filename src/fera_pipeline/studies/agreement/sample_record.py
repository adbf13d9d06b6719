"""The record of a sample: which spans were drawn, and with which probability."""

from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from fera_pipeline.core.errors import InputError

RECORD_NAME = "fera_sample.json"
SECOND_CODER_DIRECTORY = "second_coder"

type SamplePurpose = Literal["checking", "training"]


class SampledSpan(BaseModel):
    """One drawn span, in seconds of its video.

    Attributes:
        file: the name of its ELAN file.
        stem, video, video_path: the result's stem, and its video's title and absolute path.
        probability: of being drawn; 1 in a sample for training, which is not random.
    """

    file: str
    stem: str
    video: str
    video_path: str
    face_id: int
    participant: str
    condition: str
    scene: str
    start: float
    end: float
    probability: float = Field(gt=0, le=1)
    second_coder: bool


class SampleRecord(BaseModel):
    """`population` lists the stems of the results that the spans were drawn from."""

    format_version: Literal[1] = 1
    purpose: SamplePurpose
    seed: int
    labels: list[str]
    enriched_labels: list[str]
    population: list[str]
    spans: list[SampledSpan] = Field(min_length=1)

    def to_table(self) -> pd.DataFrame:
        return pd.DataFrame([span.model_dump() for span in self.spans])


def read_sample_record(directory: Path) -> SampleRecord:
    path = directory / RECORD_NAME
    if not path.is_file():
        raise InputError(f"{directory} has no {RECORD_NAME}. Name the --out of sample-segments.")
    try:
        return SampleRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}. Restore it.") from None
