"""Scenes files and manifests: every column and row is read or named."""

from datetime import time
from pathlib import Path

import openpyxl
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.results.record import Source
from fera_pipeline.studies.design import Study
from tests.studies.support import write_tables

A1, B1, TWO = SOURCES = [
    Source(Path(f"/study/{name}.mp4"), f"{name}.mp4", name) for name in ("a/1", "b/1", "2")
]
MANIFEST = "video,participant,condition\na/1,P1,x\nb/1,P1,y\n2,P2,y\n"


def read_study(directory, scenes=None, manifest=None, **options):
    texts = {"scenes": scenes, "manifest": manifest, **options}
    texts = {name: text for name, text in texts.items() if text and "\n" in str(text)}
    options = {"scenes": None, "manifest": None} | options | write_tables(directory, **texts)
    return Study.read(sources=SOURCES, **options)


def list_recordings(study):
    return [(row.source, row.participant, row.condition, row.offset) for row in study.recordings]


def test_separators_letter_case_and_title_rows_do_not_matter(tmp_path):
    study = read_study(
        tmp_path,
        "Episode 1\n\nScene;Start (s);END\nIntro;0;1,5\n;;\nJoke;01:02,5;0:01:10\n",
        "\ufeffFile\tSubject\tOffset\na\\1.MP4\tP1\t-0,5\n2\tp1\t2\n",
    )
    assert study.shared_scenes == (("Intro", 0, 1.5), ("Joke", 62.5, 70))
    assert list_recordings(study) == [(A1, "P1", "", -0.5), (TWO, "P1", "", 2)]


@pytest.mark.parametrize(
    "text",
    [
        "name,start_ms,End time [ms]\na,30000,90000",
        "name;start;end\na.;30,0;90,000",
        "name,start (min),end (min)\na,0.5,1.5",
        "name,start (m:s),end (mm:ss)\na,30,1:30",
        "name,start frame,start,end frame,end\na,750,30,2250,90",
        "Event,Onset,Duration (s)\na,30,60",
    ],
)
def test_times_are_in_the_unit_of_their_heading(tmp_path, text):
    assert read_study(tmp_path, text).shared_scenes == (("a", 30, 90),)


@pytest.mark.parametrize(
    ("heading", "text"),
    [("Stimulus offset (s)", "1.5"), ("offset_ms", "1500"), ("Stim onset", "1.5")],
)
def test_other_headings_of_a_manifest_are_read(tmp_path, heading, text):
    study = read_study(tmp_path, manifest=f"video,ID,subject,Treatment,{heading}\n2,9,P,x,{text}")
    assert list_recordings(study) == [(TWO, "P", "x", 1.5)]
    assert "these columns are only copied to the tables: 'ID'." in study.notices[0]


@pytest.mark.parametrize(
    ("heading", "first", "second", "expected"),
    [
        ("video", "a/1.mp4", "2.mp4", {A1: [0], TWO: [2]}),
        ("take", "a/1.mp4", "2.mp4", {A1: [0], TWO: [2]}),
        ("participant", "p1", "P2", {A1: [0], B1: [0], TWO: [2]}),
        ("condition", "x", "all", {A1: [0, 2], B1: [2], TWO: [2]}),
    ],
)
def test_a_scene_applies_to_the_recordings_that_it_names(
    tmp_path, heading, first, second, expected
):
    scenes = f"{heading},name,start,end\n{first},intro,0,1\n{second},intro,2,3\n"
    study = read_study(tmp_path, scenes, MANIFEST)
    assert {r.source: [s.start for s in r.scenes] for r in study.recordings if r.scenes} == expected


@pytest.mark.parametrize(
    ("files", "notice"),
    [
        ({"manifest": MANIFEST.replace("2,P2", "22,P2")}, "are left out: 22 (line 4, P2)."),
        ({"manifest": MANIFEST.replace("2,P2", "22,P2")}, "in no summary: 2.mp4."),
        ({"manifest": MANIFEST.replace("P2,y", "P2,")}, "a group of their own: line 4."),
        ({"manifest": MANIFEST.replace("P2,y", "P2,(y)")}, "different conditions: y and (y)."),
        ({"scenes": "name,start,end,notes\na,0,1,x\n"}, "columns are not used: 'notes'."),
        ({"scenes": "name,start,end\na,0,1\nTotal,0,9\n"}, "comments or totals: line 3."),
        ({"scenes": "video,name,start,end\n2,a,0,1\n3,a,0,1\n"}, "none of the videos: line 3."),
        ({"scenes": "video,name,start,end\n2,a,0,1\n"}, "in no summary: a/1.mp4, b/1.mp4."),
        ({"exclusions": "video,start,end\n3,0,1\n"}, "are left out: 3 (line 2)."),
    ],
)
def test_unused_rows_and_columns_are_named(tmp_path, files, notice):
    assert notice in " ".join(read_study(tmp_path, **files).notices)


def test_clean_files_give_no_notice(tmp_path):
    assert read_study(tmp_path, "name,start,end\na,0,1\n", MANIFEST).notices == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"scenes": "name,start,end\na,2,1\n"}, "line 2: the scene does not end after"),
        ({"scenes": "name,start,end\na,0,90000\n"}, "24 hours"),
        ({"scenes": 'name,start,end\na,0,"1,250"\n'}, "thousands separator"),
        ({"scenes": "name;start;end\na;0,5;1.250\n"}, "thousands separator"),
        ({"scenes": "name,start\na,0\n"}, "name, start and end"),
        ({"scenes": "name,start_frame,end_frame\na,0,9\n"}, "is in frames"),
        ({"scenes": "name,start,end,unit\na,0,900,ms\n"}, "a column of units"),
        ({"scenes": "name,start,end,who\na,0,2,x\na,1,3,y\n"}, "lines 2 and 3: two spans of 'a'"),
        ({"scenes": "video,name,start,end\n2,a,0,1\n,b,1,2\n"}, "line 3: the cell under 'video'"),
        ({"scenes": "clip,name,start,end\njoke.mp4,a,0,1\n"}, "'clip' names no video"),
        ({"manifest": "video,participant\n1.mp4,P\n"}, "may mean several videos"),
        ({"manifest": "video,participant\n2,P\n2.mp4,Q\n"}, "line 3: 2.mp4 is listed twice"),
        ({"manifest": "video,participant\n3.mp4,P\n"}, "names none of the videos"),
        ({"manifest": "video,participant\n2,09\na/1,9\n"}, "09"),
        ({"manifest": "video,participant,offset\n2,P,\n"}, "line 2"),
        ({"manifest": "video,participant,camera offset\n2,P,5\n"}, "'camera offset' is not read"),
        ({"manifest": "video,subject,stim onset,stim offset\n2,P,1,9\n"}, "both 'stim onset' and"),
        ({"manifest": "video,subject,onset,offset\n2,P,1,9\n"}, "as start and end"),
        ({"manifest": "video,subject,start,end\n2,P,0,2\n2,Q,1,3\n"}, "listed twice"),
        ({"manifest": "video,subject,start,end\n2,P,2,1\n"}, "line 2: the row does not end"),
        ({"manifest": "video,subject,dyad\n2,P,d\na/1,Q,d\nb/1,R,d\n"}, "3 participants"),
        ({"manifest": MANIFEST, "baseline": "z"}, "Choose from: x, y"),
        ({"speech": "video,start,end,kind\n2,0,1,song\n"}, "line 2: the kind 'song'"),
        ({"bin_seconds": float("nan")}, "bin_seconds"),
    ],
)
def test_an_invalid_file_raises_an_error_that_names_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_study(tmp_path, **files)


def test_minutes_that_excel_stored_as_hours_are_refused(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["name", "start", "end"])
    workbook.active.append(["a", 0, time(0, 1)])
    workbook.active["C2"].number_format = "h:mm"
    workbook.save(tmp_path / "scenes.xlsx")
    with pytest.raises(InputError, match=r"line 2: .* hours and minutes"):
        Study.read(tmp_path / "scenes.xlsx", None, SOURCES)
