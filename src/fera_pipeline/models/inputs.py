"""A model's named inputs, for a stream of crops and for the store."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fera_pipeline.core.cache import Store, StoredClips
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.models.config import Precision
from fera_pipeline.models.signature import GUIDE_INPUTS, InputName, Signature
from fera_pipeline.store.features import StoredInput, join_images
from fera_pipeline.store.flows import store_flow
from fera_pipeline.store.guides import store_guides
from fera_pipeline.vision.cropping import Crop
from fera_pipeline.vision.flow import OpticalFlow
from fera_pipeline.vision.landmarks import find_landmarks
from fera_pipeline.vision.masks import build_guide_image

# The images that an input joins, and along which axis. Any other input is the image of its name.
_JOINED_INPUTS = {"channels": (("rgb", "flow"), -1), "stacked": (("rgb", "flow"), -3)}


@dataclass(frozen=True)
class FrozenFeatures:
    """The stored features of each input, and the files that made them, by their saved names."""

    streams: tuple[StoredClips, ...]
    precision: Precision
    files: dict[str, Path]
    signature: Signature


def _get_parts(name: InputName) -> tuple[tuple[str, ...], int]:
    return _JOINED_INPUTS.get(name, ((name,), -1))


def prepare_inputs(
    signature: Signature, crop: Crop, previous_crop: Crop | None
) -> list[np.ndarray]:
    """Return a uint8 image for each input. Flow without a `previous_crop` is black."""
    assert crop.image is not None
    images = {"rgb": crop.image}
    if signature.uses_flow:
        flow = previous_crop and OpticalFlow(signature.flow).render_crop_flow(previous_crop, crop)
        images["flow"] = np.zeros_like(crop.image) if flow is None else flow
    for name in GUIDE_INPUTS.intersection(signature.inputs):
        landmarks = find_landmarks(crop.image) if name == "guide" else None
        images[name] = build_guide_image(crop.image, landmarks)
    return [
        join_images([images[part] for part in parts], axis)
        for parts, axis in map(_get_parts, signature.inputs)
    ]


def store_inputs(
    signature: Signature, corpus: Corpus, crops: StoredClips, frame_rate: float, store: Store
) -> list[StoredInput]:
    """Store what `prepare_inputs` gives for every crop. Guides use the corpus's landmarks."""
    images = {"rgb": crops}
    if signature.uses_flow:
        images["flow"] = store_flow(crops, signature.flow, frame_rate, store)
    for name in GUIDE_INPUTS.intersection(signature.inputs):
        images[name] = store_guides(corpus, crops, name == "guide", store)
    return [select_input(name, images) for name in signature.inputs]


def select_input(name: InputName, images: dict[str, StoredClips]) -> StoredInput:
    """Return the input `name`, from stored `images` by their names."""
    parts, axis = _get_parts(name)
    return StoredInput([images[part] for part in parts], axis)
