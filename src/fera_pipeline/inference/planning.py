"""What a run may keep, must write and may delete of one source's results."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from fera_pipeline.core.errors import InputError
from fera_pipeline.inference import merging
from fera_pipeline.inference.clip_analysis import BATCH_SIZE
from fera_pipeline.inference.estimator_set import DETECTOR_NOTICE, EstimatorSet
from fera_pipeline.inference.sources import is_image
from fera_pipeline.results.files import (
    ELAN,
    EVENTS,
    OVERLAY,
    PAGE,
    RECORD,
    ROW_SUFFIXES,
    THUMBNAILS,
    ResultFiles,
)
from fera_pipeline.results.record import Record, Source
from fera_pipeline.vision.cropping import CROP_VERSION
from fera_pipeline.vision.formats import DECODER_VERSION

ANALYSIS_VERSIONS = {"decoder": DECODER_VERSION, "crop": CROP_VERSION}
SETTING_NAMES = ("openface", "every", "shortest_event", "face", "frame_rate")
REMEDY = "Use another --out to keep those results, or --overwrite to replace them."


@dataclass(frozen=True)
class Options:
    """The options of `fera analyze`. If one of the last three is None, its stored value stays."""

    format: Literal["csv", "parquet"] = "csv"
    openface: bool = False
    every: int = 1
    face: str | None = None
    overlay: bool = False
    overwrite: bool = False
    batch_size: int = BATCH_SIZE
    shortest_event: float | None = None
    main_face: str | None = None
    frame_rate: float | None = None


class Request(NamedTuple):
    """What a run requests for one source. `participant` is empty unless a manifest gives it."""

    source: Source
    source_hash: str
    participant: str
    estimators: EstimatorSet
    options: Options


class Plan(NamedTuple):
    """Files are given by their suffixes.

    Attributes:
        record: the stored record.
        keeps_rows: whether the stored rows stay, instead of being computed.
        new_producers: the names of the estimators whose columns are added to the stored rows.
        obsolete: files to delete. Rows that get new columns are replaced in one step instead.
        protected: outdated files that are kept, since a user wrote or edited them.
    """

    record: Record | None
    keeps_rows: bool
    new_producers: list[str]
    to_write: list[str]
    obsolete: list[str]
    protected: list[str]


def is_outdated_fallback(record: Record, estimators: EstimatorSet) -> bool:
    """Return whether Viola-Jones replaced YuNet, which is now available. Only a notice tells."""
    was_missing, is_missing = (
        any(notice.startswith(DETECTOR_NOTICE) for notice in notices)
        for notices in (record.notices, estimators.notices)
    )
    return record.face_method == "viola_jones" and was_missing and not is_missing


def plan_results(files: ResultFiles, request: Request) -> Plan:
    """Raises `InputError` if the request would replace stored scores or a user's file."""
    record, present = files.read_record(), files.list_suffixes()
    estimators, options = request.estimators, request.options
    requested = [f".{options.format}"]
    if not is_image(request.source.path):
        requested += [EVENTS, ELAN, PAGE, THUMBNAILS, *[OVERLAY] * options.overlay]
    listed = record.files if record else []
    keeps_rows, new_producers, stale = False, [], set(listed)
    if not record:
        requested += [RECORD] * (RECORD in present)
    elif not options.overwrite:
        _check_settings(files, record, request)
        record = merging.complete_columns(record, estimators)
        stored, loaded = (
            {producer.fingerprint for producer in producers.values()}
            for producers in (record.producers, estimators.producers)
        )
        if is_outdated_fallback(record, estimators):
            if not {model.fingerprint for model in record.models.values()} <= loaded:
                raise InputError(
                    f"{files.get_path(RECORD)} was written with the Viola-Jones fallback, and with "
                    f"models that this run lacks, so it is not redone with YuNet. {REMEDY}"
                )
        elif keeps_rows := bool(files.find_row_suffix(record)):
            new_producers = _find_new_producers(files, record, estimators)
            stale = _find_stale_files(record, request)
            if new_producers:
                requested += [s for s in ROW_SUFFIXES if s in listed and s not in requested]
                stale |= set(requested)
        elif (stored, record.versions) == (loaded, ANALYSIS_VERSIONS):
            stale = _find_stale_files(record, request)
    outdated = [s for s in present if s in stale or (s in requested and s not in listed)]
    protected = [suffix for suffix in outdated if not files.is_unchanged(suffix, record)]
    for suffix in protected:
        if suffix in requested and suffix != ELAN:
            cause = "was changed since it was" if suffix in listed else "was not"
            raise InputError(
                f"{files.get_path(suffix)} {cause} written by fera analyze, so it is never "
                "replaced. Use another --out, or move that file."
            )
    replaced = [suffix for suffix in outdated if suffix not in protected]
    to_write = [suffix for suffix in requested if suffix in replaced or suffix not in present]
    obsolete = [suffix for suffix in replaced if not (keeps_rows and suffix in ROW_SUFFIXES)]
    return Plan(record, keeps_rows, new_producers, to_write, obsolete, protected)


def _check_settings(files: ResultFiles, record: Record, request: Request) -> None:
    differences = []
    if record.made_from.sha256 != request.source_hash:
        differences.append(f"from another file, or another version of {record.source}")
    for name in SETTING_NAMES:
        stored, requested = getattr(record.made_from, name), getattr(request.options, name)
        if stored != requested and (name == "face" or None not in (stored, requested)):
            differences.append(f"with --{name.replace('_', '-')}={stored}, not {requested}")
    if differences:
        path = files.get_path(files.find_row_suffix(record) or RECORD)
        raise InputError(f"{path} was written {'; '.join(differences)}. {REMEDY}")


def _find_new_producers(files: ResultFiles, record: Record, estimators: EstimatorSet) -> list[str]:
    names = merging.find_new_producers(record, estimators)
    if conflicts := merging.find_conflicts(record, estimators, names):
        new_models = {n: p for n, p in estimators.producers.items() if p.is_model and n in names}
        stored, requested = map(merging.describe_models, (record.models, new_models))
        raise InputError(
            f"{files.get_path(files.find_row_suffix(record))} has {', '.join(conflicts)} from "
            f"--model {stored}, not {requested}. {REMEDY}"
        )
    return names


def _find_stale_files(record: Record, request: Request) -> set[str]:
    """Return the files that depend on a participant or main face that has changed."""
    if request.options.main_face not in (None, record.main_face_selection):
        return {ELAN, PAGE, THUMBNAILS}
    return {ELAN} if request.participant not in ("", record.participant) else set()
