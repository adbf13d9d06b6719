import shutil

import pytest

from tests.corpora.writing import FRAMES, read_test_corpus, write_video


@pytest.fixture(scope="session")
def blank_video(tmp_path_factory):
    """`FRAMES` frames, 40 ms apart."""
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    write_video(path, [0] * FRAMES)
    return path


@pytest.fixture
def study(tmp_path, blank_video):
    """A directory with `a.mp4`."""
    shutil.copy(blank_video, tmp_path)
    return tmp_path


@pytest.fixture
def read_lines(study):
    """Reads its arguments as the lines of `a.csv`."""

    def read_table(*lines, encoding="utf-8", **settings):
        (study / "a.csv").write_text("\n".join(lines), encoding)
        return read_test_corpus(
            study, "table", **{"gaps": "unknown", "subject_from": "name"} | settings
        )

    return read_table
