"""Applying a model to stored images, in training's evaluation and in `fera evaluate`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from fera_pipeline.core.cache import Store, StoredClips, read_rows
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import get_core_count, map_in_threads, show_progress
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.models.inputs import store_inputs
from fera_pipeline.models.model import Model
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.runtime import Runtime
from fera_pipeline.models.signature import Signature
from fera_pipeline.store.features import FeatureExtractor, StoredInput, store_features
from fera_pipeline.store.timeline import NO_TIMESTEP
from fera_pipeline.store.volumes import Volumes, WindowChunks

BATCH_SIZE = 32
CHUNK_LENGTH = 64


def check_baseline_clips(
    outputs: Outputs, volumes: Volumes, crops: StoredClips, subjects: Collection[str]
) -> None:
    """Raise `InputError` if a per-person baseline would be taken of stills of `subjects`."""
    if not outputs.per_person_baseline:
        return
    clip_indices, starts, stops = volumes.segments.T
    timestep_counts = np.bincount(clip_indices, stops - starts, len(volumes.clips))
    selected = volumes.select_clips(subjects)
    is_still = volumes.clips["clip"].isin(crops.stills).to_numpy()
    single_frames = selected & (is_still | (timestep_counts[selected].max(initial=0) == 1))
    if single_frames.any():
        raise InputError(
            f"{volumes.clips['clip'][single_frames].iloc[0]} is a single image. A per-person "
            "baseline subtracts each recording's mean, so every such image would get the same "
            "score. Use video, or a model trained with au.per_person_baseline=false."
        )


def build_scoring_chunks(
    signature: Signature, outputs: Outputs, volumes: Volumes, subjects: Collection[str]
) -> WindowChunks:
    """Cover the labelled timesteps of `subjects`, or all of them for a per-person baseline."""
    if outputs.per_person_baseline:
        volumes = replace(volumes, targets=np.zeros_like(volumes.targets))
    return volumes.build_chunks(subjects, CHUNK_LENGTH if signature.is_temporal else 1)


def read_images(
    volumes: Volumes, images: StoredInput, clip_indices: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the image of each pair of an index into `volumes.clips` and a row of its entry."""
    pairs = zip(volumes.clips["clip"].array[clip_indices], rows, strict=True)
    return np.concatenate(
        [
            images.read_images(clip, np.array([row for _, row in clip_pairs]))
            for clip, clip_pairs in groupby(pairs, key=lambda pair: pair[0])
        ]
    )


def read_first_crops(volumes: Volumes, crops: StoredClips, chunks: WindowChunks) -> np.ndarray:
    """Return (chunks, size, size, 3), the crop at the start of each chunk."""
    clip_indices = volumes.segments[chunks.segment, 0]
    return read_images(volumes, StoredInput([crops]), clip_indices, volumes.source[chunks.start])


def compute_raw_outputs(
    runtime: Runtime,
    volumes: Volumes,
    inputs: Sequence[StoredInput],
    chunks: WindowChunks,
    features: Sequence[StoredClips] = (),
) -> np.ndarray:
    """Return (timesteps, outputs) for the timesteps that `chunks` cover, and NaN elsewhere.

    Features are extracted from `inputs` batch by batch, unless stored `features` are given.
    """
    signature, clip_indices = runtime.signature, volumes.segments[chunks.segment, 0]
    timesteps, clip_names = volumes.get_timesteps(chunks), volumes.clips["clip"].array
    rows = volumes.get_rows(chunks, *signature.head_context, signature.pads_with_black)
    batch_size = 1 if signature.is_temporal else BATCH_SIZE

    def get_features(pairs: np.ndarray) -> np.ndarray:
        if not features:
            return runtime.extract_features([read_images(volumes, i, *pairs) for i in inputs])
        stored = [
            [read_rows(stream.entries[clip_names[index]])[row] for index, row in pairs.T]
            for stream in features
        ]
        return np.hstack(stored, dtype=np.float32)

    def score_batch(start: int) -> tuple[np.ndarray, np.ndarray]:
        batch = slice(start, start + batch_size)
        pairs = np.stack(np.broadcast_arrays(clip_indices[batch, None], rows[batch])).reshape(2, -1)
        unique_pairs, inverse = np.unique(pairs, axis=1, return_inverse=True)
        is_scored = timesteps[batch].ravel() != NO_TIMESTEP
        outputs = runtime.head(get_features(unique_pairs)[inverse.ravel()])
        return timesteps[batch].ravel()[is_scored], outputs[is_scored]

    raw = np.full((len(volumes.targets), runtime.output_count), np.nan, np.float32)
    starts, thread_count = (
        range(0, len(chunks), batch_size),
        1 if runtime.on_gpu else get_core_count(),
    )
    with show_progress("Scoring", int((timesteps != NO_TIMESTEP).sum()), "faces") as advance:
        for indices, outputs in map_in_threads(score_batch, starts, thread_count):
            raw[indices] = outputs
            advance(len(indices))
    return raw


def postprocess_volumes(outputs: Outputs, volumes: Volumes, raw: np.ndarray) -> np.ndarray:
    """Apply `Outputs.postprocess_outputs` to each clip's scored timesteps."""
    scored = np.flatnonzero(~np.isnan(raw[:, 0]))
    groups = [scored]
    if outputs.per_person_baseline:
        clips = volumes.segments[np.searchsorted(volumes.segments[:, 2], scored, "right"), 0]
        groups = np.split(scored, np.flatnonzero(np.diff(clips)) + 1)
    result = raw.copy()
    for timesteps in groups:
        result[timesteps] = outputs.postprocess_outputs(raw[timesteps])
    return result


def score_volumes(
    model: Model, corpus: Corpus, volumes: Volumes, crops: StoredClips, store: Store
) -> np.ndarray:
    """Return (timesteps, outputs): log-odds, then intensities, and NaN without a label."""
    signature, card, subjects = model.signature, model.card, set(volumes.clips["subject"])
    check_baseline_clips(card.outputs, volumes, crops, subjects)
    inputs = store_inputs(signature, corpus, crops, card.frame_rate, store)
    features = (
        _store_model_features(model, inputs, crops, store) if signature.has_frozen_stages else ()
    )
    chunks = build_scoring_chunks(signature, card.outputs, volumes, subjects)
    raw = compute_raw_outputs(model.runtime, volumes, inputs, chunks, features)
    return postprocess_volumes(card.outputs, volumes, raw)


def _store_model_features(
    model: Model, inputs: Sequence[StoredInput], crops: StoredClips, store: Store
) -> list[StoredClips]:
    """Extract features once a frame, as training did. 3D stages need that to read whole clips."""
    signature, runtime, streams = model.signature, model.runtime, []
    settings = signature.feature_context, signature.pads_with_black, runtime.on_gpu
    for index, (name, images) in enumerate(zip(signature.inputs, inputs, strict=True)):
        extract = runtime.extractors[index]
        width = extract(np.zeros((1, *signature.get_input_shape(name)), np.uint8)).shape[1]
        extractor = FeatureExtractor(
            model.fingerprint, partial(runtime.extractors.__getitem__, index), *settings
        )
        rate = model.card.frame_rate
        streams.append(store_features(name, images, crops, rate, extractor, width, store))
    return streams
