"""Saving crops, splits and volumes without pickle, so that a later session can load them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from pydantic_core import to_json

from fera_pipeline.core.atomic import write_file
from fera_pipeline.core.cache import StoredClips
from fera_pipeline.labels.splits import Splits
from fera_pipeline.store.volumes import Volumes

_TYPES: dict[str, type] = {kind.__name__: kind for kind in (StoredClips, Splits, Volumes)}


def write_snapshot(value: Any, path: Path) -> None:
    """Write the array fields of `value`, and the others as JSON. Ignore unsupported types."""
    if type(value) not in _TYPES.values():
        return
    arrays = {name: field for name, field in vars(value).items() if isinstance(field, np.ndarray)}
    fields = {name: field for name, field in vars(value).items() if name not in arrays}
    text = to_json([type(value).__name__, fields], fallback=lambda table: table.to_dict("list"))
    with write_file(path) as partial_path, partial_path.open("wb") as file:
        np.savez(file, allow_pickle=False, json=np.frombuffer(text, np.uint8), **arrays)


def read_snapshot(path: Path) -> Any:
    with np.load(path) as file:
        arrays = dict(file)
    type_name, fields = json.loads(arrays.pop("json").tobytes())
    if _TYPES[type_name] is not Volumes:
        return TypeAdapter(_TYPES[type_name]).validate_python(fields)
    tuples = {name: tuple(field) for name, field in fields.items() if isinstance(field, list)}
    return Volumes(**fields | tuples | arrays | {"clips": pd.DataFrame(fields["clips"])})
