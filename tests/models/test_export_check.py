"""Exported graphs and backbone stages reproduce the networks that they come from."""

import numpy as np
import onnx
import pytest
import timm
import torch
from torch import nn

from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.deep_svm.network import LayerFeatures
from fera_pipeline.experiments.deep_svm.settings import FeatureSettings
from fera_pipeline.models.compiling import compile_face_network, generate_calibration_images
from fera_pipeline.models.directory import FRAMES
from fera_pipeline.models.export_check import compute_graph_outputs
from fera_pipeline.models.face_network import FaceNetwork, FrameNetwork

CROPS = generate_calibration_images((16, 16, 3))


def build_network(outlier=0.0, readout=None):
    """Return a one-layer network. Its unused first channel has the bias `outlier`."""
    torch.manual_seed(0)
    convolution, head = nn.Conv2d(1, 4, 8, stride=8), nn.Linear(16, 1)
    convolution.bias.data[0], head.weight.data[:, :4] = outlier, 0
    frames = FrameNetwork(convolution, readout or nn.Flatten(), 16, colour=False, normalise=True)
    return FaceNetwork(frames, head).eval()


@pytest.mark.parametrize(("outlier", "expected"), [(0, "int8"), (1000, "float32")])
def test_int8_is_used_only_if_it_keeps_the_outputs(tmp_path, outlier, expected):
    network = build_network(outlier)
    assert compile_face_network(network, "int8", CROPS[:16], tmp_path, CROPS[16:]) == expected
    operators = {node.op_type for node in onnx.load(tmp_path / FRAMES).graph.node}
    assert ("QuantizeLinear" in operators) == (expected == "int8")
    logits = network([torch.from_numpy(CROPS)[None]])[0].detach()
    np.testing.assert_allclose(compute_graph_outputs(tmp_path, (0, 0), CROPS), logits, atol=0.05)


class UntraceableReadout(nn.Module):
    """Tracing records the scale of the two example crops as a constant."""

    def forward(self, maps):
        return maps.flatten(1) * len(maps.tolist())


def test_a_graph_that_differs_in_float32_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not reproduce the network"):
        compile_face_network(
            build_network(readout=UntraceableReadout()), "float32", CROPS, tmp_path
        )


def test_the_svm_pools_swins_positions_and_keeps_its_channels(monkeypatch):
    def create_network(name, channels, pretrained, **options):
        return timm.create_model(name, depths=(1, 1, 1, 1), **options)

    monkeypatch.setattr(
        "fera_pipeline.experiments.deep_svm.network.create_timm_model", create_network
    )
    settings = FeatureSettings(backbone="swin_tiny_patch4_window7_224.ms_in1k", layers=[3])
    rows = LayerFeatures(settings)(torch.zeros(1, 48, 48, 3, dtype=torch.uint8))
    assert rows.shape == (1, 384 * 5 * 5)
