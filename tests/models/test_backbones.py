"""Any timm network serves as a backbone, with its own weights or a user's."""

import copy
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from fera_pipeline import analyze
from fera_pipeline.core.cache import compute_fingerprint
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import merge_settings
from fera_pipeline.evaluation.evaluator import evaluate_folds
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.saved_model import evaluate_saved_model
from fera_pipeline.experiments.registry import MODEL_FAMILIES
from fera_pipeline.inference.export import export_model
from fera_pipeline.models.backbone import create_stages, create_timm_model
from fera_pipeline.models.stages import cut_into_stages
from fera_pipeline.training.packaging import package_model
from tests.support import TINY_BACKBONE
from tests.training.support import NOISE_FOLD, create_corpus_trainer, write_noise_corpus

VIT, SWIN = "test_vit.r160_in1k", "swin_tiny_patch4_window7_224.ms_in1k"
CONVNEXT, DINOV2 = "test_convnext.r160_in1k", "vit_small_patch14_reg4_dinov2.lvd142m"
EVA = "eva02_tiny_patch14_224.mim_in22k"
HEAD = "tests.models.custom_head.AttentionHead"
SMALL_SIZES = {
    SWIN: {"embed_dim": 12, "depths": (1, 1, 1, 1), "num_heads": (1, 1, 1, 1)},
    DINOV2: {"embed_dim": 24, "depth": 4},
    EVA: {"embed_dim": 24, "depth": 1},
}


@pytest.fixture(autouse=True)
def small_networks(monkeypatch):
    create_model = timm.create_model

    def create_small_model(name, *args, **options):
        return create_model(name, *args, **options, **SMALL_SIZES.get(name, {}))

    monkeypatch.setattr(timm, "create_model", create_small_model)


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "stage_count"), [(VIT, 3), (DINOV2, 4), (SWIN, 4), (CONVNEXT, 4), (EVA, 1)]
)
def test_the_stages_give_timm_s_last_feature_map(name, stage_count):
    options = {} if name == CONVNEXT else {"img_size": (224, 112)}
    network, images = create_timm_model(name, 3, False, **options), torch.randn(2, 3, 224, 112)
    is_normalised = name in (VIT, DINOV2, EVA)
    expected = network.forward_intermediates(images, norm=is_normalised, intermediates_only=True)
    stages, _ = cut_into_stages(copy.deepcopy(network), images[:1])
    assert len(stages) == stage_count
    torch.testing.assert_close(nn.Sequential(*stages)(images), expected[-1])


@torch.no_grad()
def test_a_network_that_does_more_than_call_its_layers_runs_whole(monkeypatch):
    forward = timm.models.ResNet.forward_features
    monkeypatch.setattr(
        timm.models.ResNet, "forward_features", lambda self, x: forward(self, x + 1)
    )
    network, (stage,), _ = create_stages(TINY_BACKBONE, (32, 32, 3), pretrained=True)
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(stage(images), network.forward_features(images))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_noise_corpus(tmp_path_factory.mktemp("noise"), AU12=range(0, 20, 2))


@pytest.mark.parametrize(
    ("name", "family", "settings"),
    [
        (VIT, "au", {"temporal_epochs": 1, "precision": "float32"}),
        (VIT, "lstm", {"model": {"trainable_stages": 1, "head": HEAD}}),
        (SWIN, "cnn", {"family": "cnn", "model": {"trainable_stages": 1}}),
        (CONVNEXT, "cnn", {"family": "cnn"}),
    ],
)
def test_a_backbone_is_trained_saved_evaluated_analysed_and_exported(
    name, family, settings, corpus, shared_store, tmp_path, monkeypatch
):
    monkeypatch.setattr("fera_pipeline.evaluation.saved_model.build_model_report", Mock())
    weights, directory = tmp_path / "random.safetensors", tmp_path / "model"
    save_file(timm.create_model(name, num_classes=0).state_dict(), weights)
    shared = {
        "face": {"size": 64, "method": "none"},
        "window": {"length": 3},
        "model": {"backbone": name, "weights": str(weights)},
        "training": {"epochs": 1, "batch_size": 64, "mixed_precision": False, "device": "cpu"},
    }
    recipe_class = MODEL_FAMILIES[family].recipe
    recipe = recipe_class(**merge_settings(recipe_class.select_shared_settings(shared), settings))
    trainer = create_corpus_trainer(recipe, corpus, shared_store)
    volumes, results = trainer.volumes, [trainer.train_fold(NOISE_FOLD, seed=0)]
    provenance = Provenance.from_corpus(corpus, trainer.crops, volumes, "by subject")
    evaluation = evaluate_folds("", provenance, volumes, results, None)
    directory.mkdir()
    package_model(corpus, recipe, volumes, results, evaluation, 0).write(directory)

    key = compute_fingerprint(*trainer.get_key_parts())
    save_file(timm.create_model(name, num_classes=0).state_dict(), weights)
    assert compute_fingerprint(*trainer.get_key_parts()) != key
    weights.unlink()  # the saved model must not need it

    expected = evaluation.test_rows["score"]
    assert expected.std() > 0
    rows = evaluate_saved_model(directory, corpus, tmp_path / "scores").test_rows
    np.testing.assert_allclose(rows["score"], expected, atol=1e-4)
    analysed = analyze(corpus.clips["media"].iloc[-1], directory, measures=False)
    np.testing.assert_allclose(analysed["AU12"], expected, atol=1e-3)
    files = export_model(directory, tmp_path / "onnx")["files"]
    assert files["model.onnx"]["largest_difference"] < 5e-3


@pytest.mark.parametrize("file_name", ["face.safetensors", "face.pth"])
def test_a_user_s_weights_are_loaded_at_another_size(tmp_path, file_name, capsys):
    state = timm.create_model(VIT, num_classes=7).state_dict()
    if file_name == "face.pth":
        wrapped = {f"module.backbone.{key}": tensor for key, tensor in state.items()}
        torch.save({"epoch": 3, "state_dict": wrapped}, tmp_path / file_name)
    else:
        save_file(state, tmp_path / file_name)
    network = create_timm_model(VIT, 1, True, str(tmp_path / file_name), img_size=64)
    assert network.blocks[2].mlp.fc1.weight.equal(state["blocks.2.mlp.fc1.weight"])
    grey_kernel = state["patch_embed.proj.weight"].sum(1, keepdim=True)
    np.testing.assert_allclose(network.patch_embed.proj.weight.detach(), grey_kernel, atol=1e-6)
    assert "head.weight" in capsys.readouterr().err


def test_weights_that_do_not_match_are_refused_by_key(tmp_path):
    state = timm.create_model(TINY_BACKBONE, num_classes=0).state_dict()
    state["renamed"], state["bn1.bias"] = state.pop("bn1.weight"), torch.zeros(3)
    save_file(state, tmp_path / "a.safetensors")
    message = r"Missing: bn1.weight\. Of another shape: bn1.bias \(3,\), not .* Unused: renamed"
    with pytest.raises(InputError, match=message):
        create_timm_model(TINY_BACKBONE, 3, True, str(tmp_path / "a.safetensors"))


def test_a_file_that_is_not_a_state_dict_is_refused(tmp_path):
    torch.save(nn.Linear(1, 1), tmp_path / "module.pt")
    (tmp_path / "text.pt").write_text("hello")
    for name, message in ("module.pt", "other than"), ("text.pt", "damaged"), ("no", "not a file"):
        with pytest.raises(InputError, match=message):
            create_timm_model(TINY_BACKBONE, 3, True, str(tmp_path / name))
