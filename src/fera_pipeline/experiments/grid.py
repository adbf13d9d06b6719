"""Grids of settings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

MAX_COMBINATION_COUNT = 256
type GridVariables = Mapping[str, Sequence[Any]]


def check_grid_size(variables: GridVariables) -> None:
    if math.prod(map(len, variables.values())) > MAX_COMBINATION_COUNT:
        raise ValueError(f"it has over {MAX_COMBINATION_COUNT} combinations. Try fewer values.")


def list_combinations(variables: GridVariables) -> list[dict[str, Any]]:
    """Return each combination of the variables' values, by dotted name."""
    from sklearn.model_selection import ParameterGrid

    return list(ParameterGrid(dict(variables)))


def format_combination(values: Mapping[str, Any]) -> str:
    """Return `key=value` pairs, without the groups where the keys alone are distinct."""
    keys = [name.rpartition(".")[2] for name in values]
    names = keys if len(set(keys)) == len(keys) else list(values)
    pairs = (f"{name}={value}" for name, value in zip(names, values.values(), strict=True))
    return " ".join(pairs) or "as set"
