"""Analysing many files into a directory. A file that fails is listed, and the others finish."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fera_pipeline.core.cluster import Cluster
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.core.text import group_notices
from fera_pipeline.core.workers import show_progress
from fera_pipeline.inference.clip_analysis import CountFrames, map_files_in_parallel
from fera_pipeline.inference.content import list_source_notices
from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.inference.merging import describe_mixed_models
from fera_pipeline.inference.planning import Options, Request
from fera_pipeline.inference.sources import SourceScan
from fera_pipeline.inference.writing import Update, write_missing_outputs
from fera_pipeline.results.files import ResultFiles, lock_directory
from fera_pipeline.results.index_page import write_index_page
from fera_pipeline.results.reader import StoredResult, scan_results
from fera_pipeline.results.record import Source


@dataclass
class Outcome:
    """`results` are those that match the run, and `failures` gives each error by file title."""

    written_count: int = 0
    unchanged_count: int = 0
    results: list[StoredResult] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


class Run(NamedTuple):
    """`assignments` gives the participant and main face of the sources that a manifest lists."""

    output_directory: Path
    estimators: EstimatorSet
    options: Options
    assignments: Mapping[Source, tuple[str, str]]


def describe_error(error: Exception, path: Path) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or path}: {error.strerror}. Fix that, and run again."
    return f"{path}: unexpected {type(error).__name__}: {error}. Please report it with this file."


def _update_sources(run: Run, start_time_ns: int, sources: Sequence[Source]) -> list[Update | str]:
    """Return each source's update, or its error message."""

    def update_source(source: Source, count_frames: CountFrames) -> Update | str:
        files = ResultFiles(run.output_directory.absolute() / source.stem)
        participant, main_face = run.assignments.get(source, ("", ""))
        options = replace(run.options, main_face=main_face or run.options.main_face)
        try:
            request = Request(source, hash_file(source.path), participant, run.estimators, options)
            return write_missing_outputs(files, request, count_frames, start_time_ns)
        except Exception as error:
            return describe_error(error, source.path)

    updates = []
    with show_progress("Analysing", None, "frames") as advance:
        for update in map_files_in_parallel(update_source, sources, advance):
            updates.append(update)
            advance.set_title(f"Analysing, {len(updates):,} of {len(sources):,} files done")
    return updates


def analyze_sources(run: Run, scan: SourceScan, cluster: Cluster) -> Outcome:
    run.output_directory.resolve().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(
        dir=run.output_directory
    ) as file:  # a file server has its own clock
        start_time_ns = os.fstat(file.fileno()).st_mtime_ns
    updates = cluster.map_chunks(
        "Analysing", partial(_update_sources, run, start_time_ns), scan.sources
    )
    outcome = Outcome(failures={title: f"{title} {why}." for title, why in scan.unreadable.items()})
    notices = []
    for source, update in zip(scan.sources, updates, strict=True):
        if isinstance(update, str):
            outcome.failures[source.title] = update
            continue
        outcome.results.append(update.result)
        notices.append((source.title, update.notices))
        if update.overlay_error:
            message = describe_error(update.overlay_error, source.path)
            outcome.failures[source.title] = f"{message} Only the overlay is missing."
        else:
            outcome.written_count += update.has_written
            outcome.unchanged_count += not update.has_written
    outcome.notices = group_notices(notices) + describe_results(outcome.results, run.estimators)
    return outcome


def describe_results(results: Sequence[StoredResult], estimators: EstimatorSet) -> list[str]:
    """Return the warnings about single sources, which do not depend on what a run has done."""
    records = (result.record for result in results)
    return group_notices((r.source, list_source_notices(r, estimators)) for r in records)


def write_index(run: Run, outcome: Outcome, notices: Sequence[str]) -> Path | None:
    """List every result in the directory, and add any warning or error to `outcome`."""
    directory = run.output_directory
    try:
        with lock_directory(directory):
            results = scan_results(directory, records_only=True).results
            records = [result.record for result in results]
            outcome.notices += (mixed := describe_mixed_models(records))
            by_source = describe_results(results, run.estimators)
            path = write_index_page(
                directory, results, [*mixed, *notices], by_source, outcome.failures
            )
    except OSError as error:
        outcome.failures["report.html"] = describe_error(error, directory / "report.html")
        return None
    if path is None:
        outcome.notices.append(
            f"{directory / 'report.html'} is someone else's file, so no index is written."
        )
    return path
