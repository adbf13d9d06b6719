"""The steps of `select_backbone`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import pandas as pd

from fera_pipeline.core.cache import read_rows
from fera_pipeline.evaluation.evaluator import compute_scores
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.evaluation.tables import format_with_interval
from fera_pipeline.evaluation.terminal import print_table
from fera_pipeline.experiments.experiment import TrainingData
from fera_pipeline.experiments.temporal.experiment import ThesisExperiment
from fera_pipeline.models.config import ThesisConfig
from fera_pipeline.reporting.report import Report

FOLDS_NOTICE = (
    "A ranking for each fold: it holds for that fold's test subjects only, since its validation "
    "subjects are tested in the other folds. To choose one backbone for all folds, rank on other "
    "people, or put model.backbone in compare.grid."
)
RANKED_SCORES = ("auc", "auc_interval", "f1", "f1_interval", "baseline_f1")


class BackboneSelection(ThesisExperiment):
    """Probes each backbone's frozen features of the single RGB frames that E1 reads."""

    PARAMETER_GROUPS: ClassVar = (*ThesisExperiment.PARAMETER_GROUPS, "selection")
    DERIVED_INPUTS: ClassVar = None

    @property
    def backbones(self) -> Sequence[str]:
        return list(dict.fromkeys(self.parameters.selection.backbones))

    def _create_candidate(self, backbone: str) -> ThesisExperiment:
        changes = {"backbone": backbone, "weights": None, "trainable_stages": 0, "fusion": "none"}
        model = self.parameters.model.model_copy(update=changes)
        return replace(self, parameters=self.parameters.model_copy(update={"model": model}))

    def list_configs(self) -> Sequence[ThesisConfig]:
        return [self._create_candidate(name).recipe.build_config() for name in self.backbones]

    def train_models(self, data: TrainingData) -> pd.DataFrame:
        """Return a row for each fold and backbone, best first, with validation scores.

        Folds are not pooled: one fold's validation subjects are another's test subjects.
        """
        from fera_pipeline.experiments.backbones.probe import fit_linear_probe

        rows, folds, max_frame_count = [], data.splits.folds, self.parameters.selection.most_frames
        for backbone in self.backbones:
            features = self._create_candidate(backbone).derive_inputs(data.corpus, data.crops)
            stream = features.streams[0]
            for fold in folds:
                predictions = fit_linear_probe(
                    data.volumes, stream, fold, max_frame_count, self.seed
                )
                scores = compute_scores(predictions)[MEAN]
                rows.append(
                    {
                        "fold": fold.number,
                        "backbone": backbone,
                        "features": read_rows(next(iter(stream.entries.values()))).shape[1],
                        "precision": features.precision,
                        **{name: scores[name] for name in RANKED_SCORES},
                        "left_out": " ".join(scores["left_out"]),
                    }
                )
                name = backbone + f", fold {fold.number}" * (len(folds) > 1)
                values = {"model.backbone": backbone, "fold": fold.number}
                with self.tracker.start_nested_run(name, values):
                    metrics = {"validation_auc": scores["auc"], "validation_f1": scores["f1"]}
                    self.tracker.log_metrics(metrics)
        ranking = pd.DataFrame(rows).sort_values(
            ["fold", "auc", "f1"], ascending=[True, False, False], kind="stable"
        )
        return ranking.assign(rank=ranking.groupby("fold").cumcount() + 1)

    def build_ranking_report(self, data: TrainingData, ranking: pd.DataFrame) -> Report:
        from fera_pipeline.evaluation.model_report import add_provenance

        provenance, folds = data.provenance, data.splits.folds
        self.tracker.log_provenance(provenance)
        table = pd.DataFrame(
            {
                "Fold": row.fold,
                "Rank": row.rank,
                "Backbone": row.backbone,
                "Validation AUC": format_with_interval(row.auc, row.auc_interval),
                "F1": row.f1,
                "Trivial F1": row.baseline_f1,
                "Mean leaves out": row.left_out,
            }
            for row in ranking.itertuples()
        )
        table = table.loc[:, table.notna().any() & (table != "").any()]
        notices = provenance.notices + [FOLDS_NOTICE] * (len(folds) > 1)
        title = f"Backbones for {', '.join(data.volumes.label_names)}: {data.corpus.name}"
        metrics = provenance.to_dict() | {"notices": notices, "ranking": ranking.to_dict("records")}
        leaders = table[table["Fold"] == folds[0].number].head(2)
        summary = ", ahead of ".join(leaders["Backbone"] + " at " + leaders["Validation AUC"])
        summary = f"By validation AUC in fold {folds[0].number}, the best is {summary}."
        report = Report(title, notices, metrics, summary=summary)
        report.add_table(
            "ranking",
            "A linear discriminant on each backbone's frozen features, fitted to the training "
            "subjects and scored on the validation subjects, with 95% intervals from resampling "
            "them.",
            table,
        )
        settings = {
            "face": self.face.model_dump(),
            "model.detail_grid": self.recipe.model.detail_grid,
        }
        add_provenance(report, provenance, folds, settings)
        print_table(title, table, notices)
        return report
