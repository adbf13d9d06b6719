"""The `.eaf` of `fera analyze`, read back after a coder's review."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.detection import detect_format
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.corpora.timed_labels import read_reviewed_levels
from fera_pipeline.labels.selection import select_labels
from fera_pipeline.results.eaf import build_eaf_document
from tests.corpora.layouts import write_eaf
from tests.corpora.writing import (
    format_exclusions,
    format_labels,
    list_faults,
    read_test_corpus,
    write_rows,
)

LABELS = ["AU04", "AU12", "happy", "sad"]
EVENTS = pd.DataFrame({"label": LABELS[:3], "onset": 0.08, "offset": 0.2})


@pytest.fixture
def eaf_path(study):
    (study / "results").mkdir()
    path = study / "results/a.eaf"
    path.write_bytes(
        build_eaf_document(EVENTS, LABELS, study / "a.mp4", path.parent, "P1", face_id=1)
    )
    return path


def add_annotation(path, tier, begin, end, value=""):
    tree = ElementTree.parse(path)
    slots = {f"TIME_SLOT_REF{n}": f"{tier}-{begin}-{n}" for n in (1, 2)}
    for name, time in zip(slots.values(), (begin, end), strict=True):
        order = tree.find("TIME_ORDER")
        ElementTree.SubElement(order, "TIME_SLOT", TIME_SLOT_ID=name, TIME_VALUE=str(time))
    holder = ElementTree.SubElement(tree.find(f"TIER[@TIER_ID='{tier}']"), "ANNOTATION")
    mark = ElementTree.SubElement(holder, "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=name)
    ElementTree.SubElement(mark, "ANNOTATION_VALUE").text = value
    tree.write(path)


def test_only_the_reviewed_spans_of_each_label_are_read(study, eaf_path):
    with pytest.raises(InputError, match="no span is marked as reviewed"):
        read_test_corpus(study, "elan", gaps="absent")
    add_annotation(eaf_path, "AU12 reviewed", 0, 160)
    add_annotation(eaf_path, "happy reviewed", 160, 320)
    add_annotation(eaf_path, "happy", 280, 320)
    corpus = read_test_corpus(study, "elan", gaps="absent")
    assert corpus.label_names == ["AU12", "happy"]
    assert format_labels(corpus, "AU12") == "0011????????????"
    assert format_labels(corpus, "happy") == "????1001????????"
    assert "not reviewed, so not read: AU04, sad" in format_exclusions(corpus)
    assert list_faults(corpus) == []
    assert select_labels(corpus, ["standard"]) == ["AU12"]  # what train_au learns
    assert corpus.clips[["subject", "main_face"]].to_numpy().tolist() == [["P1", "1"]]


def test_an_edit_outside_any_review_is_a_fault(study, eaf_path):
    add_annotation(eaf_path, "AU12 reviewed", 0, 160)
    add_annotation(eaf_path, "AU04", 280, 320, "C")
    assert "not read: AU04" in list_faults(read_test_corpus(study, "elan"))[0].reason


@pytest.mark.parametrize("name", ["reviewed", "coded"])
def test_a_span_that_names_no_label_does_not_review_a_file_of_0_2_0(study, name):
    def read_marked(value, **settings):
        tiers = {name: [(0, 160, value)], "AU04": [], "AU12": [(80, 200, "x")]}
        annotators = dict.fromkeys(["AU04", "AU12"], 'ANNOTATOR="a model"')
        write_eaf(study / "a.eaf", tiers, "a.mp4", "P1", attributes=annotators)
        return read_test_corpus(study, "elan", **settings)

    with pytest.raises(InputError, match="holds a model's marks"):
        read_marked("")
    corpus = read_marked("", model_labelled=True)
    assert (corpus.label_names, corpus.label_source) == (["AU04", "AU12"], "model")
    if name == "reviewed":
        corpus = read_marked("au 12")
        assert (corpus.label_names, format_labels(corpus)) == (["AU12"], "0011????????????")
        assert read_marked("AU12, AU4").label_names == ["AU04", "AU12"]


def test_a_file_of_0_2_0_about_several_faces_needs_corpus_main_face(study):
    write_eaf(study / "a.eaf", {"reviewed": [(0, 160, "AU12")], "AU12": []}, "a.mp4", "P1")
    (study / "a.fera.json").write_text(json.dumps({"faces": 2}))
    with pytest.raises(InputError, match=r"corpus\.main_face"):
        read_test_corpus(study, "elan")
    assert read_test_corpus(study, "elan", main_face={"a": "left"}).clips["main_face"].tolist() == [
        "left"
    ]


def test_a_models_marks_are_known_in_a_text_export(study, eaf_path):
    value = ElementTree.parse(eaf_path).findtext(".//ANNOTATION_VALUE")
    eaf_path.unlink()
    rows = [["AU12", "P1", "0.08", "0.2", value], ["AU04", "P1", "0.08", "0.2", value]]
    write_rows(study / "a.txt", rows, "\t")
    with pytest.raises(InputError, match="holds a model's marks"):
        read_test_corpus(study, "elan", gaps="absent")
    write_rows(study / "a.txt", [*rows, ["AU12 reviewed", "P1", "0.0", "0.16", ""]], "\t")
    corpus = read_test_corpus(study, "elan", gaps="absent")
    assert (corpus.label_names, format_labels(corpus)) == (["AU12"], "0011????????????")


def test_links_are_plain_paths_and_old_encoded_ones_are_found(study, eaf_path):
    video = shutil.move(study / "a.mp4", study / "take 1 é%41.mp4")
    eaf_path.write_bytes(build_eaf_document(EVENTS, LABELS, video, eaf_path.parent, "P1"))
    links = ElementTree.parse(eaf_path).find(".//MEDIA_DESCRIPTOR").attrib
    assert links["RELATIVE_MEDIA_URL"] == "../take 1 é%41.mp4"
    assert links["MEDIA_URL"] == "file:///" + video.as_posix().lstrip("/")
    add_annotation(eaf_path, "AU12 reviewed", 0, 160)
    assert read_test_corpus(study, "elan").clips["media"].tolist() == [str(video)]
    write_eaf(eaf_path, {"AU12": [(0, 40, "0")]}, "take%201%20%C3%A9%2541.mp4", "P1")
    assert read_test_corpus(study, "elan").clips["media"].tolist() == [str(video)]


def test_the_manifests_participant_holds_unless_the_coder_entered_another(study, eaf_path):
    add_annotation(eaf_path, "AU12 reviewed", 0, 160)
    eaf_path.with_suffix(".fera.json").write_text(json.dumps({"participant": "P2"}))
    assert read_test_corpus(study, "elan").clips["subject"].tolist() == ["P2"]
    eaf_path.write_text(eaf_path.read_text().replace('PARTICIPANT="P1"', 'PARTICIPANT="P3"'))
    assert read_test_corpus(study, "elan").clips["subject"].tolist() == ["P3"]


def test_a_results_directory_is_not_taken_for_openfaces_or_a_coders(study, eaf_path):
    header = "frame,timestamp,face_id,success,confidence,x,y,width,height,AU12,AU12_c"
    write_rows(eaf_path.with_suffix(".csv"), [[header], ["0,0,0,1,1,5,5,9,9,1,1"]])
    eaf_path.with_suffix(".fera.json").write_text("{}")
    settings = CorpusSettings(root=str(study))
    assert detect_format(settings).name == "elan"
    for name in ("table", "openface"):
        with pytest.raises(InputError, match="scores from `fera analyze`"):
            read_test_corpus(study, name)
    eaf_path.unlink()
    with pytest.raises(InputError, match="scores from `fera analyze`"):
        detect_format(settings)


def test_reviewed_levels_are_read_without_the_video(study, eaf_path):
    (study / "a.mp4").unlink()
    times = np.arange(8) * 0.04
    assert read_reviewed_levels(eaf_path, times) == (1, {}, [])
    add_annotation(eaf_path, "AU12 reviewed", 0, 280)
    add_annotation(eaf_path, "AU12", 240, 280, "C")
    face_id, levels, _ = read_reviewed_levels(eaf_path, times)
    assert (face_id, list(levels)) == (1, ["AU12"])
    np.testing.assert_equal(levels["AU12"], [0, 0, np.inf, np.inf, np.inf, 0, 3, np.nan])


def test_recorded_checking_spans_are_omitted_from_training_only(study, eaf_path):
    add_annotation(eaf_path, "AU12 reviewed", 0, 320)
    eaf_path.with_suffix(".checking.json").write_text("[[0.12, 0.24]]")
    assert format_labels(read_test_corpus(study, "elan")) == "001???00????????"
    assert format_labels(read_test_corpus(study, "elan", "evaluation")) == "00111000????????"
