"""The model directory: a JSON card, ONNX graphs and tensor files. It holds no pickle."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.models.card import Card, parse_card
from fera_pipeline.models.signature import Signature

CARD = "model.json"
FRAMES = "frames.onnx"
HEAD = "head.onnx"
WEIGHTS = "weights.safetensors"
SEEN_IMAGES = "seen_images.npy"
BUNDLED_DIRECTORY = Path(__file__).with_name("bundled")
BUNDLED_NAMES = ("expression", "action_units")


def get_frozen_file_name(input_name: str, suffix: str = "safetensors") -> str:
    return f"frozen-{input_name}.{suffix}"


def list_graph_names(signature: Signature) -> list[str]:
    """Return the file name of each input's graph."""
    return [FRAMES, *(f"frames-{name}.onnx" for name in signature.inputs[1:])]


def save_seen_images(digests: Iterable[int], directory: Path) -> None:
    """Record the hashes of the stills that a model was trained or tuned on."""
    np.save(directory / SEEN_IMAGES, np.array(sorted(digests), np.uint64))


@dataclass(frozen=True)
class ModelDirectory:
    """A model's card and files, which may still be in the store.

    Attributes:
        files: the current path of each file, by its name in the directory.
        folds: the models of its subdirectories.
        stored_card: the bytes that `card` was read from, if any.
    """

    card: Card
    files: dict[str, Path]
    folds: dict[str, ModelDirectory] = field(default_factory=dict)
    stored_card: bytes = field(default=b"", repr=False, compare=False)

    @classmethod
    def collect(
        cls, card: Card, directory: Path, frozen_files: Mapping[str, Path] | None = None
    ) -> ModelDirectory:
        """Return the model whose files training wrote to `directory`, but for `frozen_files`."""
        return cls(card, _locate_files(card, directory) | dict(frozen_files or {}))

    @classmethod
    def read(cls, directory: Path | str) -> ModelDirectory:
        """Return the model in `directory`. A string in `BUNDLED_NAMES` is that bundled model."""
        path = BUNDLED_DIRECTORY / directory if directory in BUNDLED_NAMES else Path(directory)
        try:
            content = (path / CARD).read_bytes()
        except OSError as error:
            raise InputError(
                f"{path / CARD}: {error.strerror}. Give {' or '.join(BUNDLED_NAMES)}, or a run's "
                "model directory, such as data/06_models/train_lstm_rgb/<run>."
            ) from None
        card = parse_card(content, path / CARD)
        files = _locate_files(card, path)
        for file in files.values():
            if not file.is_file():
                raise InputError(f"{file} is missing. Copy the run's whole model directory.")
        return cls(card, files, stored_card=content)

    def write(self, directory: Path, parent_files: Mapping[str, Path] | None = None) -> None:
        """Fill the empty `directory`. A fold does not repeat frozen stages in `parent_files`."""
        frozen = {name: self.files[name] for name in _list_frozen_files(self.card)}
        shared = frozen if parent_files and frozen.items() <= parent_files.items() else {}
        card = self.card.model_copy(update={"shared_files": ".." if shared else "."})
        (directory / CARD).write_text(card.model_dump_json(indent=2), encoding="utf-8")
        for name in self.files.keys() - shared:
            shutil.copyfile(self.files[name], directory / name)
        for name, fold in self.folds.items():
            (directory / name).mkdir()
            fold.write(directory / name, self.files)

    def compute_fingerprint(self) -> str:
        """Hash the stored card, without its whitespace, and the files. Results record this."""
        card = to_json(json.loads(self.stored_card or self.card.model_dump_json()))
        file_hashes = "".join(map(hash_file, self.files.values()))
        return hashlib.sha256(card + file_hashes.encode()).hexdigest()[:16]

    def read_seen_images(self) -> set[int]:
        """Return the hashes of `save_seen_images`."""
        if SEEN_IMAGES not in self.files:
            return set()
        try:
            return set(np.load(self.files[SEEN_IMAGES]).tolist())
        except ValueError, EOFError:
            raise InputError(f"{self.files[SEEN_IMAGES]} is damaged. Restore it.") from None


def _is_legacy(card: Card) -> bool:
    """Before format 4, a model on frozen stages had no head graph, and other file names."""
    return card.signature.has_frozen_stages and card.format_version < 4


def _list_frozen_files(card: Card) -> list[str]:
    signature = card.signature
    if _is_legacy(card):
        suffixes = ["safetensors", "onnx"] if card.precision == "int8" else ["safetensors"]
        return [
            get_frozen_file_name(name, suffix) for name in signature.inputs for suffix in suffixes
        ]
    names = [*list_graph_names(signature), *map(get_frozen_file_name, signature.inputs)]
    return names if signature.has_frozen_stages else []


def _locate_files(card: Card, directory: Path) -> dict[str, Path]:
    """Return the paths by name, in the order that fingerprints depend on."""
    shared = {name: directory / card.shared_files / name for name in _list_frozen_files(card)}
    names = [*list_graph_names(card.signature), HEAD, WEIGHTS, SEEN_IMAGES]
    names = [WEIGHTS] if _is_legacy(card) else names
    return shared | {name: directory / name for name in names if name not in shared}
