"""The peculiarities of each published corpus of video."""

import math

import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from tests.corpora import layouts
from tests.corpora.writing import (
    FRAMES,
    format_exclusions,
    get_column,
    get_smile_labels,
    read_test_corpus,
    write_image,
    write_rows,
    write_video,
)


def index_by_clip(corpus, name):
    return corpus.clips.set_index("clip")[name].to_dict()


def test_fera17(tmp_path):
    layouts.write_fera17(tmp_path)
    corpus = read_test_corpus(tmp_path, "fera17")
    name = "FERA17_VA_rM003_T1"
    assert get_column(corpus, name, "AU12") == dict(enumerate(get_smile_labels(name)))
    assert get_column(corpus, name, "AU07") == dict.fromkeys(range(FRAMES), 0) | {2: UNKNOWN}
    namesakes = corpus.clips[corpus.clips["clip"].str.contains("F007")]
    assert namesakes[["subject", "person", "partition", "face"]].to_numpy().tolist() == [
        ["TR_F007", "bp4d/F007", "train", "foreground"],
        ["VA_F007", "fera17-validation/F007", "test", "foreground"],
    ]
    first = "FERA17_TR_F001_T1"
    assert get_column(corpus, first, "AU12", "intensities") == dict(
        enumerate(3 * get_smile_labels(first))
    )
    assert corpus.intensities["AU06"].isna().all()
    assert "15 intensities for 16 rows" in format_exclusions(corpus)
    assert set(
        get_column(read_test_corpus(tmp_path, "fera17", threshold=4), first, "AU12").values()
    ) == {0}
    views = read_test_corpus(tmp_path, "fera17", views="1 6")
    assert (len(views.clips), len(views.labels)) == (12, 6 * FRAMES)


def test_a_bad_fera17_file_excludes_only_itself(tmp_path):
    layouts.write_fera17(tmp_path)
    (tmp_path / "Train_Occ/FERA17_TR_F001_T1.csv").write_text("")
    (tmp_path / "Train_Occ/FERA17_TR_F007_T1.csv").unlink()
    (tmp_path / "FERA17_Train_MV/FERA17_TR_F008_T1_6.mp4").unlink()
    (tmp_path / "SYNTHETIC.txt").touch()
    corpus = read_test_corpus(tmp_path, "fera17")
    assert corpus.clips["subject"].tolist() == ["TR_F008", "TR_M001", "VA_F007", "VA_rM003"]
    assert "F001_T1.csv: no row holds" in format_exclusions(corpus)
    assert "F007_T1_6.mp4: no labels" in format_exclusions(corpus)
    assert corpus.label_source == "synthetic"


def test_bp4d(tmp_path):
    layouts.write_bp4d(tmp_path)
    corpus = read_test_corpus(tmp_path, "bp4d")
    coded = range(2, 14)
    assert get_column(corpus, "F001_T1", "AU12") == {
        f: get_smile_labels("F001_T1")[f] for f in coded
    }
    assert get_column(corpus, "F001_T1", "AU01") == dict.fromkeys(coded, 0) | {2: UNKNOWN}
    assert get_column(corpus, "F004_T1", "AU14")[13] == UNKNOWN
    assert "AU03" not in corpus.label_names
    assert len(corpus.standard_labels) == 12
    assert corpus.clips["fold"].tolist() == [1, 2, 3, 3, 1, 2]
    assert index_by_clip(corpus, "kind")["M002_T1"] == "video"
    assert "F003_T1: labelled frames have no image" in format_exclusions(corpus)
    intensities = get_column(corpus, "F001_T1", "AU12", "intensities")
    assert math.isnan(intensities.pop(2))
    assert intensities == {f: 4 * get_smile_labels("F001_T1")[f] for f in coded[1:]}


def test_bp4d_plus(tmp_path):
    layouts.write_bp4d_plus(tmp_path)
    corpus = read_test_corpus(tmp_path, "bp4d_plus")
    assert get_column(corpus, "F001_T6", "AU14") == {
        f: 1 - get_smile_labels("F001_T6")[f] for f in range(2, 16)
    }
    assert get_column(corpus, "F001_T6", "AU01")[2] == UNKNOWN
    assert "unknown code '7'" in format_exclusions(corpus)
    assert "F082.zip: its images are still packed" in format_exclusions(corpus)
    assert set(corpus.clips["fold"]) == {0}
    with pytest.raises(InputError, match="format bp4d_plus"):
        read_test_corpus(tmp_path, "bp4d")


def test_bp4d_plus_requires_first_frame_for_images_from_zero(tmp_path):
    layouts.write_bp4d_plus(tmp_path)
    write_image(tmp_path / "2D+3D/F001/T6/0000.jpg")
    with pytest.raises(InputError, match=r"corpus\.first_frame"):
        read_test_corpus(tmp_path, "bp4d_plus")
    for first in (0, 1):
        image = read_test_corpus(tmp_path, "bp4d_plus", first_frame=first).images.iloc[0]
        assert (image["frame"], image["path"][-8:]) == (0, f"000{first}.jpg")


def test_disfa(tmp_path):
    layouts.write_disfa(tmp_path)
    write_video(tmp_path / "Video_RightCamera/RightVideoSN004_Comp.avi", [0] * 24)
    corpus = read_test_corpus(tmp_path, "disfa")
    assert (len(corpus.clips), len(corpus.labels)) == (12, 6 * FRAMES - 1)
    assert get_column(corpus, "SN001", "AU12") == dict(enumerate(get_smile_labels("SN001")))
    assert set(get_column(corpus, "SN001", "AU02").values()) == {1}
    assert set(get_column(corpus, "SN003", "AU04").values()) == {UNKNOWN}
    assert "SN003: AU04 has no file" in format_exclusions(corpus)
    assert "LeftVideoSN010_comp.avi: 16 frames but 15 rows" in format_exclusions(corpus)
    assert set(corpus.clips["frame_count"]) == {FRAMES}  # so the 24 frames will be excluded
    left = read_test_corpus(tmp_path, "disfa", cameras="left", threshold=1)
    assert left.clips["fold"].tolist() == [1, 3, 3, 2, 1, 2]
    assert set(left.labels["AU12"]) == {1}


def test_a_missing_disfa_row_shifts_no_later_label(tmp_path):
    layouts.write_disfa(tmp_path)
    rows = list(enumerate(2 * get_smile_labels("SN001"), start=1))
    write_rows(tmp_path / "ActionUnit_Labels/SN001/SN001_au12.txt", rows[:2] + rows[3:])
    labels = get_column(read_test_corpus(tmp_path, "disfa"), "SN001", "AU12")
    assert labels == dict(enumerate(get_smile_labels("SN001"))) | {2: UNKNOWN}


def test_disfa_plus(tmp_path):
    layouts.write_disfa_plus(tmp_path)
    corpus = read_test_corpus(tmp_path, "disfa_plus")
    trial = "SN003/A1_AU1_TrailNo_1"
    assert get_column(corpus, trial, "AU12") == dict(enumerate(get_smile_labels(trial)))
    assert set(corpus.labels["AU01"]) == {0}
    assert "AU26" not in corpus.label_names
    assert index_by_clip(corpus, "person")[trial] == "disfa/SN003"
    assert f"{trial}: labelled frames have no image" in format_exclusions(corpus)


def test_ck_plus(tmp_path):
    layouts.write_ck_plus(tmp_path)
    corpus = read_test_corpus(tmp_path, "ck_plus", threshold=3, landmarks=True)
    rows = corpus.labels[["frame", "AU04", "AU06", "AU12", "happy", "angry"]].to_numpy().tolist()
    assert rows == [[11, 0, 1, 1, 1, 0], [11, 0, 0, 0, UNKNOWN, UNKNOWN]] * 11
    assert math.isnan(get_column(corpus, "S005_001", "AU12", "intensities")[11])
    assert corpus.clips["fold"].tolist()[::2] == [*range(1, 11), 1]
    assert get_column(corpus, "S005_001", "y_67", "landmarks") == {11: 2}
    both = read_test_corpus(tmp_path, "ck_plus", neutral_first=True)
    assert get_column(both, "S006_001", "neutral") == {0: 1, 11: 0}
    assert get_column(both, "S006_002", "AU04") == {0: 0, 11: 1}


def test_amfed(tmp_path):
    layouts.write_amfed(tmp_path)
    write_rows(tmp_path / "AU Labels/viewer-5-label.csv", [["Time", "Smile"], [0, 100]])
    corpus = read_test_corpus(tmp_path, "amfed")
    assert corpus.label_names == ["AU12L", "AU17", "AU57", "smile"]
    smiles = dict(list(enumerate(get_smile_labels("viewer-1")))[1:])
    assert (
        get_column(corpus, "viewer-1", "smile") == get_column(corpus, "viewer-1", "AU17") == smiles
    )
    assert set(get_column(corpus, "viewer-0", "AU17").values()) == {UNKNOWN}
    assert get_column(corpus, "viewer-5", "smile") == dict.fromkeys(range(FRAMES), 1)
    assert "Trackerfail" in format_exclusions(corpus)
    assert "past the video's last frame" in format_exclusions(corpus)
    assert set(
        get_column(read_test_corpus(tmp_path, "amfed", agreement=70), "viewer-1", "smile").values()
    ) == {0}


def test_affwild2(tmp_path):
    layouts.write_affwild2(tmp_path)
    first_release = tmp_path / "AU_Set/Training_Set/old.txt"
    write_rows(first_release, [["AU1", "AU20"], [0, 1]])
    write_video(tmp_path / "videos/old.mp4", [0])
    corpus = read_test_corpus(tmp_path, "affwild2")
    assert get_column(corpus, "4-30", "AU12") == dict(enumerate(get_smile_labels("4-30"))) | {
        1: UNKNOWN
    }
    assert get_column(corpus, "old", "AU20") == {0: 1}
    tested = corpus.clips.query("partition == 'test'")
    assert tested["subject"].tolist() == ["5_left", "5_right"]
    assert corpus.clips["face"].tolist() == ["none"] * 6 + ["yunet"]
    assert "EXPR" not in format_exclusions(corpus)
