"""Refitting the student's expression layer, so that sharpness does not read as `neutral`.

Every labelled face that is sharper than FER-2013's is labelled `neutral`, which is a shortcut.
So each other sharp face takes the student's own answer for it at FER-2013's resolution.
"""

import tempfile
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.core.cache import read_rows
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.onnx_sessions import create_session
from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.corpora.formats.fer2013 import IMAGE_SIZE
from fera_pipeline.experiments.bundled.faces import FaceSet
from fera_pipeline.experiments.bundled.targets import EXPRESSION, build_targets
from fera_pipeline.models.compiling import export_graph
from fera_pipeline.models.directory import FRAMES
from fera_pipeline.models.face_network import FaceNetwork

BLOCK_SIZE = 16
ITERATIONS = 100
DRIFT_PENALTY = 1e-3  # on the squared change of the weights


def refit_expression_head(student: FaceNetwork, faces: FaceSet) -> None:
    """Change the layer in place, from the training faces. The backbone and AUs stay as they are."""
    table = faces.table[(faces.table["split"] == "train") & faces.table["has_face"]]
    targets = torch.from_numpy(build_targets(table)[:, EXPRESSION])
    is_unlabelled, crops = (targets[:, 0] == UNKNOWN).numpy(), read_rows(faces.entry)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, FRAMES)
        export_graph(student.frames, {"images": torch.tensor(crops[:2])}, "rows", path)
        graph = create_session(path)

    def extract_features(rows: np.ndarray, is_reduced: bool) -> Tensor:
        def run_block(block: tuple[int, ...]) -> np.ndarray:
            images = [_reduce_resolution(crops[row]) if is_reduced else crops[row] for row in block]
            return graph.run(None, {"images": np.stack(images)})[0]

        blocks = map_in_threads(run_block, batched(rows, BLOCK_SIZE, strict=False))
        return torch.from_numpy(np.concatenate(list(blocks)))

    layer = student.get_submodule("head.expression.1")
    assert isinstance(layer, nn.Linear)
    rows, initial_weight = table.index.to_numpy(), layer.weight.detach().clone()
    if is_unlabelled.any():
        with torch.no_grad():
            targets[is_unlabelled] = layer(extract_features(rows[is_unlabelled], True)).softmax(1)
    features = extract_features(rows, False)
    optimiser = torch.optim.LBFGS(
        layer.parameters(), max_iter=ITERATIONS, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimiser.zero_grad()
        drift = (layer.weight - initial_weight).square().sum()
        loss = functional.cross_entropy(layer(features), targets) + DRIFT_PENALTY * drift
        loss.backward()
        return loss

    optimiser.step(compute_loss)


def _reduce_resolution(crop: np.ndarray) -> np.ndarray:
    small = cv2.resize(crop, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, crop.shape[:2], interpolation=cv2.INTER_AREA)
