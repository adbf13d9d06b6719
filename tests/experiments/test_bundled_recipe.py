"""The recipe of the bundled models, on generated faces and a tiny network."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.fft import dctn, idctn
from scipy.special import expit, softmax
from sklearn.metrics import f1_score, roc_auc_score

from fera_pipeline.core.cache import write_rows
from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.experiments.bundled import scores
from fera_pipeline.experiments.bundled.distillation import Distillation
from fera_pipeline.experiments.bundled.expression_head import refit_expression_head
from fera_pipeline.experiments.bundled.faces import CODES_FILE, FaceSet
from fera_pipeline.experiments.bundled.packaging import package_models
from fera_pipeline.experiments.bundled.settings import BundledSettings
from fera_pipeline.experiments.bundled.targets import (
    AU_NAMES,
    AU_NUMBERS,
    EXPRESSION,
    INTENSITY,
    PRESENCE,
    SoftTargets,
    build_targets,
    parse_grades,
)
from fera_pipeline.models.augmentation import quantise_blocks
from fera_pipeline.models.model import Model
from tests.support import TINY_BACKBONE

SETTINGS = BundledSettings(
    teachers=[TINY_BACKBONE],
    teacher_size=48,
    teacher_epochs=1,
    backbone=TINY_BACKBONE,
    crop_size=48,
    epochs=6,
    batch_size=32,
)


def build_table(present, **columns):
    defaults = {"source": "fairface", "item": "a", "is_coded": True, "unknown": ""}
    defaults |= {f"votes_{name}": np.nan for name in EXPRESSIONS}
    return pd.DataFrame({"present": present, **defaults, **columns})


def test_the_shipped_codes_have_the_counts_that_their_description_gives():
    codes = pd.read_csv(CODES_FILE, dtype=str, keep_default_na=False).assign(is_coded=True)
    description = CODES_FILE.with_name("README.md").read_text(encoding="utf-8")
    for source, count in codes["source"].value_counts().items():
        assert f"| `{source}` | {count:,} |" in description
    grades = parse_grades(codes)[:9500]  # the count was taken independently for these rows
    assert (grades[:, AU_NAMES.index("AU25")] >= 2).sum() == 4909


def test_codes_and_votes_become_soft_targets():
    table = build_table(
        ["1? 4 12+", "25 26?", "25", None],
        unknown=["43", "", "", None],
        source=["fairface", "fairface", "fer2013", "fairface"],
        is_coded=[True, True, True, False],
        votes_happy=[np.nan, np.nan, 6, np.nan],
        votes_sad=[np.nan, np.nan, 2, np.nan],
        votes_fear=[np.nan, np.nan, 1, np.nan],
    )
    targets = build_targets(table)
    columns = [AU_NUMBERS.index(number) for number in (1, 2, 4, 12, 43)]
    assert targets[0, PRESENCE][columns].tolist() == [0.5, 0, 1, 1, -1]
    assert targets[0, INTENSITY][columns].tolist() == [1, 0, 2.5, 4, -1]
    shares = pd.DataFrame(targets[:, EXPRESSION], columns=EXPRESSIONS)
    assert shares["neutral"].tolist() == [-1, 1, 0, -1]
    assert shares.loc[2, ["happy", "sad", "fear"]].tolist() == [0.75, 0.25, 0]
    assert (targets[3] == -1).all()


def test_an_unknown_target_has_no_gradient():
    targets = torch.from_numpy(build_targets(build_table(["4 12"], unknown="1 2")))
    outputs = torch.full(targets.shape, 0.3, requires_grad=True)
    SoftTargets(targets).compute_loss(outputs, targets).backward()
    assert ((outputs.grad == 0) == (targets == -1)).all()


@pytest.mark.parametrize("with_traces", [False, True])
def test_scores_equal_scikit_learns(with_traces):
    rng = np.random.default_rng(0)
    grades, probabilities = rng.integers(-1, 4, 200), rng.random(200)
    is_counted = (grades >= 0) & ((grades != 1) | with_traces)
    truth, counted = grades[is_counted] > 0, probabilities[is_counted]
    actual = scores.score_au(grades, probabilities, 0.4, with_traces)
    assert actual["auc"] == pytest.approx(roc_auc_score(truth, counted))
    assert actual["f1"] == pytest.approx(f1_score(truth, counted >= 0.4))


def test_block_quantisation_equals_scipys_transform():
    planes = 255 * torch.rand(1, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    block = planes[0, 0, 8:, :8].numpy()
    expected = idctn((dctn(block, norm="ortho") / 30).round() * 30, norm="ortho")
    np.testing.assert_allclose(
        quantise_blocks(planes, torch.tensor(30))[0, 0, 8:, :8], expected, atol=0.01
    )


def test_the_saved_models_give_the_students_scores_whatever_the_test_labels(store, tmp_path):
    # Horizontal stripes stand for AU12 and `happy`, and vertical ones for `sad`.
    is_smiling = np.arange(240) % 2 == 0
    stripes = np.tile(60 + 120 * (np.arange(48) // 8 % 2), (48, 1))
    crops = np.where(is_smiling[:, None, None], stripes.T, stripes)[..., None]
    crops = (crops + np.random.default_rng(0).integers(0, 40, (240, 48, 48, 3))).astype(np.uint8)
    write_rows(tmp_path, [crops], lambda count: None)
    table = build_table(
        np.where(is_smiling, "12", "4"),
        split=np.repeat(["train", "validation", "test"], [180, 40, 20]),
        votes_happy=10 * is_smiling,
        votes_sad=10 * ~is_smiling,
        majority=np.where(is_smiling, "happy", "sad"),
        **dict.fromkeys(["race", "gender", "age", "drawn"], "any"),
        usage="publictest",
        has_face=True,
        digest=np.arange(1, 241, dtype=np.uint64),
    )

    def train_models(table):
        faces = FaceSet(table, tmp_path)
        distillation = Distillation(faces, SETTINGS, "cpu", 0, store)
        student = distillation.train_student([distillation.train_teacher(TINY_BACKBONE)])
        refit_expression_head(student, faces)
        return student, package_models(student, faces, SETTINGS, 0, store)

    student, model = train_models(table)
    assert model.card.labels == ["AU04", "AU12"]
    assert model.read_seen_images() == set(range(1, 221))
    (tmp_path / "model").mkdir()
    model.write(tmp_path / "model")
    models = map(Model, [tmp_path / "model", tmp_path / "model/expression"])
    au_raw, expression_raw = (m.run_head(m.extract_features([crops[-20:]])) for m in models)
    expected = student([torch.from_numpy(crops[-20:, None])])[:, 0].detach().numpy()
    columns = [AU_NAMES.index(name) for name in model.card.labels]
    np.testing.assert_allclose(expit(au_raw[:, :2]), expit(expected[:, columns]), atol=0.02)
    np.testing.assert_allclose(au_raw[:, 2:], expected[:, INTENSITY][:, columns], atol=0.1)
    np.testing.assert_allclose(
        softmax(expression_raw, 1), softmax(expected[:, EXPRESSION], 1), atol=0.02
    )

    table.loc[table["split"] == "test", "present"] = "12 4"
    _, other = train_models(table)
    assert other.card.model_dump(exclude={"scores"}) == model.card.model_dump(exclude={"scores"})
    assert other.card.scores["test"]["AU12"] != model.card.scores["test"]["AU12"]
