"""The `corpus` settings: which files to read, and how."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from fera_pipeline.core.settings import BaseConfig, WordList
from fera_pipeline.vision.main_face import AUTO, parse_main_face

DEFAULT_PEOPLE = "own"


class SourceSettings(BaseConfig):
    """How to read one corpus. `conf/base/parameters_corpus.yml` explains each setting."""

    format: str = "fera17"
    root: str | None = None
    views: WordList[Annotated[int, Field(ge=1, le=9)]] = Field((6,), min_length=1)
    cameras: WordList[Literal["left", "right"]] = Field(("left", "right"), min_length=1)
    threshold: float | None = Field(None, gt=0, le=5)
    agreement: float = Field(50, gt=0, le=100)
    smile_as_au12: bool = False
    fer_plus: bool = False
    neutral_first: bool = False
    landmarks: bool = False
    frame_rate: float = Field(25, gt=0)
    first_frame: int | None = Field(None, ge=0, le=1)
    gaps: Literal["unknown", "absent"] | None = None
    subject_from: Literal["folder", "prefix", "name"] | None = None
    rename: dict[str, str] = Field(default_factory=dict)
    codes: dict[str, str] = Field(default_factory=dict)
    main_face: str | dict[str, str] = AUTO
    people: str | None = None
    model_labelled: bool = False

    @property
    def people_namespace(self) -> str:
        """The prefix of `person` in a lab's own corpus."""
        return self.people or DEFAULT_PEOPLE

    @field_validator("main_face", mode="before")
    @classmethod
    def _parse_main_face(cls, value: Any) -> str | dict[str, str]:
        if isinstance(value, Mapping):
            return {str(clip): parse_main_face(selection) for clip, selection in value.items()}
        return parse_main_face(value)

    @field_validator("format")
    @classmethod
    def _normalize_format(cls, name: str) -> str:
        return name.strip().lower().replace("+", "_plus")


class CorpusSettings(SourceSettings):
    """The main corpus, the labels to use, and further corpora by a name of the user's choice."""

    aus: WordList[str] | None = None
    train_also: dict[str, SourceSettings] = Field(default_factory=dict)
    test_on: dict[str, SourceSettings] = Field(default_factory=dict)

    @field_validator("train_also", "test_on", mode="before")
    @classmethod
    def _default_format_to_name(cls, sources: Any) -> Any:
        if not isinstance(sources, dict):
            return sources or {}
        return {
            str(name): {"format": name, **source} if isinstance(source, dict) else source
            for name, source in sources.items()
        }
