import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from fera_pipeline.core.label_names import get_mirrored_indices
from fera_pipeline.experiments.au.network import build_au_network, inherit_weights
from fera_pipeline.experiments.au.settings import AuConfig
from fera_pipeline.experiments.emote import network as emote_network
from fera_pipeline.experiments.emote.settings import EmoteConfig
from fera_pipeline.experiments.emote.training import MIRROR_ONLY
from fera_pipeline.models.augmentation import Augmentation
from fera_pipeline.models.config import AugmentationSettings
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.models.weights import load_weights
from tests.models.support import write_au_model
from tests.support import TINY_BACKBONE, make_texture


def build_tiny_au(labels, label_at="centre", **model):
    window = {"length": 5, "label_at": label_at}
    config = AuConfig(face={"size": 48}, window=window, model={"backbone": TINY_BACKBONE, **model})
    return build_au_network(config, labels, [], pretrained=True).eval()


def draw_faces(runs, frames):
    images = [make_texture(48, seed) for seed in range(runs * frames)]
    return torch.tensor(np.array(images)).float().unflatten(0, (runs, frames))


def test_emote_has_the_published_layers():
    network = emote_network.build_emote_network(EmoteConfig(face={"size": 96}, kernel=8), 12, 0)
    shapes = [tuple(weight.shape) for weight in network.parameters() if weight.ndim > 1]
    assert shapes == [(70, 1, 8, 8), (10, 70, 8, 8), (500, 5760), (100, 500), (12, 100)]
    kept = emote_network.HalfDropout()(torch.ones(4, 70, 21, 21))
    assert kept.unique().tolist() == [0, 2]
    assert kept.mean() == pytest.approx(1, abs=0.02)


def test_emote_s_qda_is_scikit_learn_s(monkeypatch):
    monkeypatch.setattr(emote_network, "RIDGE", 1e-9)
    torch.manual_seed(0)
    head, rows = emote_network.EmoteHead(5, 1), torch.randn(4000, 100)
    targets = (rows[:, :5] > 0.5).numpy().astype(np.int8)
    targets[:50, 1] = -1
    levels = np.where(targets[:, 1:2] < 0, -1, 2 + rows[:, :1].numpy() / 4)
    head.fit_qda(rows, targets, levels)
    with torch.no_grad():
        outputs, finished = head.compute_outputs(rows), head(rows)
        odds = head.compute_log_odds(outputs)[:, 1]
    plain = QuadraticDiscriminantAnalysis().fit(outputs[50:], targets[50:, 1])
    np.testing.assert_allclose(odds, plain.decision_function(outputs), atol=0.02)
    assert ((finished[:, 1] > 0) == (odds > 0)).all()
    np.testing.assert_allclose(finished[:, 5], 2 + rows[:, 0] / 4, atol=1e-3)


def test_brightness_changes_nothing_unless_it_is_left_raw():
    for normalise in (True, False):
        config = EmoteConfig(face={"size": 48}, normalise_brightness=normalise)
        frames = emote_network.build_emote_network(config, 1, 0).eval().frames
        bright, dark = frames(draw_faces(1, 1)[0]), frames(0.6 * draw_faces(1, 1)[0])
        assert ((bright - dark).norm() < 0.01 * bright.norm()) == normalise


def test_mirroring_swaps_one_sided_labels():
    assert get_mirrored_indices(["AU12L", "AU04", "AU12R"], ["AU12R", "AU12L"]) == [2, 1, 0, 4, 3]
    assert get_mirrored_indices(["AU51", "AU52", "relaxed"]) == [1, 0, 2]
    assert get_mirrored_indices(["AU12L", "AU12"]) is None

    labels = ["AU12L", "AU12R"]
    network, image = build_tiny_au(labels, temporal=False), draw_faces(1, 1)
    plain, mirrored = network([image])[0, 0], network([image.flip(3)])[0, 0]
    network.augmentation, network.mirror = Augmentation(MIRROR_ONLY), get_mirrored_indices(labels)
    network.training = True  # but not its layers, which would drop out
    torch.manual_seed(0)
    actual = network([image.expand(16, -1, -1, -1, -1)])[:, 0]
    is_plain, is_swapped = (
        (actual - row).abs().amax(1) < 1e-4 for row in (plain, mirrored.flip(0))
    )
    assert (is_plain ^ is_swapped).all()
    assert 0 < is_plain.sum() < 16


def test_augmentation_is_the_same_across_a_window_and_differs_between_windows():
    torch.manual_seed(0)
    augmentation = Augmentation(AugmentationSettings(cover=1))
    planes = draw_faces(1, 1).movedim(-1, 2).repeat(3, 4, 1, 1, 1)
    changed = augmentation.distort_images(
        augmentation.tint_images(planes), 48, torch.tensor([True, False, False])
    )
    assert (changed - changed[:, :1]).abs().max() < 1e-3
    assert (changed[1] - changed[2]).abs().mean() > 5


@pytest.mark.parametrize(("label_at", "affected"), [("centre", [4, 5, 6]), ("end", [6, 7, 8])])
def test_the_temporal_layer_reads_its_window(label_at, affected):
    network, images = build_tiny_au(["AU12"], label_at), draw_faces(1, 9)
    before, _ = network.temporal_context
    assert before == (2 if label_at == "centre" else 4)
    network.head.uses_time = False
    alone = network([images])
    network.head.uses_time = True
    torch.testing.assert_close(network([images]), alone[:, before : before + 5])
    network.head.temporal.blend.data += 0.1
    other = images.clone()
    other[0, 6] = 0
    moved = (network([images]) - network([other]))[0, :, 0].abs() > 1e-6
    assert (before + moved.nonzero().flatten()).tolist() == affected


def test_a_new_model_inherits_aus_by_name():
    parent, child = build_tiny_au(["AU01", "AU12", "AU25"]), build_tiny_au(["AU25", "AU04", "AU01"])
    parent.head.relations.data[0, 2] = 0.5
    assert inherit_weights(
        child, ["AU25", "AU04", "AU01"], parent.state_dict(), ["AU01", "AU12", "AU25"]
    )
    torch.testing.assert_close(
        child([draw_faces(1, 5)])[..., [2, 0]], parent([draw_faces(1, 5)])[..., [0, 2]]
    )


def test_weights_are_restored_from_the_int8_graph(tmp_path):
    float_model, int8_model = (
        write_au_model(tmp_path / name, precision=name) for name in ("float32", "int8")
    )
    exact, rounded = (
        load_weights(ModelDirectory.read(path).files) for path in (float_model, int8_model)
    )
    assert exact.keys() == rounded.keys()
    for name, tensor in exact.items():
        assert (tensor - rounded[name]).float().norm() <= 0.03 * tensor.float().norm()
    sizes = [(path / "weights.safetensors").stat().st_size for path in (float_model, int8_model)]
    assert sizes[1] < sizes[0]
