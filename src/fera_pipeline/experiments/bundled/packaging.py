"""From the student to two model directories, calibrated and scored as their ONNX graphs run."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
import torch
from scipy.special import expit

from fera_pipeline.core.cache import Store, compute_fingerprint, read_rows, write_entry
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.core.onnx_sessions import create_session
from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.experiments.bundled import scores
from fera_pipeline.experiments.bundled.faces import FaceSet
from fera_pipeline.experiments.bundled.networks import AuBranch, split_student
from fera_pipeline.experiments.bundled.settings import STUDENT_AUGMENTATION, BundledSettings
from fera_pipeline.experiments.bundled.targets import (
    AU_NAMES,
    EXPRESSION,
    PRESENCE,
    build_targets,
    parse_grades,
)
from fera_pipeline.models.card import Card
from fera_pipeline.models.compiling import export_graph
from fera_pipeline.models.directory import FRAMES, HEAD, ModelDirectory, save_seen_images
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.int8_weights import round_weights
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.weights import save_weights
from fera_pipeline.store.stills import UNREADABLE
from fera_pipeline.training.calibration import fit_platt_scaling, fit_temperature

BLOCK_SIZE = 32
MAX_PROBABILITY_ERROR = 0.01  # the mean that rounding the weights may cause
AU_NOTICE = "a model labelled the action units. They have not been validated against FACS coders."


def package_models(
    student: FaceNetwork, faces: FaceSet, settings: BundledSettings, seed: int, store: Store
) -> ModelDirectory:
    """Return the AU model, with the expression model as its subdirectory."""
    weights = (tensor.numpy() for tensor in student.state_dict().values())
    key = compute_fingerprint(
        *weights, faces.entry.name, build_targets(faces.table), settings, seed
    )
    entries = {
        name: store.get_entry_path("fits", key, name) for name in ("action_units", "expression")
    }
    if not all(entry.exists() for entry in entries.values()):
        with (
            write_entry(entries["action_units"]) as first,
            write_entry(entries["expression"]) as second,
        ):
            _write_models(student, faces, settings, seed, first, second)
    action_units, expression = map(ModelDirectory.read, entries.values())
    return replace(action_units, folds={"expression": expression})


def _write_models(
    student: FaceNetwork,
    faces: FaceSet,
    settings: BundledSettings,
    seed: int,
    au_directory: Path,
    expression_directory: Path,
) -> None:
    table = faces.table[faces.table["split"].isin(["validation", "test"])]
    crops = read_rows(faces.entry)
    graph = _export_backbone(student, crops[:2], au_directory / FRAMES)
    shutil.copyfile(au_directory / FRAMES, expression_directory / FRAMES)
    blocks = (crops[table.index[i : i + BLOCK_SIZE]] for i in range(0, len(table), BLOCK_SIZE))
    rows = np.concatenate(list(map_in_threads(lambda x: graph.run(None, {"images": x})[0], blocks)))
    with torch.no_grad():
        raw = student.head(torch.from_numpy(rows)[:, None])[:, 0].numpy()
    is_validation = ((table["split"] == "validation") & table["has_face"]).to_numpy()
    checked = np.flatnonzero(is_validation)[:128]
    _check_export(student, crops[table.index[checked]], raw[checked])

    targets, is_test = build_targets(table), (table["split"] == "test").to_numpy()
    au_fields = _describe_aus(table, raw[:, PRESENCE], targets[:, PRESENCE], is_validation, is_test)
    shares = targets[is_validation, EXPRESSION]
    has_majority = shares.max(axis=1) > 0.5
    calibration = fit_temperature(
        raw[is_validation, EXPRESSION][has_majority], (shares[has_majority] > 0.5).astype(int)
    )
    shared: dict[str, Any] = {
        "frame_rate": 25,
        "precision": "float32",
        "corpus": "FairFace, FER+ and acted speech",
        "seen_people": [],
        "training": settings.get_student_training().model_dump()
        | settings.model_dump(include={"teachers", "teacher_size", "teacher_epochs"})
        | {"augmentation": STUDENT_AUGMENTATION.model_dump(), "seed": seed},
    }
    au_card = Card(
        design=settings.au_config, label_source="model", notices=[AU_NOTICE], **au_fields, **shared
    )
    expression_card = Card(
        design=settings.expression_config,
        labels=list(EXPRESSIONS),
        thresholds={},
        outputs=Outputs(exclusive=True, calibration=calibration),
        label_source="given",
        notices=[],
        scores=scores.score_expressions(table[is_test], raw[is_test, EXPRESSION]),
        **shared,
    )
    action_units, expression = split_student(student, settings, au_card.labels)
    digests = faces.table.loc[faces.table["split"].isin(["train", "validation"]), "digest"]
    for directory, card, network, head in (
        (au_directory, au_card, action_units, AuBranch(action_units)),
        (expression_directory, expression_card, expression, expression.head),
    ):
        ModelDirectory(card, {}).write(directory)
        export_graph(head.eval(), {"rows": torch.from_numpy(rows[:2])}, "outputs", directory / HEAD)
        save_weights(network.state_dict(), directory)
        save_seen_images(set(digests[digests != UNREADABLE]), directory)


def _export_backbone(student: FaceNetwork, crops: np.ndarray, path: Path) -> Any:
    export_graph(student.frames, {"images": torch.tensor(crops)}, "rows", path)
    onnx.save(round_weights(onnx.load(path)), path)
    return create_session(path)


def _check_export(student: FaceNetwork, crops: np.ndarray, raw: np.ndarray) -> None:
    with torch.no_grad():
        expected = student([torch.tensor(crops)[:, None]])[:, 0].numpy()
    error = np.abs(expit(raw[:, PRESENCE]) - expit(expected[:, PRESENCE])).mean()
    if error > MAX_PROBABILITY_ERROR:
        raise InputError(
            f"With 8-bit weights, the probabilities change by {error:.3f} on average, which is "
            f"over {MAX_PROBABILITY_ERROR}. Choose another bundled.backbone."
        )


def _describe_aus(
    table: pd.DataFrame,
    logits: np.ndarray,
    targets: np.ndarray,
    is_validation: np.ndarray,
    is_test: np.ndarray,
) -> dict[str, Any]:
    """Return the card's labels, calibration and threshold, by validation faces, and its scores."""
    face_count = int((targets[is_validation] != UNKNOWN).any(axis=1).sum())
    columns = zip(logits[is_validation].T, targets[is_validation].T, strict=True)
    calibration = np.array(
        [fit_platt_scaling(column, truth, face_count, 0) for column, truth in columns]
    )
    # A face that was not found still counts, as one without any AU.
    calibrated = (
        expit(logits * calibration[:, 0] + calibration[:, 1]) * table[["has_face"]].to_numpy()
    )
    probabilities = pd.DataFrame(calibrated, table.index, AU_NAMES)
    grades = pd.DataFrame(parse_grades(table), table.index, AU_NAMES)
    threshold = scores.choose_threshold(grades[is_validation], probabilities[is_validation])
    validation = scores.score_aus(grades[is_validation], probabilities[is_validation], threshold)
    names = scores.choose_aus(validation)
    if not names:
        raise InputError("No AU is good enough on the validation faces. Raise bundled.epochs.")
    is_test = is_test & table["is_coded"].to_numpy()
    table, grades, probabilities = table[is_test], grades[is_test], probabilities[is_test]
    clear, with_traces = (
        scores.score_aus(grades, probabilities, threshold, traces) for traces in (False, True)
    )
    return {
        "labels": names,
        "thresholds": dict.fromkeys(names, threshold),
        "outputs": Outputs(
            intensities=names, calibration=calibration[np.isin(AU_NAMES, names)].tolist()
        ),
        "scores": {
            "validation": validation.to_dict("index"),
            "test": clear.to_dict("index"),
            "test_with_traces": with_traces.to_dict("index"),
            "groups": scores.score_groups(table, grades, probabilities[names]),
        },
    }
