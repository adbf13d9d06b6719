"""Settings under dotted keys, such as `training.epochs`."""

from collections.abc import Mapping
from typing import Any

from fera_pipeline.core.settings import merge_settings


def flatten_settings(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested `values` by dotted name."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten_settings(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def nest_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values`, whose keys may be dotted names, as nested dictionaries."""
    nested: dict[str, Any] = {}
    for name, value in values.items():
        group, _, key = name.partition(".")
        nested = merge_settings(nested, {group: nest_settings({key: value}) if key else value})
    return nested
