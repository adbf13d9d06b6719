"""The bundled models, against their cards and on real faces that they were not trained on."""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from fera_pipeline import analyze
from fera_pipeline.experiments.au.network import build_au_network
from fera_pipeline.experiments.au.settings import AuConfig
from fera_pipeline.models.directory import BUNDLED_DIRECTORY, ModelDirectory
from fera_pipeline.models.model import Model
from fera_pipeline.models.weights import load_weights
from tests.support import make_texture, write_video

ACTION_UNITS, EXPRESSION = map(ModelDirectory.read, ("action_units", "expression"))


def read_card_text(name):
    return (BUNDLED_DIRECTORY / name / "MODEL_CARD.md").read_text(encoding="utf-8")


def test_they_are_small_and_their_cards_have_their_figures():
    assert sum(file.stat().st_size for file in BUNDLED_DIRECTORY.glob("*/*")) <= 15e6
    text = read_card_text("action_units")
    for name in ACTION_UNITS.card.labels:
        clear, traces = (
            ACTION_UNITS.card.scores[key][name] for key in ("test", "test_with_traces")
        )
        cells = (
            f"{scores['positives']} | {scores['auc']:.3f} | {scores['f1']:.2f}"
            for scores in (clear, traces)
        )
        assert f"| {' | '.join(cells)} |" in text
    scores, text = EXPRESSION.card.scores["fer_plus"], read_card_text("expression")
    assert f"{scores['accuracy']:.1%}" in text
    for name, recall in scores["recall"].items():
        assert f"| {name} | {scores['counts'][name]:,} | {recall:.1%} |" in text


def test_the_weights_for_fine_tuning_give_the_graphs_outputs():
    card, crops = ACTION_UNITS.card, np.stack([make_texture(seed=seed) for seed in range(2)])
    network = build_au_network(
        card.parse_config(AuConfig), card.labels, card.labels, pretrained=False
    ).eval()
    network.load_state_dict(load_weights(ACTION_UNITS.files))
    model = Model("action_units")
    actual = network.head(network.frames(torch.from_numpy(crops))).detach()
    np.testing.assert_allclose(actual, model.run_head(model.extract_features([crops])), atol=0.05)


def test_both_apply_by_default_and_score_as_they_do_alone(tmp_path):
    video = write_video(tmp_path / "a.mp4", [make_texture(seed=seed) for seed in range(3)])
    together = analyze(video, face="none")
    for name in ("expression", "action_units"):
        alone = analyze(video, name, face="none")
        pd.testing.assert_frame_equal(together[alone.columns], alone)
    negative = together[["angry", "disgust", "fear", "sad"]].max(axis=1)
    np.testing.assert_allclose(together["valence"], together["happy"] - negative, atol=2e-6)


def test_a_smile_is_told_from_a_face_at_rest(real_data):
    resting, smiling = (
        analyze(real_data / f"london/{pose}_front") for pose in ("neutral", "smiling")
    )
    truth = np.repeat([0, 1], [len(resting), len(smiling)])
    for column in ("AU12", "AU12_r", "valence"):
        assert roc_auc_score(truth, np.concatenate([resting[column], smiling[column]])) > 0.95
    assert resting["neutral_c"].mean() > 0.9
    assert resting.filter(regex=r"^AU\d+_c$").mean().mean() < 0.05
