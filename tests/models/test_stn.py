"""The transformer, its masks, and the landmarks that they come from."""

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from fera_pipeline.core.cache import read_rows
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.sample.expressions import generate_expressions
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.experiments.guided_stn.network import Transformer, apply_masks
from fera_pipeline.experiments.guided_stn.settings import StnConfig
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.guides import store_guides
from fera_pipeline.store.track import Track
from fera_pipeline.vision.masks import FEATURES, JAW
from fera_pipeline.vision.settings import FaceSettings


def test_the_localisers_map_warps_the_image_and_not_the_mask():
    body = Transformer(StnConfig(face={"size": 48}, model="saliency"))
    guides = torch.rand(2, 3, 48, 48, generator=torch.Generator().manual_seed(0))
    grey = 2 * guides[:, :1] - 1
    torch.testing.assert_close(body.compute_stages(guides)[2], grey, atol=1e-4, rtol=0)
    affine = torch.tensor([[0.8, 0.1, 0.2], [-0.3, 0.7, -0.1]])
    body.localiser[-1].bias.data = affine.flatten()
    grid = functional.affine_grid(affine.expand(2, 2, 3), grey.shape, align_corners=False)
    localiser_input, _, warped = body.compute_stages(guides)
    expected = functional.grid_sample(grey, grid, align_corners=False)
    torch.testing.assert_close(warped, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(localiser_input, 2 * guides[:, 2:] - 1)


@pytest.mark.parametrize(
    ("model", "mask", "image", "fallback_mask"),
    [
        ("binary_v1", [1, 0, 0, 1], [0.8] * 4, 1),
        ("binary_v2", [1, 0, 0, 1], [0.8] * 4, 0.3),
        ("soft", [1, 0.5, 0.5, 1], [0.8] * 4, 1),
        ("dilated", [1, 1, 0, 0], [0.8] * 4, 1),
        ("saliency", [0.3] * 4, [0.8] * 4, 0.3),
        ("patches", [1, 0, 0, 1], [0.8, 0, 0, 0], 1),
        ("weighted", [1, 0, 0, 1], [0.8, 0.4, 0.4, 0.8], 1),
    ],
)
def test_each_strategy_on_a_feature_two_plain_pixels_and_the_jaw(model, mask, image, fallback_mask):
    guides = torch.tensor([0.8, 0, 0.3])[:, None, None].repeat(2, 1, 1, 4)
    guides[0, 1, 0] = torch.tensor([FEATURES, 0, 0, JAW]) / 255
    masks, images = apply_masks(model, guides)
    np.testing.assert_allclose(masks[:, 0, 0], [mask, [fallback_mask] * 4])
    np.testing.assert_allclose(images[:, 0, 0], [image, [0.8] * 4])


@pytest.mark.parametrize("method", ["foreground", "none"])
def test_a_corpus_s_landmarks_are_mapped_into_the_crop(tmp_path, store, method):
    root = generate_expressions(tmp_path / "faces", 1)
    corpus = read_corpus(CorpusSettings(format="ck_plus", root=str(root), landmarks=True))
    crops = store_crops(corpus, FaceSettings(size=96, method=method), store)
    clip = corpus.clips["clip"].iloc[0]
    regions = read_rows(store_guides(corpus, crops, True, store).entries[clip])[0, ..., 1]
    centres = cv2.connectedComponentsWithStats((regions == FEATURES).astype("u1"))[3]
    points = np.loadtxt(min(root.glob("Landmarks/*/*/*")))
    in_frame = cv2.transform(centres[None, 1:], Track.read_entry(crops.entries[clip]).to_frame[0])[
        0
    ]
    assert np.linalg.norm(in_frame - points[48:60].mean(0), axis=1).min() < 1.5
