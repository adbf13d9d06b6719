"""The scores of several classifiers of exclusive classes, on the same images and folds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.evaluation.comparison import resample_accuracy
from fera_pipeline.evaluation.evaluator import Evaluation, evaluate_folds
from fera_pipeline.evaluation.held_out import HeldOutScores
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.resampling import SubjectResampler
from fera_pipeline.labels.splits import SPLIT_NAMES
from fera_pipeline.store.timeline import NO_TIMESTEP
from fera_pipeline.store.volumes import Volumes
from fera_pipeline.training.results import TrainingResult

Fits = Mapping[str, Sequence[TrainingResult]]


@dataclass(frozen=True)
class Study:
    """Each mapping is keyed by the model's name.

    Attributes:
        evaluations: pooled over the folds that each model was trained on.
        first_fold: on that fold alone, if some models had no other; else empty.
        runs: a row for each model and fold, with its accuracy on each split and its epochs.
        best: the saved model with the best validation accuracy on the first fold.
        best_evaluation: its scores on that fold alone, if it was selected among several: the other
            folds test the subjects that it was selected on.
    """

    evaluations: dict[str, Evaluation]
    first_fold: dict[str, Evaluation]
    runs: pd.DataFrame
    best: str
    best_evaluation: Evaluation

    @property
    def all_folds(self) -> dict[str, Evaluation]:
        """The evaluations of the models that were trained on every fold."""
        counts = self.runs["model"].value_counts()
        return {
            name: evaluation
            for name, evaluation in self.evaluations.items()
            if counts[name] == counts.max()
        }

    def build_metrics(self) -> dict[str, Any]:
        """Return the content of `metrics.json`: the best model's, and every model's `classes`."""
        groups = {"models": self.all_folds, "first_fold": self.first_fold}
        return self.best_evaluation.build_metrics() | {
            "best": self.best,
            **{
                key: {name: group[name].extra_scores["classes"] for name in group}
                for key, group in groups.items()
            },
            "runs": self.runs.to_dict("records"),
        }


def compute_accuracies(volumes: Volumes, held_out: HeldOutScores) -> dict[str, float]:
    """Return the accuracy on each scored split. A frame without a face counts as an error."""
    logits, (clip_index, _, timestep) = held_out.load_logits(), volumes.frames.T
    has_face = timestep != NO_TIMESTEP
    is_correct = has_face & (logits.argmax(axis=1)[timestep] == volumes.truth.argmax(axis=1))
    is_scored = has_face & ~np.isnan(logits[timestep, 0])
    masks = {
        split: volumes.select_clips(getattr(held_out.fold, split))[clip_index]
        for split in SPLIT_NAMES
    }
    return {
        f"{split}_accuracy": float(is_correct[mask].mean())
        for split, mask in masks.items()
        if is_scored[mask].any()
    }


def select_best_model(volumes: Volumes, models: Mapping[str, HeldOutScores]) -> str:
    """Return the name of the model with the highest validation accuracy."""
    return max(
        models, key=lambda name: compute_accuracies(volumes, models[name])["validation_accuracy"]
    )


def evaluate_study(
    titles: Mapping[str, str],
    provenance: Provenance,
    volumes: Volumes,
    fits: Fits,
    copies: Collection[str],
) -> Study:
    """Score each model of `fits`. `copies` are the clips that duplicate a training image."""

    def evaluate_model(name: str, fold_count: int | None) -> Evaluation:
        results = fits[name][:fold_count]
        return evaluate_folds(titles[name], provenance, volumes, results, None, copies)

    evaluations = {name: evaluate_model(name, None) for name in fits}
    first_fold = {}
    if len(set(map(len, fits.values()))) > 1:
        first_fold = {
            name: evaluate_model(name, 1) if len(results) > 1 else evaluations[name]
            for name, results in fits.items()
        }
    runs = pd.DataFrame(
        {
            "model": name,
            "fold": result.fold.number,
            **compute_accuracies(volumes, result),
            "best_epoch": result.best_epoch,
            "epochs": len(result.history),
            "seconds": sum(epoch["seconds"] for epoch in result.history),
        }
        for name, results in fits.items()
        for result in results
    )
    saved = {name: results[0] for name, results in fits.items() if results[0].design}
    best = select_best_model(volumes, saved)
    best_evaluation = evaluations[best]
    if len(saved) > 1 and len(fits[best]) > 1:
        best_evaluation = replace(
            first_fold.get(best) or evaluate_model(best, 1),
            provenance=replace(provenance, split=f"the first of {provenance.split}"),
        )
    return Study(evaluations, first_fold, runs, best, best_evaluation)


def compute_accuracy_gains(
    reference: str, evaluations: Mapping[str, Evaluation]
) -> dict[str, tuple[float, tuple[float, float] | None]]:
    """Return each other model's paired gain over `reference`, with a joint 95% interval."""
    resampler = SubjectResampler(evaluations[reference].test_rows["subject"])
    draws = {
        name: resample_accuracy(resampler, evaluation.test_rows)["accuracy"]
        for name, evaluation in evaluations.items()
    }
    gains = {name: draws[name] - draws[reference] for name in draws if name != reference}
    level = 1 - 0.05 / max(len(gains), 1)
    return {
        name: (float(gain[0]), resampler.compute_interval(gain, level))
        for name, gain in gains.items()
    }
