"""Writing one source's results, safely beside other runs and users' files."""

import os
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fera_pipeline.core.atomic import PARTIAL_SUFFIX, name_write_errors, write_file
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.inference.clip_analysis import CountFrames
from fera_pipeline.inference.content import (
    Content,
    compute_content,
    extend_content,
    list_source_notices,
)
from fera_pipeline.inference.estimators.base import MEASURE_PREFIX
from fera_pipeline.inference.overlay import write_overlay
from fera_pipeline.inference.people import encode_contact_sheet
from fera_pipeline.inference.planning import Plan, Request, is_outdated_fallback, plan_results
from fera_pipeline.reporting.report import write_csv
from fera_pipeline.results.eaf import build_eaf_document
from fera_pipeline.results.events import find_events
from fera_pipeline.results.files import (
    ELAN,
    EVENTS,
    OVERLAY,
    RECORD,
    ROW_SUFFIXES,
    SUFFIXES,
    THUMBNAILS,
    ResultFiles,
    lock_directory,
)
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.results.schema import list_labels
from fera_pipeline.results.video_page import build_video_page
from fera_pipeline.results.writer import RowTotals, write_rows
from fera_pipeline.vision.media import Video


class Update(NamedTuple):
    """What a run did for one source. With `overlay_error`, all but the overlay was written."""

    result: StoredResult
    has_written: bool
    notices: list[str]
    overlay_error: Exception | None = None


def write_missing_outputs(
    files: ResultFiles, request: Request, count_frames: CountFrames, start_time_ns: int
) -> Update:
    """Bring `files` up to date with `request`.

    Args:
        start_time_ns: the run's start by the file system's clock. A later record is another run's,
            to which `overwrite` does not apply.
    """
    directory = files.stem.parent
    source_path = _relate_path(request.source.path, directory)
    while True:
        plan = _make_plan(files, request, start_time_ns)
        if plan.record and plan.keeps_rows:
            path = files.get_path(files.find_row_suffix(plan.record))
            stored = StoredResult(path, request.source.stem, plan.record)
            is_current = plan.record.source_path in ("", source_path)
            if (
                is_current
                and not plan.to_write
                and request.participant in ("", stored.record.participant)
            ):
                return Update(stored, False, [])
            content = extend_content(request, plan, stored, count_frames)
        else:
            content = compute_content(request, plan, count_frames)
        content.record.source_path = source_path
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", directory) as staging_directory:
            stager = _Stager(files, Path(staging_directory, "new"), request, plan, content)
            staged = stager.stage_files()
            with lock_directory(directory):
                if _make_plan(files, request, start_time_ns) != plan:
                    continue  # another run or the user has written in the meantime
                files.publish_files(staged, plan.obsolete)
                if plan.new_producers:
                    with write_file(files.get_path(RECORD)) as path:
                        path.write_text(content.record.format_json())
        stored_participant = plan.record and plan.record.participant
        has_written = bool(plan.to_write) or stored_participant != content.record.participant
        return Update(
            stager.result, has_written, _describe_plan(plan, request), stager.overlay_error
        )


def _relate_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, unless Windows has them on different drives."""
    path, directory = path.parent.resolve() / path.name, directory.resolve()
    return Path(
        os.path.relpath(path, directory) if path.drive == directory.drive else path
    ).as_posix()


def _make_plan(files: ResultFiles, request: Request, start_time_ns: int) -> Plan:
    path = files.get_path(RECORD)
    if not (path.exists() and path.stat().st_mtime_ns > start_time_ns):
        return plan_results(files, request)
    options = replace(request.options, overwrite=False)
    try:
        return plan_results(files, request._replace(options=options))
    except InputError:
        raise InputError(
            f"{path} has just been written by another run, with another file, model or setting. "
            "Use another --out for each run."
        ) from None


def _describe_plan(plan: Plan, request: Request) -> list[str]:
    notices = [
        f"The {suffix} file was edited or written by someone else, so it is kept as it is."
        for suffix in plan.protected
    ]
    if names := ", ".join(plan.new_producers).replace(MEASURE_PREFIX, ""):
        notices.append(f"The columns of {names} were added to the stored rows.")
    if plan.record and is_outdated_fallback(plan.record, request.estimators):
        notices.append("Results of the Viola-Jones fallback were redone with YuNet.")
    return notices


class _Stager:
    """Writes the planned files under `staging_stem`: the rows, and then the others from them."""

    def __init__(
        self, files: ResultFiles, staging_stem: Path, request: Request, plan: Plan, content: Content
    ) -> None:
        self._files, self._staging = files, ResultFiles(staging_stem)
        self._request, self._plan, self._content = request, plan, content
        self._row_suffix = f".{request.options.format}"
        self.result = StoredResult(
            files.get_path(self._row_suffix), request.source.stem, content.record
        )
        self.overlay_error: Exception | None = None

    @cached_property
    def _rows(self) -> pd.DataFrame:
        files = self._staging if self._row_suffix in self._plan.to_write else self._files
        return replace(self.result, path=files.get_path(self._row_suffix)).read_rows()

    @cached_property
    def _events(self) -> pd.DataFrame:
        record = self.result.record
        labels = list_labels(record.columns)
        return find_events(self._rows, labels, record.made_from.shortest_event, record.columns)

    def stage_files(self) -> dict[str, Path]:
        """Return the staged paths by suffix, and complete the record."""
        plan, record, staged = self._plan, self.result.record, {}
        kept = set(plan.record.files if plan.record else ()) - {*plan.obsolete, *plan.to_write}
        record.files = [suffix for suffix in SUFFIXES if suffix in {*kept, *plan.to_write}]
        if not set(ROW_SUFFIXES) & set(plan.to_write):
            self._write_rows(None)
        for suffix in (suffix for suffix in SUFFIXES if suffix in plan.to_write):
            path = self._staging.get_path(suffix)
            try:
                with name_write_errors(self._files.get_path(suffix), path):
                    self._write_output(suffix, path)
                staged[suffix] = path
            except Exception as error:
                if suffix != OVERLAY:
                    raise
                self.overlay_error = error
                record.files.remove(OVERLAY)
        hashes = plan.record.file_hashes if plan.record else {}
        hashes = {suffix: hashes[suffix] for suffix in kept & hashes.keys()}
        hashes |= {suffix: hash_file(path) for suffix, path in staged.items()}
        record.file_hashes = dict(sorted(hashes.items()))
        path = staged[RECORD] = self._staging.get_path(RECORD)
        with name_write_errors(self._files.get_path(RECORD), path):
            path.write_text(record.format_json(plan.record if plan.new_producers else None))
        return staged

    def _write_rows(self, path: Path | None) -> None:
        totals = RowTotals(self.result.record)
        chunks = map(totals.add_rows, self._content.iterate_rows())
        write_rows(chunks, self.result.record, path) if path else list(chunks)
        totals.update_record()

    def _write_output(self, suffix: str, path: Path) -> None:
        record, video = self.result.record, self._request.source.path
        labels, face_id = list_labels(record.columns), record.main_face_id
        if suffix in ROW_SUFFIXES:
            self._write_rows(path)
        elif suffix == EVENTS:
            frames = self._events.filter(like="_frame") + int(record.made_from.openface)
            write_csv(self._events.assign(**frames), path)
        elif suffix == ELAN:
            events = self._events[self._events["face_id"] == face_id].reset_index(drop=True)
            directory, participant = self._files.stem.parent, record.participant
            path.write_bytes(
                build_eaf_document(events, labels, video, directory, participant, face_id)
            )
        elif suffix == OVERLAY:
            source = Video(video, assumed_frame_rate=record.made_from.frame_rate)
            estimators = self._request.estimators
            tracker = estimators.create_tracker(record.face_method) if estimators.has_mesh else None
            write_overlay(source, self._rows, labels, path, tracker)
        elif suffix == THUMBNAILS:
            path.write_bytes(encode_contact_sheet(self._content.people, face_id))
        else:
            notices = list_source_notices(record, self._request.estimators)
            peaks = self._content.peaks
            build_video_page(self.result, self._rows, self._events, peaks, notices).write_page(path)
