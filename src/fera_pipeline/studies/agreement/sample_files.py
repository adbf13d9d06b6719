"""`fera sample-segments`: draw spans, and write an ELAN file for each face that has some."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from fera_pipeline.core.atomic import check_new_directory, write_directory, write_file
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import TIME_TOLERANCE
from fera_pipeline.core.label_names import parse_au_name
from fera_pipeline.core.settings import validate_config
from fera_pipeline.corpora import review
from fera_pipeline.corpora.tiers.sampled_spans import Span, read_checking_record
from fera_pipeline.reporting.report import write_csv
from fera_pipeline.results.eaf import build_eaf_document
from fera_pipeline.results.events import detect_events, list_label_columns
from fera_pipeline.results.face_series import extract_face_series
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.studies.agreement import sampling
from fera_pipeline.studies.agreement.sample_record import (
    RECORD_NAME,
    SECOND_CODER_DIRECTORY,
    SampledSpan,
    SampleRecord,
    read_sample_record,
)
from fera_pipeline.studies.agreement.sources import ResultSource, select_shared_labels
from fera_pipeline.studies.trials import list_study_spans

OCCLUSION_TIER = "not visible"


def sample_segments(
    results_path: Path | str, output_directory: Path | str, **options: Any
) -> pd.DataFrame:
    """Write the sample, and return its spans with `notices` in `attrs`.

    Args:
        options: the fields of `SampleSettings`.
    """
    settings = validate_config(sampling.SampleSettings, options)
    results_path, output_directory = Path(results_path), Path(output_directory)
    check_new_directory(output_directory)
    source = ResultSource(results_path)
    results = {result.stem: result for result in source.results}
    aus = [label for label in source.labels if parse_au_name(label) and label[-1].isdecimal()]
    labels = select_shared_labels(settings.aus, [source]) if settings.aus else aus or source.labels
    enriched = select_shared_labels(settings.enrich, [source]) if settings.enrich else []
    labels = list(dict.fromkeys([*labels, *enriched]))

    spans = list_study_spans(results_path, settings.manifest, settings.scenes)
    notices = [*source.notices, *spans.attrs["notices"]]
    if not settings.manifest:
        spans["participant"] = [results[stem].record.participant or stem for stem in spans["stem"]]
    segments = sampling.divide_spans(spans, settings.span_seconds)
    segments = sampling.measure_segments(segments, results, labels)
    checking_spans = _list_checking_spans(results, output_directory, settings.exclude)
    drawn = _draw_segments(segments, settings, enriched, checking_spans)
    drawn["video_path"] = drawn["stem"].map(source.locate_videos(settings.videos)).map(str)
    record = SampleRecord(
        purpose=settings.purpose,
        seed=settings.seed,
        labels=labels,
        enriched_labels=enriched,
        population=sorted(set(segments["stem"])),
        spans=[SampledSpan(**row) for row in drawn.to_dict("records")],
    )
    table = record.to_table()
    with write_directory(output_directory) as directory:
        (directory / RECORD_NAME).write_text(record.model_dump_json(indent=1), "utf-8")
        write_csv(table, directory / "segments.csv")
        for name, selected in (("", table), (SECOND_CODER_DIRECTORY, table[table["second_coder"]])):
            for file, rows in selected.groupby("file"):
                result = results[rows["stem"].iloc[0]]
                document = _build_document(
                    result, rows, record, output_directory.resolve() / name, checking_spans
                )
                (directory / name).mkdir(exist_ok=True)
                (directory / name / file).write_bytes(document)
        for stem, rows in table.groupby("stem") if settings.purpose == "checking" else ():
            path = results[stem].files.get_path(review.CHECKING_SUFFIX)
            pairs = {*read_checking_record(path), *zip(rows["start"], rows["end"], strict=True)}
            with write_file(path) as partial_path:
                partial_path.write_text(json.dumps(sorted(pairs)))
    if missing := sorted({path for path in table["video_path"] if not Path(path).is_file()}):
        notices.append(f"{len(missing)} videos are missing, such as {missing[0]}. Set --videos.")
    table.attrs["notices"] = notices
    return table


def _list_checking_spans(
    results: Mapping[str, StoredResult], output_directory: Path, samples: Sequence[Path]
) -> dict[str, list[Span]]:
    """By stem, the spans recorded with `results`, in `samples`, and in samples beside the new."""
    siblings = [path.parent for path in output_directory.resolve().parent.glob(f"*/{RECORD_NAME}")]
    by_video = defaultdict(list)
    for record in map(read_sample_record, [*samples, *siblings]):
        for span in record.spans if record.purpose == "checking" else ():
            by_video[span.video].append((span.start, span.end))
            by_video[span.video_path].append((span.start, span.end))
    return {
        stem: sorted(
            {
                *read_checking_record(result.files.get_path(review.CHECKING_SUFFIX)),
                *by_video[result.source.title],
                *by_video[str(result.source.path)],
            }
        )
        for stem, result in results.items()
    }


def _draw_segments(
    segments: pd.DataFrame,
    settings: sampling.SampleSettings,
    enriched_labels: Sequence[str],
    checking_spans: Mapping[str, list[Span]],
) -> pd.DataFrame:
    """The drawn segments, with their `probability`, `second_coder` and `file`."""
    rng, durations = np.random.default_rng(settings.seed), segments["end"] - segments["start"]
    seconds = 60 * (settings.minutes or 0) or (settings.share or 0) * durations.sum()
    if seconds < durations.min():
        raise InputError(f"{seconds:.2g} s is less than one span. Lower --span-seconds.")
    if settings.purpose == "checking":
        strata = sampling.number_strata(segments)
        shares = segments[[f"{label}_c" for label in enriched_labels]].to_numpy(float)
        probabilities = sampling.compute_probabilities(
            strata, durations.to_numpy(), seconds, shares
        )
        indices = sampling.draw_indices(strata, probabilities, rng)
        drawn = segments.assign(probability=probabilities).iloc[indices]
    else:
        is_free = [
            all(min(end, b) - max(start, a) < TIME_TOLERANCE for a, b in checking_spans[stem])
            for stem, start, end in segments[["stem", "start", "end"]].to_numpy()
        ]
        if not any(is_free):
            raise InputError("Every span overlaps one that was drawn for checking. Add videos.")
        drawn = sampling.select_uncertain_segments(segments[is_free], seconds)
    if drawn.empty:
        raise InputError(f"{seconds:.2g} s is too short for a span. Lower --span-seconds.")
    # Files are numbered at random, so that neither name nor order reveals a condition.
    faces = drawn.groupby(["stem", "face_id"]).ngroup()
    numbers = rng.permutation(faces.max() + 1)[faces] + 1
    return drawn.assign(
        second_coder=rng.permutation(len(drawn)) < np.ceil(settings.overlap * len(drawn) - 1e-9),
        file=[f"{settings.purpose}_{number:03d}.eaf" for number in numbers],
    ).sort_values(["file", "start"])


def _build_document(
    result: StoredResult,
    spans: pd.DataFrame,
    record: SampleRecord,
    directory: Path,
    checking_spans: Mapping[str, list[Span]],
) -> bytes:
    """The ELAN file of one face's `spans`, which is to be read from `directory`."""
    face_id, is_blind = int(spans["face_id"].iloc[0]), record.purpose == "checking"
    span_tier = review.CHECKING_TIER if is_blind else review.TRAINING_TIER
    labels = [label for label in record.labels if is_blind or label in result.labels]
    names = [] if is_blind else list_label_columns(labels, result.record.columns)
    rows = result.read_rows(names)
    series, bounds = extract_face_series(rows, face_id, names), spans[["start", "end"]].to_numpy()
    events = [(span_tier, start, end) for start, end in bounds]
    min_seconds = result.record.made_from.shortest_event
    for event in detect_events(series, labels, min_seconds, result.record.columns):
        clipped = bounds.clip(event["onset"], event["offset"])
        label = labels[event["label_index"]]
        events += [(label, start, end) for start, end in clipped if end - start > TIME_TOLERANCE]
    # A file name identifies no participant, and may name a condition.
    participants = set(spans["participant"]) - {result.stem} or {result.record.participant}
    participant = min(participants) if len(participants) == 1 and not is_blind else ""
    table = pd.DataFrame(events, columns=["label", "onset", "offset"])
    tiers = [span_tier, *labels, OCCLUSION_TIER]
    video = Path(spans["video_path"].iloc[0])
    document = build_eaf_document(table, tiers, video, directory, participant, face_id)

    root = ElementTree.fromstring(document)
    for tier in root.findall("TIER"):
        if tier.attrib["TIER_ID"] not in tiers:
            root.remove(tier)
        elif is_blind or tier.attrib["TIER_ID"] not in labels:
            tier.attrib.pop("ANNOTATOR")
    for value, (start, end) in zip(root.iter("ANNOTATION_VALUE"), bounds, strict=False):
        value.text = f"{review.TO_DO}: {_describe_face(rows, face_id, start, end)}"
    record_path = result.files.get_path(review.CHECKING_SUFFIX).resolve()
    properties = {review.LABELS_PROPERTY: "\t".join(labels)}
    if not is_blind:
        is_relative = record_path.drive == directory.drive
        record_name = os.path.relpath(record_path, directory) if is_relative else str(record_path)
        properties[review.CHECKING_RECORD_PROPERTY] = Path(record_name).as_posix()
        properties[review.CHECKING_SPANS_PROPERTY] = json.dumps(checking_spans[result.stem])
    for name, text in properties.items():
        ElementTree.SubElement(root[0], "PROPERTY", NAME=name).text = text
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True)


def _describe_face(rows: pd.DataFrame, face_id: int, start: float, end: float) -> str:
    """Which of the faces between `start` and `end` is `face_id`, for a coder."""
    faces = rows[(rows["success"] > 0) & rows["timestamp"].between(start - 0.1, end)]
    if faces["face_id"].nunique() < 2:
        return "the only face"
    if "x" not in faces:
        return f"face_id {face_id}"
    centres = (faces["x"] + faces["width"] / 2).groupby(faces["face_id"]).mean()
    rank = (centres <= centres.get(face_id, np.inf)).sum()
    return f"face {rank} of {len(centres)} from the left"
