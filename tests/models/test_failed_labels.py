from dataclasses import replace

from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.models.directory import ModelDirectory


def test_an_analysis_names_the_label_that_failed_its_test(tmp_path):
    model = ModelDirectory.read("expression")
    passed = {"auc": 0.9, "auc_interval": [0.8, 0.95], "f1": 0.7, "baseline_f1": 0.3}
    scores = {"test": {"happy": passed, "sad": passed | {"auc_interval": [0.45, 0.95]}}}
    card = model.card.model_copy(update={"scores": scores, "notices": []})
    replace(model, card=card).write(tmp_path)
    assert EstimatorSet(tmp_path, face="none", measures=False).notices == [
        "sad failed its test: its AUC of 0.90 is not clearly above chance (0.5)."
    ]
