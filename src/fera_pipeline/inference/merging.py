"""Which estimators stored rows already hold, and adding further columns to them.

A model's stored scores are never changed. A measure's are replaced when its fingerprint changes.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.models.directory import BUNDLED_NAMES
from fera_pipeline.results.record import Producer, Record
from fera_pipeline.results.schema import LABEL_SUFFIXES, list_labels

MAX_CENTRE_DISTANCE = 0.3  # in box widths
MIN_MATCHED_SHARE = 0.9


def find_stored_model(record: Record, name: str, producer: Producer) -> str | None:
    """Return the key in `record` of this model, or of another release of it if it is bundled."""
    keys = [k for k, stored in record.models.items() if stored.fingerprint == producer.fingerprint]
    return next(iter(keys), name if name in BUNDLED_NAMES and name in record.models else None)


def find_new_producers(record: Record, estimators: EstimatorSet) -> list[str]:
    """Return the names of the estimators that are not stored, and of the changed measures."""
    return [
        name
        for name, producer in estimators.producers.items()
        if (
            find_stored_model(record, name, producer) is None
            if producer.is_model
            # A run without the mesh must not replace what was measured with it.
            else name not in record.producers
            or (estimators.has_mesh and record.producers[name] != producer)
        )
    ]


def complete_columns(record: Record, estimators: EstimatorSet) -> Record:
    """Fill in what a version 1 record lacks of the models that are loaded, such as thresholds."""
    columns, producers = dict(record.columns), dict(record.producers)
    for model, estimator in zip(estimators.models, estimators.layout.estimators, strict=False):
        producer = estimators.producers[model.name]
        key = find_stored_model(record, model.name, producer)
        if key is None or producers[key].title:
            continue
        is_same_release = producers[key].fingerprint == producer.fingerprint
        producers[key] = producer if is_same_release else producers[key]
        for label in model.card.labels:
            numbered = f"{label}.{list(record.models).index(key) + 1}"
            threshold = estimator.columns[label].threshold if is_same_release else None
            for suffix in LABEL_SUFFIXES:
                if (name := (numbered if numbered in columns else label) + suffix) in columns:
                    changes: dict = {"producer": key, "threshold": None if suffix else threshold}
                    columns[name] = replace(columns[name], **changes)
    return record.model_copy(update={"columns": columns, "producers": producers})


def find_conflicts(record: Record, estimators: EstimatorSet, new_names: list[str]) -> list[str]:
    """Return the stored labels that a new model would share with a model that is not loaded."""
    loaded = {find_stored_model(record, *item) for item in estimators.producers.items()}
    unloaded = {"", *record.models} - loaded
    return [
        label
        for label in list_labels(record.columns)
        for producer in [record.columns[label].producer]
        if producer in unloaded
        and any(
            model.name in new_names and (label in model.card.labels or model.name == producer)
            for model in estimators.models
        )
    ]


def describe_models(models: dict[str, Producer]) -> str:
    return ", ".join(f"{name} ({model.fingerprint[:8]})" for name, model in models.items())


def describe_mixed_models(records: Iterable[Record]) -> list[str]:
    """Return a notice if columns of one name come from different models in different records."""
    groups: dict[frozenset[str], list[Record]] = defaultdict(list)
    for record in records:
        groups[frozenset(model.fingerprint for model in record.models.values())].append(record)
    if not any(
        first.get_fingerprint(label) != second.get_fingerprint(label)
        for (first, *_), (second, *_) in combinations(groups.values(), 2)
        for label in set(list_labels(first.columns)) & set(second.columns)
    ):
        return []
    listed = "; ".join(
        f"{len(group):,}, such as {group[0].source}, by {describe_models(group[0].models)}"
        for group in groups.values()
    )
    return [
        f"Different models scored the files in this directory: {listed}. Do not compare their "
        "columns of one name. To score all files alike, use --overwrite or another --out."
    ]


def match_rows(stored: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """Return (stored rows,) the index in `new` of the same face in the same frame, or -1.

    Faces are matched by position, since ids and boxes may differ between releases.

    Raises:
        InputError: if the two tables do not show the same frames and faces.
    """
    # Release 0.2.0 started each clip at time 0, so only the intervals are compared.
    steps = [
        np.diff(rows.drop_duplicates("frame")[["frame", "timestamp"]], axis=0)
        for rows in (stored, new)
    ]
    if steps[0].shape != steps[1].shape or not np.allclose(steps[0], steps[1], rtol=0, atol=2e-3):
        raise InputError("its frames or their times now differ from the stored ones")
    stored_faces, new_faces = (
        pd.DataFrame({"frame": rows["frame"], "row": range(len(rows)), "width": rows["width"]})
        .assign(x=rows["x"] + rows["width"] / 2, y=rows["y"] + rows["height"] / 2)
        .dropna()
        for rows in (stored, new)
    )
    pairs = stored_faces.merge(new_faces, on="frame", suffixes=("", "_new"))
    pairs["distance"] = np.hypot(pairs["x"] - pairs["x_new"], pairs["y"] - pairs["y_new"])
    is_near = pairs["distance"] < MAX_CENTRE_DISTANCE * pairs["width"]
    pairs = pairs[is_near & (pairs["width_new"] / pairs["width"]).between(2 / 3, 1.5)]
    pairs = pairs.sort_values("distance").drop_duplicates("row").drop_duplicates("row_new")
    if len(pairs) < MIN_MATCHED_SHARE * len(stored_faces):
        raise InputError(f"only {len(pairs):,} of its {len(stored_faces):,} faces are found again")
    matches = np.full(len(stored), -1)
    matches[pairs["row"]] = pairs["row_new"]
    return matches


def map_face_ids(stored: pd.DataFrame, new: pd.DataFrame, matches: np.ndarray) -> dict[int, int]:
    """Map each `face_id` of `new` to the stored one that most of its rows match."""
    stored_ids = pd.Series(stored["face_id"].to_numpy()[matches >= 0])
    by_new_id = stored_ids.groupby(new["face_id"].to_numpy()[matches[matches >= 0]])
    return {int(new_id): int(ids.mode().iloc[0]) for new_id, ids in by_new_id}
