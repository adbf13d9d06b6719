"""Comparing saved reports: reading them, grouping them into methods, and checking their frames."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.comparison_report import build_comparison_report
from fera_pipeline.reporting.report import Report

_FRAME_COLUMNS = ["clip", "frame", "label", "subject", "truth"]
_METHOD_COLUMNS = ("experiment", "model")


@dataclass(frozen=True)
class SavedRun:
    """One method's test rows in one report.

    Attributes:
        source: the directory or MLflow run id, as the user gave it.
        settings: as text, by dotted key, without the seeds.
        seeds: the settings that end in `seed`; empty for an outside model.
    """

    source: str
    settings: dict[str, str]
    seeds: dict[str, str]
    rows: pd.DataFrame
    metrics: dict[str, Any]


def read_saved_runs(directory: Path, source: str) -> list[SavedRun]:
    """Return the run in a report directory, or each method's if the report compares several."""
    try:
        metrics = json.loads((directory / "metrics.json").read_bytes())
        rows = pd.read_parquet(directory / "predictions.parquet").query("split == 'test'")
        settings = metrics.get("settings") or _read_settings_table(directory)
        rows = rows.astype(dict.fromkeys(("clip", "label", "subject"), "category"))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"{source} has no {Path(error.filename or 'predictions.parquet').name}. Give the "
            "report directory of a training run, such as data/08_reporting/train_lstm_rgb/<run>."
        ) from None
    except (ValueError, KeyError, NameError, AttributeError) as error:
        raise InputError(f"The report {source} is damaged ({error}). Restore it.") from None
    identity = {"model": metrics.get("model", ""), "corpus": metrics.get("corpus", "")}
    texts = {key: str(value) for key, value in (identity | settings).items()}
    seeds = {key: texts.pop(key) for key in list(texts) if key.rpartition(".")[2] == "seed"}
    column = next((name for name in _METHOD_COLUMNS if name in rows), None)
    methods = rows.groupby(column, sort=False) if column else [(texts["model"], rows)]
    return [
        SavedRun(source, texts | {"model": str(model)}, seeds, method_rows, metrics)
        for model, method_rows in methods
    ]


def _read_settings_table(directory: Path) -> dict[str, str]:
    """Release 0.2.0 stored its settings only as the page's table, with `key=value` lists."""
    path = directory / "tables/settings.csv"
    settings: dict[str, str] = {}
    for group, text, *_ in pd.read_csv(path, dtype=str).fillna("").values if path.exists() else ():
        pairs = re.findall(r"(\w+)=(.*?)(?=, \w+=|$)", text)
        settings |= {f"{group}.{key}": value for key, value in pairs} or {group: text}
    return settings


def compare_saved_runs(runs: Sequence[SavedRun], names: Sequence[str] = ()) -> Report:
    """Return the report that compares the methods among `runs` with the first.

    Args:
        names: one for each run, where equal names make a method, or one for each method.
    """
    methods: dict[str, list[SavedRun]] = {}
    for name, run in zip(_name_methods(runs, names), runs, strict=True):
        replicas = methods.setdefault(name, [])
        _check_distinct_seeds(run, replicas)
        replicas.append(run)
    reference, predictions = None, {}
    for name, replicas in methods.items():
        tables: list[pd.DataFrame] = []
        for run in replicas:
            for _, rows in (
                run.rows.groupby("replica") if "replica" in run.rows else [(1, run.rows)]
            ):
                frames = _index_frames(rows)
                reference = frames if reference is None else reference
                _check_same_frames(reference, frames, runs[0].source, f"{run.source} ({name})")
                tables.append(rows.assign(replica=len(tables) + 1))
        predictions[name] = pd.concat(tables, ignore_index=True)
    notices = [notice for run in runs for notice in run.metrics.get("notices", ())]
    exclusive = all("classes" in run.metrics for run in runs)
    report = build_comparison_report(predictions, notices, exclusive)
    sources = [
        {"Method": name, "Run": run.source, "Seed": _format_settings(run.seeds)}
        for name, replicas in methods.items()
        for run in replicas
    ]
    report.add_table("runs", "The runs that were compared.", pd.DataFrame(sources))
    return report


def _name_methods(runs: Sequence[SavedRun], names: Sequence[str]) -> list[str]:
    """Return each run's method. Runs that differ only in their seeds have the same one."""
    if len(names) == len(runs):
        return list(names)
    defaults = [_derive_name(run, runs) for run in runs]
    distinct = list(dict.fromkeys(defaults))
    if names and len(names) != len(distinct):
        raise InputError(
            f"--name is given {len(names)} times. Give it once for each of the {len(runs)} runs, "
            f"or once for each of these methods: {'; '.join(distinct)}."
        )
    return [names[distinct.index(name)] for name in defaults] if names else defaults


def _derive_name(run: SavedRun, runs: Sequence[SavedRun]) -> str:
    """Return the model's title, and the settings that vary among the runs with that title."""
    title = run.settings["model"]
    peers = [other.settings for other in runs if other.settings["model"] == title]
    varied = {
        key: value
        for key, value in run.settings.items()
        if any(settings.get(key) != value for settings in peers)
    }
    return ", ".join(filter(None, [title, _format_settings(varied)]))


def _format_settings(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _check_distinct_seeds(run: SavedRun, replicas: Sequence[SavedRun]) -> None:
    for other in replicas:
        if other.seeds == run.seeds and (run.seeds or other.rows.equals(run.rows)):
            raise InputError(
                f"{other.source} and {run.source} are the same method with the same seed, which "
                "would understate its deviation. Leave one out, or give each run a --name."
            )


def _index_frames(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[_FRAME_COLUMNS].astype({"frame": int, "truth": int}))


def _check_same_frames(
    expected: pd.MultiIndex, actual: pd.MultiIndex, expected_source: str, source: str
) -> None:
    if expected.equals(actual):
        return
    for frames, other_frames, owner in (
        (expected, actual, expected_source),
        (actual, expected, source),
    ):
        if len(extra := frames[~frames.isin(other_frames)]):
            clip, frame, label, subject, truth = extra[0]
            raise InputError(
                f"The test frames of {expected_source} and {source} differ, so their scores cannot "
                f"be compared. {len(extra):,} of {len(frames):,} rows are only in {owner}, such as "
                f"{label}={truth} in frame {frame} of {clip} (subject {subject}). Use the same "
                "corpus, corpus.aus and split, and fix the split with split.seed or split.file."
            )
