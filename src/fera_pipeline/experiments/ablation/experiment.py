"""The steps of `compare_settings`: every combination of a grid, each with several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fera_pipeline.core.dotted_keys import nest_settings
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import merge_settings, validate_config
from fera_pipeline.evaluation.comparison import compare_models
from fera_pipeline.evaluation.evaluator import Evaluation, compute_scores
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.evaluation.tables import format_with_interval
from fera_pipeline.evaluation.terminal import console, print_comparison
from fera_pipeline.experiments.base import BaseExperiment
from fera_pipeline.experiments.experiment import Experiment
from fera_pipeline.experiments.fer_studies.scores import Study
from fera_pipeline.experiments.grid import format_combination, list_combinations
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.experiments.registry import get_experiment_class
from fera_pipeline.reporting.report import Report

type Evaluations = Mapping[str, Sequence[Evaluation]]  # by combination, then replica


class Ablation(BaseExperiment):
    PARAMETER_GROUPS: ClassVar = ("ablation",)

    @cached_property
    def _base(self) -> Experiment:
        name = self.parameters.ablation.pipeline
        return get_experiment_class(name)(self.parameters, self.store, name, self.tracker)

    @property
    def recipe_group(self) -> str | None:
        return self._base.recipe_group

    @cached_property
    def variants(self) -> dict[str, Experiment]:
        """The experiment of each combination, by name. The first is the reference."""
        variants, group = {}, self.recipe_group
        for values in list_combinations(self.parameters.ablation.variables):
            changes = nest_settings(values)
            if group:  # the grid also overrides what is set under the recipe's name
                shared = self._base.recipe.select_shared_settings(changes)
                changes = merge_settings({group: shared}, changes)
            parameters = validate_config(Parameters, merge_settings(self.user_parameters, changes))
            variants[format_combination(values)] = replace(self._base, parameters=parameters)
        for name, choices in self.parameters.ablation.variables.items():
            for value in choices:
                if not any(variant.uses_parameter(name, value) for variant in variants.values()):
                    raise InputError(
                        f"{name}={value} has no effect on {self._base.pipeline}. Remove it from "
                        "ablation.grid."
                    )
        return variants

    @property
    def backbones(self) -> Sequence[str]:
        return [name for variant in self.variants.values() for name in variant.backbones]

    def uses_parameter(self, name: str, value: Any) -> bool:
        is_used = any(variant.uses_parameter(name, value) for variant in self.variants.values())
        is_varied = f"{name}.".startswith(
            tuple(f"{key}." for key in self.parameters.ablation.variables)
        )
        return super().uses_parameter(name, value) or (is_used and not is_varied)

    def list_parameters(self) -> dict[str, Any]:
        """Return the grid, and the values that all of its combinations share."""
        first, *others = (variant.list_parameters() for variant in self.variants.values())
        return super().list_parameters() | {
            name: value
            for name, value in first.items()
            if all(values.get(name, value) == value for values in others)
        }

    def train_variants(self, sample_directory: Path) -> Report:
        """Train and score every variant and replica, each as a nested run, and compare them."""
        evaluations: dict[str, list[Evaluation]] = {}
        tracker, handles = self.tracker, {}
        for name, variant in self.variants.items():
            console.print(f"Settings: {name}")
            values = {"pipeline": variant.pipeline} | variant.list_parameters()
            with tracker.start_nested_run(name, values) as handles[name]:
                data, evaluations[name] = variant.prepare_data(sample_directory), []
                for replica in range(1, self.parameters.ablation.replicas + 1):
                    experiment = replace(variant, replica=replica)
                    seed = experiment.seed
                    with tracker.start_nested_run(f"{name}, seed {seed}", values | {"seed": seed}):
                        result = experiment.evaluate_models(data, experiment.train_models(data))
                    is_study = isinstance(result, Study)
                    evaluations[name].append(result.best_evaluation if is_study else result)
                tracker.log_comparison(compare_models({name: _pool_replicas(evaluations[name])}))
        report = self._build_report(evaluations)
        for name in self._add_selection(report, evaluations) if len(evaluations) > 1 else ():
            with tracker.resume_run(handles[name]):
                tracker.log_tags({"selected": True})
        print_comparison(report)
        return report

    def _build_report(self, evaluations: Evaluations) -> Report:
        from fera_pipeline.evaluation.saved_runs import SavedRun, compare_saved_runs

        names, runs = [], []
        for name, replicas in evaluations.items():
            for seed, evaluation in enumerate(replicas, self.parameters.seed):
                seeds, rows = {"seed": str(seed)}, evaluation.test_rows
                runs.append(
                    SavedRun(self._base.pipeline, {}, seeds, rows, evaluation.build_metrics())
                )
                names.append(name)
        report = compare_saved_runs(runs, names)
        tables = (_pool_replicas(evaluations[name]).assign(model=name) for name in evaluations)
        report.data["predictions"] = pd.concat(tables, ignore_index=True)
        report.metrics["settings"] = self.list_parameters()
        self.tracker.log_provenance(evaluations[names[0]][0].provenance)
        self.tracker.log_comparison(pd.DataFrame(report.metrics["scores"]))
        return report

    def _add_selection(self, report: Report, evaluations: Evaluations) -> set[str]:
        """Add the result of a grid search, and return the combinations that some fold selected.

        Each fold selects separately: its validation subjects are other folds' test subjects.
        """
        validation = pd.DataFrame(
            {"Fold": fold, "Method": name, "Validation AUC": compute_scores(rows)[MEAN]["auc"]}
            for name, replicas in evaluations.items()
            for evaluation in replicas
            for fold, rows in evaluation.predictions.query("split == 'validation'").groupby("fold")
            if fold in set(evaluation.test_rows["fold"])
        )
        if validation.empty or validation["Validation AUC"].isna().all():
            return set()
        means = validation.groupby(["Fold", "Method"], sort=False, as_index=False).mean()
        best = means.sort_values("Validation AUC", ascending=False, kind="stable").drop_duplicates(
            "Fold"
        )
        selected = pd.concat(
            _pool_replicas(evaluations[name]).loc[lambda rows, fold=fold: rows["fold"] == fold]
            for fold, name, _ in best.itertuples(index=False)
        )
        scores = compare_models({"selected": selected})
        self.tracker.log_comparison(scores)
        report.metrics["selected"] = scores.to_dict("records")
        f1, auc = (
            format_with_interval(row.score, row.interval) for row in scores.tail(2).itertuples()
        )
        report.add_heading("Selection on validation subjects")
        report.add_paragraph(
            "The best test score above is optimistic, since it is selected on the test subjects. "
            f"With each fold's best method on validation, the test F1 is {f1} and the AUC {auc}."
        )
        table = means.assign(Selected=np.where(means.index.isin(best.index), "yes", ""))
        report.add_table("selection", "Validation AUC: the mean over labels and seeds.", table)
        return set(best["Method"])


def _pool_replicas(replicas: Sequence[Evaluation]) -> pd.DataFrame:
    tables = (result.test_rows.assign(replica=number) for number, result in enumerate(replicas, 1))
    return pd.concat(tables, ignore_index=True)
