"""The page of one video, built from its stored rows."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from PIL import Image

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.reporting.report import Report
from fera_pipeline.results.events import list_label_columns
from fera_pipeline.results.face_series import FaceSeries, extract_face_series
from fera_pipeline.results.player import Annotations, PlayerFace, add_player, list_player_columns
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.vision.main_face import MAIN_FACE_RULE

MAX_FACE_COUNT = 8
MAX_EVENT_COUNT = 50
EMOTION_CAVEAT = "Scores describe how a face looks. They are not a reading of what a person feels."


def build_video_page(
    result: StoredResult,
    rows: pd.DataFrame,
    events: pd.DataFrame,
    peaks: Mapping[tuple[int, str], tuple[int, np.ndarray]],
    notices: Sequence[str] = (),
) -> Report:
    """`peaks` gives the frame number and RGB thumbnail of each face_id's and label's top score."""
    record, main_face_id = result.record, result.get_main_face_id(rows)
    frames = extract_face_series(rows, None).frames
    all_notices = dict.fromkeys([*record.notices, *record.source_notices, *notices])
    page = Report(record.source, list(all_notices), {})
    page.add_paragraph(
        f"The rows cover {len(frames):,} frames, which last {frames.durations.sum():.1f} s. A face "
        f"was found in {record.coverage:.1%} of them, by {record.face_method}. {EMOTION_CAVEAT}"
    )
    if (gap_seconds := frames.starts[1:] - frames.ends[:-1]).any():
        page.add_paragraph(
            f"The recording has no frames for {gap_seconds.sum():.1f} s. No event or mean spans "
            "that time."
        )
    if main_face_id is not None:
        rule = f" {MAIN_FACE_RULE}" * (record.faces > 1)
        page.add_paragraph(f"The .eaf, and by default summaries, use face_id {main_face_id}.{rule}")
    face_ids = sorted(rows["face_id"].value_counts().index, key=lambda key: key != main_face_id)
    names = {*list_label_columns(result.labels, record.columns), *list_player_columns(result)}
    faces = {
        key: PlayerFace(extract_face_series(rows, key, names), events[events["face_id"] == key])
        for key in face_ids[:MAX_FACE_COUNT] or [None]
    }
    add_player(page, result.path.parent, result, faces, Annotations())
    for face_id in face_ids[:MAX_FACE_COUNT]:
        face, role = faces[face_id], ", the main face" * int(face_id == main_face_id)
        share = face.series.frames.is_valid.mean()
        page.add_heading(f"Face {face_id}{role}, in {share:.1%} of the frames")
        face_peaks = {label: peak for (key, label), peak in peaks.items() if key == face_id}
        _add_face(page, result.labels, face.series, face.events, face_peaks)
    if (hidden_count := len(face_ids) - MAX_FACE_COUNT) > 0:
        page.add_paragraph(f"The rows hold {hidden_count} more faces, seen less often.")
    page.add_heading("Models")
    models = [(name, m.title, m.corpus, m.fingerprint) for name, m in record.models.items()]
    headings = ["Model", "Kind", "Trained on", "Fingerprint"]
    page.add_table("models", "", pd.DataFrame(models, columns=headings))
    return page


def _add_face(
    page: Report,
    labels: Sequence[str],
    series: FaceSeries,
    events: pd.DataFrame,
    peaks: Mapping[str, tuple[int, np.ndarray]],
) -> None:
    times, values, counts = series.frames.starts, series.values, Counter(events["label"])
    thumbnails = {
        f"{name} {values[name][index]:.2f} at {times[index]:.2f} s": _encode_jpeg(image)
        for name, (frame_number, image) in peaks.items()
        for index in [series.numbers.searchsorted(frame_number)]
    }
    page.add_images("The frame with each label's highest score, however low.", thumbnails)
    means, onset_counts = (
        pd.DataFrame(values).mean(),
        Counter(events["label"][events["onset_cut"] == 0]),
    )
    minutes = series.frames.durations[series.frames.is_valid].sum() / 60 or np.nan
    summary = pd.DataFrame(
        {"Label": describe_label(name), "Mean score": means[name]}
        | {"Present": f"{means[f'{name}_c']:.1%}", "Events": counts[name]}
        | {"Onsets a minute": f"{onset_counts[name] / minutes:.1f}"}
        for name in labels
    )
    page.add_table("summary", "Over the frames that show this face.", summary)
    if len(events):
        table = events.assign(duration=events["offset"] - events["onset"])
        table = table.nlargest(MAX_EVENT_COUNT, "duration").sort_values("onset")
        headings = {name: f"{name.title()} (s)" for name in ("onset", "apex", "offset", "duration")}
        headings = {"label": "Label", **headings, "peak": "Peak"}
        caption = "This face's events."
        if len(table) < len(events):
            caption = (
                f"The longest {len(table)} of {len(events):,} events; the .events.csv has all."
            )
        page.add_table("events", caption, table[list(headings)].rename(columns=headings))


def _encode_jpeg(image: np.ndarray) -> bytes:
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()
