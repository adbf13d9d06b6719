import pytest
import timm
import torch
from torch import nn
from torch.nn import functional

from fera_pipeline.models.backbone import Backbone, FeatureMapShape
from fera_pipeline.models.config import ThesisConfig
from fera_pipeline.models.heads import LstmHead
from fera_pipeline.models.inflation import InflatedConv
from fera_pipeline.models.network import Network
from tests.support import TINY_WINDOW, make_tiny_config


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def draw_images(frames, size=64):
    return torch.randint(0, 256, (frames, size, size, 3), dtype=torch.uint8)


def extract_features(backbone, frames):
    with torch.no_grad():
        return backbone.trainable(backbone.frozen(frames))


@pytest.fixture
def random_weights(monkeypatch):
    """Every model of one name gets the same random weights, in which no residual branch is idle."""
    create = timm.create_model

    def create_seeded_model(name, *args, **kwargs):
        torch.manual_seed(0)
        options = {"zero_init_last": False} if "resnet" in name else {}
        return create(name, num_classes=0, **options).eval()

    monkeypatch.setattr(timm, "create_model", create_seeded_model)
    return create_seeded_model


@pytest.mark.parametrize("label_at", ["centre", "end"])
def test_inflated_resnet50_on_a_repeated_frame_equals_the_2d_network(random_weights, label_at):
    config = ThesisConfig(
        family="i3d", input="rgb", face={"size": 64}, window={"label_at": label_at}
    )
    backbone, frame = Backbone(config, "rgb", pretrained=False), draw_images(1)
    parts = [*backbone.frozen.modules(), *backbone.trainable.modules()]
    assert sum(isinstance(part, InflatedConv) for part in parts) == 7
    scaled = (frame - backbone.frozen.mean) / backbone.frozen.deviation
    flat = random_weights("resnet50.tv_in1k")(scaled.permute(0, 3, 1, 2))
    inflated = extract_features(backbone, frame.expand(15, -1, -1, -1))[:, -2048:]
    assert (inflated - flat).norm(dim=1).max() < 1e-4 * flat.norm()


@pytest.mark.parametrize("name", ["mobilenetv3_small_050.lamb_in1k", "densenet121.tv_in1k"])
@pytest.mark.parametrize("trainable", [0, 2])
def test_other_families_are_cut_without_changing_them(random_weights, name, trainable):
    model = {"backbone": name, "trainable_stages": trainable, "normalise": False, "detail_grid": 0}
    config, frames = ThesisConfig(family="cnn", input="rgb", model=model), draw_images(2, 112)
    network = random_weights(name)
    outputs = []
    last = network.get_submodule(network.feature_info[-1]["module"])
    last.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    network(frames.permute(0, 3, 1, 2) / 255)
    actual = extract_features(Backbone(config, "rgb", pretrained=False), frames)
    assert torch.allclose(actual, outputs[0].mean((2, 3)), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("causal", [False, True])
def test_the_inflated_layer_is_a_3d_convolution(causal):
    flat = nn.Conv2d(4, 6, 3, stride=2, padding=1, bias=False)
    layer, frames = InflatedConv(flat, causal), torch.randn(7, 4, 8, 8)
    assert torch.allclose(layer.compute_kernel(), flat.weight.expand(3, -1, -1, -1, -1) / 3)
    nn.init.normal_(layer.slope)
    nn.init.normal_(layer.bend)
    in_time = (2, 0) if causal else (1, 1)
    clip = functional.pad(frames.transpose(0, 1)[None], (0, 0, 0, 0, *in_time), "replicate")
    expected = functional.conv3d(
        clip, layer.compute_kernel().movedim(0, 2), None, (1, 2, 2), (0, 1, 1)
    )
    assert torch.allclose(layer(frames), expected[0].transpose(0, 1), atol=1e-4)


@pytest.mark.parametrize("label_at", ["centre", "end"])
def test_the_lstm_head_equals_torch_s_lstm_on_each_window(label_at):
    head = LstmHead(
        make_tiny_config(window={"label_at": label_at}), [FeatureMapShape(1, 1, 20)]
    ).eval()
    units = head.width // head.directions
    lstm = nn.LSTM(head.width, units, batch_first=True, bidirectional=label_at == "centre")
    for index, suffix in enumerate(["l0", "l0_reverse"][: head.directions]):
        getattr(lstm, f"weight_ih_{suffix}").data = head.input_weight[index].T
        getattr(lstm, f"weight_hh_{suffix}").data = head.state_weight[index].T
        getattr(lstm, f"bias_ih_{suffix}").data = head.bias[index, 0]
        getattr(lstm, f"bias_hh_{suffix}").data.zero_()
    frames = torch.randn(3, 5 + TINY_WINDOW - 1, 20)
    windows = head.project(frames).unfold(1, TINY_WINDOW, 1).transpose(2, 3).flatten(0, 1)
    expected = lstm(windows)[0][:, head.before].unflatten(0, (3, 5))
    assert torch.allclose(head(frames), expected, atol=1e-5)


@pytest.mark.parametrize("label_at", ["centre", "end"])
@pytest.mark.parametrize(
    ("family", "model"), [("lstm", {}), ("lstm", {"recurrence": "convlstm"}), ("i3d", {})]
)
def test_a_score_depends_on_its_window_and_nothing_else(family, model, label_at):
    config = make_tiny_config(family, window={"label_at": label_at}, **model)
    backbone = Backbone(config, "rgb")
    network = Network(config, [backbone], 1).eval()
    before, after = backbone.frozen_context
    frames = draw_images(2 * 30).float().requires_grad_()
    rows = backbone.frozen(frames).unflatten(0, (2, 30))[:, before : 30 - after]
    network([rows])[1, 4, 0].backward()
    read_frames = frames.grad.flatten(1).any(dim=1).nonzero().flatten()
    assert read_frames.tolist() == list(range(34, 34 + TINY_WINDOW))
    labelled = before + network.temporal_context[0]
    assert labelled == (TINY_WINDOW - 1 if label_at == "end" else TINY_WINDOW // 2)
