"""Which video a label file means, whose it is, and on which clock its times are."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.subjects import describe_ambiguous_names
from tests.corpora.layouts import write_eaf
from tests.corpora.writing import (
    create_parents,
    format_exclusions,
    format_labels,
    read_test_corpus,
    write_rows,
    write_video,
)

ROWS = [["frame,AU12"], [0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("label_directory", "video_directory", "is_found"),
    [
        ("P1", "P2", False),
        ("anna", "ben", False),
        ("P1/codes", "P2/videos", False),
        ("codes/P1", "videos/P10", False),
        ("codes/P1", "videos/P1", True),
        ("P1/Annotations", "P1/Vidéos", True),
        ("codings", "raw videos/day1", True),
        (".", "P1", True),
    ],
)
def test_labels_never_go_to_another_persons_video(
    tmp_path, label_directory, video_directory, is_found
):
    write_rows(tmp_path / label_directory / "take.csv", ROWS)
    (video := create_parents(tmp_path / video_directory / "take.mp4")).touch()
    media = read_test_corpus(tmp_path, "table", subject_from="name").clips["media"][0]
    assert media == str(video if is_found else tmp_path / label_directory / "take.mp4")


def test_a_bare_name_is_not_resolved_in_another_subjects_directory(tmp_path):
    create_parents(tmp_path / "P02/take.mp4").touch()
    write_rows(tmp_path / "labels.csv", [["video,subject,frame,AU12"], ["take.mp4,P2,0,0"]])
    assert read_test_corpus(tmp_path, "table").clips["media"].tolist() == [
        str(tmp_path / "P02/take.mp4")
    ]
    write_rows(tmp_path / "labels.csv", [["video,subject,frame,AU12"], ["take.mp4,P1,0,0"]])
    with pytest.raises(InputError, match="seems not to be of P1"):
        read_test_corpus(tmp_path, "table")


@pytest.mark.parametrize("eaf_directory", ["P1", "."])
def test_an_elan_link_is_not_resolved_in_another_persons_directory(study, eaf_directory):
    shutil.move(study / "a.mp4", create_parents(study / "P2/a.mp4"))
    write_eaf(study / eaf_directory / "s.eaf", {"AU12": [(0, 40, "0")]}, "P1/a.mp4", "P1")
    with pytest.raises(InputError, match="need their video"):
        read_test_corpus(study, "elan")
    shutil.copy(study / "P2/a.mp4", create_parents(study / "P1/a.mp4"))
    assert read_test_corpus(study, "elan").clips["clip"].tolist() == ["P1/a.mp4"]


@pytest.mark.parametrize(
    ("subject", "listed", "message"),
    [("", ["P1", "P2"], "a.mp4 has subject 'P1' and 'P2'"), ("P1", ["P2"], "'P1', but subjects")],
)
def test_a_video_with_two_subjects_stops_training(study, subject, listed, message):
    write_rows(study / "labels.csv", [["video,subject,frame,AU12"], ["a.mp4", subject, 0, 0]])
    write_rows(study / "subjects.csv", [["video,subject"], *(["a.mp4", name] for name in listed)])
    with pytest.raises(InputError, match=message):
        read_test_corpus(study, "table")


def test_names_that_a_spreadsheet_could_make_of_each_other_stop_training(tmp_path):
    rows = [["a.mp4", "07", 0, 0], ["b.mp4", "7", 0, 1]]
    write_rows(tmp_path / "labels.csv", [["video,subject,frame,AU12"], *rows])
    with pytest.raises(InputError, match="'07' and '7' may be one person"):
        read_test_corpus(tmp_path, "table")
    for pair in ("1001|1001.0", "1001|1,001", "1e3|1000", "P01|p 1", "3-4|04-Mar", "MAR1|1-Mar"):
        assert describe_ambiguous_names(pair.split("|")), pair
    assert not describe_ambiguous_names(["P1", "p1", "P10", "P1_1", "P11", "1", "1-2", "2-1"])


def test_times_are_the_players_when_the_picture_starts_after_the_sound(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video = container.add_stream("mpeg4", rate=25, width=64, height=64)
        audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(audio.encode(silence))
        for index in range(16):
            frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
            frame.pts, frame.time_base = 25 + index, Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    rows = [["onset,offset,AU12"], [0.2, 0.5, 0], [1, 1.2, 1], [1.2, 1.4, 0]]
    write_rows(tmp_path / "a.csv", rows)
    corpus = read_test_corpus(tmp_path, "table", subject_from="name")
    assert format_labels(corpus, clip="a.mkv") == "1111100000??????"
    assert "the first at 0.2 s, are not used" in format_exclusions(corpus)


def test_a_mark_in_a_stall_labels_no_frame(tmp_path):
    write_video(tmp_path / "a.flv", [0] * 6, [0, 40, 80, 5000, 5040, 5080])
    write_rows(tmp_path / "a.csv", [["time,AU12"], [0.09, 0], [2, 1], [4.99, 0]])
    corpus = read_test_corpus(tmp_path, "table", subject_from="name")
    assert format_labels(corpus, clip="a.flv")[:6] == "??00??"


def test_main_face_is_set_for_all_clips_or_by_name(tmp_path):
    rows = [["video,subject,frame,AU12"], ["a.mp4,P1,0,0"], ["b.mp4,P2,0,1"]]
    write_rows(tmp_path / "labels.csv", rows)
    for setting, expected in (("Left", ["left"] * 2), ({"b": 1}, ["auto", "1"])):
        assert (
            read_test_corpus(tmp_path, "table", main_face=setting).clips["main_face"].tolist()
            == expected
        )
    with pytest.raises(InputError, match="no clip is named 'c'"):
        read_test_corpus(tmp_path, "table", main_face={"c": 1})
