"""Conversion of coders' statements about frames or time spans into frame labels."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.core.intervals import TIME_TOLERANCE, Intervals
from fera_pipeline.core.label_names import parse_au_name
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings import consensus
from fera_pipeline.corpora.codings.consensus import SegmentedStatements
from fera_pipeline.corpora.codings.frame_rates import check_label_extent, check_stated_times
from fera_pipeline.corpora.codings.headings import CODED
from fera_pipeline.corpora.codings.recordings import Recordings, check_unique_videos
from fera_pipeline.corpora.codings.statements import UNSTATED, WHOLE_FACE, Coding, Statements
from fera_pipeline.corpora.corpus import Corpus

_OVERRUN_SECONDS = 1.0


class _Vocabulary(NamedTuple):
    """The labels of the whole corpus, those with intensities, and those that each coder names."""

    names: list[str]
    intensity_labels: set[str]
    names_by_coder: Mapping[str, set[str]]


def build_coded_corpus(
    builder: CorpusBuilder, recordings: Recordings, codings: Sequence[Coding]
) -> Corpus:
    """The corpus of `codings`, named after its directory."""
    check_unique_videos(coding.media for coding in codings)
    if builder.coder_index is not None:
        codings = [part for coding in codings for part in _select_coder(builder, coding)]
    vocabulary = _collect_vocabulary(codings)
    for coding in codings:
        with builder.skip_on_error(coding.clip):
            _add_coding(builder, recordings, coding, vocabulary)
    recordings.report_remaining_videos()
    # Expressions beside AUs are not what a recipe for AUs should learn by default.
    aus = [name for name in vocabulary.names if parse_au_name(name)]
    corpus = builder.build_corpus(builder.root.name, aus if aus != vocabulary.names else ())
    if not corpus.label_names:
        raise InputError(f"{builder.root}: the labels name no AU, so there is nothing to learn.")
    has_absence = (corpus.labels[corpus.label_names] == 0).any(axis=None)
    if builder.settings.gaps is None and not has_absence:
        builder.report_ambiguity(
            builder.root,
            "no AU is ever marked absent, and what nobody coded is unknown. Mark the spans that "
            "were examined as 'coded', or set corpus.gaps=absent if all of it was.",
        )
    return replace(corpus, exclusions=builder.get_exclusions())


def _select_coder(builder: CorpusBuilder, coding: Coding) -> list[Coding]:
    """`coding` with only the coder at `builder.coder_index` by name, if it has that many."""
    by_name = defaultdict(list)
    for statements in coding.coders:
        # The tiers of a review are one coding; others may be `AU12@anna` or `AU12 (anna)`.
        name = "" if statements.only_coded else re.split(r"[@(]", statements.coder)[-1]
        by_name[name.rstrip(")")].append(statements)
    builder.coder_count = max(builder.coder_count, len(by_name))
    names = sorted(by_name)[builder.coder_index :][:1]
    return [replace(coding, coders=by_name[name]) for name in names]


def _collect_vocabulary(codings: Sequence[Coding]) -> _Vocabulary:
    names, intensity_labels, names_by_coder = set(), set(), defaultdict(set)
    for statements in (statements for coding in codings for statements in coding.coders):
        for name in statements.levels.keys() - {CODED, WHOLE_FACE}:
            levels = statements.levels[name]
            names.add(name)
            if ((levels >= 1) & (levels <= 5)).any():
                intensity_labels.add(name)
            if not statements.lists_actions or (levels != UNSTATED).any():
                names_by_coder[statements.coder].add(name)
    return _Vocabulary(sorted(names), intensity_labels, names_by_coder)


def _add_coding(
    builder: CorpusBuilder, recordings: Recordings, coding: Coding, vocabulary: _Vocabulary
) -> None:
    recordings.check_directory(coding.media, coding.columns.get("subject", ""))
    gaps_absent = builder.settings.gaps == "absent"
    whole_video = (
        gaps_absent and coding.has_spans and not all(coder.only_coded for coder in coding.coders)
    )
    needs_times = coding.unit == "seconds" or whole_video
    end = max(coder.end.max(initial=0) for coder in coding.coders) * (coding.unit == "seconds")
    times = builder.load_frame_times(coding.media, end) if needs_times else np.empty(0)
    spans = [_find_frame_spans(builder, coding, coder, times) for coder in coding.coders]
    # Levels are constant between adjacent edges, so the cost is linear in the statement count.
    edges = np.unique(np.concatenate([[0, len(times)], *(span.ravel() for span in spans)]))
    lengths = np.diff(edges)
    coders = [
        SegmentedStatements(statements, first, stop, len(lengths))
        for statements, span in zip(coding.coders, spans, strict=True)
        for first, stop in [np.searchsorted(edges, span)]
    ]
    stated = np.any(
        [
            coder.find_coded() if coder.statements.only_coded else coder.find_covered()
            for coder in coders
        ],
        axis=0,
    )
    if coding.unit == "frames" and builder.purpose != "statistics" and coding.media.is_file():
        with suppress(MediaError):  # reported with the other unreadable media
            check_stated_times(builder, coding)
            check_label_extent(builder, coding, _list_frames(edges, lengths * stated))
    lengths = lengths * (stated | whole_video)
    segment_levels = _merge_coders(builder, coding, coders, lengths, vocabulary)
    frames = _list_frames(edges, lengths)
    is_kept = np.ones(len(frames), bool)
    if coding.checking_spans:
        checking = Intervals.from_pairs(coding.checking_spans)
        is_kept = ~checking.find_covered(times[frames] + TIME_TOLERANCE)
        if not is_kept.all():
            reason = "these frames were drawn for checking, so they are not trained on."
            builder.add_notice(coding.clip, reason, int((~is_kept).sum()))
    levels = {name: np.repeat(level, lengths)[is_kept] for name, level in segment_levels.items()}
    intensities = {name: levels[name] for name in vocabulary.intensity_labels & set(levels)}
    builder.add_labels(coding.clip, frames[is_kept], levels, intensities)
    recordings.add_clip(coding.clip, coding.media, frame_count=len(times), **coding.columns)


def _list_frames(edges: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The first `lengths[i]` frames from each of `edges[:-1]`."""
    frames = np.repeat(edges[:-1] - np.cumsum(lengths) + lengths, lengths)
    return frames + np.arange(len(frames))


def _merge_coders(
    builder: CorpusBuilder,
    coding: Coding,
    coders: Sequence[SegmentedStatements],
    lengths: np.ndarray,
    vocabulary: _Vocabulary,
) -> dict[str, np.ndarray]:
    """By label, the (segments,) levels. Masked frames are reported."""
    coder_levels = []
    for coder in coders:
        statements, coded = coder.statements, coder.find_coded()
        # Among several coders, one's own coded spans are more specific than corpus.gaps.
        is_limited = statements.only_coded or (len(coders) > 1 and coded.any())
        if builder.settings.gaps == "absent" and not is_limited:
            coded = np.ones_like(coded) if coding.has_spans else coder.find_covered()
        unlisted = set(vocabulary.names) - vocabulary.names_by_coder[statements.coder]
        coder_levels.append(
            consensus.compute_coder_levels(
                coder,
                coded,
                vocabulary.names,
                vocabulary.intensity_labels,
                unlisted if coders[1:] else set(),
            )
        )
    if coding.coders_inferred:
        consensus.check_same_face(coders, coder_levels, lengths)
    levels, threshold = {}, builder.settings.threshold or 1
    for name in vocabulary.names:
        if not (label_levels := [by_name[name] for by_name in coder_levels if name in by_name]):
            continue
        levels[name], disputed = consensus.merge_coder_levels(label_levels, threshold)
        if disputed.any():
            cause = (
                f"the coders disagree on {name}"
                if len(label_levels) > 1
                else f"{name} is marked both present and absent"
            )
            reason = f"{cause}, so it is unknown there. Keep one mark."
            builder.add_exclusion(coding.clip, reason, lengths[disputed].sum())
    masked = consensus.mask_occluded(levels, len(lengths))
    masked |= np.any([coder.find_not_coded() for coder in coders], axis=0)
    if frame_count := lengths[masked].sum():
        reason = "marked as not coded or not visible, so no AU counts as absent there."
        builder.add_notice(coding.clip, reason, frame_count)
    return levels


def _find_frame_spans(
    builder: CorpusBuilder, coding: Coding, statements: Statements, times: np.ndarray
) -> np.ndarray:
    """(2, statements) the first frame of each statement, and the frame after its last."""
    start, end = statements.start, statements.end
    if (end < start).any():
        raise InputError(f"a span that begins at {start[end < start][0]:g} ends earlier. Fix it.")
    if coding.unit == "frames":
        return np.array([start, end + 1], int)
    frames = Intervals.from_timestamps(times)
    _check_duration(coding, start, end, frames.ends[-1])
    ranges = frames.find_frame_ranges(Intervals.from_bounds(start, end))
    if (has_no_frame := ranges[0] == ranges[1]).any():
        builder.add_exclusion(
            coding.clip,
            f"{has_no_frame.sum()} marks, the first at {start[has_no_frame].min():g} s, are not "
            "used: the video has no frame at their times. Check that they were coded on this file.",
        )
    return ranges


def _check_duration(coding: Coding, start: np.ndarray, end: np.ndarray, duration: float) -> None:
    if coding.media_duration and abs(coding.media_duration - duration) > _OVERRUN_SECONDS:
        raise InputError(
            f"the coded media lasted {coding.media_duration:g} s, but the video lasts "
            f"{duration:.2f} s. Use the video that was coded, one to an observation."
        )
    if (start > duration).any() or (end > duration + _OVERRUN_SECONDS).any():
        raise InputError(
            f"labels reach {end.max():g} s, but the video lasts {duration:.2f} s. Times are read "
            "as seconds: head frame numbers frame, or onset_frame and offset_frame, and "
            "milliseconds onset_ms and offset_ms."
        )
