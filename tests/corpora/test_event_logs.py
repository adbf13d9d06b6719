"""Logs laid out as BORIS, The Observer and Datavyu export them. Frames are 40 ms apart.

Each holds AU12 at intensity C from 0.08 to 0.24 s, and AU04 from 0.16 to 0.32 s.
"""

import re

import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.detection import detect_format
from fera_pipeline.corpora.settings import CorpusSettings
from tests.corpora.writing import (
    format_exclusions,
    format_labels,
    get_column,
    list_faults,
    read_test_corpus,
    write_rows,
)

EVENTS = [("AU12", "C", 0.08, 0.24), ("AU4 Brow Lowerer", "", 0.16, 0.32), ("talk", "", 0, 0.6)]
CHANGES = sorted(
    (time, name, modifier, status, round(stop - start, 2) * (status == "start"))
    for name, modifier, start, stop in EVENTS
    for time, status in ((start, "start"), (stop, "stop"))
)
LOGS = {
    "boris-7-tabular": [
        *("Observation id,first,,", "Player #1,E:/coding/a.mp4,,", "Time offset (s),10.0,,", ",,,"),
        "Time,Media file path,Total length,FPS,Subject,Behavior,Modifier 1,Comment,Status",
        *(
            f"{time + 10},E:/coding/a.mp4,0.640,25.0,,{name},{modifier},,{status.upper()}"
            for time, name, modifier, status, _ in CHANGES
        ),
    ],
    "boris-9-tabular": [
        "Observation id,Observation duration,Source,Time offset (s),Media duration (s),FPS,Subject,"
        "Behavior,Behavioral category,Modifier #1,Behavior type,Time,Media file name,Image index",
        *(
            f"first,0.6,player #1:E:/a.mp4,0,0.640,25.000,No focal subject,{name},{name[:2]},"
            f"{modifier or None},{status.upper()},{time},E:/a.mp4,{round(time * 25)}"
            for time, name, modifier, status, _ in CHANGES
        ),
    ],
    "boris-aggregated": [
        "Observation id\tMedia file\tTotal length\tStart time\tStop time\tDuration\tSubject\t"
        "Behavior\tModifiers\tBehavior type\tStart (s)\tStop (s)\tDuration (s)\tComment start",
        *(
            f"first\ta.mp4\t0.640\t2000-01-01T00:00:00\t2000-01-01T00:00:00\t\tinfant\t{name}\t"
            f"None|{modifier}\tSTATE\t{start}\t{stop}\t{stop - start:.3f}\t"
            for name, modifier, start, stop in EVENTS
        ),
    ],
    "observer": [
        "Time_Relative_hmsf;Time_Relative_f;Time_Relative_sf;Duration_sf;Observation;Event_Log;"
        "Subject;Behavior;Modifier_1;Event_Type;Comment",
        *(
            f"00:00:0{time:.3f};{time * 1000:.0f};{time};{duration};Trial 1;Event log;e1;{name};"
            f"{modifier};State {status};".replace(".", ",")
            for time, name, modifier, status, duration in CHANGES
        ),
    ],
    "datavyu-columns": [
        "AU12.ordinal,AU12.onset,AU12.offset,AU12.code01,AU04.ordinal,AU04.onset,AU04.offset,"
        "AU04.code01,talk.ordinal,talk.onset,talk.offset,talk.who,",
        '0,80,240,"C",0,160,320,"",0,0,100,"a",',
        ',,,,,,,,1,200,300,"b",',
    ],
    "datavyu-by-frame": [
        "nFrame,time,face.ordinal,face.onset,face.offset,face.AU12,face.intensity,face.talk,"
        "AU4.ordinal,AU4.onset,AU4.offset,AU4.code01,",
        *(f'{n},{40 + 40 * n},1,80,240,"y","C","y",1,160,320,"<code01>",' for n in (3, 4)),
    ],
    "datavyur": [
        "file,column,ordinal,onset,offset,AU12,intensity,talk",
        *("a,face,1,80,240,y,C,y", "a,AU4,1,160,320,,,"),
    ],
}
LOGS["observer-starts"] = [line for line in LOGS["observer"] if "State stop" not in line]


@pytest.mark.parametrize("name", LOGS)
def test_each_programs_export_gives_the_same_labels(study, read_lines, name):
    encoding = "utf-16" if name == "observer" else "utf-8"
    corpus = read_lines(*LOGS[name], encoding=encoding, gaps="absent")
    assert format_labels(corpus, "AU12") == "0011110000000000"
    assert format_labels(corpus, "AU04") == "0000111100000000"
    assert get_column(corpus, "a.mp4", "AU12", "intensities")[2] == 3
    assert list_faults(corpus) == []
    assert re.search(r"talk[.\w]*' is not read", format_exclusions(corpus))
    assert detect_format(CorpusSettings(root=str(study))).name == "table"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["0.1,AU12,START"], "line 2: a START has no STOP"),
        (["0.1,AU12,START", "0.2,AU12,START", "0.3,AU12,STOP"], "line 2: a START has no STOP"),
        (["0.1,AU12,START", "0.2,AU12,STOP", "0.3,AU04,STOP"], "line 4: a STOP has no START"),
        (["0.1,AU12,START", "0.2,AU12,PAUSE"], "line 3: the status 'PAUSE'"),
        (["0.1,smile,START", "0.2,smile,STOP"], r"\(smile\) is named like AU12.*corpus\.rename"),
    ],
)
def test_a_log_that_cannot_be_paired_stops(read_lines, rows, message):
    with pytest.raises(InputError, match=message):
        read_lines("Time,Behavior,Status", *rows)


def test_adjacent_events_sides_and_renamed_behaviors(read_lines):
    rows = ["0,smile,left,start", "0.08,smile,right,start", "0.08,smile,left,stop"]
    rows += ["0.16,smile,right,stop", "0.4,smile,,point"]
    corpus = read_lines("time,behavior,modifier,what", *rows, rename={"Smile": "AU12"})
    assert format_labels(corpus, "AU12") == "1111??????1?????"
    assert format_labels(corpus, "AU12R") == "??11????????????"


@pytest.mark.parametrize(
    ("duration", "subject", "message"),
    [
        ("9.0", "infant", "the coded media lasted 9 s"),
        ("0.64;8.0", "infant", "several videos"),
        ("0.64", "mother", "has subject 'infant' and 'mother'"),
    ],
)
def test_an_observation_of_several_videos_or_people_stops(read_lines, duration, subject, message):
    header = "Media duration (s),Subject,Behavior,Start (s),Stop (s)"
    with pytest.raises(InputError, match=message):
        read_lines(header, f"{duration},infant,AU12,0,0.1", f"{duration},{subject},AU12,0.2,0.3")


def test_observations_name_videos_and_subjects_csv_overrides_a_role(study):
    header = "Time_Relative_sf,Duration_sf,Observation,Subject,Behavior,Event_Type"
    write_rows(study / "labels.csv", [[header], ["0.08,0.08,a,infant,AU12,State start"]])
    write_rows(study / "subjects.csv", [["video,subject"], ["a.mp4,P7"]])
    corpus = read_test_corpus(study, "table", gaps="absent")
    assert format_labels(corpus, clip="a") == "0011000000000000"
    assert corpus.clips["subject"].tolist() == ["P7"]
