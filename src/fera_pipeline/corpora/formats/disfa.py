"""DISFA: one video a person and camera, and one intensity file a person and AU."""

from contextlib import suppress
from pathlib import Path

from fera_pipeline.core.errors import MediaError
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats import numbered
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN

_LABELS = r"(SN\d+)_au(\d+)\.txt"
_VIDEOS = rf"(left|right)Video(SN\d+)(?:_comp)?{VIDEO_SUFFIX_PATTERN}"
_FOLDS = numbered.map_subjects_to_folds(
    [
        "SN001 SN002 SN009 SN010 SN016 SN026 SN027 SN030 SN032",
        "SN006 SN011 SN012 SN013 SN018 SN021 SN024 SN028 SN031",
        "SN003 SN004 SN005 SN007 SN008 SN017 SN023 SN025 SN029",
    ]
)


def read_disfa(builder: CorpusBuilder) -> Corpus:
    selected_cameras = [camera.upper() for camera in dict.fromkeys(builder.settings.cameras)]
    videos = {
        key: path
        for key, path in builder.index_paths(_VIDEOS).items()
        if key[0] in selected_cameras
    }
    # A camera that was not downloaded at all is not reported as missing for every person.
    cameras = sorted({camera for camera, _ in videos}) or selected_cameras[:1]
    label_files = numbered.group_files_by_au(builder, _LABELS)
    for (subject,), files in label_files.items():
        columns = {}
        for name, path in files.items():
            with builder.skip_on_error(path):
                numbers, levels = numbered.read_intensities(builder, path)
                columns[name] = (numbers - min(numbers.min(), 1), levels)
        with builder.skip_on_error(subject):
            frame_count = int(numbered.add_au_files(builder, subject, columns)[-1]) + 1
            for camera in cameras:
                default_path = builder.root / f"{camera.title()}Video{subject}_comp.avi"
                video = videos.get((camera, subject), default_path)
                builder.add_clip(
                    f"{subject}_{camera.lower()}",
                    video,
                    subject=subject,
                    person=f"disfa/{subject}",
                    performance=subject,
                    fold=_FOLDS.get(subject, 0),
                    frame_count=frame_count + _has_spare_frame(builder, video, frame_count),
                )
    builder.report_unlabelled_media(
        path for key, path in videos.items() if key[1:] not in label_files
    )
    return builder.build_corpus("disfa", numbered.DISFA_STANDARD)


def _has_spare_frame(builder: CorpusBuilder, video: Path, row_count: int) -> bool:
    """Whether the video is one frame longer than its labels, as the owners' SN010 may be.

    Any other difference would mean another frame rate or a cut file, and excludes the clip.
    """
    if builder.purpose == "statistics" or not video.is_file():
        return False
    from fera_pipeline.vision.media import Video  # statistics load no decoder

    with suppress(MediaError):
        if Video(video).estimate_frame_count() == row_count + 1:
            builder.add_exclusion(
                video, f"{row_count + 1} frames but {row_count} rows: the last is unlabelled.", 1
            )
            return True
    return False


FORMAT = Format(
    read_disfa,
    {
        "ActionUnit_Labels/SN001/SN001_au1.txt": _LABELS,
        "Videos_LeftCamera/LeftVideoSN001_comp.avi": _VIDEOS,
    },
)
