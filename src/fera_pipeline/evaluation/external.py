"""Scores and a report for the predictions of any model."""

from pathlib import Path

import numpy as np
import pandas as pd

from fera_pipeline.core.atomic import check_new_directory, write_directory
from fera_pipeline.core.cache import compute_fingerprint
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.label_names import parse_au_name
from fera_pipeline.core.workers import print_warning
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables import text_table as sheets
from fera_pipeline.evaluation.evaluator import Evaluation, evaluate_rows
from fera_pipeline.evaluation.predictions import COLUMNS, apply_thresholds
from fera_pipeline.evaluation.provenance import SOURCE_NOTICES, Provenance
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.evaluation.thresholds import choose_threshold
from fera_pipeline.labels.splits import SPLIT_NAMES
from fera_pipeline.models.outputs import Outputs

REQUIRED_COLUMNS = ("clip", "subject", "frame", "label", "truth", "score")
_TEXT_COLUMNS = ("clip", "subject", "split", "label", "view", "corpus")
_KNOWN_COLUMNS = (*COLUMNS, "view", "corpus")
SUBJECT_OVERLAP_NOTICE = (
    "Optimistic scores: a fold's test subjects also have training or validation rows in it."
)


def evaluate_predictions(
    predictions: pd.DataFrame | Path | str,
    output_directory: Path | str | None = None,
    *,
    name: str = "the model",
    exclusive: bool | None = None,
) -> Evaluation:
    """Score the test rows of a table shaped like `predictions.parquet`, as training runs do.

    Args:
        predictions: a table, or a Parquet, CSV or Excel file, with a row for each frame and label.
            It needs `clip`, `subject`, `frame`, `label`, `truth` (1, 0, or NaN for unknown) and
            `score` (NaN without a face). Optional are `split` (by default `test`), `fold`, `view`,
            `corpus` and `predicted`. Without `predicted`, `score` must be a probability, and each
            fold's threshold is selected on its `validation` rows, or is 0.5.
        output_directory: a new directory for `report.html`, `metrics.json` and the predictions,
            which `fera compare` accepts.
        name: of the model, in the report and in `fera compare`.
        exclusive: whether the labels are classes, one for each frame. By default they are if
            none is an AU and every frame has exactly one.

    Returns:
        The evaluation: `.test[label]` and `.test["mean"]` hold `f1`, `auc`, `f1_interval` and more.

    Raises:
        InputError: if a column is missing or invalid, or a test frame occurs twice.
    """
    if output_directory is not None:
        check_new_directory(Path(output_directory))
    table = predictions if isinstance(predictions, pd.DataFrame) else _read_table(Path(predictions))
    rows = _normalize_rows(table)
    is_unknown = rows["truth"].isna() | (rows["truth"] == UNKNOWN)
    exclusions = (Exclusion(name, "The label is unknown.", int(is_unknown.sum())),)
    notices = list(table.attrs.get("notices", ()))
    if _has_subject_overlap(rows):
        print_warning(SUBJECT_OVERLAP_NOTICE)
        notices.append(SUBJECT_OVERLAP_NOTICE)
    rows = rows[~is_unknown & (rows["split"] != "train")].astype({"truth": np.int8})
    test = rows[rows["split"] == "test"]
    _check_test_rows(test)
    if exclusive is None:
        labels = rows["label"].cat.categories
        has_one_label = (test.groupby(["clip", "frame"])["truth"].sum() == 1).all()
        exclusive = len(labels) > 1 and has_one_label and not any(map(parse_au_name, labels))
    thresholds: dict[int, dict[str, float]] = {}
    if "predicted" not in rows:
        rows, thresholds = _add_decisions(rows, exclusive)
    frame_hashes = pd.util.hash_pandas_object(
        test[["clip", "frame", "label", "truth"]], index=False
    )
    provenance = Provenance(
        "predictions",
        next((source for source, text in SOURCE_NOTICES.items() if text in notices), "given"),
        compute_fingerprint(np.sort(frame_hashes))[:16],
        "the table's split",
        notices,
        exclusions * bool(is_unknown.any()),
    )
    rows = rows.astype({"predicted": np.int8})
    outputs = Outputs(exclusive=bool(exclusive))
    evaluation = evaluate_rows(name, provenance, rows, pd.DataFrame(), outputs, thresholds)
    if output_directory is not None:
        from fera_pipeline.evaluation.model_report import build_model_report

        with write_directory(Path(output_directory).absolute()) as directory:
            build_model_report(evaluation, [], {}).write(directory)
    return evaluation


def _read_table(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".pq"):
        try:
            return pd.read_parquet(path)
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    description = f"the headings {', '.join(REQUIRED_COLUMNS)}"
    sheet = sheets.read_table(path, sheets.TableLayout(description, sheets.has_headings("label")))
    return pd.DataFrame(
        {
            name: sheet.parse_column(
                index, *((str, object) if name in _TEXT_COLUMNS else [_parse_number])
            )
            for name in _KNOWN_COLUMNS
            if (index := sheet.find_column(name)) is not None
        }
    )


def _parse_number(text: str) -> float:
    booleans = {"true": 1.0, "false": 0.0}
    return booleans[text.lower()] if text.lower() in booleans else cells.parse_optional_number(text)


def _normalize_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Return the known columns, with categorical text, checked numbers and defaults."""
    table = table.rename(columns=lambda name: str(name).strip().lower()).reset_index(drop=True)
    if missing := [name for name in REQUIRED_COLUMNS if name not in table]:
        raise InputError(
            f"The predictions have no column {', '.join(missing)}. They need a row for each frame "
            f"and label, with {', '.join(REQUIRED_COLUMNS)}."
        )
    rows = table.assign(fold=table.get("fold", 1), split=table.get("split", "test"))
    rows = rows[[name for name in _KNOWN_COLUMNS if name in rows]]
    for name in rows:
        if name in _TEXT_COLUMNS:
            rows[name] = rows[name].astype("str").str.strip().replace("", None)
            is_valid = rows[name].notna() | (name == "view")
        else:
            numbers = pd.to_numeric(rows[name], errors="coerce").astype(float)
            is_valid = np.isfinite(numbers) | (rows[name].isna() & (name not in ("frame", "fold")))
        _check_column(rows, name, is_valid, "a value" if name in _TEXT_COLUMNS else "a number")
        rows[name] = rows[name] if name in _TEXT_COLUMNS else numbers
    rows["split"] = rows["split"].str.lower()
    labels = {label: parse_au_name(label) or label for label in rows["label"].unique()}
    rows["label"] = rows["label"].map(labels)
    _check_column(rows, "split", rows["split"].isin(SPLIT_NAMES), "train, validation or test")
    _check_column(rows, "label", rows["label"] != MEAN, f"a name other than {MEAN}")
    is_valid = rows["truth"].isin([0, 1, UNKNOWN]) | rows["truth"].isna()
    _check_column(rows, "truth", is_valid, "1, 0, or empty where it is unknown")
    if "predicted" in rows:
        rows["predicted"] = rows["predicted"].mask(
            rows["score"].isna(), rows["predicted"].fillna(0)
        )
        _check_column(rows, "predicted", rows["predicted"].isin([0, 1]), "1 or 0")
    else:
        is_valid = rows["score"].between(0, 1) | rows["score"].isna()
        _check_column(rows, "score", is_valid, "a probability, unless `predicted` is given")
    categories = dict.fromkeys({*_TEXT_COLUMNS} & {*rows} - {"split"}, "category")
    return rows.astype({"frame": int, "fold": int} | categories)


def _check_column(rows: pd.DataFrame, name: str, is_valid: pd.Series, expected: str) -> None:
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise InputError(
            f"Row {index + 1} of the predictions has {name}={rows[name].iloc[index]}. `{name}` "
            f"must be {expected}."
        )


def _has_subject_overlap(rows: pd.DataFrame) -> bool:
    is_test = (rows["split"] == "test").groupby([rows["fold"], rows["subject"]])
    return bool((is_test.nunique() > 1).any())


def _check_test_rows(test: pd.DataFrame) -> None:
    if test.empty:
        raise InputError("The predictions have no row with split=test and a known `truth`.")
    if (is_repeated := test.duplicated(["clip", "frame", "label"])).any():
        clip, frame, label = test.loc[is_repeated, ["clip", "frame", "label"]].iloc[0]
        raise InputError(
            f"{label} of frame {frame} of {clip} is tested more than once. Evaluate one model and "
            "seed at a time, and combine their reports with `fera compare`."
        )


def _add_decisions(
    rows: pd.DataFrame, exclusive: bool
) -> tuple[pd.DataFrame, dict[int, dict[str, float]]]:
    """Return `rows` with `predicted`, and the thresholds by fold and label."""
    thresholds, decisions = {}, []
    for fold, fold_rows in rows.groupby("fold"):
        validation = fold_rows[fold_rows["split"] == "validation"].dropna(subset="score")
        thresholds[int(fold)] = {
            str(label): choose_threshold(label_rows)
            for label, label_rows in validation.groupby("label", observed=False)
            if not exclusive
        }
        decisions += [
            apply_thresholds(split_rows, thresholds[fold], fold, split, exclusive)["predicted"]
            for split, split_rows in fold_rows.groupby("split")
        ]
    return rows.assign(predicted=pd.concat(decisions)), thresholds
