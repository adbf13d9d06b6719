"""Videos with an overlay from OpenFace or `fera analyze`, which are not recordings."""

import re
from pathlib import Path, PureWindowsPath

from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.tables.text_table import translate_read_errors

DETAILS_SUFFIX = "_of_details.txt"


def read_openface_details(path: Path) -> dict[str, str]:
    """The fields of `NAME_of_details.txt`, such as `Input` and `Output video`."""
    with translate_read_errors(path, megabytes=1):
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    return {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}


def find_rendered_videos(builder: CorpusBuilder) -> set[Path]:
    videos = set(builder.find_paths(r"[^/]+\.overlay\.mp4"))
    for path in builder.find_paths(f"[^/]+{re.escape(DETAILS_SUFFIX)}"):
        with builder.skip_on_error(path):
            if name := PureWindowsPath(read_openface_details(path).get("Output video", "")).name:
                videos.add(path.with_name(name))
    # Without the details file, OpenFace's other outputs identify its directory.
    for path in builder.find_paths(r"[^/]+\.avi"):
        has_hog, has_crops, has_details = (
            path.with_name(path.stem + ending).exists()
            for ending in (".hog", "_aligned", DETAILS_SUFFIX)
        )
        if (has_hog or has_crops) and not has_details:
            videos.add(path)
    return {path for path in videos if path.is_file()}
