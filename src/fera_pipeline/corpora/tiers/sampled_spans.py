"""The spans in the ELAN files of `fera sample-segments`, and those excluded from training."""

import json
from dataclasses import replace
from pathlib import Path

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora import review
from fera_pipeline.corpora.codings import headings
from fera_pipeline.corpora.directory import CorpusDirectory
from fera_pipeline.corpora.tables.text_table import normalize_heading, read_text
from fera_pipeline.corpora.tiers.elan_files import Document, Tier

type Span = tuple[float, float]

_DONE = {review.DONE, "ok", "x", "yes", "coded", "checked", review.REVIEWED}


def list_checking_spans(path: Path, document: Document) -> list[Span]:
    """The spans in seconds of the document's video that were drawn for checking."""
    origin = document.videos[0].time_origin if document.videos else 0
    spans = [
        (annotation.start + origin, annotation.end + origin)
        for annotation in document.annotations
        if annotation.tier == review.CHECKING_TIER
    ]
    # A copy of the record travels in the file; the record itself has any later draws.
    spans += _parse_spans(path, document.properties.get(review.CHECKING_SPANS_PROPERTY) or "[]")
    record_name = document.properties.get(review.CHECKING_RECORD_PROPERTY)
    default_name = path.stem + review.CHECKING_SUFFIX
    return spans + read_checking_record(path.parent / (record_name or default_name))


def read_checking_record(path: Path) -> list[Span]:
    """The spans that `fera sample-segments` recorded beside a result, if any."""
    return _parse_spans(path, read_text(path)) if path.is_file() else []


def _parse_spans(path: Path, text: str) -> list[Span]:
    try:
        return [(float(start), float(end)) for start, end in json.loads(text)]
    except ValueError, TypeError:
        raise InputError(f"{path}: its list of checking spans is damaged. Restore it.") from None


def mark_finished_spans(directory: CorpusDirectory, path: Path, document: Document) -> Document:
    """`document` with each span that the coder marked as done reviewed for all of its labels."""
    span_tiers = document.tiers.keys() & {review.CHECKING_TIER, review.TRAINING_TIER}
    if not span_tiers:
        return document
    if path.suffix.lower() != ".eaf":
        raise InputError(f"{path}: an export omits the tiers without marks. Use the .eaf file.")
    spans = [annotation for annotation in document.annotations if annotation.tier in span_tiers]
    finished = [span for span in spans if normalize_heading(span.text.partition(":")[0]) in _DONE]
    remedy = f"When a span is coded, change its text on tier '{min(span_tiers)}' to {review.DONE}."
    if not finished:
        raise InputError(f"{path}: no span is marked as {review.DONE}. {remedy}")
    if unfinished_count := len(spans) - len(finished):
        directory.add_exclusion(path, f"{unfinished_count} spans are not done. {remedy}")

    written_labels = document.properties.get(review.LABELS_PROPERTY, "").split("\t")
    new_ids = {
        tier_id: tier_id if headings.parse_role(tier_id) else headings.LABEL_PREFIX + tier_id
        for tier_id in document.tiers
        if tier_id in written_labels
    }
    tiers = {
        new_ids.get(tier_id, tier_id): tier
        for tier_id, tier in document.tiers.items()
        if tier_id not in span_tiers
    }
    annotations = [
        annotation._replace(tier=new_ids.get(annotation.tier, annotation.tier))
        for annotation in document.annotations
        if annotation.tier not in span_tiers
    ]
    for name in {tier_id.partition("@")[0] for tier_id in tiers}:
        if headings.is_label(role := headings.parse_role(name)) or role in headings.LIST_ROLES:
            tiers[review_id := f"{name} {review.REVIEWED}"] = Tier()
            annotations += [span._replace(tier=review_id, text="") for span in finished]
    return replace(document, annotations=annotations, tiers=tiers)
