"""A lab's own tables, however they are laid out and saved."""

import csv
import shutil
import unicodedata
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from tests.corpora import layouts
from tests.corpora.writing import (
    format_exclusions,
    get_column,
    read_test_corpus,
    write_rows,
    write_video,
)

HEADER = ["video", "subject", "frame"]
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@pytest.fixture
def table(tmp_path):
    """Reads lines as the labels of `a.flv`, whose frames are at 0, 30... 150, 250... ms."""
    write_video(tmp_path / "a.flv", [0] * 16, layouts.UNEVEN_MILLISECONDS)

    def read_lines(header, *lines, **options):
        rows = [["video,subject", header], *(["a.flv,S1", line] for line in lines)]
        write_rows(tmp_path / "labels.csv", rows)
        return read_test_corpus(tmp_path, "table", **options)

    return read_lines


def test_the_basic_table_keeps_subjects_as_typed(tmp_path):
    layouts.write_table(tmp_path)
    corpus = read_test_corpus(tmp_path, "table", model_labelled=True)
    assert corpus.clips["subject"].tolist() == layouts.LAB_SUBJECTS
    assert get_column(corpus, "vidéos/001.mp4", "AU04") == dict.fromkeys(range(16), 0) | {
        3: UNKNOWN
    }
    assert (corpus.label_source, corpus.exclusions, corpus.intensities) == ("model", (), None)


def test_times_label_the_nearest_frame(table):
    corpus = table("time,AU12", "0.031,0", "00:00.25,1", "0.46,0")
    assert get_column(corpus, "a.flv", "AU12") == {1: 0, 6: 1, 8: 0}
    assert corpus.clips["frame_count"].tolist() == [16]


def test_events_leave_uncoded_spans_unknown(table):
    rows = ["onset,offset,AU,intensity", "0.06,0.15,12,C", "0.09,0.1,AU4,"]
    with pytest.raises(InputError, match=r"corpus\.gaps=absent"):
        table(*rows)
    corpus = table(*rows, "0,0.2,coded,")
    assert get_column(corpus, "a.flv", "AU12") == dict(enumerate([0, 0, 1, 1, 1, 0]))
    assert get_column(corpus, "a.flv", "AU12", "intensities")[2] == 3
    whole = get_column(table(*rows, gaps="absent"), "a.flv", "AU04")
    assert whole == dict.fromkeys(range(16), 0) | {3: 1}


def test_frame_numbers_under_a_heading_of_seconds_are_refused(table):
    with pytest.raises(InputError, match="onset_frame and offset_frame"):
        table("onset,offset,AU12", "3,9,1")


def test_intensities_and_sides(table):
    rows = ["frame,AU12,L14,AU 14 right", "0,A,1,no", "1,c,0,yes", "2,0,,1"]
    corpus = table(*rows, threshold=2)
    assert corpus.label_names == ["AU12", "AU14L", "AU14R"]
    assert corpus.labels.iloc[:, 2:].to_numpy().tolist() == [[0, 1, 0], [1, 0, 1], [0, UNKNOWN, 1]]
    assert table(*rows).labels["AU12"].tolist() == [1, 1, 0]


def test_facs_strings(table):
    corpus = table("frame,FACS", "0,1A+2B+12C", "1,0", "2,", "3,R12")
    assert corpus.label_names == ["AU01", "AU02", "AU12", "AU12R"]
    codes = corpus.labels.iloc[:, 2:].to_numpy().tolist()
    assert codes == [[1, 1, 1, 0], [0] * 4, [UNKNOWN] * 4, [0, 0, 1, 1]]
    assert corpus.intensities["AU02"].tolist()[:2] == [2, 0]


def test_custom_headings_and_codes(table):
    words = {"rename": {"smile": "AU12"}, "codes": {"strong": "D"}}
    corpus = table("frame,Smile", "0,Strong", "1,0", "2,hmm", **words)
    assert corpus.labels["AU12"].tolist() == [1, 0, UNKNOWN]
    assert "unknown code 'hmm' in column 4, first on line 4" in format_exclusions(corpus)


def test_numbering_from_one_requires_first_frame(table):
    rows = ["frame,AU12", "1,0", "2,1"]
    with pytest.raises(InputError, match=r"corpus\.first_frame"):
        table(*rows)
    assert get_column(table(*rows, first_frame=1), "a.flv", "AU12") == {0: 0, 1: 1}
    assert get_column(table(*rows, first_frame=0), "a.flv", "AU12") == {1: 0, 2: 1}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["frame,AU12", "1000000000000,1"], "line 2: frame 1000000000000 is past the limit"),
        (["frame,AU12", "0,0", "1.200,1"], "line 3: .* thousands separator"),
        (["time,AU12", "0,5,1"], "line 2: 5 cells, but line 1 has 4"),
        (["frame,AU12", '0,"1', "1,0"], "damaged"),
        (["frame,AU12,12", "0,1,0"], "same AU"),
        (["frame,AU12_r", "0,1"], "format openface"),
        (["frame,FACS", "0,1+smile"], "not a FACS string"),
        (["onset_frame,offset_frame,AU12", "5,2,1"], "ends earlier"),
        (["frame,mood", "0,1"], "no row holds the headings"),
    ],
)
def test_a_fault_is_named(table, lines, message):
    with pytest.raises(InputError, match=message):
        table(*lines)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "labels.csv").write_text("video,subject,frame,AU12\na.mp4,Zoë,0,1", "cp1252")
    with pytest.raises(InputError, match="not UTF-8"):
        read_test_corpus(tmp_path, "table")


def test_spellings_of_one_video_or_subject_are_joined(tmp_path):
    video = tmp_path / "Clips" / unicodedata.normalize("NFD", "é.mp4")
    write_video(video, [0, 0])
    rows = [["clips\\é.MP4", "s1", 0, 0], ["é", "S1", 1, 1], ["b.mp4", "S1", 0, 1]]
    write_rows(tmp_path / "labels.csv", [[*HEADER, "AU12"], *rows, ["Total", "", 1, 2]])
    corpus = read_test_corpus(tmp_path, "table")
    assert corpus.clips["media"].tolist() == [str(tmp_path / "b.mp4"), str(video)]
    assert corpus.clips["subject"].nunique() == 1
    write_rows(tmp_path / "labels.csv", [[*HEADER, "AU12"], *rows, ["b.mp4", "S2", 1, 1]])
    with pytest.raises(InputError, match="has subject 'S1' and 'S2'"):
        read_test_corpus(tmp_path, "table")


def test_equal_names_in_several_directories_keep_their_labels(tmp_path):
    for code, person in enumerate("pq"):
        write_video(tmp_path / person / "take.mp4", [code])
        rows = [["video", "frame", "AU12"], ["take", 0, code]]
        write_rows(tmp_path / person / "labels.csv", rows)
    corpus = read_test_corpus(tmp_path, "table", subject_from="folder")
    assert corpus.labels.to_numpy().tolist() == [["p/take.mp4", 0, 0], ["q/take.mp4", 0, 1]]
    (tmp_path / "p/take.mp4").unlink()
    media = read_test_corpus(tmp_path, "table", subject_from="folder").clips["media"].tolist()
    assert media == [str(tmp_path / "p/take"), str(tmp_path / "q/take.mp4")]
    write_rows(tmp_path / "p/labels.csv", [["video", "frame", "AU12"], ["../q/take.mp4", 0, 0]])
    with pytest.raises(InputError, match="2 label files describe this video"):
        read_test_corpus(tmp_path, "table", subject_from="folder")


def test_a_few_rows_cannot_exceed_the_frame_limit(tmp_path):
    rows = [[f"{index}.mp4", "S", 0, 2_000_000, 1] for index in range(1000)]
    write_rows(tmp_path / "labels.csv", [["video,subject,onset_frame,offset_frame,AU12"], *rows])
    with pytest.raises(InputError, match="over 10,000,000 labelled frames"):
        read_test_corpus(tmp_path, "table")


def test_one_file_a_video_needs_subjects(tmp_path):
    for name in ("p1_a", "p1_b"):
        write_video(tmp_path / f"videos/{name}.mp4", [0, 1])
        write_rows(tmp_path / f"codes/{name}_labels.tsv", [["Frame", 12], [0, 0], [1, 1]], "\t")
    with pytest.raises(InputError, match=r"subjects\.csv"):
        read_test_corpus(tmp_path, "table")
    corpus = read_test_corpus(tmp_path, "table", subject_from="prefix")
    assert corpus.clips[["clip", "subject"]].to_numpy().tolist() == [
        ["videos/p1_a.mp4", "p1"],
        ["videos/p1_b.mp4", "p1"],
    ]


def test_subjects_may_be_listed_apart(tmp_path):
    write_rows(tmp_path / "labels.csv", [["video,frame,AU12"], ["a.mp4,0,0"], ["a.mp4,1,1"]])
    write_rows(tmp_path / "subjects.csv", [["Participant;File"], ["P1;a.mp4"]])
    corpus = read_test_corpus(tmp_path, "table")
    assert (corpus.clips["subject"].tolist(), corpus.exclusions) == (["P1"], ())


def test_a_workbook_reads_as_its_csv(tmp_path):
    layouts.write_table(tmp_path)
    clean = read_test_corpus(tmp_path, "table")
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet()
    page.append(["Study 3"])
    header, *rows = csv.reader((tmp_path / "labels.csv").read_text("utf-8").splitlines())
    for row in [[], header, *([*row[:2], *map(float, row[2:])] for row in rows)]:
        page.append(row)
    book.save(tmp_path / "labels.xlsx")
    (tmp_path / "labels.csv").unlink()
    assert read_test_corpus(tmp_path, "table").labels.equals(clean.labels)
    book.copy_worksheet(page)
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(InputError, match="all hold labels"):
        read_test_corpus(tmp_path, "table")


def test_files_past_the_limit_are_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "labels.csv").open("wb") as file:
        file.truncate(2**29)
    with pytest.raises(InputError, match="limit of 256 MB"):
        read_test_corpus(tmp_path, "table")
    shutil.move(tmp_path / "labels.csv", tmp_path / "labels.xlsx")
    with zipfile.ZipFile(tmp_path / "labels.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(2**21))
    monkeypatch.setattr("fera_pipeline.corpora.tables.text_table.MAX_MEGABYTES", 1)
    with pytest.raises(InputError, match="unpacks to over 1 MB"):
        read_test_corpus(tmp_path, "table")


@quick
@given(
    codes=st.dictionaries(st.integers(0, 10**6), st.sampled_from([0, 1, 9]), min_size=1),
    separator=st.sampled_from([",", ";", "\t", " , ", "|"]),
    heading=st.sampled_from(["AU12", "au_12", "12", '"Au 012"']),
    title=st.sampled_from([[], [["AU12 by frame"], []]]),
)
def test_rows_round_trip_in_any_dialect(tmp_path_factory, codes, separator, heading, title):
    root = tmp_path_factory.mktemp("table")
    rows = [["a.mp4", "S", frame, code] for frame, code in codes.items()]
    write_rows(root / "labels.csv", [*title, [*HEADER, heading], *rows], separator)
    labels = get_column(read_test_corpus(root, "table", "statistics"), "a.mp4", "AU12")
    assert labels == {frame: UNKNOWN if code == 9 else code for frame, code in codes.items()}


@quick
@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9), st.sampled_from("09BD")), min_size=1)
)
def test_overlapping_spans_agree_with_a_plain_loop(tmp_path_factory, spans):
    root = tmp_path_factory.mktemp("spans")
    rows = [["a.mp4", "S", first, first + extra, code] for first, extra, code in spans]
    write_rows(root / "labels.csv", [["video,subject,onset_frame,offset_frame,AU12"], *rows])
    expected = {}
    for frame in range(40):
        stated = {code for first, extra, code in spans if first <= frame <= first + extra}
        if stated:
            unknown = "9" in stated or ("0" in stated and len(stated) > 1)
            expected[frame] = UNKNOWN if unknown else int("D" in stated)
    assert (
        get_column(read_test_corpus(root, "table", "statistics", threshold=3), "a.mp4", "AU12")
        == expected
    )
