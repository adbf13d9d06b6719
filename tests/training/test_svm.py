import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from torchvision.models import alexnet

from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.deep_svm.network import LayerFeatures
from fera_pipeline.experiments.deep_svm.settings import FeatureSettings, SvmRecipe
from fera_pipeline.experiments.deep_svm.sweep import (
    RowSplit,
    compute_kernel_matrices,
    fit_machines,
    sweep_c_values,
)

SVC_OPTIONS = {
    "linear": {"kernel": "linear"},
    "rbf": {"kernel": "rbf", "gamma": 2},
    "polynomial": {"kernel": "poly", "gamma": 1, "coef0": 1},
}


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("strategy", ["one_against_one", "one_against_all"])
@pytest.mark.parametrize("kernel", SVC_OPTIONS)
def test_the_sweep_and_the_saved_head_predict_as_a_refit_does(kernel, strategy, class_count):
    rng = np.random.default_rng(0)
    truth = np.minimum(rng.integers(0, class_count + 2, 90), class_count - 1)
    rows = (rng.normal(size=(90, 12)) + np.eye(12)[truth]).astype(np.float32)
    columns, c_values = np.arange(10, 90), (0.1, 3)
    splits = [RowSplit(columns[20:], np.arange(30)), RowSplit(columns[::2], np.arange(1, 90, 2))]
    (matrix,) = compute_kernel_matrices(rows, columns, [kernel], torch.device("cpu"))
    all_scores = sweep_c_values(matrix, columns, truth, splits, strategy, c_values)
    inputs = rows if kernel == "linear" else normalize(rows)
    for train, scored in splits:
        for c in c_values:
            reference = SVC(
                C=c, class_weight="balanced", break_ties=class_count > 2, **SVC_OPTIONS[kernel]
            )
            reference = (
                reference if strategy == "one_against_one" else OneVsRestClassifier(reference)
            )
            scores = next(all_scores)
            expected = reference.fit(inputs[train], truth[train]).predict(inputs[scored])
            assert scores.argmax(axis=1).tolist() == expected.tolist()

    machines = fit_machines(
        matrix[np.ix_(train, train - 10)], truth[train], class_count, strategy, c
    )
    saved = machines.build_head(kernel, rows[train])(torch.from_numpy(rows[scored]))
    np.testing.assert_allclose(saved, scores, atol=1e-3)


def test_alexnet_s_fifth_and_sixth_layers_come_from_a_named_file(tmp_path):
    network, path = alexnet().eval().requires_grad_(False), tmp_path / "alexnet.safetensors"
    save_file(network.state_dict(), path)
    settings = SvmRecipe(model={"backbone": "alexnet", "weights": str(path)}).model
    grey = torch.randint(256, (1, 224, 224, 1), dtype=torch.uint8)
    features = LayerFeatures(settings)
    fifth, sixth = features.extract_rows(grey.expand(-1, -1, -1, 3), settings.layers)
    maps = network.features((grey.permute(0, 3, 1, 2) - features.mean) / features.deviation)
    assert (fifth.shape, sixth.shape) == ((1, 9216), (1, 4096))
    torch.testing.assert_close(fifth, maps.flatten(1), atol=1e-4, rtol=0)
    torch.testing.assert_close(sixth, network.classifier[:3](fifth), atol=1e-4, rtol=0)
    path.write_bytes(b"half")
    with pytest.raises(InputError, match=r"svm\.model\.weights"):
        LayerFeatures(FeatureSettings(backbone="alexnet", weights=str(path)))
