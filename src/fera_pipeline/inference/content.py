"""The rows and record of one source: computed anew, or stored ones with further columns."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline import __version__
from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.inference import merging
from fera_pipeline.inference.clip_analysis import (
    ClipAnalysis,
    CountFrames,
    PassOptions,
    analyze_file,
)
from fera_pipeline.inference.estimator_set import MESH_NOTICE, EstimatorSet
from fera_pipeline.inference.estimators.pose import HeadPose
from fera_pipeline.inference.layout import RowLayout, declare_derived_columns, derive_columns
from fera_pipeline.inference.peaks import Peaks
from fera_pipeline.inference.planning import ANALYSIS_VERSIONS, REMEDY, SETTING_NAMES, Plan, Request
from fera_pipeline.inference.sources import is_image
from fera_pipeline.results.events import SHORTEST_EVENT
from fera_pipeline.results.files import PAGE, THUMBNAILS
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.results.record import Origin, Person, Record
from fera_pipeline.results.rows import extract_arrays
from fera_pipeline.results.schema import Arrays, list_labels
from fera_pipeline.vision.main_face import AUTO, MainFace


class Content(NamedTuple):
    """What a source's files are written from. The record lacks its totals and its files."""

    record: Record
    iterate_rows: Callable[[], Iterable[Arrays]]
    peaks: Peaks
    people: Sequence[tuple[Person, np.ndarray | None]] = ()


def list_source_notices(record: Record, estimators: EstimatorSet) -> list[str]:
    """Return the warnings about one source, which include how its results differ from new ones."""
    notices = list(record.source_notices)
    if record.versions != ANALYSIS_VERSIONS:
        notices.append(
            f"The stored rows are kept as {record.written_by} wrote them. Decoding and face "
            "tracking have changed since; --overwrite or another --out computes them anew."
        )
    if not record.main_face_selection and record.faces > 1:
        notices.append(
            "The main face is the largest, as in that release; --main-face selects anew."
        )
    return notices + [
        f"The stored scores of the model {name} are from another release of it, and are kept; "
        "--overwrite or another --out applies the present one."
        for name, producer in estimators.producers.items()
        if (key := merging.find_stored_model(record, name, producer))
        and record.producers[key].fingerprint != producer.fingerprint
    ]


def _select_main_face(analysis: ClipAnalysis, request: Request, selection: str) -> MainFace:
    try:
        return analysis.faces.select_main_face(AUTO if is_image(request.source.path) else selection)
    except MediaError as error:
        raise MediaError(f"{request.source.path}: {error}") from None


def compute_content(request: Request, plan: Plan, count_frames: CountFrames) -> Content:
    options, estimators = request.options, request.estimators
    stored = None if options.overwrite else plan.record
    settings = (stored.made_from.model_dump() if stored else {"shortest_event": SHORTEST_EVENT}) | {
        name: value for name in SETTING_NAMES if (value := getattr(options, name)) is not None
    }
    origin = Origin(**settings | {"sha256": request.source_hash})
    selection = options.main_face or (stored and stored.main_face_selection) or AUTO
    pass_options = PassOptions(options.every, options.batch_size, count_frames)
    analysis = analyze_file(request.source.path, estimators, pass_options, origin.frame_rate)
    main_face = _select_main_face(analysis, request, selection)
    people = analysis.people.list_people(analysis.face_ids)
    record = Record(
        written_by=f"fera_pipeline {__version__}",
        source=request.source.title,
        participant=request.participant or (stored.participant if stored else ""),
        made_from=origin,
        versions=ANALYSIS_VERSIONS,
        face_method=analysis.face_method,
        notices=estimators.notices,
        source_notices=list(filter(None, [*analysis.decode_report.notices, main_face.doubt])),
        damaged_frames=analysis.decode_report.damaged_frame_count,
        people=[person for person, _ in people],
        main_face_selection=selection,
        main_face_id=main_face.face_id,
        main_face_doubt=main_face.doubt,
        producers=estimators.producers,
        columns=analysis.layout.columns,
    )
    return Content(
        record, analysis.iterate_rows, analysis.peaks.get_peaks(analysis.face_ids), people
    )


def extend_content(
    request: Request, plan: Plan, stored: StoredResult, count_frames: CountFrames
) -> Content:
    """Run only `plan.new_producers`. The source is decoded only for them, or for images."""
    options, estimators = request.options, request.estimators
    columns = {
        name: column
        for name, column in stored.record.columns.items()
        if column.producer not in plan.new_producers
    }
    rows = stored.read_rows(columns)
    arrays = extract_arrays(rows, columns)
    record = stored.record.model_copy()
    record.participant = request.participant or record.participant
    record.main_face_id = stored.get_main_face_id(rows)
    if not plan.new_producers and not {PAGE, THUMBNAILS} & set(plan.to_write):
        return Content(record, lambda: [arrays], {})

    selection = options.main_face or record.main_face_selection or AUTO
    # An id refers to the stored rows, and another run's tracker may number the faces differently.
    is_stored_id = selection.isdecimal() and not stored.is_still
    if is_stored_id and not (rows["face_id"] == int(selection)).any():
        raise InputError(f"{request.source.title} has no face_id {selection}. Choose another.")
    new_estimators = [e for e in estimators.layout.estimators if e.name in plan.new_producers]
    layout = RowLayout(new_estimators, columns, len(record.models))
    peak_frames = _find_peak_frames(rows, list_labels(columns))
    pass_options = PassOptions(
        options.every, options.batch_size, count_frames, layout, set(peak_frames.values())
    )
    frame_rate = record.made_from.frame_rate or options.frame_rate
    analysis = analyze_file(request.source.path, estimators, pass_options, frame_rate)
    new_rows = analysis.read_table()
    try:
        _check_same_input(record, analysis)
        matches = merging.match_rows(rows, new_rows)
    except InputError as error:
        raise InputError(
            f"Nothing can be added to what {record.written_by} wrote for "
            f"{request.source.title}: {error}. {REMEDY}"
        ) from None
    arrays = extract_arrays(new_rows.reindex(matches), layout.columns) | arrays
    record.columns = columns | {n: c for n, c in layout.columns.items() if n not in columns}
    if plan.new_producers:
        derived = derive_columns(arrays, record.columns)
        arrays = {name: values.round(6) for name, values in derived.items()} | arrays
        record.columns |= declare_derived_columns(record.columns)
        record.producers = record.producers | {
            n: estimators.producers[n] for n in plan.new_producers
        }
        unique = dict.fromkeys(record.notices + estimators.notices)
        has_mesh = estimators.has_mesh or HeadPose().name in record.producers
        record.notices = [n for n in unique if not (has_mesh and n.startswith(MESH_NOTICE))]

    face_ids = merging.map_face_ids(rows, new_rows, matches)
    # Without a request, results of 0.2.0 keep the main face that their summaries used.
    main_face = MainFace()
    if options.main_face or record.main_face_selection:
        main_face = MainFace() if is_stored_id else _select_main_face(analysis, request, selection)
        record.main_face_selection = selection
        new_id = -1 if main_face.face_id is None else main_face.face_id
        record.main_face_id = int(selection) if is_stored_id else face_ids.get(new_id)
    notices = [*analysis.decode_report.notices, *filter(None, [main_face.doubt])]
    if main_face.doubt and list(face_ids) != list(face_ids.values()):
        pairs = ", ".join(f"{new_id} is {stored_id}" for new_id, stored_id in face_ids.items())
        notices.append(f"The stored rows number the faces differently: {pairs}.")
    unmatched_count = np.count_nonzero((matches < 0) & (rows["success"] > 0))
    if unmatched_count and plan.new_producers:
        notices.append(f"{unmatched_count:,} rows lack the added columns: no face was found there.")
    record.source_notices, record.main_face_doubt = notices, main_face.doubt
    stored_ids = {
        p: face_ids[new_id] for p, new_id in analysis.face_ids.items() if new_id in face_ids
    }
    stored_peaks = {
        (face_id, label): (frame, analysis.peaks.thumbnails[person, frame])
        for (face_id, label), frame in peak_frames.items()
        for person in stored_ids
        if stored_ids[person] == face_id and (person, frame) in analysis.peaks.thumbnails
    }
    people = analysis.people.list_people(stored_ids)
    record.people = [person for person, _ in people]
    peaks = stored_peaks | analysis.peaks.get_peaks(stored_ids)
    return Content(record, lambda: [arrays], peaks, people)


def _find_peak_frames(rows: pd.DataFrame, labels: list[str]) -> dict[tuple[int, str], int]:
    """Return, by `face_id` and label, the frame with the highest stored score."""
    scores = rows.set_index("frame").groupby("face_id")
    return {
        (face_id, label): face[label].idxmax()
        for face_id, face in scores
        for label in labels
        if face[label].notna().any()
    }


def _check_same_input(record: Record, analysis: ClipAnalysis) -> None:
    if analysis.face_method != record.face_method:
        raise InputError(f"faces are now found by {analysis.face_method}, not {record.face_method}")
    is_same_decoder = record.versions.get("decoder") == ANALYSIS_VERSIONS["decoder"]
    if not is_same_decoder and (notices := analysis.decode_report.notices):
        raise InputError(f"it is now decoded differently ({' '.join(notices)})")
