"""Each column, row and worksheet of a table is used or named. Frames are 40 ms apart."""

from datetime import time, timedelta

import openpyxl
import pytest

from fera_pipeline.core.errors import InputError
from tests.corpora.writing import (
    format_exclusions,
    format_labels,
    get_column,
    list_faults,
    read_test_corpus,
    write_rows,
    write_video,
)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,duration", "0.08,0.12"),
        ("Onset (s),Duration (ms)", "0.08,120"),
        ("start_ms,stop_ms", "80,200"),
        ("Start time,End time", "00:00:00:080,00:00:00:200"),
        ("frame,duration_frames", "2,3"),
        ("frame_start,frame_end", "2,4"),
        ("frame,time,duration", "2,0.08,0.12"),
    ],
)
def test_spans_however_they_are_headed(read_lines, header, row):
    assert format_labels(read_lines(f"{header},AU12", f"{row},1")) == "??111???????????"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["frame,duration,AU12", "0,2,1"], "may differ in unit"),
        (["onset_ms;offset_ms;AU12", "0;1.200;1"], "thousands separator"),
        (["onset_frame,duration_frames,AU12", "2000000,9,1"], "past the limit of 2,000,000"),
        (
            ["frame,au,vorhanden", "0,12,1", "1,12,0"],
            "'vorhanden' is not read, but may say whether",
        ),
        (["frame,offset,AU12", "0,9,1"], "'offset' is not read, but may say how long"),
        (["AU07,AU12,input,frame", "1,0,a.mp4,0"], "py-feat's scores"),
        (["frame,AU07,AU12", "0,1.0,0.93", "1,0.0,0.08"], "a model's scores"),
    ],
)
def test_an_ambiguous_table_stops_with_the_cause(read_lines, lines, message):
    with pytest.raises(InputError, match=message):
        read_lines(*lines)


@pytest.mark.parametrize("heading", ["facs", "au"])
def test_rows_of_coders_who_disagree_are_unknown(read_lines, heading):
    rows = ["anna,0,3,12", "ben,2,5,0", "Anna,6,7,0", "ben,8,9,12", "anna,8,9,12"]
    corpus = read_lines(f"coder,onset_frame,offset_frame,{heading}", *rows)
    assert format_labels(corpus) == "11??000011??????"
    assert [exclusion.frames for exclusion in corpus.exclusions] == [2]


def test_a_coder_who_never_names_an_au_does_not_make_it_absent(read_lines):
    rows = ["anna,0,3,coded", "anna,0,0,12", "ben,4,7,coded", "ben,4,4,4"]
    corpus = read_lines("coder,onset_frame,offset_frame,au", *rows)
    assert format_labels(corpus, "AU12") == "1000????????????"
    assert format_labels(corpus, "AU04") == "????1000????????"


def test_facs_strings_that_contradict_each_other_are_unknown(read_lines):
    corpus = read_lines("onset_frame,offset_frame,facs", "0,3,12", "2,5,0")
    assert format_labels(corpus)[:6] == "11??00"


@pytest.mark.parametrize("gaps", ["unknown", "absent"])
def test_facs_codes_for_unknown_and_not_visible(read_lines, gaps):
    codes = ["4+12", "0", "73", "74", "NA", "-1", "70", "72", "4+12?", "not visible"]
    corpus = read_lines("frame,facs", *(f"{n},{code}" for n, code in enumerate(codes)), gaps=gaps)
    assert format_labels(corpus, "AU12")[:10] == "10????0???"
    assert format_labels(corpus, "AU04")[:10] == "10?????01?"


def test_a_column_of_visibility_masks_absences(read_lines):
    corpus = read_lines("frame,AU12,Face visible", "0,0,yes", "1,0,no", "2,1,yes")
    assert format_labels(corpus)[:3] == "0?1"


def test_columns_of_presence_and_intensity_qualify_an_event(read_lines):
    rows = ["0,AU12,0,", "1,AU12,1,D", "2,AU12,yes,NA", "3,AU12,,", "4,AU12,1,A", "5,coded,,"]
    corpus = read_lines("frame,au,Present,Intensity (A-E)", *rows, threshold=2)
    assert format_labels(corpus)[:6] == "011?00"
    assert get_column(corpus, "a.mp4", "AU12", "intensities")[1] == 4
    assert corpus.exclusions == ()


def test_an_au_may_have_a_column_of_occurrence_and_one_of_intensity(read_lines):
    corpus = read_lines("frame,AU12,AU12 intensity", "0,0,0", "1,1,3", "2,1,9", "3,0,2")
    assert format_labels(corpus)[:4] == "011?"
    assert get_column(corpus, "a.mp4", "AU12", "intensities")[1] == 3


@pytest.mark.parametrize(
    ("labels", "heading", "is_fault"),
    [
        ("AU12", "comment", False),
        ("AU12", "mood", False),
        ("AU12", "P1_AU15", True),
        ("AU12", "facs", True),
        ("AU12", "certainty", True),
        ("au", "comment", False),
        ("au", "who", True),
    ],
)
def test_an_unused_column_is_named(read_lines, labels, heading, is_fault):
    corpus = read_lines(f"frame,{labels},{heading}", "0,1,1", "1,1,2")
    assert f"column '{heading}' is not read" in format_exclusions(corpus)
    assert bool(list_faults(corpus)) == is_fault


def test_unused_rows_and_files_are_named(study):
    lines = ["Study 3", "video,subject,frame,AU12", "a,P1,0,0", "# a comment", "Total,,1,0"]
    for name in ("labels.csv", "day2/labels.csv"):
        write_rows(study / name, [[line] for line in lines])
    (study / "codes.xls").touch()
    corpus = read_test_corpus(study, "table")
    assert [fault.where for fault in list_faults(corpus)] == ["day2/labels.csv"]
    for finding in ("above the header", "line 4, 5", "codes.xls: .xls files are not read"):
        assert finding in format_exclusions(corpus)


@pytest.mark.parametrize(
    ("value", "number_format", "typed"),
    [(time(0, 1), "h:mm", "0:01"), (timedelta(hours=25, minutes=30), "[h]:mm:ss", "25:30")],
)
def test_minutes_that_excel_took_for_hours_are_refused(study, value, number_format, typed):
    book = openpyxl.Workbook()
    for row in (["onset", "offset", "AU12"], [0, time(0, 0, 0, 80_000), 0]):
        book.active.append(row)
    book.create_sheet("Day 2").append(["AU12"])
    book.save(study / "a.xlsx")
    corpus = read_test_corpus(study, "table", subject_from="name")
    assert format_labels(corpus)[:3] == "00?"
    assert "worksheet 'Day 2'" in format_exclusions(corpus)
    book.active["B2"].value, book.active["B2"].number_format = value, number_format
    book.save(study / "a.xlsx")
    with pytest.raises(InputError, match=f"line 2: Excel stored '{typed}' as hours and minutes"):
        read_test_corpus(study, "table")


def test_labels_counted_at_another_frame_rate_exclude_the_clip(tmp_path):
    def read_rows(row_count, *extra_rows):
        rows = [[frame, 9 if frame == 3 else frame % 2] for frame in range(row_count) if frame != 5]
        write_rows(tmp_path / "a.csv", [["frame,AU12"], *rows, *extra_rows])
        return read_test_corpus(tmp_path, "table", subject_from="name")

    write_video(tmp_path / "a.mp4", [0] * 75)
    for row_count in (62, 45, 72):  # 25 for 30, 15 for 25, and 24 for 25 frames a second
        with pytest.raises(
            InputError, match=f"end at frame {row_count - 1}, .* another frame rate"
        ):
            read_rows(row_count)
    assert [fault.frames for fault in list_faults(read_rows(53))] == [22]
    assert read_rows(62, [74, "NA"]).exclusions == read_rows(75).exclusions == ()


def test_times_beside_frames_reveal_another_frame_rate(tmp_path):
    def read_rows(rate):
        rows = [[frame, f"{frame / rate:.3f}", frame % 2] for frame in range(30, 70)]
        write_rows(tmp_path / "a.csv", [["frame,time,AU12"], *rows])
        return read_test_corpus(tmp_path, "table", subject_from="name")

    write_video(tmp_path / "a.mp4", [0] * 75)
    assert len(read_rows(25).labels) == 40
    with pytest.raises(InputError, match=r"last 1\.30 s in the labels, but 1\.56 s in the video"):
        read_rows(30)


@pytest.mark.parametrize(
    "lines",
    [
        ["frame,Smile", "0,0", "1,1", "2,0"],
        ["onset,offset,behavior", "0,0.12,coded", "0.04,0.08,smile"],
    ],
)
def test_a_label_need_not_be_an_au(read_lines, lines):
    corpus = read_lines(*lines, rename={"smile": "label:smile"})
    assert format_labels(corpus, "smile").rstrip("?") == "010"
