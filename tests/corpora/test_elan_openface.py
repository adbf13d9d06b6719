"""ELAN's files and exports, and OpenFace's output."""

import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.detection import detect_format
from fera_pipeline.corpora.settings import CorpusSettings
from tests.corpora import layouts
from tests.corpora.writing import (
    format_exclusions,
    get_column,
    get_smile_labels,
    read_test_corpus,
    write_rows,
)


def coded(study, name="AU12", **options):
    corpus = read_test_corpus(study, "elan", subject_from="name", **options)
    return {f: code for f, code in get_column(corpus, "a.mp4", name).items() if code != UNKNOWN}


def test_only_the_coded_span_is_known(tmp_path):
    layouts.write_elan(tmp_path)
    corpus = read_test_corpus(tmp_path, "elan")
    assert get_column(corpus, "vidéos/Zoë.mp4", "AU12") == {
        f: get_smile_labels("Zoë")[f] for f in range(1, 14)
    }
    assert set(corpus.labels["AU04"]) == {0}
    assert set(corpus.intensities["AU12"]) == {0, 3}
    assert corpus.clips["subject"].tolist() == layouts.LAB_SUBJECTS


def test_gaps_are_unknown_unless_the_user_says_otherwise(study):
    layouts.write_eaf(study / "a.eaf", {"smile": [(80, 160, "")]}, "a.mp4")
    with pytest.raises(InputError, match=r"corpus\.rename"):
        coded(study)
    rename = {"smile": "AU12"}
    with pytest.raises(InputError, match=r"corpus\.gaps"):
        coded(study, rename=rename)
    assert coded(study, rename=rename, gaps="unknown") == {2: 1, 3: 1}
    assert coded(study, rename=rename, gaps="absent") == {f: f in (2, 3) for f in range(16)}


def test_unaligned_marks_and_unknown_codes_are_unknown(study):
    marks = [(0, 40, "0"), (80, None, "B"), (160, 200, "hidden"), (200, 240, "apex")]
    layouts.write_eaf(study / "a.eaf", {"AU12@x": marks, "coded": [(0, 280, "")]}, "a.mp4")
    assert coded(study) == {0: 0, 1: 0, 5: 1, 6: 0}


def test_a_dependent_tier_gives_the_intensity(study):
    path = study / "a.eaf"
    layouts.write_eaf(path, {"AU12": [(0, 40, ""), (40, 80, "")]}, "a.mp4")
    child = (
        '<TIER TIER_ID="intensity" PARENT_REF="AU12"><ANNOTATION>'
        '<REF_ANNOTATION ANNOTATION_ID="r" ANNOTATION_REF="a1"><ANNOTATION_VALUE>A'
        "</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"
    )
    path.write_text(path.read_text().replace("</ANNOTATION_DOCUMENT>", child))
    assert coded(study, threshold=2) == {0: 0, 1: 1}


def test_a_tier_of_facs_strings(study):
    layouts.write_eaf(study / "a.eaf", {"FACS": [(0, 40, "6B+12C"), (80, 120, "4")]}, "a.mp4")
    assert coded(study) == {0: 1, 2: 0}


@pytest.mark.parametrize(
    "lines",
    [
        [
            '"#file:///a.mp4 -- offset: 0, duration: 00:00:00.640 / 0.640 / 640"',
            "AU12\t\t00:00:00.080\t0.08\t00:00:00.160\t0.16\t00:00:00.080\t0.08\tC",
            "AU12\t\t00:00:00.200\t0.2\t00:00:00.240\t0.24\t00:00:00.040\t0.04\t0",
        ],
        ["AU12;7;0,08;0,16;0,08;3", "AU12;7;0,2;0,24;0,04;0"],
        ["AU12,80,160,", "AU12,200,240,0"],
        ["AU12;P1;0.08;0.16;0.08;C;", "AU12;P1;0.2;0.24;0.04;0;"],
        ["Begin Time - ss.msec\tEnd Time - ss.msec\tAU12", "0.08\t0.16\tC", "0.2\t0.24\t0"],
        ["Begin Time - msec\tEnd Time - msec\tAU4\tAU12", "80\t160\t\tC", "200\t240\tA\t0"],
        [
            "Время начала - миллисекунды\tВремя окончания - миллисекунды\tAU12",  # noqa: RUF001
            "80\t160\tx",
            "200\t240\t0",
        ],
        [
            "Anfangszeit - ss.msek;Endzeit - ss.msek;Dauer - ss.msek;AU12",
            "0,08;0,16;0,08;x",
            "0,2;0,24;0,04;0",
        ],
    ],
)
def test_text_exports(study, lines):
    (study / "a.txt").write_text("\n".join(lines), "utf-8")
    assert coded(study) == {2: 1, 3: 1, 5: 0}
    assert detect_format(CorpusSettings(root=str(study))).name == "elan"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["Begin Time - msec,Duration - msec,AU12", "80,160,x"], "cannot tell the begin and end"),
        (["Begin Time - msec,End Time - msec,AU12", "80,160,x", "200,240,"], "line 3: .* no value"),
        (["Begin Time - PAL,End Time - PAL,AU12", "00:00:00:02,00:00:00:04,x"], "no times in sec"),
    ],
)
def test_an_export_that_lacks_information_is_refused(study, lines, message):
    (study / "a.txt").write_text("\n".join(lines))
    with pytest.raises(InputError, match=message):
        coded(study)


def test_openface_frames_that_are_all_0_follow_their_timestamps(study):
    rows = [[0, frame / 25, 1, frame % 2] for frame in range(3)]
    write_rows(study / "a.csv", [["frame,timestamp,success,AU12_c"], *rows])
    corpus = read_test_corpus(study, "openface", subject_from="name")
    assert (get_column(corpus, "a.mp4", "AU12"), corpus.exclusions) == ({0: 0, 1: 1, 2: 0}, ())


def test_openface_labels_belong_to_its_input_and_not_to_its_rendering(study):
    write_rows(study / "processed/a.csv", [["frame,success,AU12_c"], [1, 1, 0], [2, 1, 1]])
    (study / "processed/a.avi").touch()
    with pytest.raises(InputError, match=r"a\.avi beside it may be OpenFace's own"):
        read_test_corpus(study, "openface", subject_from="name")
    details = [["Input:..\\a.mp4"], ["Input full path:C:\\study\\a.mp4"], ["Output video:a.avi"]]
    write_rows(study / "processed/a_of_details.txt", details)
    corpus = read_test_corpus(study, "openface", subject_from="name")
    assert corpus.clips["media"].tolist() == [str(study / "a.mp4")]
    assert (
        format_exclusions(corpus)
        == "processed/a.avi: a program drew on this video, so it is not used."
    )
    (study / "a.mp4").unlink()
    media = read_test_corpus(study, "openface", subject_from="name").clips["media"][0]
    assert media == str(study / "processed/a.mp4")  # reported as missing


def test_openface_masks_failed_and_crowded_frames(tmp_path):
    layouts.write_openface(tmp_path)
    corpus = read_test_corpus(tmp_path, "openface")
    expected = dict(enumerate(get_smile_labels("002"))) | {0: UNKNOWN, 5: UNKNOWN}
    assert get_column(corpus, "vidéos/002.mp4", "AU12") == expected
    assert (corpus.label_source, corpus.label_names) == ("model", ["AU12", "AU28"])
    assert corpus.intensities["AU12"].max() == 2.5
    assert "OpenFace failed" in format_exclusions(corpus)
    assert read_test_corpus(tmp_path, "openface", threshold=3).labels["AU12"].max() == 0


def test_openface_without_flags_needs_a_threshold(study):
    write_rows(study / "a.csv", [["frame", "success", "AU12_r"], [1, 1, 0.4], [2, 1, 1.6]])
    with pytest.raises(InputError, match=r"corpus\.threshold"):
        read_test_corpus(study, "openface")
    corpus = read_test_corpus(study, "openface", threshold=1.5, subject_from="name")
    assert get_column(corpus, "a.mp4", "AU12") == {0: 0, 1: 1}
    assert corpus.clips["frame_count"].tolist() == [2]  # not 16, so training excludes it
