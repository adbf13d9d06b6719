"""Tiers of annotations, from ELAN or Datavyu, as each coder's statements."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora import review
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings import headings
from fera_pipeline.corpora.codings.headings import CODED, COVERAGE_ROLES, INTENSITY, LIST_ROLES
from fera_pipeline.corpora.codings.statements import (
    UNSTATED,
    WHOLE_FACE,
    Coding,
    Statements,
    convert_coverage,
    parse_actions,
    parse_level,
    stack_levels,
    translate_text,
)
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tiers.elan_files import Annotation, Document
from fera_pipeline.corpora.tiers.roles import (
    CodedTier,
    check_single_participant,
    describe_tiers,
    normalize_review_key,
)

_MARKS = {"", "x", "+", "onset", "apex", "offset", review.MODEL_MARK}
_COVERAGE_MARKS = {"", "x", "+", "ok", "done", "checked", CODED, review.REVIEWED}


class _Statement(NamedTuple):
    start: float
    end: float
    levels: dict[str, float]


def build_coding(
    builder: CorpusBuilder,
    path: Path,
    document: Document,
    media: Path,
    time_origin: float = 0,
    **columns: Any,
) -> Coding:
    """The coding of `media` in `document`, whose times are `time_origin` seconds early."""
    tiers = describe_tiers(builder, path, document)
    participant = check_single_participant(builder, path, tiers)
    parser = _TierParser(builder, path, tiers)
    coders = [
        replace(statement, start=statement.start + time_origin, end=statement.end + time_origin)
        for statement in parser.parse_coders()
    ]
    has_annotators = all(tier.annotator for tier in tiers if tier.states_labels)
    return Coding(
        builder.get_relative_name(media),
        media,
        "seconds",
        coders,
        columns=columns | {"subject": columns.get("subject") or participant},
        coders_inferred=not has_annotators,
    )


@dataclass(frozen=True)
class _TierParser:
    builder: CorpusBuilder
    path: Path
    tiers: Sequence[CodedTier]

    def parse_coders(self) -> Iterator[Statements]:
        """Each coder's statements, with the coded or reviewed spans that apply to them."""
        groups = self._group_tiers()
        reviews = self._parse_reviews()
        coverage = [
            (tier, statement)
            for tier in self.tiers
            if tier.role in COVERAGE_ROLES
            for statement in self._parse_tier(tier)
        ]
        is_under_review = any(tier.is_model or tier.role == review.REVIEWED for tier in self.tiers)
        unreviewed = []
        for name, tiers in groups.items():
            spans = self._select_coverage(tiers[0], coverage)
            if tiers[0].is_model and not self.builder.settings.model_labelled:
                spans = [span for span in spans if not span.levels[CODED] > 0]
            else:
                spans += reviews[""]
            spans += reviews[tiers[0].review_key] if is_under_review else []
            if is_under_review and not any(span.levels[CODED] > 0 for span in spans):
                unreviewed += tiers
            else:
                yield self._stack_statements(name, tiers, spans, is_under_review)
        self._report_unreviewed(
            unreviewed, bool(reviews[""]), len(unreviewed) == sum(map(len, groups.values()))
        )

    def _group_tiers(self) -> dict[str, list[CodedTier]]:
        """The tiers of each independent coding. Under review, each label is its own coding."""
        by_label = any(tier.role == review.REVIEWED or tier.is_model for tier in self.tiers)
        groups = defaultdict(list)
        first_names: dict[tuple[str, str], str] = {}
        for tier in (tier for tier in self.tiers if tier.states_labels):
            key = tier.coder
            if by_label:
                key = f"{tier.review_key}@{'model' if tier.is_model else tier.coder}"
            elif not headings.is_intensity_heading(tier.name):
                # `AU12 (anna)` and `AU12 (ben)`; two tiers renamed alike are one coding.
                first_name = first_names.setdefault((tier.coder, tier.role), tier.name)
                key = key if first_name == tier.name else tier.tier_id
            groups[key].append(tier)
        return {key or tiers[0].tier_id: tiers for key, tiers in groups.items()}

    def _select_coverage(
        self, tier: CodedTier, coverage: Sequence[tuple[CodedTier, _Statement]]
    ) -> list[_Statement]:
        """The coder's own coded spans, or else the shared ones. Exclusions hold for everyone."""
        coders = {other.coder for other in self.tiers if other.states_labels}
        has_coder_spans = any(
            other.role == CODED and other.coder == tier.coder for other in self.tiers
        )

        def applies_to_coder(source: CodedTier, level: float) -> bool:
            if source.coder == tier.coder:
                return True
            if source.coder and source.coder in coders:
                return source.role != CODED  # an occlusion hides the face from every coder
            is_shared = "@" not in source.tier_id or not tier.coder
            return not level > 0 or (is_shared and not has_coder_spans)

        return [span for source, span in coverage if applies_to_coder(source, span.levels[CODED])]

    def _stack_statements(
        self, coder: str, tiers: Sequence[CodedTier], spans: list[_Statement], only_coded: bool
    ) -> Statements:
        statements = spans + [mark for tier in tiers for mark in self._parse_tier(tier)]
        labels = {tier.role for tier in tiers} - set(LIST_ROLES)
        return Statements(
            np.array([statement.start for statement in statements]),
            np.array([statement.end for statement in statements]),
            {label: np.full(len(statements), UNSTATED) for label in labels}
            | stack_levels([statement.levels for statement in statements]),
            lists_actions=any(tier.role in LIST_ROLES for tier in tiers),
            only_coded=only_coded,
            coder=coder,
        )

    def _parse_reviews(self) -> dict[str, list[_Statement]]:
        """The reviewed spans by `review_key`. Under "" are those that name no label."""
        keys = {tier.review_key for tier in self.tiers if tier.states_labels}
        reviews = defaultdict(list)
        for tier in (tier for tier in self.tiers if tier.role == review.REVIEWED):
            if tier.review_key and tier.review_key not in keys and tier.annotations:
                self.builder.report_unused(self.path, f"tier '{tier.tier_id}'", True)
            for annotation in tier.annotations:
                words = re.split(r"[\s,;+]+", re.sub(r"(?i)\bau\s+", "AU", annotation.text))
                named = set(map(normalize_review_key, filter(None, words)))
                if named and named <= keys and not tier.review_key and words != ["1"]:
                    annotation = annotation._replace(text="")
                else:
                    named = {tier.review_key}
                levels = self._parse_annotation(CODED, annotation)
                for key in named:
                    reviews[key].append(_Statement(annotation.start, annotation.end, levels))
        return reviews

    def _report_unreviewed(
        self, tiers: Sequence[CodedTier], has_unnamed_spans: bool, is_every_tier: bool
    ) -> None:
        if not tiers:
            return
        example = f"{tiers[0].name} {review.REVIEWED}"
        remedy = (
            f"A span on the tier {review.REVIEWED} applies only to the labels that it names: "
            f"type those that you checked as its value, such as {tiers[0].name}."
            if any(tier.role == review.REVIEWED and not tier.review_key for tier in self.tiers)
            else f"Mark the spans that you checked on tiers such as '{example}'."
        )
        if is_every_tier:
            raise InputError(
                f"{self.path}: holds a model's marks, and no span is marked as reviewed for any "
                f"label. {remedy}"
            )
        names = ", ".join(tier.tier_id for tier in tiers)
        values = {annotation.text for tier in tiers for annotation in tier.annotations}
        has_edits = has_unnamed_spans or values - {"x", review.MODEL_MARK}
        report = self.builder.add_exclusion if has_edits else self.builder.add_notice
        report(self.path, f"not reviewed, so not read: {names}. {remedy}", merge_files=True)

    def _parse_tier(self, tier: CodedTier) -> list[_Statement]:
        # ELAN can create a dependent tier's annotations empty, for the coder to fill in.
        has_blanks = tier.parent and any(annotation.text for annotation in tier.annotations)
        statements = []
        for annotation in tier.annotations:
            if has_blanks and not annotation.text and tier.states_labels:
                reason = f"tier '{tier.tier_id}' has empty annotations, which are unknown."
                self.builder.add_notice(self.path, reason, merge_files=True)
                annotation = annotation._replace(text="?")
            levels = self._parse_annotation(tier.role, annotation)
            statements.append(_Statement(annotation.start, annotation.end, levels))
        children = [t for t in self.tiers if t.role == INTENSITY and t.parent == tier.tier_id]
        intensities = [
            statement
            for child in children
            for statement in self._apply_intensities(child, statements)
        ]
        return statements + intensities

    def _apply_intensities(
        self, tier: CodedTier, marks: Sequence[_Statement]
    ) -> Iterator[_Statement]:
        """A statement for each of `marks` that an annotation of the intensity `tier` overlaps."""
        starts, ends = np.array([mark[:2] for mark in marks]).reshape(-1, 2).T
        for annotation in tier.annotations:
            level = self._parse_annotation(INTENSITY, annotation)[INTENSITY]
            if math.isnan(level):
                continue
            overlapping = np.flatnonzero((starts < annotation.end) & (ends > annotation.start))
            if level > 0 and not len(overlapping):
                reason = (
                    f"an intensity on tier {tier.tier_id} at {annotation.start:g} s has no mark "
                    f"on tier {tier.parent}, so it is not read. Add the mark."
                )
                self.builder.add_exclusion(self.path, reason)
            for mark in (marks[index] for index in overlapping.tolist()):
                labels = [name for name, value in mark.levels.items() if value > 0]
                yield _Statement(
                    max(mark.start, annotation.start),
                    min(mark.end, annotation.end),
                    dict.fromkeys(set(labels) - {CODED, WHOLE_FACE}, level),
                )

    def _parse_annotation(self, role: str, annotation: Annotation) -> dict[str, float]:
        text = translate_text(annotation.text, self.builder.settings.codes)
        key = CODED if role in COVERAGE_ROLES else role
        try:
            if role in LIST_ROLES:
                text = translate_text(text, self.builder.settings.rename) or "?"
                levels = parse_actions(text, whole_face=role == headings.FACS)
            else:
                levels = {key: _parse_value(text, role)}
        except ValueError:
            reason = f"unknown code '{text}' on tier {annotation.tier} at {annotation.start:g} s"
            if role in LIST_ROLES:
                raise InputError(f"{self.path}: {reason}. Write it like 1A+2B+12C.") from None
            self.builder.add_exclusion(
                self.path, f"{reason} is treated as not coded. Define it in corpus.codes."
            )
            return {key: math.nan}
        if annotation.timed:
            return levels
        reason = f"a mark on tier {annotation.tier} has no times, so is unknown. Align it."
        self.builder.add_exclusion(self.path, reason)
        return dict.fromkeys((CODED if name == WHOLE_FACE else name for name in levels), math.nan)


def _parse_value(text: str, role: str) -> float:
    """The level of an annotation on a tier of one label, where any interval means present."""
    if role in COVERAGE_ROLES:
        # On a tier of occlusions, any value but a denial describes the occlusion.
        level = cells.PRESENT
        if text.lower() not in _COVERAGE_MARKS:
            try:
                level = parse_level(text)
            except ValueError:
                if headings.parse_role(text) == headings.OCCLUDED or role == headings.OCCLUDED:
                    return 0
                raise
        return float(convert_coverage(role, level))
    if text.lower() in _MARKS:
        return cells.PRESENT
    with suppress(ValueError):
        return parse_level(text)
    if headings.parse_role(text) == headings.OCCLUDED:
        return math.nan
    if text.lower() == role:
        return cells.PRESENT
    if role not in (levels := parse_actions(text, whole_face=False)):
        raise ValueError(text)
    return levels[role]
