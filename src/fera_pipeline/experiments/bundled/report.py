"""The report of `train_bundled`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fera_pipeline.core.dotted_keys import flatten_settings
from fera_pipeline.models.card import Card
from fera_pipeline.reporting.report import Report

_CAPTIONS = {
    "test": "The test faces, without those in which the AU is only a trace.",
    "test_with_traces": "The test faces, where a trace counts as present.",
    "validation": "The validation faces, on which the threshold and the shipped AUs are selected.",
    "groups": "The mean AUC in each group of test faces, beside that of all faces on the same AUs.",
}


def build_bundled_report(
    action_units: Card, expression: Card, settings: Mapping[str, Any]
) -> Report:
    """Return a page with the scores that the two cards hold."""
    test = pd.DataFrame(action_units.scores["test"]).T.reindex(action_units.labels)
    f1, baseline_f1 = test[["f1", "baseline_f1"]].astype(float).mean()
    summary = (
        f"Against model labels, the {len(test)} shipped AUs have a mean test F1 of {f1:.3f}, "
        f"where the trivial answer has {baseline_f1:.3f}."
    )
    notices = [f"Model-labelled: {notice}" for notice in action_units.notices]
    scores = {"action_units": action_units.scores, "expression": expression.scores}
    metrics = {"summary": summary, "notices": notices, **scores, "settings": dict(settings)}
    report = Report("The bundled models", notices, metrics, summary=summary)
    report.add_heading("Action units")
    for name in filter(action_units.scores.get, _CAPTIONS):
        table = pd.DataFrame.from_dict(action_units.scores[name], "index")
        if name != "groups":
            table["shipped"] = ["yes" * (label in action_units.labels) for label in table.index]
        table = table.reset_index(names="group" if name == "groups" else "label")
        report.add_table(name, _CAPTIONS[name], table)
    for heading, values in (("Expressions", expression.scores), ("Settings", settings)):
        report.add_heading(heading)
        rows = pd.DataFrame(
            {"name": name, "value": f"{value:.4g}" if isinstance(value, float) else str(value)}
            for name, value in flatten_settings(values).items()
        )
        report.add_table(heading.lower(), "", rows)
    return report
