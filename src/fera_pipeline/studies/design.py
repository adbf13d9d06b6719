"""A study's design, read from its tables. Every column and row is used or named in a notice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import validate_config
from fera_pipeline.core.text import join_names
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.results.record import Source
from fera_pipeline.studies.manifest import Recording, Scene, open_manifest, read_recordings
from fera_pipeline.studies.marked_spans import MarkedSpan, read_marked_spans
from fera_pipeline.studies.options import StudyOptions
from fera_pipeline.studies.scenes import assign_scenes, open_scenes
from fera_pipeline.vision.formats import detect_media_kind


@dataclass(frozen=True)
class Study:
    """
    Attributes:
        options: with `baseline` spelled as in the tables.
        recordings: the manifest's rows; without a manifest, each video as a participant.
        notices: the columns, rows and videos that are not used, and names that are in doubt.
        hour_tables: the tables whose times may be minutes that a spreadsheet saved as hours.
    """

    options: StudyOptions
    recordings: list[Recording]
    marked_spans: dict[Source, list[MarkedSpan]]
    notices: list[str]
    hour_tables: list[Path]

    @classmethod
    def read(
        cls, scenes: Path | None, manifest: Path | None, sources: Sequence[Source], **settings: Any
    ) -> Study:
        """`settings` are the other fields of `StudyOptions`."""
        options = validate_config(
            StudyOptions, {"scenes": scenes, "manifest": manifest, **settings}
        )
        videos = [source for source in sources if detect_media_kind(source.path) != "image"]
        recordings = [Recording(source, source.stem) for source in videos]
        notices: list[str] = []
        tables = []
        if options.scenes and not videos:
            raise InputError(f"{scenes}: scenes need videos, and all the inputs are images.")
        if (scenes or manifest) and (image_count := len(sources) - len(videos)):
            notices.append(f"Summaries do not apply to images, so {image_count:,} are left out.")
        if options.manifest:
            tables.append(open_manifest(options.manifest, bool(scenes)))
            recordings = read_recordings(tables[-1], videos, notices)
        if options.scenes:
            tables.append(open_scenes(options.scenes))
            recordings = assign_scenes(tables[-1], videos, recordings, notices)
        if options.baseline is not None:
            baseline = _find_baseline(options.baseline, recordings)
            options = options.model_copy(update={"baseline": baseline})
        spans = read_marked_spans(options, videos, recordings, notices)
        if options.exclude_speech and not spans:
            raise InputError("--exclude-speech needs spans of speech. Give them with --speech.")
        return cls(options, recordings, spans, notices, [t.path for t in tables if t.may_be_hours])

    @property
    def is_requested(self) -> bool:
        """Whether any option asks `fera analyze` for a summary."""
        changed = self.options.model_dump(exclude_defaults=True).keys()
        return bool(changed - {"shortest_event", "no_figures"})

    @cached_property
    def recordings_by_source(self) -> dict[Source, list[Recording]]:
        by_source: dict[Source, list[Recording]] = {}
        for recording in self.recordings:
            by_source.setdefault(recording.source, []).append(recording)
        return by_source

    @cached_property
    def shared_scenes(self) -> tuple[Scene, ...]:
        """The scenes, if all recordings that have any have the same."""
        scene_lists = {recording.scenes for recording in self.recordings if recording.scenes}
        return scene_lists.pop() if len(scene_lists) == 1 else ()

    def get_listed_recording(self, source: Source) -> Recording | None:
        """Return the manifest's first row for `source`, which names its main face and person.

        None without such a row, since a file name does not identify a participant, or if that face
        is several participants in turn.
        """
        rows = self.recordings_by_source.get(source, []) if self.options.manifest else []
        names = {row.participant for row in rows if row.main_face == rows[0].main_face}
        return rows[0] if len(names) == 1 else None


def _find_baseline(name: str, recordings: Sequence[Recording]) -> str:
    names = {
        fold_name(text): text
        for row in recordings
        for text in [row.condition, *([scene.name for scene in row.scenes] or [row.scene])]
        if text
    }
    if (key := fold_name(" ".join(name.split()))) not in names:
        raise InputError(
            f"The baseline '{name}' is no scene or condition. Choose from: "
            f"{join_names([*names.values()])}."
        )
    return names[key]
