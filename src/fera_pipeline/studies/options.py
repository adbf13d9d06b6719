"""The options of a study's summary, shared by `fera summarize`, `fera analyze` and Python."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fera_pipeline.core.settings import BaseConfig, WordList
from fera_pipeline.results.events import SHORTEST_EVENT


def _wrap_path(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


type Paths = Annotated[tuple[Path, ...], BeforeValidator(_wrap_path)]
type Measure = Literal["mean", "present", "intensity", "events_per_minute", "mean_duration", "sd"]


class StudyOptions(BaseConfig):
    """`fera summarize --help` describes each field."""

    scenes: Path | None = None
    manifest: Path | None = None
    baseline: str | None = None
    bin_seconds: float = Field(1.0, ge=0.01)
    exclusions: Paths = ()
    speech: Paths = ()
    exclude_speech: bool = False
    min_coverage: float = Field(0.5, ge=0, le=1)
    shortest_event: float = Field(SHORTEST_EVENT, ge=0, allow_inf_nan=True)
    primary: WordList[str] = ()
    measure: Measure = "mean"
    window_seconds: float = Field(30.0, ge=1)
    step_seconds: float = Field(10.0, ge=0.5)
    max_lag_seconds: float = Field(5.0, ge=0.1, le=60)
    coded: Path | None = None
    no_figures: bool = False
