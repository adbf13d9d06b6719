"""`load_model`: a `Model` that can also rebuild its family's PyTorch network."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from fera_pipeline.models.card import Card
from fera_pipeline.models.model import Model


def load_model(name: Path | str, device: str = "auto") -> Model:
    """Load a model directory, or the bundled model `action_units` or `expression`.

    Args:
        device: `auto`, `cpu`, `cuda` or `mps`. Only models with frozen stages use a GPU.

    Raises:
        InputError: if a file is missing or damaged, or was written by a later release.
    """
    return Model(name, device, _build_network)


def _build_network(card: Card) -> Any:
    from fera_pipeline.experiments.registry import MODEL_FAMILIES

    family = MODEL_FAMILIES.get(card.family)
    path = family and family.network_builder
    return path and resolve_name(f"{__package__}.{path}")(card)
