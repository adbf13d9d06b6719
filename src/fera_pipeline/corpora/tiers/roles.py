"""The role and the coder of each tier of a document."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import normalize_label_name
from fera_pipeline.corpora import review
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings import headings
from fera_pipeline.corpora.codings.headings import COVERAGE_ROLES, INTENSITY, parse_role
from fera_pipeline.corpora.codings.statements import translate_text
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.corpora.tiers.elan_files import Annotation, Document, Tier

_REVIEW_TIER = re.compile(rf"(?i)(.*?)[\s_-]*{review.REVIEWED}|{review.REVIEWED}[\s_:-]+(.+)")
_MODEL_NUMBER = re.compile(r"\.\d+$")
"""`analyze` names a second model's AU12 `AU12.2`."""
_PERSON_WORD = re.compile(
    r"mother|mom|mum|father|dad|parent|caregiver|infant|baby|toddler|child|husband|wife|partner"
    r"|therapist|patient|client|interviewe[er]|teacher|(p|person|participant|subject)[\s_]?\d+"
)


@dataclass(frozen=True)
class CodedTier:
    """A tier that is read.

    Attributes:
        name: `tier_id` after `corpus.rename`, without an `@` suffix.
        role: a label, a role of `headings`, or `REVIEWED`.
        coder: the `@` suffix, or else the annotator, case-folded.
        review_key: the name by which a review refers to this tier; of a review tier, the name
            that it refers to, or "".
        is_model: a model made its marks.
    """

    tier_id: str
    name: str
    role: str
    coder: str
    review_key: str
    is_model: bool
    participant: str
    annotator: str
    parent: str
    annotations: Sequence[Annotation]

    @property
    def states_labels(self) -> bool:
        return self.role not in ("", INTENSITY, review.REVIEWED, *COVERAGE_ROLES)


def normalize_review_key(name: str) -> str:
    number = _MODEL_NUMBER.search(name)
    return _parse_label(name) + (number[0] if number else "")


def _parse_label(name: str) -> str:
    name = _MODEL_NUMBER.sub("", name)
    return parse_role(name) or normalize_label_name(name)


def describe_tiers(builder: CorpusBuilder, path: Path, document: Document) -> list[CodedTier]:
    """The tiers that are read. The others are reported."""
    annotations = defaultdict(list)
    for annotation in document.annotations:
        annotations[annotation.tier].append(annotation)
    # Release 0.2.0 wrote `x` for a model's mark, and a text export drops the annotator.
    x_is_model = review.REVIEWED in document.tiers or any(
        tier.annotator == review.MODEL_ANNOTATOR for tier in document.tiers.values()
    )
    model_marks = {review.MODEL_MARK, *["x"] * x_is_model}
    tiers = [
        _describe_tier(builder, tier_id, tier, annotations[tier_id], model_marks)
        for tier_id, tier in document.tiers.items()
    ]
    if not any(tier.states_labels for tier in tiers):
        raise InputError(
            f"{path}: none of the tiers ({', '.join(document.tiers)}) is named like AU12 or FACS. "
            "Rename them, or set corpus.rename.TIER=AU12, or =AU if its values name AUs."
        )
    is_model = any(tier.is_model for tier in tiers)
    if not document.annotations and not is_model and builder.settings.gaps != "absent":
        raise InputError(
            f"{path}: holds no annotations. If no AU occurs, mark the span that was examined "
            "on a tier named coded."
        )
    tiers = [_attach_intensity(tier, tiers) for tier in tiers]
    for tier in (tier for tier in tiers if not tier.role):
        values = [annotation.text for annotation in tier.annotations]
        is_fault = bool(values) and (
            headings.resembles_label(tier.name) or headings.mentions_au(values)
        )
        builder.report_unused(path, f"tier '{tier.tier_id}'", is_fault)
    return [tier for tier in tiers if tier.role]


def _describe_tier(
    builder: CorpusBuilder,
    tier_id: str,
    tier: Tier,
    annotations: list[Annotation],
    model_marks: set[str],
) -> CodedTier:
    # ELAN's templates put the participant's or coder's name after an @.
    name, _, suffix = translate_text(tier_id, builder.settings.rename).partition("@")
    name = translate_text(name, builder.settings.rename).strip()
    role, review_key, is_model = parse_role(name), normalize_review_key(name), False
    if match := _REVIEW_TIER.fullmatch(name):
        reviewed_name = translate_text(match[1] or match[2] or "", builder.settings.rename)
        role, review_key = review.REVIEWED, normalize_review_key(reviewed_name)
    elif role not in (INTENSITY, *COVERAGE_ROLES):
        values = {annotation.text for annotation in annotations}
        is_model = tier.annotator == review.MODEL_ANNOTATOR or bool(
            (values & model_marks) if role else values == {review.MODEL_MARK}
        )
        role = _parse_label(name) if is_model else role
        if not role and headings.is_intensity_heading(name) and tier.parent:
            role = INTENSITY
    coder = fold_name(suffix.strip() or tier.annotator)
    details = tier.participant, tier.annotator, tier.parent
    return CodedTier(tier_id, name, role, coder, review_key, is_model, *details, annotations)


def _attach_intensity(tier: CodedTier, tiers: Sequence[CodedTier]) -> CodedTier:
    """An intensity tier with the tier that it grades as its parent, or without a role."""
    if tier.role != INTENSITY:
        return tier
    labelled = [other for other in tiers if other.states_labels]
    for candidates in (
        [other for other in labelled if other.tier_id == tier.parent],
        [other for other in labelled if (other.parent, other.coder) == (tier.parent, tier.coder)],
    ):
        if len(candidates) == 1:
            return replace(tier, parent=candidates[0].tier_id)
    return replace(tier, role="")


def check_single_participant(builder: CorpusBuilder, path: Path, tiers: Sequence[CodedTier]) -> str:
    """The tiers' participant, or "".

    Raises:
        InputError: if the tiers describe several people.
    """
    participants = sorted(
        {fold_name(t.participant): t.participant for t in tiers if t.participant}.values()
    )
    if len(participants) > 1:
        raise InputError(
            f"{path}: codes both {participants[0]} and {participants[1]}. Keep one in a file."
        )
    labelled = [tier for tier in tiers if tier.states_labels and not tier.is_model]
    qualifiers = {
        fold_name(match[1].strip())
        for tier in labelled
        if (match := re.search(r"[@(]([^@()]+)\)?$", tier.tier_id))
    }
    if len(people := sorted(filter(_PERSON_WORD.fullmatch, qualifiers))) > 1:
        raise InputError(
            f"{path}: the tiers of '{people[0]}' and '{people[1]}' may code two people, or be two "
            "coders of one. Keep one person's tiers in a file, or name the tiers after the coders."
        )
    roles_by_coder = defaultdict(set)
    for tier in (tier for tier in labelled if tier.coder and not tier.annotator):
        roles_by_coder[tier.coder].add(tier.role)
    # Without a label in common, nothing shows that they coded the same face.
    role_sets = list(roles_by_coder.values())
    if len(role_sets) > 1 and not participants and not set.intersection(*role_sets):
        builder.add_exclusion(
            path,
            f"the tiers of {' and '.join(roles_by_coder)} are read as coders of one person. If "
            "they are, enter that Participant. If not, keep one person's tiers in a file.",
        )
    return participants[0] if participants else ""
