"""Each label's most confident errors, as face crops with occlusion saliency."""

from collections.abc import Mapping, Sequence
from itertools import product

import cv2
import numpy as np
import pandas as pd

from fera_pipeline.core.cache import Store, StoredClips
from fera_pipeline.core.workers import show_progress
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.models.inputs import store_inputs
from fera_pipeline.models.model import Model
from fera_pipeline.models.scoring import read_first_crops
from fera_pipeline.reporting.report import Report
from fera_pipeline.store.volumes import Volumes, WindowChunks

GRID_SIZE = 6
PICTURE_SIZE = 128
EXPLANATION = (
    "These are the test frames with the most confident wrong scores, at most one from a clip. "
    "Beside each crop, yellow marks the cells that support the wrong score: covering one moves "
    "the score toward the label. Each map has its own scale."
)


def add_worst_errors(
    report: Report,
    test_rows: pd.DataFrame,
    models: Mapping[int, Model],
    corpus: Corpus,
    volumes: Volumes,
    crops: StoredClips,
    store: Store,
    count: int,
) -> None:
    """Add up to `count` false positives and as many false negatives for each label.

    Args:
        models: by fold, the model that scored that fold's `test_rows`.
    """
    errors = select_worst_errors(test_rows, count)
    signature = next(iter(models.values())).signature
    inputs = store_inputs(signature, corpus, crops, volumes.frame_rate, store)
    report.add_heading("Worst errors")
    report.add_paragraph(
        EXPLANATION if len(errors) else "No test frame with a face is misclassified."
    )
    with show_progress("Saliency", len(errors), "faces") as advance:
        for (label, truth), rows in errors.groupby(["label", "truth"], observed=True):
            jpegs = {}
            for clip, frame, fold, score in rows[["clip", "frame", "fold", "score"]].to_numpy():
                chunk, model = _locate_frame(volumes, clip, frame), models[fold]
                window = volumes.get_rows(
                    chunk, *model.temporal_context, signature.pads_with_black
                )[0]
                images = [stored.read_images(clip, window) for stored in inputs]
                saliency = compute_saliency(model, images)[..., model.card.labels.index(label)]
                crop = read_first_crops(volumes, crops, chunk)[0]
                caption = f"{clip}, frame {frame}: {score:.2f}"
                jpegs[caption] = _render_saliency(crop, -saliency if truth else saliency)
                advance(1)
            report.add_images(f"{label}: false {'negatives' if truth else 'positives'}.", jpegs)


def select_worst_errors(test_rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """Neighbouring frames look alike, so a clip gives at most one error of each kind."""
    errors = test_rows[test_rows["predicted"] != test_rows["truth"]].dropna(subset="score")
    errors = errors.assign(error=(errors["score"] - errors["truth"]).abs())
    errors = errors.sort_values("error", ascending=False, kind="stable")
    errors = errors.drop_duplicates(["label", "truth", "clip"])
    return errors.groupby(["label", "truth"], observed=True).head(count)


def compute_saliency(model: Model, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """Return (rows, columns, outputs): the drop in log-odds when a cell of the crop is covered.

    Unlike a gradient, this needs only the ONNX graphs, so it serves every model.

    Args:
        inputs: the images of one window. Only those of the scored frame are covered.
    """
    signature, index = model.signature, model.temporal_context[0]
    size, features = signature.face.size, model.extract_features(inputs)
    cell_indices = np.arange(size) * GRID_SIZE // size
    raw = [model.run_head(features)]
    for row, column in product(range(GRID_SIZE), repeat=2):
        mask = np.outer(cell_indices == row, cell_indices == column)
        covered = [images.copy() for images in inputs]
        for images in covered:
            image = images[index]
            image[np.tile(mask, (len(image) // size, 1))] = image.mean(axis=(0, 1))
        if any(signature.feature_context):
            features = model.extract_features(covered)
        else:
            features[index] = model.extract_features([images[[index]] for images in covered])[0]
        raw.append(model.run_head(features))
    log_odds = model.card.outputs.postprocess_outputs(np.concatenate(raw))
    return (log_odds[0] - log_odds[1:]).reshape(GRID_SIZE, GRID_SIZE, -1)


def _locate_frame(volumes: Volumes, clip: str, frame: int) -> WindowChunks:
    clip_indices, frames, timesteps = volumes.frames.T
    is_match = (clip_indices == volumes.clips["clip"].tolist().index(clip)) & (frames == frame)
    start = timesteps[is_match]
    return WindowChunks(np.searchsorted(volumes.segments[:, 2], start, side="right"), start, 1)


def _render_saliency(crop: np.ndarray, saliency: np.ndarray) -> bytes:
    """Return a JPEG of the RGB `crop`, beside a copy under the positive part of `saliency`."""
    shape = PICTURE_SIZE, PICTURE_SIZE
    image = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), shape)
    levels = 255 * saliency.clip(min=0) / max(saliency.max(), 1e-6)
    colours = cv2.applyColorMap(cv2.resize(levels.astype(np.uint8), shape), cv2.COLORMAP_INFERNO)
    overlay = cv2.addWeighted(image, 0.45, colours, 0.55, 0)
    return cv2.imencode(".jpg", np.hstack([image, overlay]))[1].tobytes()
