"""A model as one ONNX graph from crops to probabilities, in float32 and in int8."""

from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from pydantic_core import to_json

from fera_pipeline.core.atomic import check_new_directory, write_directory
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.onnx_sessions import create_session
from fera_pipeline.corpora.sample.generate import generate_frames
from fera_pipeline.inference import graphs
from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.inference.export_steps import describe_sequence, list_preprocessing_steps
from fera_pipeline.models.int8_weights import round_weights
from fera_pipeline.models.model import Model
from fera_pipeline.models.signature import GUIDE_INPUTS
from fera_pipeline.vision.media import Video

CHECKED_FRAME_COUNT = 32
MAX_MEAN_DIFFERENCE = 0.05
FILE_NAMES = {"float32": "model.onnx", "int8": "model.int8.onnx"}

Feeds = dict[str, np.ndarray]
"""(frames, height, width, channels) uint8 images, by the exported graph's input names."""


def export_model(
    name: Path | str, output_directory: Path, check_on: Path | None = None
) -> dict[str, Any]:
    """Write both graphs and `export.json` to a new directory, and return that description.

    Each graph is compared with the model on the video `check_on`, by default on drawn faces.
    """
    check_new_directory(output_directory)
    model = Model(name, "cpu")
    # The graph of a model with frozen stages takes one window, and any other a whole sequence.
    window_length = sum(model.temporal_context) + 1 if model.signature.has_frozen_stages else None
    feeds = _read_feeds(model, check_on)
    joined = _join_graphs(model, feeds, window_length)
    rows = model.extract_features(list(feeds.values()))
    rows = rows if window_length else np.pad(rows, [model.temporal_context, (0, 0)], "edge")
    expected = model.postprocess_outputs(model.run_head(rows)).probabilities
    float_graph, is_quantised = graphs.convert_to_float(joined), graphs.is_quantised(joined)
    variants = {
        "float32": float_graph,
        "int8": joined if is_quantised else round_weights(float_graph),
    }
    description = _describe_export(model, feeds, window_length)
    description["same_as_analyze"] = FILE_NAMES["int8" if is_quantised else "float32"]
    description["checked_on"] = check_on.name if check_on else "drawn faces"
    with write_directory(output_directory) as directory:
        for precision, graph in variants.items():
            onnx.save(graph, path := directory / FILE_NAMES[precision])
            errors = np.abs(_run_exported_graph(path, feeds, window_length) - expected)
            if not errors.mean() <= MAX_MEAN_DIFFERENCE:
                raise InputError(
                    f"The {precision} graph of {name} deviates by {errors.mean():.3f} on average, "
                    "so nothing was written. Try real faces with --check-on VIDEO, or train with "
                    "model.precision=float32."
                )
            description["files"][path.name] = {
                "bytes": path.stat().st_size,
                "mean_difference": float(errors.mean()),
                "largest_difference": float(errors.max()),
            }
        (directory / "export.json").write_bytes(to_json(description, indent=2))
    return description


def _read_feeds(model: Model, video: Path | None) -> Feeds:
    """Return the inputs for the first frames of the first face."""
    signature, context_length = model.signature, sum(model.temporal_context)
    frame_count = CHECKED_FRAME_COUNT + context_length
    estimators = EstimatorSet(model, None if video else "foreground", measures=False)
    frames = Video(video).read_frames() if video else generate_frames(frame_count)
    frames, probe = tee(frame for frame in frames if frame.image is not None)
    images = (frame.image for frame in probe if frame.image is not None)
    method = next(map(estimators.select_face_method, images), "none")
    del probe  # `tee` would keep every frame for it
    all_crops = estimators.create_tracker(method).crop_person(frames, 0, signature.face)
    crops = list(islice((crop for crop in all_crops if crop.image is not None), frame_count))
    if len(crops) <= context_length:
        raise InputError(f"{video} shows a face in too few frames. Give another to --check-on.")
    inputs = zip(*map(model.preprocess_inputs, crops, [None, *crops], strict=False), strict=True)
    names = ["rgb" if name in GUIDE_INPUTS else name for name in signature.inputs]
    return dict(zip(names, map(np.stack, inputs), strict=True))


def _run_exported_graph(path: Path, feeds: Feeds, window_length: int | None) -> np.ndarray:
    session, frame_count = create_session(path), len(next(iter(feeds.values())))
    length = window_length or frame_count
    calls = (
        {name: images[start : start + length] for name, images in feeds.items()}
        for start in range(frame_count - length + 1)
    )
    return np.concatenate([session.run(["probabilities"], call)[0] for call in calls])


def _join_graphs(model: Model, feeds: Feeds, window_length: int | None) -> onnx.ModelProto:
    *extractors, head = model.load_graphs()
    builder, (before, after) = graphs.GraphBuilder(head), model.signature.feature_context
    features = []
    for extractor, (name, images) in zip(extractors, feeds.items(), strict=True):
        graph_input = builder.add_input(name, [window_length or "frames", *images.shape[1:]])
        rows = builder.add_graph(extractor, graph_input)
        features.append(builder.add_slice(rows, before, -after, 0) if before else rows)
    rows = builder.add_node("Concat", *features, axis=1)
    if not window_length and any(model.temporal_context):
        rows = builder.add_edge_padding(rows, *model.temporal_context)
    return builder.build_model(
        builder.add_graph(head, rows), model.card.outputs, len(model.card.labels)
    )


def _describe_export(model: Model, feeds: Feeds, window_length: int | None) -> dict[str, Any]:
    card, signature, (before, after) = model.card, model.signature, model.temporal_context
    return {
        "format_version": 2,
        "model": signature.title,
        "inputs": {
            name: [window_length or "frames", *images.shape[1:]] for name, images in feeds.items()
        },
        "input_type": "uint8",
        "preprocessing": " ".join(list_preprocessing_steps(signature)),
        "sequence": describe_sequence(signature, card.outputs, window_length),
        "frames_before": before if window_length else 0,
        "frames_after": after if window_length else 0,
        "context_before": before,
        "context_after": after,
        "frame_rate": card.frame_rate if signature.reads_other_frames else None,
        "labels": card.labels,
        "intensities": card.outputs.intensities,
        "thresholds": card.thresholds or "the highest probability is the answer",
        "needs_whole_recording": card.outputs.per_person_baseline,
        "design": card.design,
        "trained_on": card.corpus,
        "notices": card.notices,
        "files": {},
    }
