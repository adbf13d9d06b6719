"""A model directory as an MLflow `python_function` model, with no pickle.

Saved `MLmodel` files name this module as their loader, so it must keep its import path.
"""

import json
import platform
from pathlib import Path

import pandas as pd
import yaml
from mlflow import pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema

from fera_pipeline import __version__
from fera_pipeline.core.errors import InputError

_FACE_COLUMNS = {
    "frame": "long",
    "timestamp": "double",
    "face_id": "double",  # MLflow has no nullable integer, and a frame may have no face
    "success": "long",
    **dict.fromkeys(("confidence", "x", "y", "width", "height"), "double"),
}


def write_flavor_files(card_path: Path, output_directory: Path) -> None:
    """Write `MLmodel` and the environment files that belong beside the card `card_path`."""
    card = json.loads(card_path.read_bytes())
    score_columns = [
        *card["labels"],
        *(f"{label}_c" for label in card["labels"]),
        *(f"{label}_r" for label in card["outputs"]["intensities"]),
    ]
    types = {"path": "string"} | _FACE_COLUMNS | dict.fromkeys(score_columns, "double")
    signature = ModelSignature(
        Schema([ColSpec("string", "path")]), Schema([ColSpec(types[name], name) for name in types])
    )
    model = Model(artifact_path="model", signature=signature)
    pyfunc.add_to_model(model, loader_module=__name__, python_env="python_env.yaml")
    model.save(str(output_directory / "MLmodel"))
    environment = {"python": platform.python_version(), "dependencies": ["-r requirements.txt"]}
    (output_directory / "python_env.yaml").write_text(yaml.safe_dump(environment))
    requirement = f"fera_pipeline=={__version__}\n"
    (output_directory / "requirements.txt").write_text(requirement)


class PyfuncModel:
    """Scores the videos or images in the column `path`, as `analyze` does with this model."""

    def __init__(self, directory: str) -> None:
        from fera_pipeline.inference.analysis import Analyzer

        self._analyzer = Analyzer(Path(directory), measures=False)
        outputs = Model.load(directory).signature.outputs
        self._types = dict(zip(outputs.input_names(), outputs.pandas_types(), strict=True))

    def predict(self, model_input: pd.DataFrame, params: object = None) -> pd.DataFrame:
        """Return a row for each frame and face. A file that cannot be read raises `InputError`."""
        paths = model_input["path"].tolist()
        if not paths or not all(Path(path).is_file() for path in paths):
            raise InputError("Each row's `path` must name an existing video or image file.")
        tables = [self._analyzer.analyze(path).assign(path=path) for path in paths]
        return pd.concat(tables, ignore_index=True)[list(self._types)].astype(self._types)


_load_pyfunc = PyfuncModel  # the entry point that MLflow calls
