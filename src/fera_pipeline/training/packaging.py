"""Building a model directory from finished trainings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fera_pipeline.core.settings import merge_settings
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.subjects import compute_person_fingerprints
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.models.card import Card
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.store.volumes import Volumes
from fera_pipeline.training.recipes import Recipe
from fera_pipeline.training.results import TrainingResult

# A card holds these outside its `training` field.
_CARD_SETTINGS = ("family", "input", "face", "flow", "window", "model", "precision")


def package_model(
    corpus: Corpus,
    recipe: Recipe,
    volumes: Volumes,
    results: Sequence[TrainingResult],
    evaluation: Evaluation,
    seed: int,
) -> ModelDirectory:
    """The last of `results` is the model to use; the others are folds that estimate its scores."""
    # A still that is its own subject is identified by its pixels, which outlast its name.
    clips, provenance = corpus.clips, evaluation.provenance
    still_names = clips.loc[clips["kind"].isin(("still", "pixels")), "clip"]
    clips = clips[~clips["subject"].isin(still_names)]

    def package_result(result: TrainingResult, scores: dict[str, Any]) -> ModelDirectory:
        fold, settings = result.fold, describe_settings(recipe, result)
        people = clips.loc[clips["subject"].isin(fold.train + fold.validation), "person"].unique()
        training = settings.pop("training")
        training |= {key: value for key, value in settings.items() if key not in _CARD_SETTINGS}
        training |= {"seed": seed, "device": result.device, "best_epoch": result.best_epoch}
        assert result.signature
        card = Card(
            labels=list(volumes.label_names),
            thresholds=evaluation.thresholds[fold.number],
            outputs=result.outputs,
            signature=result.signature.model_dump() | {"face": result.design["face"]},
            design=result.design,
            frame_rate=volumes.frame_rate,
            precision=result.precision,
            corpus=provenance.corpus,
            label_source=provenance.label_source,
            notices=provenance.notices,
            seen_people=sorted({*compute_person_fingerprints(people), *result.inherited_people}),
            training=training,
            scores={"split": provenance.split, **scores},
        )
        frozen_files = result.features.files if result.features else None
        return ModelDirectory.collect(card, result.directory, frozen_files)

    folds = {
        f"fold_{result.fold.number}": package_result(
            result, {"test": evaluation.by_fold.get(result.fold.number, {})}
        )
        for result in results[:-1]
    }
    model = package_result(results[-1], {"test": evaluation.test, **evaluation.extra_scores})
    return replace(model, folds=folds)


def describe_settings(recipe: Recipe, result: TrainingResult) -> dict[str, Any]:
    """Return the recipe's settings, updated with those that `result` really used."""
    settings = recipe.model_dump(mode="json")
    used = {"precision": result.precision, "training": result.settings}
    if "kernel" in settings:
        used["kernel"] = result.design["kernel"]
    return merge_settings(settings, used)
