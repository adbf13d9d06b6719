"""`model.json`, and the migration of its earlier formats."""

import json
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError, model_validator

from fera_pipeline import __version__
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import LabelSource
from fera_pipeline.models.config import Family, ModelConfig, Precision, ThesisConfig, WindowSettings
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.signature import Signature

FORMAT_VERSION = 4

# The titles of the cards of formats 2 and 3, by family, or by family and model.
_LEGACY_TITLES = {
    "expression": "Expression network",
    "au": "AU network",
    "emote": "Emote",
    "svm": "SVM on {backbone}",
    "stn": "STN, {model}",
    "stn/cnn": "Simple CNN",
    "stn/baseline": "Baseline STN",
    "shallow_deep/eigenfaces_svm": "Eigenfaces, SVM",
    "shallow_deep/eigenfaces_network": "Eigenfaces, shallow network",
    "shallow_deep/gabor_svm": "Gabor, SVM",
    "shallow_deep/gabor_network": "Gabor, shallow network",
    "shallow_deep/cnn": "CNN",
    "shallow_deep/hierarchy": "Two-stage CNNs",
}


class Card(BaseModel):
    """docs/models.md explains each field. `design` may be given as a family's configuration."""

    format_version: int = FORMAT_VERSION
    written_by: str = f"fera_pipeline {__version__}"
    labels: list[str] = Field(min_length=1)
    thresholds: dict[str, float]
    outputs: Outputs = Outputs()
    signature: Signature
    design: dict[str, Any]
    frame_rate: float
    precision: Precision
    shared_files: Literal[".", ".."] = "."
    corpus: str
    label_source: LabelSource
    notices: list[str]
    seen_people: list[str]
    training: dict[str, Any]
    scores: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _add_signature(cls, fields: dict[str, Any]) -> dict[str, Any]:
        design, signature = fields["design"], fields.get("signature")
        if isinstance(design, ModelConfig):
            signature = signature or design.build_signature()
            design = design.model_dump(mode="json")
        return fields | {"design": design, "signature": signature or _infer_signature(design)}

    @property
    def family(self) -> str:
        return self.design["family"]

    def parse_config[Config: ModelConfig](self, config_class: type[Config]) -> Config:
        """Return the family's settings, which running the model does not need."""
        try:
            return config_class.model_validate(self.design)
        except ValidationError as error:
            location = ("design", *error.errors()[0]["loc"])
            raise InputError(
                f"model.json is damaged ({location}). Restore it from a copy."
            ) from None


def parse_card(content: bytes, path: Path) -> Card:
    """Validate the `content` of the file `path`, in any released format."""
    try:
        fields = dict(json.loads(content))
        if fields.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade fera_pipeline.")
        if fields.get("format_version", 0) < 3:  # trained on the crops of alignment 1
            fields["design"]["face"]["alignment"] = 1
        return Card.model_validate(fields)
    except (ValueError, TypeError, KeyError) as error:
        cause = error.errors()[0]["loc"] if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged ({cause}). Restore it from a copy.") from None


def _infer_signature(design: dict[str, Any]) -> Signature:
    """Return the signature of a card of formats 1 to 3, which have a fixed set of families."""
    family, model = design["family"], design.get("model")
    if family in get_args(Family):
        return ThesisConfig.model_validate(design).build_signature()
    title = _LEGACY_TITLES.get(f"{family}/{model}") or _LEGACY_TITLES[family]
    is_temporal = family == "au" and bool(design["model"]["temporal"])
    is_guided = family == "stn" and model not in ("cnn", "baseline")
    window = WindowSettings.model_validate(design["window"])
    return Signature(
        title=title.format(model=str(model).replace("_", " "), backbone=design.get("backbone")),
        inputs=(("saliency" if model == "saliency" else "guide") if is_guided else "rgb",),
        face=design["face"],
        is_temporal=is_temporal,
        head_context=window.split_context(window.length - 1) if is_temporal else (0, 0),
    )
