"""What a GPU needs of every network and step. Most of it is checked without one."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fera_pipeline.core import devices
from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.au.network import build_au_network
from fera_pipeline.experiments.au.settings import AuConfig
from fera_pipeline.experiments.bundled.networks import build_student, build_teacher
from fera_pipeline.experiments.bundled.settings import BundledSettings
from fera_pipeline.experiments.bundled.targets import SoftTargets
from fera_pipeline.experiments.deep_svm.network import SvmHead
from fera_pipeline.experiments.emote.network import build_emote_network
from fera_pipeline.experiments.emote.settings import EmoteConfig
from fera_pipeline.experiments.expression.network import build_expression_network
from fera_pipeline.experiments.expression.settings import ExpressionConfig
from fera_pipeline.experiments.guided_stn.network import build_stn_network
from fera_pipeline.experiments.guided_stn.settings import StnConfig
from fera_pipeline.experiments.shallow_deep import networks as study
from fera_pipeline.models.augmentation import Augmentation
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.config import AugmentationSettings
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.network import Network
from fera_pipeline.training.distributed import ProcessGroup
from fera_pipeline.training.losses import MultiClass, MultiLabel, MultiLabelSoftmax
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.training.step import Step
from tests.support import TINY_BACKBONE, make_tiny_config

LABELS = ["AU01", "AU02", "AU04"]
NO_TARGETS = np.empty(0)
CPU = torch.device("cpu")
FACE, BODY = {"size": 48}, {"backbone": TINY_BACKBONE}


class HostOperandCheck(TorchDispatchMode):
    """Fails on an operation that would copy from the host, or that Apple's GPU lacks."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        for operand in tree_leaves((args, kwargs)):
            if isinstance(operand, torch.Tensor) and operand.ndim:
                assert operand.is_meta, f"{operation} has a CPU operand"
                assert operand.dtype != torch.float64, f"{operation} has a float64 operand"
        return operation(*args, **(kwargs or {}))


class ListIndexCheck(TorchFunctionMode):
    """Fails on a list as an index. That is copied from the host too, but before dispatch."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.__getitem__:
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            assert not any(isinstance(index, list) for index in indices), "an index is a list"
        return function(*args, **(kwargs or {}))


def build_thesis_case(family, **model):
    config = make_tiny_config(family, **model)
    backbones = [Backbone(config, stream) for stream in config.streams]
    shapes = [(backbone.row_width,) for backbone in backbones]
    return Network(config, backbones, 3), shapes, MultiLabel(NO_TARGETS, torch.ones(2, 3)), 3


def build_face_case(network, objective=None, target_count=3):
    objective = objective or MultiClass(NO_TARGETS, 0.1, torch.ones(3))
    return network, [(48, 48, 3)], objective, target_count


CASES = {
    "cnn": lambda: build_thesis_case("cnn", trainable_stages=2),
    "lstm": lambda: build_thesis_case("lstm", fusion="two_stream"),
    "plain_lstm": lambda: build_thesis_case("lstm", recurrence="lstm"),
    "convlstm": lambda: build_thesis_case("lstm", recurrence="convlstm"),
    "i3d": lambda: build_thesis_case("i3d"),
    "au": lambda: build_face_case(
        build_au_network(
            AuConfig(face=FACE, window={"length": 5}, model=BODY), LABELS, LABELS[1:], False
        ),
        MultiLabel(NO_TARGETS, torch.ones(2, 3)),
        5,
    ),
    "emote": lambda: build_face_case(
        build_emote_network(EmoteConfig(face=FACE), 3, 0), MultiLabelSoftmax(NO_TARGETS)
    ),
    "expression": lambda: build_face_case(
        build_expression_network(ExpressionConfig(face=FACE, model=BODY), 3, False)
    ),
    "study_cnn": lambda: build_face_case(study.build_cnn(torch.rand(4, 1, 48, 48), 3)),
    "study_shallow": lambda: build_face_case(
        study.build_shallow_network(study.Projection(torch.rand(48 * 48, 8), True), 4, 3)
    ),
    **{
        f"stn_{model}": lambda model=model: build_face_case(
            build_stn_network(StnConfig(model=model), 3)
        )
        for model in ("cnn", "baseline", "binary_v2", "dilated")
    },
    "bundled_teacher": lambda: build_face_case(
        build_teacher(TINY_BACKBONE, 48), SoftTargets(NO_TARGETS), 47
    ),
    "bundled_student": lambda: build_face_case(
        build_student(BundledSettings(backbone=TINY_BACKBONE, crop_size=48), False),
        SoftTargets(NO_TARGETS),
        47,
    ),
}


def prepare_case(name, device):
    """The network on `device`, one batch's streams and targets, and the objective."""
    torch.manual_seed(0)
    network, shapes, objective, target_count = CASES[name]()
    streams = [255 * torch.rand(4, sum(network.temporal_context) + 1, *shape) for shape in shapes]
    if isinstance(network, FaceNetwork):
        network.mirror = list(range(network.eval()(streams).shape[-1]))
        network.augmentation = Augmentation(AugmentationSettings(cover=0.5, degrade=0.5))
    targets = torch.eye(target_count)[torch.arange(4) % target_count][:, None]
    streams = [stream.to(device) for stream in streams]
    return network.to(device).train(), streams, targets.to(device), objective


@pytest.mark.parametrize("name", CASES)
def test_a_training_step_uses_no_host_tensor(name, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())  # meta has none
    network, streams, targets, objective = prepare_case(name, "meta")
    # The objective moves its class weights at its first call, and never again.
    objective.compute_loss(network(streams), targets)
    with HostOperandCheck(), ListIndexCheck():
        objective.compute_loss(network(streams), targets).backward()
    assert any(parameter.grad is not None for parameter in network.parameters())


def test_the_checks_find_host_data():
    with pytest.raises(AssertionError, match="CPU operand"), HostOperandCheck():
        torch.zeros(3).to("meta")
    with pytest.raises(AssertionError, match="is a list"), ListIndexCheck():
        torch.zeros(3, device="meta")[[0, 2]]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_svm_head_takes_runs_on_any_device(kernel):
    head = SvmHead(
        "one_against_one", kernel, 3, torch.rand(5, 4), torch.rand(5, 3).double(), torch.rand(3)
    )
    rows = torch.rand(2, 6, 4)
    torch.testing.assert_close(head(rows), torch.stack([head(run) for run in rows]))
    assert head.to("meta")(rows.to("meta")).shape == (2, 6, 3)


def test_a_bfloat16_checkpoint_resumes_with_loss_scaling(monkeypatch):
    def build_step(dtype):
        monkeypatch.setattr("fera_pipeline.training.step.get_autocast_dtype", lambda _: dtype)
        network, _, _, objective = prepare_case("study_shallow", "cpu")
        return network, Step(network, objective, TrainingSettings(), CPU, ProcessGroup())

    saved_network, saved_step = build_step(torch.bfloat16)
    nn.init.ones_(saved_network.head[0].weight)
    network, step = build_step(torch.float16)
    step.load_state_dict(saved_step.state_dict())
    assert (network.head[0].weight == 1).all()


def test_auto_does_not_choose_apples_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [devices.choose_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_a_gpu_that_runs_no_kernel_is_not_used(monkeypatch):
    def raise_kernel_error(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    assert devices.choose_device("auto") == CPU
    with pytest.raises(InputError, match="no kernel image"):
        devices.choose_device("cuda")


def test_the_contiguous_layout_reaches_every_convolution():
    network, streams, _, _ = prepare_case("expression", "cpu")
    expected, layouts = network.eval()(streams), []
    devices.use_contiguous_layout(network)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(
                lambda conv, inputs, _: layouts.extend(
                    tensor.is_contiguous() for tensor in (inputs[0], conv.weight)
                )
            )
    torch.testing.assert_close(network(streams), expected, rtol=1e-3, atol=1e-3)
    assert set(layouts) == {True}
