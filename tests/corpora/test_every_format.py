"""What holds for every reader."""

import json
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

from fera_pipeline.cli.main import main
from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.corpus import KEY_COLUMNS
from fera_pipeline.corpora.detection import detect_format
from fera_pipeline.corpora.registry import FORMATS
from fera_pipeline.corpora.settings import CorpusSettings
from tests.corpora.layouts import TRAINABLE
from tests.corpora.still_layouts import STILLS
from tests.corpora.writing import add_system_files, count_matching_frames, read_test_corpus

VIDEO_LAYOUTS = [(name, write) for name, write in TRAINABLE.items() if name in FORMATS]
every_layout = pytest.mark.parametrize(
    ("name", "write"), VIDEO_LAYOUTS + STILLS, indirect=["write"]
)


@pytest.fixture(scope="module")
def cached_layouts():
    return {}


@pytest.fixture
def write(request, cached_layouts, tmp_path_factory):
    """Copies a layout, which is written once for this module."""
    if request.param not in cached_layouts:
        cached_layouts[request.param] = tmp_path_factory.mktemp("layout")
        request.param(cached_layouts[request.param])
    return lambda root: shutil.copytree(cached_layouts[request.param], root, dirs_exist_ok=True)


def test_every_format_has_a_layout():
    assert {name for name, _ in VIDEO_LAYOUTS + STILLS} == set(FORMATS)


@pytest.mark.parametrize(("name", "write"), VIDEO_LAYOUTS, indirect=["write"])
def test_each_label_belongs_to_the_frame_that_shows_it(tmp_path, name, write):
    write(tmp_path)
    corpus = read_test_corpus(tmp_path, name, smile_as_au12=True)
    assert count_matching_frames(corpus) >= (22 if name == "ck_plus" else 70)
    assert corpus.default_labels == ("AU12",)
    assert corpus.clips["subject"].nunique() >= 6


@every_layout
def test_system_files_and_an_enclosing_directory_are_ignored(tmp_path, name, write):
    write(root := tmp_path / "téléchargé" / "corpus")
    clean = read_test_corpus(root, name)
    add_system_files(tmp_path)
    wrapped = read_test_corpus(tmp_path, name)
    for table in ("labels", "clips"):
        names = ["clip", "performance"]
        pd.testing.assert_frame_equal(
            *(
                getattr(each_corpus, table).drop(columns=names, errors="ignore")
                for each_corpus in (clean, wrapped)
            )
        )
    assert len(wrapped.exclusions) == len(clean.exclusions)
    assert detect_format(CorpusSettings(root=str(tmp_path))).name == name
    assert clean.labels[KEY_COLUMNS].equals(clean.labels[KEY_COLUMNS].sort_values(KEY_COLUMNS))
    assert (clean.labels[clean.label_names].dtypes == "int8").all()


@every_layout
def test_label_files_saved_by_a_european_spreadsheet_read_the_same(tmp_path, name, write):
    write(tmp_path)
    clean = read_test_corpus(tmp_path, name)
    for path in [*tmp_path.rglob("*.csv"), *tmp_path.rglob("*.txt")]:
        lines = path.read_text("utf-8").splitlines()
        if "," in lines[0]:
            rows = [line.split(",") for line in lines]
            rows = [[f'"{c}"' if ";" in c else _use_decimal_comma(c) for c in row] for row in rows]
            blank = ";" * (len(rows[0]) - 1)
            lines = [f"Étude 3{blank}", "", *map(";".join, rows), blank]
            lines.insert(3, blank)
        path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    pd.testing.assert_frame_equal(read_test_corpus(tmp_path, name).labels, clean.labels)


def _use_decimal_comma(cell):
    return cell.replace(".", ",") if cell.strip().replace(".", "").isdigit() else cell


@every_layout
def test_stats_agree_with_the_labels(tmp_path, name, write):
    write(tmp_path)
    corpus = read_test_corpus(tmp_path, name)
    label = corpus.default_labels[0]
    arguments = ["stats", str(tmp_path), "--format", name, "--aus", label, "--json"]
    summary = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)
    assert summary["frames"] == len(corpus.labels)
    assert summary["positives"] == {label: corpus.labels[label].tolist().count(1)}


@pytest.mark.parametrize("name", FORMATS)
def test_an_empty_directory_names_what_is_expected(tmp_path, name):
    with pytest.raises(InputError, match=f"holds no labels in the {name} format, such as"):
        read_test_corpus(tmp_path, name)


@every_layout
def test_corrupt_label_files_give_a_message(tmp_path, name, write):
    write(tmp_path)
    files = [path for path in tmp_path.rglob("*.*") if path.is_file()]
    label_files = [path for path in files if path.suffix in (".csv", ".txt", ".eaf", ".npy")]
    for path in set(files) - set(label_files):
        path.unlink()
    for content in [b"", b"\xff\xfe\x00", b'0,"1\n2', b"<a>"]:
        for path in label_files:
            path.write_bytes(content)
        with pytest.raises(InputError, match=str(tmp_path)):
            read_test_corpus(tmp_path, name)


def test_a_wrong_root_or_format_names_the_remedy(tmp_path):
    with pytest.raises(InputError, match="no such directory"):
        read_test_corpus(tmp_path / "absent", "disfa")
    with pytest.raises(InputError, match="Did you mean 'affwild2'"):
        read_test_corpus(tmp_path, "aff-wild")
