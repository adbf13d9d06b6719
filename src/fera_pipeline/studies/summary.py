"""Summarising a study into a directory. An earlier summary is never replaced."""

import filecmp
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from fera_pipeline.core.atomic import (
    PARTIAL_SUFFIX,
    check_new_directory,
    name_write_errors,
    write_directory,
)
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.text import group_notices, join_names
from fera_pipeline.reporting.report import Report, write_csv
from fera_pipeline.results.files import lock_directory
from fera_pipeline.results.index_page import BY_SCENE_NAME, PAGE_NAME
from fera_pipeline.results.player import Annotations, NamedSpan, add_player, find_video
from fera_pipeline.results.reader import StoredResult, scan_results
from fera_pipeline.results.video_page import EMOTION_CAVEAT
from fera_pipeline.studies.computation import StudySummary, compute_summary
from fera_pipeline.studies.design import Study
from fera_pipeline.studies.measurement import VideoMeasures
from fera_pipeline.studies.methods import format_methods
from fera_pipeline.studies.report import METHODS_NAME, VIDEO_DIRECTORY, build_report


def summarize_study(
    results: str | PathLike[str],
    scenes: str | PathLike[str] | None = None,
    manifest: str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> StudySummary:
    """Compute a study's tables and tests from stored results, as `fera summarize` does.

    Args:
        results: the directory that `fera analyze` wrote, or one of OpenFace's CSV files.
        out: a new directory for the tables, figures and pages. Without it, nothing is written.
        options: the command's other options, as in `baseline="neutral", primary=["AU12"]`.

    Raises:
        InputError: for a file or an option that cannot be used.
    """
    root = Path(results).expanduser()
    if out is not None:
        check_new_directory(out := Path(out).expanduser())
    scan = scan_results(root)
    stored = [result for result in scan.results if not result.is_still]
    if not stored:
        reasons = " ".join(list(scan.skipped.values())[:1])
        raise InputError(
            f"{root} holds no results of videos. Give the --out directory of fera analyze, or "
            f"OpenFace's CSV files. {reasons}".strip()
        )
    scenes, manifest = (Path(path).expanduser() if path else None for path in (scenes, manifest))
    study = Study.read(scenes, manifest, [result.source for result in stored], **options)
    notices = _describe_skipped(root, scan.skipped, study)
    if still_count := len(scan.results) - len(stored):
        notices.append(f"Summaries do not apply to images, so {still_count:,} are left out.")
    if out is None:
        summary = compute_summary(study, stored, root)
    else:
        with write_directory(out) as directory:
            summary = _write_files(directory, out, study, stored, root, notices)
    summary.notices = _collect_notices(summary, notices)
    return summary


def write_study_summary(
    directory: Path, study: Study, results: Sequence[StoredResult], page_notices: Sequence[str] = ()
) -> tuple[Path | None, list[str], dict[str, str]]:
    """Write to `directory/scenes`, or to `scenes-2` and so on where the summary there differs.

    Returns the page's path, the new notices, and by title why a video's rows cannot be used.
    """
    if not results:
        return None, [], {}
    targets = (directory / ("scenes" if n == 1 else f"scenes-{n}") for n in count(1))
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", directory) as staging_directory:
        (staging := Path(staging_directory, "new")).mkdir()
        with name_write_errors(directory / "scenes", staging):
            summary = _write_files(
                staging, directory / "scenes", study, results, directory, page_notices
            )
        names = [str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_file()]
        with lock_directory(directory):
            while (target := next(targets)).exists(follow_symlinks=False):
                if filecmp.cmpfiles(staging, target, names, shallow=False)[0] == names:
                    break
            else:
                staging.rename(target)
    return target / PAGE_NAME, summary.notices, summary.failures


def _describe_skipped(root: Path, skipped: dict[str, str], study: Study) -> list[str]:
    """Name the tables under `root` that are no results, inputs of this study or summaries."""
    options = study.options
    inputs = [options.scenes, options.manifest, options.coded, *options.exclusions, *options.speech]
    known = [path.resolve() for path in inputs if path]
    titles = [
        title
        for title in skipped
        if not any((root / title).resolve().is_relative_to(path) for path in known)
        and not (root / title).with_name(BY_SCENE_NAME).exists()
    ]
    return [f"These files hold no readable results: {join_names(titles)}."] * bool(titles)


def _collect_notices(summary: StudySummary, others: Sequence[str]) -> list[str]:
    records = [result.record for result in summary.results]
    notices = [*(text for record in records for text in record.notices), *summary.study.notices]
    notices += [*summary.notices, *group_notices((r.source, r.source_notices) for r in records)]
    return list(dict.fromkeys([*notices, *others]))


def _write_files(
    staging: Path,
    target: Path,
    study: Study,
    results: Sequence[StoredResult],
    results_path: Path,
    notices: Sequence[str],
) -> StudySummary:
    """Fill `staging`, whose links are valid once it is at `target`."""
    write_page = partial(_write_video_page, staging, target, study)
    summary = compute_summary(study, results, results_path, write_page)
    for name, table in summary.tables.items():
        write_csv(table, staging / f"{name}.csv")
    (staging / METHODS_NAME).write_text(format_methods(summary), "utf-8", "replace")
    build_report(summary, staging, _collect_notices(summary, notices)).write_page(
        staging / PAGE_NAME
    )
    return summary


def _write_video_page(staging: Path, target: Path, study: Study, video: VideoMeasures) -> None:
    result, first_row = video.result, video.recordings[0]
    tiers: dict[str, list[NamedSpan]] = defaultdict(list)
    has_several_people = len({row.participant for row in video.recordings}) > 1
    for trial, *_ in video.trials:
        name = f"Scenes of {trial.recording.participant}" if has_several_people else "Scenes"
        bounds = zip(trial.spans.starts.tolist(), trial.spans.ends.tolist(), strict=True)
        tiers[name] += [(start, end, trial.scene) for start, end in bounds]
    video_path = find_video(result, first_row.listed_path)
    marks = study.marked_spans.get(first_row.source, [])
    annotations = Annotations({**tiers, **video.review.tiers}, marks, video_path)
    page = Report(result.record.source, list(video.review.notices), {})
    path = Path(VIDEO_DIRECTORY, f"{result.stem}.html")
    add_player(page, (target / path).parent, result, video.faces, annotations)
    page.add_paragraph(f"The events and corrections are those of the summary. {EMOTION_CAVEAT}")
    (staging / path).parent.mkdir(parents=True, exist_ok=True)
    page.write_page(staging / path)
